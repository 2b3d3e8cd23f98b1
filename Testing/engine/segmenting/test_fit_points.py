import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import prostate_ssm as pssm
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.grid import create_grid_around
from prostate_ssm.geometry.isosurface import extract_mask_surface, rasterize, to_mesh
from prostate_ssm.geometry.sphere import DIRECTIONS
from prostate_ssm.metrics.compare import compare
from prostate_ssm.simulation.operator import SimulatedOperator
from prostate_ssm.simulation.phantom import create_synthetic_pelvis
from support.glands import (
    SEMI_AXES,
    assert_is_valid_surface,
    compute_point_distances,
    count_crossings,
    create_ellipsoid,
    create_ellipsoid_landmarks,
    sample_points,
    with_overhanging_lobe,
    with_probe_dent,
)

MARKS = create_ellipsoid_landmarks()
seeds = st.integers(0, 2**31)


def get_vertices(result):
    return to_mesh(result.surface).vertices


def compute_dice(result, mesh):
    return compare(result, mesh.to_polydata()).dice


def create_noisy_points(seed, count, roughness=0.12):
    rng = np.random.default_rng(seed)
    return (
        normalize_vectors(rng.normal(size=(count, 3))) * SEMI_AXES * rng.lognormal(0, roughness, (count, 1))
    )


def fit_with_corrections(gland, marks, count):
    operator, points = SimulatedOperator(gland, np.random.default_rng(0)), []
    for _ in range(count):
        points.append(operator.click_largest_error(to_mesh(pssm.fit_points(marks, points).surface)))
    return pssm.fit_points(marks, points), points


@pytest.fixture(scope="module")
def pelvis():
    image, mask = create_synthetic_pelvis()
    return (
        image,
        mask,
        SimulatedOperator(extract_mask_surface(mask), np.random.default_rng(0)).place_landmarks(),
    )


@pytest.mark.parametrize("mesh", ["soft", "strict"])
def test_three_landmarks_give_a_whole_gland(mesh):
    result = pssm.fit_points(MARKS, mesh=mesh)
    assert_is_valid_surface(result)
    assert compute_dice(result, create_ellipsoid()) > 0.8


@settings(max_examples=15)
@given(seeds, st.integers(0, 37))
def test_a_sparse_set_is_followed_closely_by_a_sound_surface(seed, count):
    points = create_noisy_points(seed, count)
    result = pssm.fit_points(MARKS, points)
    distances = compute_point_distances(result, np.vstack([MARKS.positions, points]))
    assert distances.mean() < 0.4
    assert distances.max() < 1
    assert result.set_aside == ()
    assert_is_valid_surface(result)


@settings(max_examples=8)
@given(seeds, st.sampled_from([5, 100]), st.sampled_from(["soft", "strict"]))
def test_order_repeats_and_unplaced_points_change_nothing(seed, count, mesh):
    points = create_noisy_points(seed, count, 0.02)
    untidy = np.vstack([points, points[:2], [[np.nan] * 3], MARKS.apex])
    shuffled = np.random.default_rng(seed).permutation(untidy)
    assert np.array_equal(
        get_vertices(pssm.fit_points(MARKS, points, mesh=mesh)),
        get_vertices(pssm.fit_points(MARKS, shuffled, mesh=mesh)),
    )


@settings(max_examples=8)
@given(seeds)
def test_the_surface_turns_with_its_points(seed):
    points, turn = (
        create_noisy_points(seed, 10, 0.05),
        Rotation.from_rotvec(np.random.default_rng(seed).normal(size=3)),
    )
    turned = pssm.fit_points(pssm.Landmarks(*turn.apply(MARKS.positions) + 100), turn.apply(points) + 100)
    assert (
        compute_point_distances(turned, turn.apply(get_vertices(pssm.fit_points(MARKS, points))) + 100).max()
        < 0.05
    )


@pytest.mark.parametrize("volume_ml", [10, 300])
def test_very_small_and_very_large_glands_are_followed(volume_ml):
    semi_axes = SEMI_AXES * (volume_ml / create_ellipsoid().volume_ml) ** (1 / 3)
    result = pssm.fit_points(
        create_ellipsoid_landmarks(semi_axes), sample_points(create_ellipsoid(semi_axes), 20)
    )
    assert result.volume_ml == pytest.approx(volume_ml, rel=0.06)


