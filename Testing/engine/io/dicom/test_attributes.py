import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence

from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.results import write_result
from support.raw_dicom import read_raw_value, write_concatenation, write_raw_values
from support.samples import (
    assert_same_image,
    create_circles,
    create_result,
    create_scan,
    write_rtstruct,
    write_series,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IMAGE = create_scan(size=(40, 48, 6))


@pytest.mark.parametrize("vr, decimal_mark", [("DS", b","), ("UT", b"."), ("LO", b","), ("UN", b".")])
def test_geometry_is_parsed_from_any_text_vr_and_decimal_mark(tmp_path, vr, decimal_mark):
    for path in write_series(tmp_path, IMAGE, RescaleSlope="2.0"):
        keywords = ("PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient", "RescaleSlope")
        write_raw_values(
            [path], vr, **{key: read_raw_value(path, key).replace(b".", decimal_mark) for key in keywords}
        )
    assert_same_image(read_image(tmp_path), IMAGE * 2)


@pytest.mark.parametrize("value", [b"0", b"-4", b"", b"n/a", b"1\\2", b"nan"])
@pytest.mark.parametrize(
    "keyword", ["SpacingBetweenSlices", "SliceThickness", "InstanceNumber", "SeriesNumber"]
)
def test_invalid_attribute_that_is_not_needed_is_ignored(tmp_path, keyword, value):
    write_raw_values(write_series(tmp_path, IMAGE), **{keyword: value})
    assert_same_image(read_image(tmp_path), IMAGE)


@pytest.mark.parametrize("edited_files", [slice(None), slice(-1, None)], ids=["all files", "last file"])
@pytest.mark.parametrize(
    "keyword, value",
    [
        ("PixelSpacing", None),
        ("PixelSpacing", b"0\\0"),
        ("PixelSpacing", b"0.9"),
        ("PixelSpacing", b"0.9,1.1"),
        ("ImagePositionPatient", b"Quillfeather"),
        ("ImageOrientationPatient", b"1\\0\\0\\1\\0\\0"),
        ("RescaleSlope", b"Quillfeather"),
        ("NumberOfFrames", b"Quillfeather"),
        ("Rows", None),
        ("BitsAllocated", None),
        ("BitsStored", b"\x20\0"),
        ("SeriesInstanceUID", None),
    ],
)
def test_invalid_required_attribute_is_named_without_its_value(tmp_path, keyword, value, edited_files):
    write_raw_values(write_series(tmp_path, IMAGE)[edited_files], **{keyword: value})
    with pytest.raises(InputError, match=rf"{keyword} \(\w{{4}},\w{{4}}\)") as error:
        read_image(tmp_path)
    assert "damaged" not in str(error.value) and "Quillfeather" not in str(error.value)


def test_object_that_is_not_an_image_is_named_by_its_sop_class(tmp_path):
    with pytest.raises(InputError, match="SOP class is RT Structure Set Storage"):
        read_image(write_rtstruct(tmp_path / "rs.dcm", {"Prostate": create_circles(20, [0, 4])}))


def test_volumes_with_the_same_instance_uid_stay_separate(tmp_path):
    write_series(tmp_path, IMAGE, SOPInstanceUID="1.2")
    write_series(tmp_path, IMAGE * 2, first_instance=7, SOPInstanceUID="1.2")
    assert_same_image(read_image(tmp_path, volume=2), IMAGE * 2)


@pytest.mark.parametrize("is_sequence_unknown", [False, True], ids=["ContourData", "ROIContourSequence"])
def test_long_rtstruct_element_stored_as_un_is_read(tmp_path, is_sequence_unknown):
    path = write_rtstruct(tmp_path / "rs.dcm", {"Prostate": create_circles(20, [0, 4, 8], corners=2400)})
    if is_sequence_unknown:
        encoded = DicomBytesIO()
        encoded.is_little_endian = encoded.is_implicit_VR = True
        write_sequence(encoded, pydicom.dcmread(path)["ROIContourSequence"], [])
        write_raw_values([path], "UN", ROIContourSequence=encoded.getvalue())
    assert path.read_bytes().count(b"\0UN\0\0") == (1 if is_sequence_unknown else 3)
    assert read_contour(path).volume_ml == pytest.approx(np.pi * 20**2 * 12 / 1000, rel=0.01)


@settings(max_examples=15)
@given(st.sets(st.integers(1, 11), min_size=1, max_size=4).map(sorted))
def test_concatenation_keeps_the_order_of_its_volumes(tmp_path_factory, split_indices):
    write_concatenation(directory := tmp_path_factory.mktemp("series"), [IMAGE, IMAGE * 2], split_indices)
    assert_same_image(read_image(directory, volume=1), IMAGE)
    assert_same_image(read_image(directory, volume=2), IMAGE * 2)


@pytest.mark.parametrize("number", [1, 3])
def test_concatenation_without_its_first_or_last_file_is_refused(tmp_path, number):
    write_concatenation(tmp_path, [IMAGE], [2, 4])[number - 1].unlink()
    with pytest.raises(InputError, match=f"InConcatenationNumber.* file {number} of the series is missing"):
        read_image(tmp_path)


@pytest.mark.parametrize(
    "keyword, value", [("ContourData", b"1\\2"), ("ContourData", b"a\\b\\c"), ("ROINumber", b"")]
)
def test_invalid_rtstruct_attribute_is_named(tmp_path, keyword, value):
    dataset = pydicom.dcmread(
        write_rtstruct(tmp_path / "rs.dcm", {"Prostate": create_circles(20, [0, 4, 8])})
    )
    items = (
        dataset.StructureSetROISequence
        if keyword == "ROINumber"
        else dataset.ROIContourSequence[0].ContourSequence
    )
    items[0].add_new(keyword, "UT", value.decode())
    dataset.save_as(tmp_path / "rs.dcm")
    with pytest.raises(InputError, match=rf"rs\.dcm: {keyword} \("):
        read_contour(tmp_path / "rs.dcm")


@pytest.mark.parametrize("keyword", ["SegmentSequence", "Rows", "SharedFunctionalGroupsSequence"])
def test_missing_seg_attribute_is_named(tmp_path, keyword):
    write_series(tmp_path / "series", create_scan())
    write_result(create_result(), tmp_path / "seg.dcm", source=tmp_path / "series")
    write_raw_values([tmp_path / "seg.dcm"], **{keyword: None})
    with pytest.raises(InputError, match=rf"seg\.dcm: ({keyword}|ImageOrientationPatient) .* is missing"):
        read_contour(tmp_path / "seg.dcm")
