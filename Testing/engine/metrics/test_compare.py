import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from vtkmodules.vtkCommonDataModel import vtkPolyData

import prostate_ssm as pssm
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.geometry.mesh import Mesh
from support.solids import (
    create_block_mask,
    create_box,
    create_ellipsoid,
    create_rotation,
    create_sphere_points,
    rasterize_surface,
)

offsets = st.tuples(*[st.floats(-30, 30)] * 3)


@given(offsets)
def test_distances_run_to_triangles_and_are_negative_inside(point):
    beyond = np.abs(point) - (10, 12, 14)
    expected = np.linalg.norm(np.maximum(beyond, 0)) + min(beyond.max(), 0)
    distance = SurfaceDistance(to_mesh(create_box((-10, -12, -14), (10, 12, 14))))
    assert distance.compute_signed(point) == approx([expected], abs=1e-5)
    assert np.linalg.norm(distance.find_closest_points(point) - point) == approx(abs(expected), abs=1e-5)


def test_concentric_spheres_are_their_radii_apart_everywhere():
    found = pssm.compare(create_ellipsoid(22), create_ellipsoid(20))
    for region in (found, found.apex, found.mid_gland, found.base):
        assert [region.asd_mm, region.hd95_mm, region.hausdorff_mm, region.bias_mm] == approx(
            [2] * 4, abs=0.02
        )
    assert found.dice == approx(2 * 20**3 / (20**3 + 22**3), abs=0.002)
    assert found.volume_difference_percent == approx(33.1, abs=0.01)
    assert found.reference_volume_ml == approx(4 / 3 * np.pi * 8, rel=0.003)
    # A cap of a third of the diameter holds 7/27 of a sphere.
    assert found.apex.reference_volume_ml == approx(found.reference_volume_ml * 7 / 27, rel=0.005)


def test_a_shifted_sphere_matches_the_closed_forms():
    radius, shift = 20, 4
    found = pssm.compare(create_ellipsoid(radius, (shift, 0, 0)), create_ellipsoid(radius), percentile=50)
    # The distance to the other centre, s, has density s / (2 r d), which gives the mean and percentiles.
    assert found.asd_mm == approx(shift / 2, abs=0.03)
    assert found.hd_percentile_mm == approx(0.5 * shift, abs=0.03)
    assert found.hd95_mm == approx(0.95 * shift, abs=0.03)
    assert found.hausdorff_mm == approx(shift, abs=0.03)
    assert found.dice == approx(
        (4 * radius + shift) * (2 * radius - shift) ** 2 / (16 * radius**3), abs=0.002
    )
    assert found.to_dict()["hd50_mm"] == found.hd_percentile_mm


def test_distances_are_weighted_by_area_even_on_twelve_triangles():
    found = pssm.compare(create_box((0, 0, 0), (30, 30, 33)), create_box((0, 0, 0), (30, 30, 30)))
    lid_and_collar = 900 * 3 + 4 * 90 * 1.5
    # The lower lid is 3 mm from the upper one, or nearer to a wall: a frustum.
    lower_lid = (30**3 - 24**3) / 6
    assert found.asd_mm == approx((lid_and_collar + lower_lid) / (5760 + 5400), abs=0.01)
    assert found.hausdorff_mm == approx(3)
    assert (found.apex.asd_mm, found.mid_gland.hausdorff_mm) == approx((0, 0), abs=1e-6)
    assert [found.apex.dice, found.mid_gland.dice, found.base.dice] == approx([1, 1, 20 / 23], abs=0.002)


def test_the_hausdorff_distance_is_found_inside_a_triangle():
    slabs = [to_mesh(create_box((x, 0, 0), (x + 5, 40, 10))) for x in (0, 35)]
    ends = Mesh(np.vstack([s.vertices for s in slabs]), np.vstack([slabs[0].faces, slabs[1].faces + 24]))
    assert pssm.compare(create_box((0, 0, 0), (40, 40, 10)), ends.to_polydata()).hausdorff_mm == approx(
        15, abs=0.1
    )


def test_one_stray_voxel_sets_the_hausdorff_distance_but_not_hd95():
    reference = create_block_mask((10, 10, 10), (110, 110, 110), (160, 120, 120), (0.3, 0.3, 0.3))
    stray = sitk.Image(reference)
    stray[150, 60, 60] = 1
    found = pssm.compare(stray, reference)
    assert (found.hausdorff_mm, found.hd95_mm) == approx((41 * 0.3, 0), abs=1e-4)