@pytest.mark.parametrize("count", [250, 500])
def test_an_overhanging_median_lobe_is_followed(count):
    gland = with_overhanging_lobe()
    ray = [0.01, 0, 0], [0.3, -2, 60]
    assert count_crossings(gland, *ray) == 3
    points = sample_points(gland, count)
    result = pssm.fit_points(MARKS, points)
    assert count_crossings(to_mesh(result.surface), *ray) == 3
    assert compute_point_distances(result, points).max() < 1.5
    assert compute_dice(result, gland) > 0.97
    assert result.set_aside == ()
    assert_is_valid_surface(result)


def test_an_overhanging_lobe_is_reached_by_a_few_corrections():
    gland = with_overhanging_lobe()
    result, points = fit_with_corrections(gland, MARKS, 37)
    assert compute_point_distances(result, points).max() < 1
    assert compute_dice(result, gland) > 0.93
    assert_is_valid_surface(result)


def test_a_probes_dent_is_followed():
    gland = with_probe_dent()
    result, _ = fit_with_corrections(gland, pssm.Landmarks(MARKS.apex, MARKS.base, [0, 11, 0]), 27)
    assert compute_dice(result, gland) > 0.95
    assert compute_point_distances(result, [[0, 11, 6], [0, 11, -6]]).max() < 1.5


def test_points_all_in_one_slice_give_a_solid_gland():
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = np.column_stack([24 * np.cos(angles), 18 * np.sin(angles), 0 * angles])
    assert compute_dice(pssm.fit_points(MARKS, ring), create_ellipsoid()) > 0.88


@pytest.mark.parametrize("mesh", ["soft", "strict"])
def test_a_slip_in_a_manual_set_is_set_aside_and_named(mesh):
    points = sample_points(create_ellipsoid(), 150)
    points[[20, 90]] += normalize_vectors(points[[20, 90]]) * [[10], [-10]]
    result = pssm.fit_points(MARKS, points, mesh=mesh, names=[f"F-{index}" for index in range(150)])
    assert sorted(result.set_aside) == ["F-20", "F-90"]
    assert compute_dice(result, create_ellipsoid()) > 0.97


def test_the_strict_surface_is_made_of_the_models_modes_within_their_limits():
    prior = pssm.bundled_model().landmark_prior
    result = pssm.fit_points(MARKS, sample_points(with_overhanging_lobe(), 200), mesh="strict")
    log_radii = np.log(np.linalg.norm(get_vertices(result)[: len(DIRECTIONS)], axis=1))
    basis = np.vstack([prior.modes, np.ones(len(DIRECTIONS))])
    weights, residual, *_ = np.linalg.lstsq(
        basis.T, log_radii - prior.mean - MARKS.tilt_radians * prior.per_lean
    )
    assert residual[0] < 1e-8
    assert np.abs(weights[:-1]).max() < 3.001


def test_guidance_points_away_from_the_clicks_and_names_the_bare_end():
    points = sample_points(create_ellipsoid(), 40)
    lower = points[points[:, 2] < 0]
    result = pssm.fit_points(MARKS, lower)
    height = get_vertices(result)[:, 2]
    assert result.guidance.sparse_regions == ("base",)
    assert result.guidance.next_point[2] > 0
    assert (
        result.guidance.uncertainty_mm[height > 5].mean()
        > 1.2 * result.guidance.uncertainty_mm[height < -5].mean()
    )
    assert pssm.fit_points(MARKS, points).guidance.sparse_regions == ()


def test_a_preview_follows_the_dragged_point():
    fitter, points = pssm.PointFitter(), sample_points(create_ellipsoid(), 12)
    fitter.fit(MARKS, points)
    points[3] *= 1.25
    assert compare(pssm.PointSet(points, [""] * 12), fitter.preview(MARKS, points)).hausdorff_mm < 0.7


@pytest.mark.parametrize(
    ("apex", "base", "posterior", "message"),
    [
        ([0, 0, 20], [0, 0, 20], [0, 18, 0], "apex and base landmarks coincide"),
        ([0, 0, -20], [0, 0, 20], [0, 0.5, 3], "posterior landmark is collinear"),
        ([0, 0, -20], [np.nan] * 3, [0, 18, 0], "base landmark is missing"),
        (None, [0, 0, 20], [0, 18, 0], "apex landmark is missing"),
        ([0, 0, -300], [0, 0, 20], [0, 18, 0], "apex landmark is 320 mm"),
        ([0, 0, -20], [0, 0, 20], [0, 180, 0], "posterior landmark is 180 mm"),
    ],
)
def test_a_bad_landmark_is_named(apex, base, posterior, message):
    with pytest.raises(pssm.PointError, match=message):
        pssm.fit_points(pssm.Landmarks(apex, base, posterior))


