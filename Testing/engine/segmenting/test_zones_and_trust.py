from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.core.image_validation import create_image_like
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.geometry.grid import to_index
from prostate_ssm.validation.accuracy_table import create_case_row, format_accuracy_report
from prostate_ssm.validation.cross_validation import score_case

OLD_MODEL = Path(__file__).parents[2] / "releases/0.1.0/boundary-ssm.npz"


@pytest.fixture(scope="module")
def zoned(pelvis):
    return pssm.segment(pelvis[0], zones=True)


def test_zones_leave_the_gland_as_it_is_and_the_peripheral_zone_lies_behind(pelvis, zoned):
    plain = pssm.segment(pelvis[0])
    assert np.array_equal(plain.points, zoned.points) and not plain.zones
    transition, peripheral = zoned.zones.values()
    assert peripheral.mesh.centroid[1] > transition.mesh.centroid[1] + 3
    assert 0.2 < transition.volume_ml / zoned.volume_ml < 0.8


@pytest.mark.parametrize("model", [{"model": OLD_MODEL}, {"method": "levelset-gmm"}])
def test_a_model_without_zones_says_so(pelvis, model):
    with pytest.raises(pssm.ModelError, match="has no zones"):
        pssm.segment(pelvis[0], zones=True, **model)


def test_a_model_from_0_1_0_claims_no_trust():
    result = pssm.segment(pssm.read_image(OLD_MODEL.with_name("scans") / "007.nrrd"), model=OLD_MODEL)
    assert (result.volume_interval_ml, result.expected_dice) == (None, None)


def test_the_unsure_places_are_on_different_slices_near_the_surface(pelvis, zoned):
    positions = np.array(zoned.quality.uncertain_positions)
    slices = to_index(pelvis[0], positions)[:, 2]
    assert slices == pytest.approx(np.rint(slices), abs=0.01) and len(set(np.rint(slices))) == 3
    assert zoned.distance.compute_unsigned(positions).max() < 4


def test_a_noisy_scan_is_trusted_less(pelvis, zoned):
    voxels = sitk.GetArrayFromImage(pelvis[0])
    noisy = pssm.segment(
        create_image_like(pelvis[0], voxels + np.random.default_rng(0).normal(0, 120, voxels.shape))
    )
    assert noisy.expected_dice < zoned.expected_dice - 0.003
    assert noisy.quality.volume_ratios[1] > zoned.quality.volume_ratios[1]


def test_scores_have_each_zone_and_say_whether_the_interval_held(data):
    case = LabelledCase("a", *(data / f"mri/Prostate3T-01-0002_{kind}.nii.gz" for kind in ("mask", "t2")))
    score = score_case(case, lambda image: pssm.segment(image, zones=True))
    row, report = create_case_row(score), format_accuracy_report([score])
    assert row["transition_dice"] > row["peripheral_dice"] > 0.7 and row["within_interval"] == "yes"
    assert "Peripheral zone" in report and "holds 1 of 1" in report
