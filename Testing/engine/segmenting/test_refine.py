import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

import prostate_ssm as pssm
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.grid import to_world
from prostate_ssm.geometry.isosurface import extract_mask_surface, rasterize, to_mesh
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import create_icosphere
from support.glands import SEMI_AXES, assert_is_valid_surface, compute_point_distances, create_ellipsoid


def create_rippled_mask():
    """An ellipsoid on thick slices, with a ripple that a correction elsewhere must keep."""
    grid = sitk.Image([90, 80, 20], sitk.sitkUInt8)
    grid.SetSpacing([0.8, 0.8, 3.6])
    grid.SetOrigin([-36, -32, -35])
    mesh = create_ellipsoid()
    return rasterize(Mesh(mesh.vertices * (1 + 0.04 * np.sin(mesh.vertices[:, :1])), mesh.faces), grid)


MASK = create_rippled_mask()


@settings(max_examples=12)
@given(st.integers(0, 2**31), st.integers(1, 12))
def test_a_correction_reaches_its_points_and_stays_local(seed, count):
    rng = np.random.default_rng(seed)
    points = normalize_vectors(rng.normal(size=(count, 3))) * SEMI_AXES * rng.uniform(0.8, 1.25, (count, 1))
    result = pssm.refine(MASK, points)
    assert compute_point_distances(result, points).max() < 1
    assert_is_valid_surface(result)
    before = extract_mask_surface(MASK).vertices
    assert compute_point_distances(result, before[KDTree(points).query(before)[0] > 21]).max(initial=0) < 0.01
    changed = np.argwhere(sitk.GetArrayFromImage(result.mask(MASK) != MASK))[:, ::-1]
    assert KDTree(points).query(to_world(MASK, changed))[0].max(initial=0) < 20


@pytest.mark.parametrize("point", [[38, 0, 0], [11, 0, 0], [0, 3, 35]])
def test_a_large_correction_leaves_a_sound_surface(point):
    result = pssm.refine(MASK, [point])
    assert compute_point_distances(result, [point])[0] < 0.5
    assert_is_valid_surface(result)


def test_a_coarse_surface_gains_the_vertices_it_needs():
    coarse = Mesh(create_icosphere(0).vertices * 25, create_icosphere(0).faces)
    point = coarse.vertices[coarse.faces[0]].mean(axis=0) * 1.2
    result = pssm.refine(coarse.to_polydata(), [point])
    assert compute_point_distances(result, [point])[0] < 0.4
    after = to_mesh(result.surface).vertices
    assert (
        SurfaceDistance(coarse).compute_unsigned(after[np.linalg.norm(after - point, axis=1) > 20]).max()
        < 0.2
    )
    assert_is_valid_surface(result)


def test_no_points_change_nothing():
    assert np.array_equal(
        sitk.GetArrayFromImage(pssm.refine(MASK, []).mask(MASK)), sitk.GetArrayFromImage(MASK)
    )


def test_order_and_history_do_not_matter():
    points = np.array([[27.0, 0, 0], [22, 9, 3], [0, -15, 2]])
    refiner = pssm.Refiner(MASK)
    refiner.fit(points[:1] + 2)
    assert np.array_equal(
        to_mesh(refiner.fit(points).surface).vertices,
        to_mesh(pssm.refine(MASK, points[::-1]).surface).vertices,
    )


def test_flags_and_origin_stay_with_a_corrected_result():
    start = pssm.Contour(
        create_ellipsoid().to_polydata(), Provenance("boundary-ssm", "mri-1"), (pssm.Flag.CUT_OFF,)
    )
    result = pssm.refine(pssm.refine(start, [[26, 0, 0]]), [[-26, 0, 0]])
    assert result.flags == (pssm.Flag.CUT_OFF,)
    assert result.provenance == start.provenance.with_correction()


def test_the_next_suggestion_lies_away_from_the_correction():
    assert pssm.refine(MASK, [[26, 0, 0]]).guidance.next_point[0] < 0


def test_a_point_out_of_reach_is_named():
    with pytest.raises(pssm.PointError, match=r"Point far is \d+ mm from the contour"):
        pssm.refine(MASK, [[26, 0, 0], [-70, 0, 0]], names=["near", "far"])


def test_an_empty_mask_is_refused():
    with pytest.raises(pssm.InputError, match="empty"):
        pssm.refine(MASK * 0, [[26, 0, 0]])
