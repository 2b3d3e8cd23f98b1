from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import prostate_ssm as pssm
from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.levelset.model import LevelSetModel
from prostate_ssm.levelset.training import train_levelset
from prostate_ssm.methods import load_model, save_model
from prostate_ssm.simulation.phantom import create_synthetic_pelvis


def compute_dice(first, second):
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(first, second)
    return overlap.GetDiceCoefficient()


def get_vertices(result):
    return Mesh.from_polydata(result.surface).vertices


@pytest.fixture(scope="module", params=["synthetic", "Prostate3T-01-0005", "PROMISE12-39"])
def segmented(request, levelset, pelvis):
    if request.param == "synthetic":
        image = pelvis[0]
    else:
        image = sitk.ReadImage(request.getfixturevalue("data") / "mri" / f"{request.param}_t2.nii.gz")
    return image, levelset.segment(image).mask(image)


def crop_near_gland(image, gland):
    statistics = sitk.LabelShapeStatisticsImageFilter()
    statistics.Execute(gland)
    start, size = np.reshape(statistics.GetBoundingBox(1), (2, 3))
    margin = np.ceil(20 / np.array(image.GetSpacing())).astype(int)
    return image[tuple(map(slice, np.maximum(start - margin, 0).tolist(), (start + size + margin).tolist()))]


def resample_scan(image, gland):
    spacing = [0.9, 0.9, 2.0]
    size = np.array(image.GetSize()) * image.GetSpacing() // spacing
    return sitk.Resample(
        image,
        size=size.astype(int).tolist(),
        outputOrigin=image.GetOrigin(),
        outputSpacing=spacing,
        outputDirection=image.GetDirection(),
    )


@pytest.mark.parametrize(
    ("change", "minimum"),
    [
        pytest.param(lambda image, _: sitk.DICOMOrient(image, "IRA"), 0.999, id="axis order"),
        pytest.param(lambda image, _: sitk.Cast(image, sitk.sitkFloat64) * 1e-3, 0.999, id="scale"),
        pytest.param(
            lambda image, _: sitk.Cast(sitk.RescaleIntensity(image), sitk.sitkUInt8), 0.995, id="bytes"
        ),
        pytest.param(lambda image, _: sitk.ConstantPad(image, [90, 0, 0], [0, 50, 6]), 0.998, id="padded"),
        pytest.param(crop_near_gland, 0.985, id="cropped"),
        pytest.param(resample_scan, 0.98, id="resampled"),
    ],
)
def test_the_same_scan_in_another_form_gives_the_same_gland(levelset, segmented, change, minimum):
    image, gland = segmented
    assert compute_dice(levelset.segment(change(image, gland)).mask(image), gland) >= minimum


def test_the_synthetic_gland_is_found_without_a_flag_and_a_rerun_is_identical(pelvis):
    image, truth = pelvis
    first, second = (pssm.segment(image, method="levelset-gmm") for _ in range(2))
    assert compute_dice(first.mask(image), truth) > 0.82
    assert (first.provenance.method, first.flags) == ("levelset-gmm", ())
    assert np.array_equal(get_vertices(first), get_vertices(second))


def test_the_gland_turns_with_an_oblique_scan(levelset, pelvis):
    oblique = sitk.Image(pelvis[0])
    oblique.SetDirection(Rotation.from_euler("xz", [25, 10], degrees=True).as_matrix().ravel())
    turned = levelset.segment(oblique).mask(oblique)
    turned.CopyInformation(pelvis[0])
    assert compute_dice(turned, levelset.segment(pelvis[0]).mask(pelvis[0])) > 0.99


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda image: image * 0 + 7, id="constant"),
        pytest.param(lambda image: sitk.AdditiveGaussianNoise(image * 0, 50, 300, seed=1), id="noise"),
        pytest.param(lambda image: image[:, :, 10:11], id="one slice"),
        pytest.param(lambda image: image[:70], id="beside the gland"),
    ],
)
def test_an_image_without_a_prostate_is_refused(levelset, pelvis, spoil):
    with pytest.raises(pssm.NoProstateError):
        levelset.segment(spoil(pelvis[0]))