def test_dice_of_masks_is_the_voxel_count_however_they_are_cropped_or_ordered():
    contour, reference = (
        create_block_mask((7, 5, 2), (27, 25, 12)),
        create_block_mask((5, 5, 2), (25, 25, 12)),
    )
    for variant in (contour, contour[7:27, 5:25, 2:12], sitk.DICOMOrient(contour, "SAR")):
        found = pssm.compare(variant, reference)
        assert (found.dice, found.volume_ml, found.hausdorff_mm) == approx((0.9, 12, 2))
        assert (found.apex.volume_ml, found.mid_gland.volume_ml, found.base.dice) == approx((4, 4, 0.9))


def test_masks_on_different_grids_and_surfaces_give_the_same_figures():
    small, large = create_ellipsoid(18, (0.2, 0.1, 0.3)), create_ellipsoid(20, (0.2, 0.1, 0.3))
    for contour, reference in (
        (rasterize_surface(small, 0.7), rasterize_surface(large, 0.5)),
        (small, rasterize_surface(large)),
    ):
        found = pssm.compare(contour, reference)
        assert found.dice == approx(2 * 18**3 / (18**3 + 20**3), abs=0.004)
        assert found.asd_mm == approx(2, abs=0.15)


@settings(max_examples=4)
@given(offsets, st.floats(0, 180))
def test_swapping_or_moving_both_contours_changes_no_whole_gland_measure(centre, degrees):
    turn = create_rotation((0.6, 0.8, 0), degrees)
    still = pssm.compare(create_ellipsoid((25, 18, 20)), create_ellipsoid((21, 20, 23)))
    moved = pssm.compare(
        create_ellipsoid((21, 20, 23), centre, turn), create_ellipsoid((25, 18, 20), centre, turn)
    )
    assert moved.dice == approx(still.dice, abs=0.002)
    assert (moved.asd_mm, moved.hausdorff_mm, -moved.bias_mm) == approx(
        (still.asd_mm, still.hausdorff_mm, still.bias_mm), abs=0.01
    )


def test_landmarks_turn_the_thirds():
    marks = pssm.Landmarks((30, 15, 15), (0, 15, 15), (15, 30, 15))
    found = pssm.compare(
        create_box((0, 0, 0), (33, 30, 30)), create_box((0, 0, 0), (30, 30, 30)), landmarks=marks
    )
    assert (found.apex.hausdorff_mm, found.base.hausdorff_mm) == approx((3, 0), abs=1e-6)


def test_points_give_their_plain_mean_distance_and_no_dice():
    points, cube = np.array([(15, 15, 31), (15, 15, 28), (36, 15, 25)]), create_box((0, 0, 0), (30, 30, 30))
    found = pssm.compare(points, cube)
    assert (found.asd_mm, found.hausdorff_mm, found.bias_mm) == approx((3, 6, 5 / 3))
    assert (found.dice, found.volume_ml, found.apex.asd_mm) == (None, None, None)
    assert (found.reference_volume_ml, found.apex.reference_volume_ml) == approx((27, 9))
    assert found.table()[1] == ["Dice", "n/a", "n/a", "n/a", "n/a"]
    assert "no meaning for points" in found.notes[0]
    assert pssm.compare(cube, points).bias_mm == approx(-5 / 3)


def test_beside_points_a_solid_keeps_its_volume_in_each_third():
    for solid in (create_ellipsoid(20), rasterize_surface(create_ellipsoid(20, (0.1, 0.2, 0.25)))):
        found = pssm.compare(create_sphere_points(20), solid)
        fractions = [
            measures.reference_volume_ml / found.reference_volume_ml for measures in (found.apex, found.base)
        ]
        assert fractions == approx([7 / 27] * 2, rel=0.01)


def test_two_point_sets_are_compared_through_a_mesh():
    found = pssm.compare(create_sphere_points(22), create_sphere_points(20))
    assert found.asd_mm == approx(2, abs=0.15)
    assert (found.dice, found.volume_ml) == (None, None)
    with pytest.raises(pssm.InputError, match="apex, base and posterior"):
        pssm.compare(create_sphere_points(22).positions, create_sphere_points(20).positions)


def test_an_open_surface_has_distances_but_no_dice():
    sphere = to_mesh(create_ellipsoid(21))
    found = pssm.compare(Mesh(sphere.vertices, sphere.faces[40:]).to_polydata(), create_ellipsoid(20))
    assert found.asd_mm == approx(1, abs=0.05)
    assert (found.dice, found.volume_ml, found.bias_mm) == (None, None, None)
    assert "not closed" in found.notes[0]