def test_a_point_far_from_the_gland_is_named_by_its_label_or_number():
    points = [[24, 0, 0], [90, 0, 0], [-24, 0, 0]]
    with pytest.raises(pssm.PointError, match="Point 2 is"):
        pssm.fit_points(MARKS, points)
    with pytest.raises(pssm.PointError, match="Point stray is"):
        pssm.fit_points(MARKS, points, names=["a", "stray", "b"])


def test_landmarks_are_found_whatever_their_case_and_spaces():
    marks, rest = pssm.PointSet(np.eye(4, 3), ["F-1", " BASE", "Posterior ", "apex"]).split()
    assert marks.base.tolist() == [0, 1, 0]
    assert rest.labels == ["F-1"]
    with pytest.raises(pssm.PointError, match="labelled base"):
        pssm.PointSet(np.eye(2, 3), ["apex", "posterior"]).split()


def test_swapped_apex_and_base_are_refused_on_mri_only(pelvis):
    image, _, marks = pelvis
    swapped = pssm.Landmarks(marks.base, marks.apex, marks.posterior)
    with pytest.raises(pssm.PointError, match="swapped"):
        pssm.fit_points(swapped, image=image, modality="mri")
    assert pssm.fit_points(swapped, image=image, modality="trus").volume_ml > 10


def test_points_from_another_scan_are_refused(pelvis):
    image, _, marks = pelvis
    with pytest.raises(pssm.PointError, match="outside the image"):
        pssm.fit_points(pssm.Landmarks(*marks.positions + 400), image=image, modality="mri")


@pytest.mark.parametrize("modality", ["mri", "trus"])
def test_history_does_not_matter(pelvis, modality):
    image, _, marks = pelvis
    fitter = pssm.PointFitter(image, modality)
    first = fitter.fit(marks)
    fitter.fit(marks, [marks.posterior + np.array([12, 4, 0])])
    assert np.array_equal(get_vertices(first), get_vertices(fitter.fit(marks)))


def test_on_mri_the_trained_appearance_helps(pelvis):
    image, mask, marks = pelvis
    guided = pssm.fit_points(marks, image=image, modality="mri")
    assert compare(guided, mask).dice > compare(pssm.fit_points(marks), mask).dice


@pytest.mark.parametrize("contrast", [0.5, 2.0])
def test_on_trus_the_edges_look_is_learned_from_the_scan(contrast):
    gland = create_ellipsoid(SEMI_AXES * [1.2, 1, 1])
    mask = rasterize(gland, create_grid_around(gland.vertices, 0.8, 20))
    inside = sitk.GetArrayFromImage(mask)
    image = sitk.GetImageFromArray(np.random.default_rng(0).rayleigh(np.where(inside, contrast, 1.0)))
    image.CopyInformation(mask)
    guided = pssm.fit_points(MARKS, image=image, modality="trus")
    assert compute_dice(guided, gland) > compute_dice(pssm.fit_points(MARKS), gland) + 0.02


def test_an_image_of_unstated_modality_is_never_guessed_to_be_mri(data):
    image = sitk.ReadImage(data / "trus" / "muRegPro-65_trus.nrrd")
    with pytest.raises(pssm.InputError, match="mri or trus"):
        pssm.PointFitter(image)


def test_on_trus_the_surface_turns_with_scan_and_points(data):
    image = sitk.ReadImage(data / "trus" / "muRegPro-68_trus.nrrd")
    reference = extract_mask_surface(sitk.ReadImage(data / "trus" / "muRegPro-68_mask.nrrd"))
    marks = SimulatedOperator(reference, np.random.default_rng(0)).place_landmarks()
    plain = pssm.fit_points(marks, image=image, modality="trus")
    turn = Rotation.from_rotvec([2.0, -0.7, 0.9])
    image.SetOrigin(turn.apply(image.GetOrigin()).tolist())
    image.SetDirection((turn.as_matrix() @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    turned = pssm.fit_points(pssm.Landmarks(*turn.apply(marks.positions)), image=image, modality="trus")
    assert compute_point_distances(turned, turn.apply(get_vertices(plain))).max() < 0.2