def test_a_gland_that_runs_off_the_scan_is_flagged_and_ends_with_it(levelset, pelvis):
    image = pelvis[0][:, :, 8:]
    result = levelset.segment(image)
    assert pssm.Flag.CUT_OFF in result.flags
    assert get_vertices(result)[:, 2].min() == pytest.approx(image.GetOrigin()[2] - 3.3 / 2, abs=0.2)


def test_a_fit_that_the_locator_does_not_bear_out_is_flagged(levelset, pelvis):
    trained = levelset.appearance
    swapped = replace(trained, foreground=trained.background, background=trained.foreground)
    assert pssm.Flag.DOUBTFUL in replace(levelset, appearance=swapped).segment(pelvis[0]).flags


def test_adaptation_changes_the_classification_and_stops_within_five_rounds(levelset, pelvis):
    image, truth = pelvis
    classification = levelset.classify(image)
    assert min(compute_dice(classification.before, truth), compute_dice(classification.after, truth)) > 0.75
    assert compute_dice(classification.before, classification.after) < 0.99
    *_, region = levelset.locate(image)
    assert len(levelset.fit(region, adaptations=0)) == 1
    assert 2 <= len(levelset.fit(region)) <= 6
    assert len(levelset.fit(region, adaptations=50)) < 51


def test_the_mean_shape_is_a_gland_about_the_origin_and_each_mode_changes_it(levelset):
    mean = Mesh.from_polydata(levelset.mode_surface([]))
    assert 30 < mean.volume_ml < 60
    assert np.linalg.norm(mean.centroid) < 1
    for weights in 3 * np.eye(3):
        low, high = (Mesh.from_polydata(levelset.mode_surface(sign * weights)) for sign in (-1, 1))
        reach = [np.r_[mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)] for mesh in (low, high)]
        assert np.abs(reach[0] - reach[1]).max() > 1


@pytest.mark.parametrize("name", ["shape.modes", "appearance.foreground.whiteners"])
def test_a_model_with_a_malformed_array_is_refused(levelset, name):
    arrays = levelset.to_arrays()
    with pytest.raises(pssm.ModelError, match="damaged"):
        LevelSetModel.from_stored(
            levelset.info, levelset.settings.to_json(), arrays | {name: arrays[name][..., 1:]}
        )


def test_a_trained_model_is_repeatable_and_segments_a_new_scan_alike_when_reloaded(
    levelset, case_list, tmp_path
):
    cases = read_cases(case_list)
    model, again = (train_levelset(cases, locator=levelset.locator) for _ in range(2))
    assert all(map(np.array_equal, model.to_arrays().values(), again.to_arrays().values()))
    # The bare mask joins the shapes, and the scan of assumed spacing does not.
    assert (model.info.training["scans"], model.info.training["shapes"]) == (4, 4)
    assert len(model.appearance.foreground.samples) + len(model.appearance.background.samples) == 25_000
    image, truth = create_synthetic_pelvis(20)
    save_model(model, tmp_path / "model.npz")
    result = model.segment(image)
    assert compute_dice(result.mask(image), truth) > 0.88
    assert np.array_equal(
        get_vertices(load_model(tmp_path / "model.npz").segment(image)), get_vertices(result)
    )


def test_training_without_a_scan_is_refused(case_list):
    with pytest.raises(pssm.InputError, match="at least"):
        train_levelset(read_cases(case_list)[-1:])


def test_the_bundled_model_says_how_far_to_trust_a_result(levelset, pelvis):
    result = levelset.segment(pelvis[0])
    low, high = result.volume_interval_ml
    assert low < pssm.Contour(pelvis[1]).volume_ml < high < 2 * low
    assert result.expected_dice == pytest.approx(compute_dice(result.mask(pelvis[1]), pelvis[1]), abs=0.1)
