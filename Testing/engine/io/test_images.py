import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.io.images import read_image
from prostate_ssm.io.read_errors import DamagedFileError
from support.errors import expect_option_required
from support.samples import OBLIQUE, assert_same_image, create_image_like, create_scan

ENDINGS = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]
PIXDIM, SIZES, UNITS, QFORM_CODE, QOFFSET, SROW, SLOPE = 80, 42, 123, 252, 268, 280, 112


def save_image(image, path):
    sitk.WriteImage(image, path, useCompression=True)
    return path


def write_edited_nifti(tmp_path, *changes):
    path = save_image(create_scan(np.eye(3)), tmp_path / "scan.nii")
    content = bytearray(path.read_bytes())
    for offset, layout, values in changes:
        struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("suffix", ENDINGS)
@pytest.mark.parametrize("axes", [OBLIQUE, OBLIQUE * [1, 1, -1]], ids=["oblique", "left-handed"])
def test_every_voxel_is_read_at_its_place(tmp_path, suffix, axes):
    assert_same_image(
        read_image(save_image(create_scan(axes), tmp_path / f"Müller 1.2{suffix}")), create_scan(axes)
    )


@pytest.mark.parametrize("name", ["SCAN.NII.GZ", "Scan.Nii.gz", "packed.nii"])
def test_a_nifti_is_read_whatever_its_ending_says_of_case_and_compression(tmp_path, name):
    assert_same_image(
        read_image(save_image(create_scan(), tmp_path / "a.nii.gz").rename(tmp_path / name)), create_scan()
    )


def test_a_packed_nifti_is_not_mixed_up_with_the_unpacked_one_beside_it(tmp_path):
    save_image(create_scan() * 2, tmp_path / "a.nii")
    assert_same_image(read_image(save_image(create_scan(), tmp_path / "a.nii.gz")), create_scan())


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_4d_file_with_one_volume_just_works(tmp_path, suffix):
    assert_same_image(
        read_image(save_image(sitk.JoinSeries([create_scan()]), tmp_path / f"a{suffix}")), create_scan()
    )


@pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_the_user_picks_one_of_several_volumes(tmp_path, join, suffix):
    path = save_image(join([create_scan(), create_scan() * 2]), tmp_path / f"t2_and_adc{suffix}")
    assert_same_image(read_image(path, volume=2), create_scan() * 2)
    with pytest.raises(InputError, match=r"2 volumes.*from 1 to 2 with the `volume` argument"):
        read_image(path)
    with pytest.raises(InputError, match="no volume 0"):
        read_image(path, volume=0)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_grey_ultrasound_stored_as_rgb_is_read_as_grey_despite_coloured_marks(tmp_path, suffix):
    grey = sitk.Cast(create_scan() / 4, sitk.sitkUInt8)
    rgb = np.stack([sitk.GetArrayFromImage(grey)] * 3, axis=-1)
    rgb[:, :4, :20, 0] = 255
    assert_same_image(read_image(save_image(create_image_like(grey, rgb), tmp_path / f"us{suffix}")), grey)


def test_three_different_channels_are_not_taken_for_grey():
    with expect_option_required("volume"):
        validate_image(sitk.Compose([create_scan(), create_scan() * 2, create_scan() * 3]))


def test_nan_voxels_take_their_neighbours_mean_and_a_nan_background_is_dark():
    voxels = np.broadcast_to(np.arange(64.0) + 10, (18, 72, 64)).copy()
    voxels[5, 30, 20], voxels[6, 30, 20], voxels[0] = np.nan, np.inf, np.nan
    image = create_image_like(create_scan(), voxels)
    cleaned = sitk.GetArrayFromImage(validate_image(image))
    assert cleaned[5, 30, 20] == cleaned[6, 30, 20] == 30
    assert (cleaned[0] == 10).all()
    assert np.isnan(image[20, 30, 5]), "the caller's image must stay as it was"


def test_an_image_of_nothing_but_nan_is_refused():
    with pytest.raises(NoProstateError, match="every voxel is NaN"):
        validate_image(create_image_like(create_scan(), np.full((18, 72, 64), np.nan)))


def test_a_clean_image_is_not_copied():
    image = create_scan()
    assert validate_image(image) is image


