"""Rounded headers and surplus images."""

import shutil

import numpy as np
import pydicom.fileset
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.results import write_result
from support.errors import expect_option_required
from support.samples import (
    assert_same_image,
    create_result,
    create_scan,
    edit_dataset,
    format_rounded,
    get_voxel_positions,
    write_series,
)

T2 = create_scan(size=(20, 24, 9))
SAGITTAL = create_scan(np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]]), size=(20, 24, 9))


def write_rounded(directory, image, position_places, cosine_places):
    for path in write_series(directory, image, SpacingBetweenSlices=1, SliceThickness=7):
        header = pydicom.dcmread(path)
        header.ImagePositionPatient = format_rounded(header.ImagePositionPatient, position_places)
        header.ImageOrientationPatient = format_rounded(header.ImageOrientationPatient, cosine_places)
        header.save_as(path)


@settings(max_examples=15)
@given(st.tuples(*[st.floats(-40, 40)] * 3), st.integers(1, 3), st.integers(2, 6), st.floats(0.8, 9))
def test_rounding_and_stale_tags_leave_every_voxel_in_place(tmp_path_factory, angles, places, digits, gap):
    image = create_scan(Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), (1, 1, gap), (8, 8, 12))
    write_rounded(directory := tmp_path_factory.mktemp("t2"), image, places, digits)
    assert np.abs(get_voxel_positions(read_image(directory)) - get_voxel_positions(image)).max() < 0.35


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_a_contour_on_a_rounded_series_comes_back_voxel_for_voxel(tmp_path, format):
    write_rounded(tmp_path / "t2", create_scan(), 1, 2)
    image = read_image(tmp_path / "t2")
    write_result(create_result(), tmp_path / "a.dcm", image, tmp_path / "t2", format=format)
    assert_same_image(read_contour(tmp_path / "a.dcm").shape, create_result().mask(image))


def test_slices_that_were_rounded_differently_are_one_stack(tmp_path):
    first = write_series(tmp_path, image := create_scan(spacing=(0.546875, 0.546875, 3), size=(20, 24, 9)))[0]
    cosines = pydicom.dcmread(first).ImageOrientationPatient
    edit_dataset(first, ImageOrientationPatient=format_rounded(cosines, 2), PixelSpacing=[0.55, 0.55])
    assert_same_image(read_image(tmp_path), image)


@pytest.mark.parametrize("gap", [0.2, 0.5, 3])
def test_a_missing_slice_is_not_taken_for_rounding(tmp_path, gap):
    write_series(tmp_path, create_scan(spacing=(3, 3, gap), size=(64, 64, 9)))[4].unlink()
    with pytest.raises(InputError, match="missing slices"):
        read_image(tmp_path)


@pytest.mark.parametrize("again", [slice(0, 2), slice(3, 6), slice(None)])
def test_slices_exported_again_under_new_uids_are_left_out(tmp_path, again):
    write_series(tmp_path, T2)
    for path in write_series(tmp_path / "again", T2[:, :, again], first_instance=50):
        compressed = pydicom.dcmread(path)
        compressed.compress(pydicom.uid.RLELossless)
        compressed.save_as(path)
    assert_same_image(read_image(tmp_path), T2)


def test_a_series_exported_again_is_one_scan_only_for_the_same_patient_and_pixels(tmp_path):
    write_series(tmp_path / "a", T2)
    write_series(tmp_path / "b", T2, SeriesInstanceUID="1.9")
    assert_same_image(read_image(tmp_path), T2)
    for image, patient in ((T2, {"PatientID": "other"}), (T2 * 2, {})):
        write_series(tmp_path / "b", image, SeriesInstanceUID="1.9", **patient)
        with expect_option_required("series"):
            read_image(tmp_path)


def test_two_volumes_may_share_a_slice(tmp_path):
    other = sitk.Paste(T2 * 2, T2, [20, 24, 1])
    write_series(tmp_path, T2)
    write_series(tmp_path, other, first_instance=50)
    assert_same_image(read_image(tmp_path, volume=2), other)


@pytest.mark.parametrize(
    "localizer, attributes",
    [
        (SAGITTAL[:, :, :3], {}),
        (SAGITTAL, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        (T2[:, :, 2:4] * 2, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        (SAGITTAL[:9, :, :], {"ImageOrientationPatient": ""}),
    ],
)
def test_localizers_within_a_series_are_left_out(tmp_path, localizer, attributes):
    write_series(tmp_path, T2)
    write_series(tmp_path, localizer, first_instance=50, **attributes)
    assert_same_image(read_image(tmp_path), T2)


@pytest.mark.parametrize(
    "surplus, cause",
    [
        (T2[:, :, 2:4] * 2, "pixels differ"),
        (SAGITTAL[:, :, :7], "not one stack"),
        (T2[:9, :, 8:], "not one stack"),
    ],
    ids=["scanned again", "second scan", "end slice of another size"],
)
def test_images_that_may_not_be_surplus_are_refused(tmp_path, surplus, cause):
    write_series(tmp_path, T2[:, :, :8])
    write_series(tmp_path, surplus, first_instance=50)
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path)


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    write_series(tmp_path / "DICOM", T2)
    pydicom.fileset.FileSet().write(tmp_path)
    assert_same_image(read_image(tmp_path / "DICOMDIR"), T2)


@pytest.mark.parametrize("read", [read_image, read_contour])
@pytest.mark.parametrize("name, advice", [("a.zip", "extract"), ("a.tar.gz", "extract"), ("a.xlsx", "CSV")])
def test_an_archive_or_a_spreadsheet_is_refused_with_what_to_do(tmp_path, read, name, advice):
    write_series(tmp_path / "t2", T2[:, :, :2])
    shutil.move(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "t2"), tmp_path / name)
    with pytest.raises(InputError, match=advice):
        read(tmp_path / name)


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_our_own_two_pieces_keep_the_empty_slices_between_them(tmp_path, format):
    write_series(tmp_path / "t2", T2)
    image = read_image(tmp_path / "t2")
    mask = (image > 0) * 0
    mask[3:17, 3:20, 2], mask[3:17, 3:20, 4] = 1, 1
    write_result(mask, tmp_path / "a.dcm", image, tmp_path / "t2", format=format)
    assert_same_image(read_contour(tmp_path / "a.dcm").shape, mask)


def test_a_screen_capture_filed_under_the_series_is_left_out(tmp_path):
    capture = pydicom.dcmread(write_series(tmp_path, T2)[0])
    del capture.ImagePositionPatient, capture.ImageOrientationPatient
    capture.SOPClassUID, capture.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.9"
    capture.save_as(tmp_path / "capture")
    assert_same_image(read_image(tmp_path), T2)
