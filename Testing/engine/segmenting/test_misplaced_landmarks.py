import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.simulation.operator import SimulatedOperator


@pytest.fixture(scope="module")
def marks(pelvis):
    return (
        SimulatedOperator(pssm.Contour(pelvis[1]).mesh, np.random.default_rng(0)).place_landmarks().positions
    )


@pytest.fixture(scope="module")
def fitter(pelvis):
    return pssm.PointFitter(pelvis[0], "mri")


@pytest.mark.parametrize("shift", [(0, 0, 0), (18, 0, 0), (0, -20, 0), (-40, 0, 0)])
def test_landmarks_beside_the_gland_are_doubtful(fitter, marks, shift):
    assert ("doubtful" in fitter.fit(pssm.Landmarks(*marks + shift)).flags) == any(shift)


def test_ras_read_as_lps_is_doubtful_even_where_the_gland_lies_at_the_origin(fitter, marks):
    middle = (marks[0] + marks[1]) / 2
    assert "doubtful" in fitter.fit(pssm.Landmarks(*middle + (marks - middle) * [-1, -1, 1])).flags


def test_landmarks_outside_the_fan_of_an_ultrasound_are_doubtful(pelvis, marks):
    image = sitk.Image(pelvis[0])
    image[: image.GetWidth() // 2 - 30, :, :] = 0
    fitter = pssm.PointFitter(image, "trus")
    flags = [fitter.fit(pssm.Landmarks(*marks + np.array([x, 0, 0]))).flags for x in (0, -50)]
    assert ["doubtful" in flag for flag in flags] == [False, True]
