import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import prostate_ssm as pssm
from prostate_ssm.errors import InputError
from support.errors import expect_invalid_attribute
from support.raw_dicom import read_raw_value, write_concatenation, write_raw_values
from support.samples import (
    assert_is_the_gland,
    create_item,
    create_result,
    create_scan,
    edit_dataset,
    write_series,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IMAGE = create_scan(spacing=(2, 2, 4), size=(32, 30, 14))
GLAND = create_result(resolution=24)
NAMES = ("seg.dcm", "rs.dcm", "report.dcm")
IDENTIFIERS = ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber", "StudyID")


def export_object(directory, name, gland=GLAND):
    source = directory / "series"
    image = pssm.read_image(source)
    if name == "report.dcm":
        pssm.write_report(gland, directory / name, image, source=source)
    else:
        pssm.write_result(gland, directory / name, image, source)
    return directory / name


def write_source(directory, character_set="", **raw_values):
    paths = write_series(directory / "series", IMAGE, SpecificCharacterSet=character_set)
    write_raw_values(paths, **raw_values)
    return paths


def rename_gland(name):
    return replace(GLAND, structure=replace(GLAND.structure, name=name))


def assert_is_valid(path):
    if shutil.which("dciodvfy"):
        output = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
        assert not [line for line in output.splitlines() if line.startswith("Error")]


@settings(max_examples=20)
@given(
    st.sampled_from(["", "ISO_IR 100", "ISO_IR 192", "ISO_IR 149", "GB18030", ["", "ISO 2022 IR 58"]]),
    st.lists(st.sampled_from([b"A", b"\xe9", b"\xc3\xa9", b"^", b"=", b"\\", b"\x1b$)A", b" "]), max_size=20),
    st.sampled_from(NAMES[:2]),
)
def test_identifiers_keep_their_bytes_and_character_set(tmp_path_factory, character_set, parts, name):
    value = b"".join([b"\xb2\xe2", *parts, b"Z"])
    directory = tmp_path_factory.mktemp("export")
    write_source(directory, character_set, **dict.fromkeys(IDENTIFIERS, value))
    path = export_object(directory, name)
    assert [read_raw_value(path, keyword) for keyword in IDENTIFIERS] == [value] * len(IDENTIFIERS)
    assert pydicom.dcmread(path).get("SpecificCharacterSet", "") == character_set


def test_report_keeps_the_bytes_of_a_name_that_it_has_decoded(tmp_path):
    write_source(tmp_path, "ISO_IR 192", PatientName=b"B\xe9la^^=")
    assert read_raw_value(export_object(tmp_path, "report.dcm"), "PatientName") == b"B\xe9la^^="


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize(
    "character_set, codec, patient_name, own_text",
    [
        ("", "ascii", "Test^Case", "Drüse Ж"),
        ("ISO_IR 100", "latin-1", "Größe^Test", "Drüse"),
        ("ISO_IR 100", "latin-1", "Größe^Test", "Drüse Ж ł"),
        ("ISO_IR 144", "iso8859-5", "Тест^Имя", "Drüse"),
        (["", "ISO 2022 IR 87"], "iso2022-jp", "試験^Test", "前立腺"),
        ("ISO_IR 192", "utf-8", "試験^Test", "Drüse Ж"),
    ],
)
def test_own_text_is_encoded_beside_the_source_bytes(
    tmp_path, name, character_set, codec, patient_name, own_text
):
    write_source(tmp_path, character_set, PatientName=patient_name.encode(codec))
    path = export_object(tmp_path, name, rename_gland(own_text).signed_by(own_text))
    dataset = pydicom.dcmread(path)
    assert read_raw_value(path, "PatientName") == patient_name.encode(codec)
    assert dataset.PatientName == patient_name and dataset.SeriesDescription.startswith(own_text)
    assert (dataset.get("ContentCreatorName") or dataset.ReviewerName).family_name == own_text
    assert_is_valid(path)


def test_undeclared_character_set_limits_own_text_to_ascii(tmp_path):
    write_source(tmp_path, PatientID=b"\xe9123")
    path = export_object(tmp_path, "rs.dcm", GLAND.signed_by("Prüfer"))
    assert (read_raw_value(path, "PatientID"), read_raw_value(path, "ReviewerName")) == (
        b"\xe9123",
        b"Prufer^",
    )
    assert pssm.read_contour(path).review.signed.name == "Prüfer"
    with pytest.raises(InputError, match=r"Drüse .*SpecificCharacterSet"):
        export_object(tmp_path, "seg.dcm", rename_gland("Drüse"))


@pytest.mark.parametrize("name", NAMES)
def test_invalid_attributes_are_omitted_or_emptied(tmp_path, name):
    optional = {
        "PatientAge": b"71",
        "PatientWeight": b"80,5",
        "PatientSize": b"1.8\\1.9",
        "PatientBirthTime": b"25",
        "StudyDescription": b"x" * 65,
        "AdmissionID": b"a\nb",
        "PatientIdentityRemoved": b"YES",
        "ClinicalTrialSubjectID": b"7",
    }
    required = {
        "PatientSex": b"male",
        "PatientBirthDate": b"19510231",
        "StudyDate": b"2020",
        "StudyTime": b"9:30",
    }
    unused = {"Manufacturer": b"x" * 70, "AcquisitionDateTime": b"noon", "SeriesNumber": b"one"}
    write_source(tmp_path, **optional, **required, **unused)
    path = export_object(tmp_path, name)
    assert {read_raw_value(path, keyword) for keyword in optional} == {None}
    assert {read_raw_value(path, keyword) for keyword in required} == {b""}
    assert_is_valid(path)


@pytest.mark.parametrize("name", NAMES)
def test_valid_optional_attributes_are_copied(tmp_path, name):
    attributes = {
        "PatientAge": "071Y",
        "PatientWeight": "80.5",
        "StudyDate": "20200229",
        "StudyDescription": "Таз",
        "PatientIdentityRemoved": "YES",
        "DeidentificationMethod": ["one", "two"],
        "OtherPatientIDsSequence": [create_item(PatientID="Ж1", TypeOfPatientID="TEXT")],
        **{f"ClinicalTrial{keyword}": "7" for keyword in ("SponsorName", "ProtocolID", "SubjectID")},
    }
    write_series(tmp_path / "series", IMAGE, SpecificCharacterSet="ISO_IR 144", **attributes)
    dataset = pydicom.dcmread(path := export_object(tmp_path, name))
    assert {keyword: dataset.get(keyword) for keyword in attributes} == attributes
    assert_is_valid(path)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "keyword, value",
    [
        ("SOPInstanceUID", b"1.22"),
        ("SOPInstanceUID", None),
        ("SOPClassUID", b""),
        ("StudyInstanceUID", None),
        ("StudyInstanceUID", b"1.22"),
    ],
)
def test_source_with_a_missing_or_ambiguous_uid_is_refused(tmp_path, name, keyword, value):
    write_raw_values(write_source(tmp_path)[3:5], **{keyword: value})
    with expect_invalid_attribute(keyword):
        export_object(tmp_path, name)
    assert not (tmp_path / name).exists()


