"""The operator's whole vocabulary, on every kind of start."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import prostate_ssm as pssm
from prostate_ssm.core.point_labels import PointRole, parse_label
from prostate_ssm.core.quality import Guidance
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.grid import to_index, to_world
from prostate_ssm.geometry.isosurface import rasterize
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.topology import label_components
from support.glands import (
    SEMI_AXES,
    assert_is_valid_surface,
    compute_point_distances,
    count_crossings,
    create_ellipsoid,
    create_ellipsoid_landmarks,
    is_closed,
    sample_points,
    with_overhanging_lobe,
)


def create_scan(tilt=0.0, spacing=(0.6, 0.6, 3.5), handedness=1):
    """Noise, with a voxel at the origin."""
    size = np.rint(np.array([90, 80, 84]) / spacing / 2).astype(int) * 2 + 1
    image = sitk.GetImageFromArray(np.random.default_rng(0).uniform(50, 100, size[::-1]).astype(np.float32))
    image.SetSpacing(spacing)
    image.SetDirection((Rotation.from_rotvec([tilt, 0, 0]).as_matrix() * [handedness, 1, 1]).ravel().tolist())
    image.SetOrigin((-to_world(image, size // 2)).tolist())
    return image


SCAN, TILTED = create_scan(), create_scan(0.3, handedness=-1)
SURFACE = pssm.Contour(create_ellipsoid().to_polydata())
MARKS = create_ellipsoid_landmarks()
MIDDLE = 12
seeds = st.integers(0, 2**31)


def get_voxels(contour, grid=SCAN):
    return sitk.GetArrayFromImage(contour.mask(grid)).astype(bool)


def contains_point(contour, point):
    return contour.distance.compute_signed(np.array(point, float))[0] < 0


def on_slice(index, grid=SCAN):
    return to_world(grid, np.array([*np.array(grid.GetSize()[:2]) // 2, index]))


def create_clicks(seed, count):
    rng = np.random.default_rng(seed)
    return normalize_vectors(rng.normal(size=(count, 3))) * SEMI_AXES * rng.uniform(0.8, 1.25, (count, 1))


def create_labelled_points(**groups):
    """keep_1=outline gives its points the label keep_1."""
    rows = [(label, row) for label, group in groups.items() for row in np.reshape(group, (-1, 3))]
    return pssm.PointSet(np.array([row for _, row in rows], float), [label for label, _ in rows])


def create_fitter(kind, grid):
    if kind == "landmarks":
        fitter = pssm.PointFitter(grid, "trus")
        return lambda points: fitter.fit(MARKS, points)
    starts = {"surface": SURFACE, "mask": SURFACE.mask(grid), "mask on another grid": SURFACE.mask(SCAN)}
    return pssm.Refiner(starts[kind], grid).fit


@pytest.fixture(scope="module", params=["surface", "mask", "mask on another grid", "landmarks"])
def fit(request):
    return create_fitter(request.param, TILTED)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("outside", (PointRole.OUTSIDE, None)),
        (" Inside 12 ", (PointRole.INSIDE, 12)),
        ("END-2", (PointRole.END, 2)),
        ("keep3", (PointRole.KEEP, 3)),
        ("endorectal", (PointRole.EDGE, None)),
        ("inside edge", (PointRole.EDGE, None)),
    ],
)
def test_a_label_gives_a_points_role(label, expected):
    assert parse_label(label) == expected


def test_labels_and_arguments_say_the_same():
    (outline,) = pssm.slice_outlines(SURFACE, on_slice(MIDDLE), SCAN)
    edge, outside, inside, end = [[0, 20, 7]], [[-19, 0, 7]], [[24, 0, -7]], [[0, 0, 17.5]]
    by_arguments = pssm.refine(
        SURFACE, edge, outside=outside, inside=inside, ends=end, kept=[outline], image=SCAN
    )
    points = create_labelled_points(keep_4=outline, End=end, inside_2=inside, OUTSIDE=outside, F=edge)
    assert np.array_equal(by_arguments.points, pssm.refine(SURFACE, points, image=SCAN).points)


@settings(max_examples=3)
@given(seeds)
def test_the_order_of_clicks_does_not_matter(fit, seed):
    points = create_clicks(seed, 8)
    names = ["a", "b", "c", "d", "outside", "outside", "inside", "inside"]
    order = np.random.default_rng(seed).permutation(8)
    first = fit(pssm.PointSet(points, names))
    fit(create_labelled_points(far=[38, 0, 0]))
    assert np.array_equal(first.points, fit(pssm.PointSet(points[order], [names[i] for i in order])).points)


@settings(max_examples=4)
@given(seeds)
def test_every_click_is_obeyed_by_a_closed_surface(fit, seed):
    edge, outside, inside = np.split(create_clicks(seed, 9), [5, 7])
    result = fit(create_labelled_points(edge=edge, outside=outside, inside=inside))
    assert compute_point_distances(result, edge).max() < 0.6
    assert (result.distance.compute_signed(outside) > 0).all()
    assert (result.distance.compute_signed(inside) < 0).all()
    assert is_closed(result.mesh)
    as_given = Mesh.from_polydata(result.surface)
    assert as_given.orient_outwards() is as_given


@settings(max_examples=4)
@given(seeds, st.integers(MIDDLE - 4, MIDDLE + 4))
def test_a_kept_slice_holds_whatever_is_clicked_elsewhere(fit, seed, index):
    earlier = create_clicks(seed + 1, 2)
    checked = fit(create_labelled_points(edge=earlier))
    outlines = pssm.slice_outlines(checked, on_slice(index, TILTED), TILTED)
    kept = {f"keep_{number}": outline for number, outline in enumerate(outlines)}
    before, held = (
        get_voxels(checked, TILTED),
        get_voxels(fit(create_labelled_points(edge=earlier, **kept)), TILTED),
    )
    assert (before != held)[index].sum() < 0.01 * before[index].sum()
    later = fit(
        create_labelled_points(edge=create_clicks(seed, 10), outside=create_clicks(seed + 2, 2), **kept)
    )
    assert np.array_equal(get_voxels(later, TILTED)[index], held[index])
    assert not np.array_equal(get_voxels(later, TILTED), held)
    assert is_closed(later.mesh)


@settings(max_examples=4)
@given(seeds, st.integers(3, 5), st.integers(3, 5))
def test_ends_empty_their_slices_and_those_beyond(fit, seed, below, above):
    first, last = MIDDLE - below, MIDDLE + above
    result = fit(
        create_labelled_points(
            edge=create_clicks(seed, 5), end=[on_slice(first, TILTED), on_slice(last + 0.4, TILTED)]
        )
    )
    assert np.flatnonzero(get_voxels(result, TILTED).any(axis=(1, 2))).tolist() == list(
        range(first + 1, last)
    )
    assert is_closed(result.mesh)


@settings(max_examples=8)
@given(seeds, st.sampled_from([(0.6, 0.6, 3.5), (0.4, 0.4, 1.0), (3.0, 0.8, 0.8)]), st.booleans())
def test_a_drawn_mask_keeps_every_voxel_away_from_the_clicks(seed, spacing, as_surface):
    grid, smooth = create_scan(0.2, spacing), create_ellipsoid()
    rippled = smooth.vertices * (1 + 0.05 * np.sin(2 * smooth.vertices[:, 1:2]))
    mask = rasterize(Mesh(rippled, smooth.faces), grid)
    mask[mask.TransformPhysicalPointToIndex((-30, 0, 0))] = 1
    mask[mask.TransformPhysicalPointToIndex((-15, 0, 0))] = 0
    points = np.abs(create_clicks(seed, 3)) + np.array([3, 0, 0])
    result = (
        pssm.refine(pssm.Contour(mask).surface, points, image=grid)
        if as_surface
        else pssm.refine(mask, points)
    )
    changed = to_world(grid, np.argwhere(sitk.GetArrayFromImage(result.mask(grid) != mask))[:, ::-1])
    assert len(changed)
    assert KDTree(points).query(changed)[0].max() < 20


def test_an_end_leaves_a_masks_other_slices_alone():
    mask = SURFACE.mask(SCAN)
    expected = sitk.GetArrayFromImage(mask).astype(bool)
    expected[MIDDLE + 4 :] = False
    assert np.array_equal(get_voxels(pssm.refine(mask, ends=[on_slice(MIDDLE + 4)])), expected)


def test_with_no_grid_an_end_is_axial():
    assert 13 < pssm.refine(SURFACE, ends=[[5, 5, 15]]).bounds[1, 2] < 15


def test_with_no_grid_a_kept_outline_gives_the_slices():
    (outline,) = pssm.slice_outlines(SURFACE, on_slice(MIDDLE + 1, TILTED), TILTED)
    assert compute_point_distances(pssm.refine(SURFACE, [[28, 0, 0]], kept=[outline]), outline).max() < 0.1


def test_keeping_a_masks_slice_changes_no_voxel():
    mask = SURFACE.mask(SCAN)
    mask[70:80, 60:70, MIDDLE] = 0
    outlines = pssm.slice_outlines(mask, on_slice(MIDDLE), SCAN)
    assert len(outlines) == 2
    assert 1 < np.linalg.norm(np.diff(outlines[0], axis=0), axis=1).mean() <= 1.5
    assert np.allclose(to_index(SCAN, np.vstack(outlines))[:, 2], MIDDLE)
    assert np.array_equal(get_voxels(pssm.refine(mask, kept=outlines)), sitk.GetArrayFromImage(mask))


def test_an_empty_slice_has_no_outline():
    assert pssm.slice_outlines(SURFACE, on_slice(1), SCAN) == []


def test_a_kept_outline_that_differs_from_the_start_draws_its_neighbours_along():
    (outline,) = pssm.slice_outlines(SURFACE, on_slice(MIDDLE), SCAN)
    areas = get_voxels(pssm.refine(SURFACE, kept=[1.2 * outline], image=SCAN)).sum(axis=(1, 2))
    growth = areas[MIDDLE : MIDDLE + 2] / get_voxels(SURFACE).sum(axis=(1, 2))[MIDDLE : MIDDLE + 2]
    assert growth[0] == pytest.approx(1.44, abs=0.02)
    assert 1.05 < growth[1] < 1.35


def test_clicks_on_one_slice_mostly_spare_the_next():
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    ring = np.column_stack([20 * np.cos(angles), 14 * np.sin(angles), 0 * angles])
    lost = (get_voxels(SURFACE) & ~get_voxels(pssm.refine(SURFACE, ring, image=SCAN))).sum(axis=(1, 2))
    assert lost[MIDDLE + 1] < 0.5 * lost[MIDDLE]
    assert lost[MIDDLE + 2] < 0.25 * lost[MIDDLE]


def test_a_click_moves_an_uncertain_side_more_than_a_certain_one():
    vertices = create_ellipsoid().vertices
    guidance = Guidance(np.where(vertices[:, 1] > 0, 3.0, 0.8), vertices[0])
    result = pssm.refine(pssm.Contour(SURFACE.shape, guidance=guidance), [[27, 0, 0]], image=SCAN)
    gained = get_voxels(result) & ~get_voxels(SURFACE)
    half = gained.shape[1] // 2
    assert gained[:, half + 1 :].sum() > 1.5 * gained[:, :half].sum()


def test_a_click_that_is_already_true_changes_nothing():
    mask = SURFACE.mask(SCAN)
    result = pssm.refine(mask, outside=[[35, 0, 0], [300, 0, 0]], inside=[[0, 0, 0]])
    assert np.array_equal(get_voxels(result), sitk.GetArrayFromImage(mask))
    assert result.guidance.far_points == ()


def test_one_outside_click_removes_a_slice_too_many():
    start = pssm.Contour(create_ellipsoid(np.array([24, 18, 22.5])).to_polydata())
    before, after = (
        get_voxels(start),
        get_voxels(pssm.refine(start, outside=[on_slice(MIDDLE + 6)], image=SCAN)),
    )
    assert before[MIDDLE + 6].any()
    assert not after[MIDDLE + 6].any()
    assert after[MIDDLE + 5].sum() > 0.7 * before[MIDDLE + 5].sum()


@pytest.mark.parametrize("slip", [[39, 0, 0], [0, 0, 36], [0, -3, 0]])
def test_a_slip_of_15_mm_is_named_and_obeyed(slip):
    result = pssm.refine(SURFACE, [[-26, 0, 0], slip], ["good", "slip"], image=SCAN)
    assert result.guidance.far_points == ("slip",)
    assert compute_point_distances(result, [slip])[0] < 0.5
    assert label_components(result.mesh).max() == 0


def test_a_slip_in_a_landmark_fit_is_named():
    points = sample_points(create_ellipsoid(), 10)
    assert pssm.fit_points(MARKS, points).guidance.far_points == ()
    result = pssm.fit_points(MARKS, [*points, [0, -33, 0]])
    assert result.guidance.far_points == ("11",)
    assert compute_point_distances(result, [[0, -33, 0]])[0] < 0.5


@pytest.mark.parametrize("height", [27, 30, 33, 45])
@pytest.mark.parametrize("role", ["edge", "inside"])
def test_one_click_reaches_a_median_lobe_without_leaving_a_gap(role, height):
    result = pssm.refine(SURFACE, create_labelled_points(**{role: [0, 0, height]}), image=SCAN)
    assert all(contains_point(result, [0, 0, z]) for z in range(15, height))
    assert_is_valid_surface(result)


def test_a_traced_lobe_overhangs_and_is_not_called_a_slip():
    points = sample_points(with_overhanging_lobe(), 250)
    result = pssm.refine(SURFACE, points[points[:, 2] > 17], image=SCAN)
    assert count_crossings(result.mesh, [0.01, -6.1, 0], [0.3, -6.2, 60]) == 3
    assert result.guidance.far_points == ()
    assert_is_valid_surface(result)


def test_ends_and_kept_slices_outrank_clicks_and_name_them():
    (outline,) = pssm.slice_outlines(SURFACE, on_slice(MIDDLE), SCAN)
    points = create_labelled_points(
        end=[0, 0, 14],
        beyond=[0, 5, 20],
        keep=outline,
        on_kept=[28, 0, 0],
        agrees=outline[0],
        outside=[0, 0, 0.5],
    )
    result = pssm.refine(SURFACE, points, image=SCAN)
    assert sorted(result.set_aside) == ["beyond", "on_kept", "outside"]
    assert not contains_point(result, [26, 0, 0])


def test_an_end_outranks_a_landmark_even_when_strict():
    result = pssm.fit_points(MARKS, [[0, 0, 15]], names=["end"], mesh="strict")
    assert result.bounds[1, 2] < 15
    assert pssm.fit_points(MARKS, [[0, 0, 15]], names=["end"]).set_aside == ("base",)


TRIANGLE = np.array([[9.0, 0, 14], [0, 9, 14], [-9, 0, 14]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kept": [TRIANGLE], "ends": [[0, 0, -14], [0, 0, 10.5]]}, "keep 1 lies where point end 2"),
        ({"kept": [TRIANGLE + np.eye(3) * 9]}, "keep 1 does not lie on one"),
        ({"kept": [TRIANGLE[:2]]}, "keep 1 needs at least three"),
        ({"outside": [[20, 0, 0]], "inside": [[20, 0, 0]]}, "outside 1 and inside 1"),
        ({"inside": [[90, 0, 0]]}, "Point inside 1 is 66 mm"),
        ({"ends": [[0, 0]]}, "rows of three"),
    ],
)
def test_what_cannot_be_obeyed_is_named(arguments, message):
    with pytest.raises(pssm.PointError, match=message):
        pssm.refine(SURFACE, image=SCAN, **arguments)


def test_the_least_certain_spots_are_apart_and_off_the_kept_slices(fit):
    kept = pssm.slice_outlines(SURFACE, on_slice(MIDDLE, TILTED), TILTED)
    result = fit(create_labelled_points(edge=[0, 19, 8], keep=kept[0]))
    spots = result.guidance.next_points
    assert len(spots) > 4
    assert pdist(spots).min() >= 12
    assert compute_point_distances(result, spots).max() < 1e-3
    assert (np.rint(to_index(TILTED, spots)[:, 2]) != MIDDLE).all()
    assert np.array_equal(result.guidance.next_point, spots[0])


def test_an_automatic_result_has_several_spots_and_is_unchanged_by_no_clicks(pelvis):
    automatic = pssm.segment(pelvis[0])
    assert pdist(automatic.guidance.next_points).min() >= 12
    assert pssm.refine(automatic, image=pelvis[0]) is automatic


@pytest.mark.parametrize("start", [SURFACE, SURFACE.mask(SCAN)], ids=["surface", "mask"])
def test_a_preview_resembles_the_fit(start):
    refiner, points = (
        pssm.Refiner(start, SCAN),
        create_labelled_points(edge=[[28, 0, 0], [0, -14, 7]], end=[0, 0, 17.5]),
    )
    preview = pssm.Contour(refiner.preview(points))
    assert compute_point_distances(preview, points.positions[:2]).max() < 0.7
    assert pssm.compare(preview.mask(SCAN), refiner.fit(points).mask(SCAN)).dice > 0.99


def test_a_click_between_slices_moves_less_of_an_outline_than_one_on_a_slice():
    def count_distant_gains(height):
        result = pssm.refine(SURFACE, [[28, 0, height]], image=SCAN)
        gained = to_world(SCAN, np.argwhere(get_voxels(result) & ~get_voxels(SURFACE))[:, ::-1])
        return np.count_nonzero(np.abs(gained[:, 1]) > 9)

    assert count_distant_gains(1.75) < 0.75 * count_distant_gains(0)
