import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prostate_ssm.appearance.quantized_volume import QuantizedVolume, resample
from prostate_ssm.geometry.grid import create_grid_around, pad_to_contain, to_index
from prostate_ssm.geometry.isosurface import extract_mask_surface, rasterize
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import cast_rays
from prostate_ssm.geometry.sphere import DIRECTIONS, interpolate
from support.glands import create_ellipsoid, has_self_intersection, is_closed

seeds = st.integers(0, 2**31)


@given(seeds)
def test_a_mask_survives_the_trip_through_its_surface_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    mask = sitk.GetImageFromArray((rng.random((6, 9, 8)) < 0.6).astype(np.uint8))
    mask.SetSpacing(rng.uniform(0.3, 4, 3).tolist())
    mask.SetOrigin(rng.normal(0, 100, 3).tolist())
    axes = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * rng.choice([-1, 1], 3)
    mask.SetDirection(axes.ravel().tolist())
    again = rasterize(extract_mask_surface(mask), mask)
    assert np.array_equal(sitk.GetArrayFromImage(again), sitk.GetArrayFromImage(mask))


def test_an_ellipsoid_has_its_textbook_volume_and_centroid():
    mesh = create_ellipsoid()
    moved = Mesh(mesh.vertices + np.array([5, -70, 300]), mesh.faces)
    assert moved.volume_ml == pytest.approx(4 / 3 * np.pi * 24 * 18 * 21 / 1000, rel=0.005)
    assert moved.centroid == pytest.approx([5, -70, 300])


def test_rays_leave_an_ellipsoid_at_its_semi_axes():
    assert cast_rays(
        create_ellipsoid(), np.array([2.0, 0, 0]), np.array([[1.0, 0, 0], [-1, 0, 0]])
    ) == pytest.approx([22, 26])


@given(seeds)
def test_values_on_the_sphere_are_interpolated_between_its_directions(seed):
    rng = np.random.default_rng(seed)
    directions = Rotation.from_rotvec(rng.normal(size=3)).apply(DIRECTIONS[::7].copy())
    assert interpolate(DIRECTIONS[:, 2], directions) == pytest.approx(directions[:, 2], abs=0.02)


@given(seeds, st.sampled_from([0.0, 1.5]))
def test_resampling_keeps_a_ramp_in_its_place(seed, blur_mm):
    source = [np.arange(-20, 21.0), np.arange(-20, 21.0, 0.5), np.arange(-21, 22.0, 3)]
    target = [np.sort(np.random.default_rng(seed).uniform(-5, 5, 4))] * 3
    ramp = source[0] + 2 * source[1][:, None] + 0 * source[2][:, None, None]
    expected = np.broadcast_to(target[0] + 2 * target[1][:, None], (4, 4, 4))
    assert resample(ramp, source, target, blur_mm) == pytest.approx(expected, abs=0.25)


def test_a_block_is_read_along_turned_axes_and_is_zero_outside():
    axes = [np.arange(5.0)] * 3
    block = QuantizedVolume.from_values(np.broadcast_to(axes[0], (5, 5, 5)), axes)
    quarter_turn = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    offsets = np.array([[0.0, 0, 0], [0, 2, 0], [1, 0, 0], [0, 40, 0]])
    assert block.sample(np.array([[1.0, 2, 2]]), quarter_turn, offsets)[0] == pytest.approx([1, 3, 1, 0])


def test_a_grid_grows_only_as_far_as_points_need():
    grid = create_grid_around(np.array([[0.0, 0, 0], [4, 4, 4]]), spacing_mm=1, margin_mm=0)
    grown = pad_to_contain(grid, np.array([[-2.5, 1, 1], [3, 3, 7.2]]))
    assert grown.GetSize() == (7, 5, 8)
    assert to_index(grown, np.zeros(3)) == pytest.approx([2, 0, 0])


def test_the_soundness_checks_notice_a_hole_and_a_crossing():
    mesh = create_ellipsoid()
    assert is_closed(mesh)
    assert not has_self_intersection(mesh)
    assert not is_closed(Mesh(mesh.vertices, mesh.faces[1:]))
    twins = Mesh(
        np.vstack([mesh.vertices, mesh.vertices + 7]),
        np.vstack([mesh.faces, mesh.faces + len(mesh.vertices)]),
    )
    assert has_self_intersection(twins)