def test_each_export_has_its_own_series_number(tmp_path):
    write_source(tmp_path)
    paths = [export_object(tmp_path, name) for name in (*NAMES, "seg2.dcm", "rs2.dcm")]
    assert len({4, *(pydicom.dcmread(path).SeriesNumber for path in paths)}) == 6


@pytest.mark.parametrize("split_indices", [[], [6], [6, 7], list(range(1, 14))], ids=len)
def test_export_refers_to_the_frames_of_a_concatenation(tmp_path, split_indices):
    sources = map(pydicom.dcmread, write_concatenation(tmp_path / "series", [IMAGE], split_indices))
    groups = {source.SOPInstanceUID: source.PerFrameFunctionalGroupsSequence for source in sources}

    def get_position(reference):
        group = groups[reference.ReferencedSOPInstanceUID][reference.get("ReferencedFrameNumber", 1) - 1]
        return np.array(group.PlanePositionSequence[0].ImagePositionPatient)

    seg, rtstruct = (pydicom.dcmread(export_object(tmp_path, name)) for name in NAMES[:2])
    for frame in seg.PerFrameFunctionalGroupsSequence:
        expected = get_position(frame.DerivationImageSequence[0].SourceImageSequence[0])
        np.testing.assert_allclose(frame.PlanePositionSequence[0].ImagePositionPatient, expected, atol=1e-3)
    for contour in rtstruct.ROIContourSequence[0].ContourSequence:
        offset = contour.ContourData[:3] - get_position(contour.ContourImageSequence[0])
        assert offset @ IMAGE.GetDirection()[2::3] == pytest.approx(0, abs=1e-3)
    assert {each.ReferencedSOPInstanceUID for each in seg.SourceImageSequence} == groups.keys()
    for name in NAMES[:2]:
        assert_is_the_gland(pssm.read_contour(tmp_path / name).shape)
        assert_is_valid(tmp_path / name)


def test_seg_of_a_lossy_source_says_so(tmp_path):
    edit_dataset(write_source(tmp_path)[2], LossyImageCompression="01")
    path = export_object(tmp_path, "seg.dcm")
    assert pydicom.dcmread(path).LossyImageCompression == "01"
    assert_is_valid(path)