def test_a_nifti_whose_spacing_and_affine_disagree_is_refused_with_both(tmp_path):
    with pytest.raises(InputError, match=r"\(pixdim\) is 1 x 1 x 1.*\(sform\) gives 1.1 x 0.9 x 4"):
        read_image(write_edited_nifti(tmp_path, (PIXDIM, "3f", (1, 1, 1))))


def test_a_packed_nifti_with_a_scale_factor_is_scaled(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(
        gzip.compress(write_edited_nifti(tmp_path, (SLOPE, "f", [2])).read_bytes())
    )
    assert_same_image(read_image(tmp_path / "a.nii.gz"), create_scan(np.eye(3)) * 2)


def test_a_sheared_nifti_is_refused_as_such(tmp_path):
    with pytest.raises(InputError, match="sheared"):
        read_image(write_edited_nifti(tmp_path, (QFORM_CODE, "h", [0]), (SROW + 8, "f", [0.9])))


def test_a_nifti_that_says_it_is_in_metres_is_converted(tmp_path):
    affine = np.array(struct.unpack_from("12f", write_edited_nifti(tmp_path).read_bytes(), SROW)) / 1000
    in_metres = [
        (PIXDIM, "3f", (0.0011, 0.0009, 0.004)),
        (SROW, "12f", affine),
        (QOFFSET, "3f", affine[3::4]),
    ]
    assert_same_image(
        read_image(write_edited_nifti(tmp_path, (UNITS, "B", [1]), *in_metres)), create_scan(np.eye(3))
    )


@pytest.mark.parametrize(
    "spacing", [(0.0005, 0.0005, 0.003), (0.05, 0.05, 0.3), (500, 500, 3000), (1, 1, 1)], ids=str
)
def test_spacing_that_cannot_be_millimetres_is_refused(spacing):
    with pytest.raises(InputError, match="cannot be millimetres"):
        validate_image(create_scan(spacing=spacing, size=(384, 384, 19)))


@pytest.mark.parametrize("spacing, size", [((0.1, 0.1, 0.5), (500, 400, 90)), ((1, 1, 1), (200, 200, 60))])
def test_fine_ultrasound_and_scans_resampled_to_one_millimetre_are_accepted(spacing, size):
    assert validate_image(create_scan(spacing=spacing, size=size)).GetSpacing() == spacing


@pytest.mark.parametrize("image", [create_scan()[:, :, 3], create_scan()[:, :, 3:4]], ids=["2D", "3D"])
def test_a_single_slice_is_refused(image):
    with pytest.raises(NoProstateError, match="single slice"):
        validate_image(image)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_truncated_file_gets_one_line_and_no_noise(tmp_path, capfd, suffix):
    path = save_image(create_scan(), tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match=r"^[^\n]*truncated[^\n]*$"):
        read_image(path)
    assert capfd.readouterr() == ("", "")


def test_a_nifti_that_was_truncated_before_it_was_packed_is_refused(tmp_path):
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(write_edited_nifti(tmp_path).read_bytes()[:-3000]))
    with pytest.raises(DamagedFileError):
        read_image(tmp_path / "b.nii.gz")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_one_wrong_bit_in_compressed_voxels_is_noticed(tmp_path, suffix):
    path = save_image(create_scan(), tmp_path / f"a{suffix}")
    content = bytearray(path.read_bytes())
    content[-20_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(DamagedFileError):
        read_image(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.dcm", "a.pdf"])
def test_a_foreign_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text("Dear colleague, " * 50)
    with pytest.raises(InputError, match="format"):
        read_image(tmp_path / name)


def test_missing_and_empty_files_are_named_as_such(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_image(tmp_path / "a.nii")
    (tmp_path / "a.nii").touch()
    with pytest.raises(InputError, match="empty file"):
        read_image(tmp_path / "a.nii")
    save_image(create_scan(), tmp_path / "b.mhd")
    (tmp_path / "b.zraw").unlink()
    with pytest.raises(InputError, match=r"b\.zraw"):
        read_image(tmp_path / "b.mhd")


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    with pytest.raises(InputError, match="27,000,000,000 voxels, and the limit is 600,000,000"):
        read_image(write_edited_nifti(tmp_path, (SIZES, "3h", (3000, 3000, 3000))))


def test_patient_details_in_a_converted_file_are_dropped(tmp_path):
    image = create_scan()
    image.SetMetaData("0010|0010", "Quillfeather^Zed")
    assert read_image(save_image(image, tmp_path / "a.nrrd")).GetMetaDataKeys() == ()
