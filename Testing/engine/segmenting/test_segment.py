"""The bundled model has seen the real scans, so these tests check behaviour; benchmarks measure accuracy."""

import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

import prostate_ssm as pssm
from prostate_ssm.geometry.grid import create_grid_around, find_bounding_box, to_world
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.metrics.compare import compare
from prostate_ssm.simulation.phantom import create_synthetic_pelvis
from support.glands import assert_is_valid_surface


@pytest.fixture(scope="module")
def pelvis():
    return create_synthetic_pelvis()


@pytest.fixture(scope="module", params=["Prostate3T-03-0003", "PROMISE12-43"])
def real(data, request):
    image, mask = (sitk.ReadImage(data / "mri" / f"{request.param}_{kind}.nii.gz") for kind in ("t2", "mask"))
    return image, find_bounding_box(sitk.GetArrayFromImage(mask) > 0)[::-1], pssm.segment(image)


def create_image_like(image, voxels):
    made = sitk.GetImageFromArray(voxels)
    made.CopyInformation(image)
    return made


def resample_scan(image, spacing):
    corners = to_world(image, np.indices((2, 2, 2)).reshape(3, -1).T * np.array(image.GetSize()))
    return sitk.Resample(image, create_grid_around(corners, spacing))


def crop_scan(image, box, margin_mm=10):
    margins = np.ceil(margin_mm / np.array(image.GetSpacing())).astype(int).tolist()
    return image[tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in zip(box, margins, strict=True))]


def test_the_synthetic_gland_is_found_without_a_flag(pelvis):
    image, mask = pelvis
    result = pssm.segment(image)
    assert compare(result, mask).dice > 0.85
    assert result.flags == ()
    assert result.provenance.model == pssm.bundled_model().info.name
    assert_is_valid_surface(result)


def test_reruns_are_identical_and_leave_the_image_alone(pelvis):
    image = sitk.Cast(pelvis[0], sitk.sitkFloat32)
    before = sitk.GetArrayFromImage(image)
    assert np.array_equal(*(to_mesh(pssm.segment(image).surface).vertices for _ in range(2)))
    assert np.array_equal(before, sitk.GetArrayFromImage(image))


def test_every_real_t2_agrees_with_its_reference(data):
    """The bounds are the out-of-fold figures in docs/accuracy.md, which training scans must reach too."""
    dice_by_case = {}
    for path in sorted((data / "mri").glob("*_t2.nii.gz")):
        reference = sitk.ReadImage(path.with_name(path.name.replace("_t2", "_mask"))) > 0
        actual = sitk.GetArrayFromImage(pssm.segment(path).mask(reference)) > 0
        expected = sitk.GetArrayViewFromImage(reference) > 0
        dice_by_case[path.name] = 2 * (actual & expected).sum() / (actual.sum() + expected.sum())
    assert len(dice_by_case) == 74
    assert np.mean(list(dice_by_case.values())) >= 0.913
    assert min(dice_by_case.values()) >= 0.749, min(dice_by_case, key=dice_by_case.get)


SAME_SCAN = {
    "axis order": (
        0.999,
        lambda image, box: sitk.PermuteAxes(sitk.Flip(image, [True, False, True]), [2, 0, 1]),
    ),
    "left-handed": (0.999, lambda image, box: sitk.Flip(image, [False, False, True])),
    "scale and offset": (0.999, lambda image, box: sitk.Cast(image, sitk.sitkFloat64) * 1e-4 - 3),
    "8 bits": (0.995, lambda image, box: sitk.Cast(sitk.RescaleIntensity(image), sitk.sitkUInt8)),
    "resampled upright": (0.98, lambda image, box: resample_scan(image, 1.2)),
    "cropped": (0.986, crop_scan),
    "padded": (0.998, lambda image, box: sitk.ConstantPad(image, [150, 0, 9], [10, 90, 0])),
}


@pytest.mark.parametrize("change", SAME_SCAN)
def test_the_same_scan_gives_the_same_gland(real, change):
    image, box, result = real
    minimum, transform = SAME_SCAN[change]
    actual = pssm.segment(transform(image, box)).mask(image)
    assert compare(actual, result.mask(image)).dice >= minimum


def test_a_pelvis_cropped_to_miss_the_gland_is_refused(real):
    image, (x, y, z), _ = real
    for part in (image[: x.start], image[:, : y.start], image[:, y.stop :], image[:, :, z.stop :]):
        with pytest.raises(pssm.NoProstateError):
            pssm.segment(part)


def test_ultrasound_and_other_body_parts_are_refused(data):
    others = [*(data / "trus").glob("*_trus.nrrd"), data / "formats/seg_nrrd/chest_reference_CTChest4.nrrd"]
    assert len(others) == 6
    for path in others:
        with pytest.raises(pssm.NoProstateError, match="No prostate was found"):
            pssm.segment(sitk.ReadImage(path))


@pytest.mark.parametrize("blur", [0, 1, 3, 8])
def test_noise_is_refused(pelvis, blur):
    noise = np.random.default_rng(blur).normal(100, 20, pelvis[0].GetSize()[::-1])
    with pytest.raises(pssm.NoProstateError, match="No prostate was found"):
        pssm.segment(create_image_like(pelvis[0], gaussian_filter(noise, [blur / 5, blur, blur])))


def test_blank_flat_and_sagittal_images_are_refused_with_the_cause(pelvis):
    image = pelvis[0]
    sagittal = sitk.Image(image)
    sagittal.SetDirection([0, 0, -1, 1, 0, 0, 0, -1, 0])
    for bad, cause in ((image * 0 + 7, "blank"), (image[:, :, 10:11], "slice"), (sagittal, "sagittal")):
        with pytest.raises(pssm.InputError, match=cause):
            pssm.segment(bad)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("end", ["apex", "base"])
def test_a_gland_cut_off_by_the_field_of_view_is_flagged(real, end, padded):
    image, (_, _, z), _ = real
    quarter = (z.stop - z.start) // 4
    part = image[:, :, z.start + quarter :] if end == "apex" else image[:, :, : z.stop - quarter]
    part = sitk.ConstantPad(part, [0, 0, 4], [0, 0, 4]) if padded else part
    assert pssm.Flag.CUT_OFF in pssm.segment(part).flags


def test_a_progress_callback_can_cancel(pelvis):
    def cancel(fraction, step):
        if fraction > 0:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        pssm.segment(pelvis[0], progress=cancel)


def test_segmenting_loads_none_of_the_slow_or_optional_libraries(pelvis, tmp_path):
    sitk.WriteImage(pelvis[0], tmp_path / "t2.nii.gz")
    script = (
        "import sys; from prostate_ssm.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "print(sorted({'scipy', 'sklearn', 'matplotlib', 'pydicom', 'joblib'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, "segment", tmp_path / "t2.nii.gz", "-o", tmp_path / "out.nii.gz"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("[]\n")