@pytest.mark.parametrize(
    "empty", [sitk.Image(9, 9, 9, sitk.sitkUInt8), vtkPolyData(), pssm.PointSet(np.empty((0, 3)), [])]
)
def test_an_empty_contour_is_named(empty):
    with pytest.raises(pssm.InputError, match="The reference is empty"):
        pssm.compare(create_ellipsoid(20), empty)
    with pytest.raises(pssm.InputError, match="The contour is empty"):
        pssm.compare(empty, create_ellipsoid(20))


@pytest.mark.parametrize("percentile", [0, -5, 101, np.nan])
def test_an_impossible_percentile_is_refused(percentile):
    with pytest.raises(pssm.InputError, match="percentile"):
        pssm.compare(create_ellipsoid(20), create_ellipsoid(21), percentile)


@pytest.mark.parametrize(
    ("contour", "cause"),
    [
        (create_ellipsoid(20, (-15, -30, 90)), "RAS"),
        (create_sphere_points(20, (-25, -35, 90)), "RAS"),
        (create_ellipsoid(0.02, (0.015, 0.03, 0.09)), "millimetres"),
        (create_block_mask((5, 5, 2), (25, 25, 12)), "without its scan's geometry"),
        (create_ellipsoid(20, (15, 30, 0)), "different scans"),
        (create_ellipsoid(20, (45, 60, 90)), "different scans"),
    ],
)
def test_contours_in_different_places_get_the_likely_cause(contour, cause):
    with pytest.raises(pssm.NoOverlapError, match=cause):
        pssm.compare(contour, create_ellipsoid(20, (15, 30, 90)))


def test_a_miss_can_be_scored():
    found = pssm.compare(create_ellipsoid(10, (50, 0, 0)), create_ellipsoid(10), allow_apart=True)
    assert (found.dice, found.hausdorff_mm) == approx((0, 50), abs=0.02)


def test_a_real_pair_agrees_with_simpleitk_and_with_every_vertex(data):
    contour = sitk.ReadImage(data / "second-outlines/Prostate3T-01-0001_decathlon.nii.gz")
    reference = sitk.ReadImage(data / "mri/Prostate3T-01-0001_mask.nii.gz")
    found = pssm.compare(contour, reference)
    meshes = [to_mesh(contour), to_mesh(reference)]
    distances = [SurfaceDistance(b).compute_unsigned(a.vertices) for a, b in (meshes, meshes[::-1])]
    areas = np.concatenate([mesh.vertex_areas for mesh in meshes])
    assert found.asd_mm == approx(np.average(np.concatenate(distances), weights=areas), abs=0.05)
    assert found.hausdorff_mm == approx(np.concatenate(distances).max(), abs=0.05)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(
        sitk.Resample(contour > 0, reference, interpolator=sitk.sitkNearestNeighbor), reference > 0
    )
    assert found.dice == approx(overlap.GetDiceCoefficient(), abs=0.002)


@pytest.mark.parametrize(("tolerance", "fraction"), [(1.9, 0.0), (2.1, 1.0)])
def test_surface_dice_of_balls_2_mm_apart_all_round(tolerance, fraction):
    assert (
        pssm.compare(
            create_ellipsoid([22] * 3), create_ellipsoid([20] * 3), tolerance_mm=tolerance
        ).surface_dice
        == fraction
    )


def test_surface_dice_of_a_shifted_ball_is_the_band_around_its_equator():
    # A ball's area is even along any axis, and the distance is about the shift times the height.
    shifted = pssm.compare(create_ellipsoid([30] * 3, (0, 4, 0)), create_ellipsoid([30] * 3), tolerance_mm=1)
    assert shifted.surface_dice == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize(
    ("shift", "towards", "away"),
    [((2, 0, 0), "left", "right"), ((0, 2, 0), "rectum", "front"), ((0, 0, 2), "bladder", "apex")],
)
def test_a_shift_shows_as_too_much_on_one_side_and_too_little_on_the_other(shift, towards, away):
    sides = pssm.compare(create_ellipsoid([20] * 3, shift), create_ellipsoid([20] * 3)).bias_towards_mm
    # The mean cosine over a sixth of a sphere is 0.83.
    assert sides == pytest.approx(dict.fromkeys(sides, 0) | {towards: 1.66, away: -1.66}, abs=0.1)
