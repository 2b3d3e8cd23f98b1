import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import prostate_ssm as pssm
from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.appearance.suitability import is_computed_map, require_axial_stack
from prostate_ssm.core.image_validation import create_image_like
from prostate_ssm.geometry.grid import find_bounding_box
from prostate_ssm.simulation.air import pad_with_noisy_air

ORDERS = {
    "by name from 1": lambda count: sorted(range(count), key=lambda k: str(k + 1)),
    "by name from 0": lambda count: sorted(range(count), key=str),
    "interleaved": lambda count: np.r_[0:count:2, 1:count:2],
    "halves swapped": lambda count: np.roll(np.arange(count), count // 2),
}


@pytest.fixture(scope="module")
def real(data):
    return sitk.ReadImage(data / "mri/PROMISE12-43_t2.nii.gz")


def with_spacing(image, spacing):
    changed = sitk.Image(image)
    changed.SetSpacing(list(spacing))
    return changed


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.sampled_from([0.2, 0.4, 0.546875, 0.78125, 0.9, 1.3]),
    st.sampled_from([2.2, 3, 3.6, 4]),
    st.floats(-2, 2),
)
def test_a_rounding_error_in_the_spacing_prepares_the_same_scan(pelvis, pixel, gap, nudge):
    image, spacing = pelvis[0][40:200, 40:200, :15], np.array([pixel, pixel, gap])
    plain, nudged = (
        PreprocessedImage(with_spacing(image, spacing * scale)) for scale in (1, 1 + nudge * 1e-7)
    )
    assert np.array_equal(plain.overview.medium.levels, nudged.overview.medium.levels)


@pytest.mark.parametrize("noise", [0.01, 0.06])
def test_a_wide_field_of_noisy_air_is_left_out(pelvis, noise):
    image = pad_with_noisy_air(pelvis[0], 90, noise, np.random.default_rng(0))
    assert PreprocessedImage(image).half_size_mm == pytest.approx(
        PreprocessedImage(pelvis[0]).half_size_mm, abs=6
    )
    assert pssm.compare(pssm.segment(image), pelvis[1]).dice > 0.85


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("method", ["boundary-ssm", "levelset-gmm"])
def test_slices_out_of_order_are_refused(real, order, method):
    voxels = sitk.GetArrayFromImage(real)
    with pytest.raises(pssm.NoProstateError, match="out of order"):
        pssm.segment(create_image_like(real, voxels[ORDERS[order](len(voxels))]), method)


@pytest.mark.parametrize("spoil", [np.zeros_like, np.flip])
def test_one_spoilt_slice_is_not_taken_for_a_wrong_order(real, spoil):
    voxels = sitk.GetArrayFromImage(real)
    voxels[9] = spoil(voxels[9])
    assert require_axial_stack(PreprocessedImage(create_image_like(real, voxels))) is None


@pytest.mark.parametrize("case", ["Prostate3T-01-0007", "PROMISE12-34"])
def test_a_tight_crop_is_not_taken_for_a_wrong_order(data, case):
    image, mask = (sitk.ReadImage(data / f"mri/{case}_{kind}.nii.gz") for kind in ("t2", "mask"))
    box, margins = (
        find_bounding_box(sitk.GetArrayViewFromImage(mask))[::-1],
        np.ceil(10 / np.array(image.GetSpacing())),
    )
    near = tuple(slice(max(s.start - int(m), 0), s.stop + int(m)) for s, m in zip(box, margins, strict=True))
    assert require_axial_stack(PreprocessedImage(image[near])) is None


def test_noise_has_no_order():
    noise = sitk.GetImageFromArray(np.random.default_rng(0).random((60, 90, 90)))
    with pytest.raises(pssm.NoProstateError, match="No prostate was found"):
        pssm.segment(noise)


def test_noise_in_place_of_fat_marks_a_computed_map(pelvis):
    voxels = sitk.GetArrayFromImage(pelvis[0]).astype(np.float32)
    is_fat = gaussian_filter(voxels, (0, 2, 2)) > 400
    noisy = np.where(is_fat, np.random.default_rng(0).exponential(150, voxels.shape), 600)
    scans = PreprocessedImage(pelvis[0]), PreprocessedImage(create_image_like(pelvis[0], noisy))
    assert [is_computed_map(scan, np.zeros(3)) for scan in scans] == [False, True]


def test_no_other_real_sequence_passes_without_a_flag(data):
    paths = sorted((data / "other-sequences").glob("*.nii.gz"))
    passed = []
    for path in paths:
        try:
            passed += [path.name] * (pssm.Flag.DOUBTFUL not in pssm.segment(pssm.read_image(path)).flags)
        except pssm.NoProstateError:
            continue
    assert len(paths) > 10 and passed == ["ProstateX-0218_t2.nii.gz"]
