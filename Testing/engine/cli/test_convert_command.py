import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.core.structure import LESION as LESION_STRUCTURE
from prostate_ssm.core.subject import Subject
from prostate_ssm.geometry.mask_outlines import trace_mask_outlines
from prostate_ssm.geometry.outline import find_enclosed_nodes
from support.samples import (
    CENTRE,
    create_ellipsoid,
    create_image_like,
    create_result,
    create_scan,
    write_enhanced,
    write_segmentation,
    write_series,
)

GRID = create_scan()
GLAND, LESION = create_ellipsoid(GRID), create_ellipsoid(GRID, np.add(CENTRE, [15, 8, 0]), (7, 7, 7))


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_series(Path("t2"), GRID)
    write_segmentation("drawn.seg.nrrd", GRID, [("Prostate", GLAND), ("Lesion 1", LESION)])


def convert(*words, contour="drawn.seg.nrrd", image="t2"):
    return main(["convert", str(contour), "--image", str(image), *map(str, words)])


def read_voxels(path, segment=None, grid=GRID):
    return sitk.GetArrayFromImage(pssm.read_contour(path, segment).mask(grid)) > 0


@pytest.mark.parametrize(
    "words, modality",
    [
        ("a.dcm", "SEG"),
        ("a.seg.dcm", "SEG"),
        ("RS.rtstruct.dcm", "RTSTRUCT"),
        ("RS1.2.3.dcm", "RTSTRUCT"),
        ("case_RTSS.DCM", "RTSTRUCT"),
        ("a.dcm --format RTSTRUCT", "RTSTRUCT"),
        ("RS.dcm --format seg", "SEG"),
        ("first.dcm", "SEG"),
        ("007_RS.dcm", "RTSTRUCT"),
        ("rs-007_SEG.dcm", "SEG"),
    ],
)
def test_the_name_or_the_option_picks_the_kind_of_dicom(words, modality):
    assert convert("-o", *words.split()) == 0
    assert pydicom.dcmread(words.split()[0]).Modality == modality


@pytest.mark.parametrize(
    "words",
    [
        "a.seg.dcm --format rtstruct",
        "rtstruct.dcm --format seg",
        "a.nii.gz --format rtstruct",
        "a.dcm --format stl",
        "a.stl.dcm",
        "a.pdf.dcm",
        "a.rtstruct",
        "a.dcm --with Rectum",
        "a.dcm --with 2 --name lesion-1",
        "a.dcm --name a\\b",
    ],
)
def test_a_request_that_cannot_be_met_as_it_stands_leaves_nothing(words, capsys):
    before = set(Path().rglob("*"))
    assert convert("-o", *words.split()) == 1
    assert set(Path().rglob("*")) == before and capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm", "a.seg.nrrd"])
def test_a_lesion_goes_with_the_gland_voxel_for_voxel(name):
    assert convert("-o", name, "--with", "lesion 1", "--name", "CTV Prostata Ö", "--type", "CTV") == 0
    assert (read_voxels(name) == GLAND).all() and (read_voxels(name, "Lesion 1") == LESION).all()
    structure = pssm.read_contour(name).structure
    assert (structure.name, structure.kind) == ("CTV Prostata Ö", "ctv")


def test_a_format_for_one_structure_gets_a_file_for_each_or_none_at_all():
    assert convert("-o", "a.nii.gz", "--with", "Lesion 1") == 0
    assert (read_voxels("a.nii.gz") == GLAND).all() and (read_voxels("a_Lesion-1.nii.gz", 1) == LESION).all()
    assert main(["measure", "a_Lesion-1.nii.gz"]) == 1, "it is no gland"
    Path("a.nii.gz").unlink()
    assert convert("-o", "a.nii.gz", "--with", "Lesion 1") == 1 and not Path("a.nii.gz").exists()


def test_rtstruct_outlines_lie_on_the_oblique_slices_that_they_refer_to():
    convert("-o", "rs.dcm", "--with", "Lesion 1")
    written = pydicom.dcmread("rs.dcm")
    slices = {header.SOPInstanceUID: header for header in map(pydicom.dcmread, Path("t2").iterdir())}
    contours = written.ROIContourSequence[0].ContourSequence
    assert len(contours) == GLAND.any(axis=(1, 2)).sum()
    for contour in contours:
        source = slices[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        normal = np.cross(*np.array(source.ImageOrientationPatient, float).reshape(2, 3))
        offsets = np.array(contour.ContourData, float).reshape(-1, 3) - np.array(
            source.ImagePositionPatient, float
        )
        assert np.abs(offsets @ normal).max() < 1e-3
    assert [item.RTROIInterpretedType for item in written.RTROIObservationsSequence] == ["ORGAN", "GTV"]
    assert (written.StudyInstanceUID, written.PatientID) == (source.StudyInstanceUID, source.PatientID)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.2, 0.9))
def test_outlines_hold_just_the_masks_voxels_even_for_a_reader_that_knows_no_holes(seed, fraction):
    inside = np.random.default_rng(seed).random((2, 9, 11)) < fraction
    filled = np.zeros_like(inside)
    for k, rings in trace_mask_outlines(inside).items():
        for ring in rings:
            filled[k] |= find_enclosed_nodes([ring], np.arange(11.0) + 1e-6, np.arange(9.0) + 2e-6)
    assert (filled == inside).all()


@pytest.mark.parametrize(
    "provenance, term",
    [
        (pssm.Provenance(pssm.Method.BOUNDARY), "AUTOMATIC"),
        (pssm.Provenance(pssm.Method.BOUNDARY).with_correction(), "SEMIAUTOMATIC"),
        (pssm.Provenance(pssm.Method.POINTS_SOFT), "SEMIAUTOMATIC"),
        (pssm.Provenance(pssm.Method.MANUAL), "MANUAL"),
        (pssm.Provenance(), "SEMIAUTOMATIC"),
    ],
)
def test_both_objects_tell_the_origin_and_the_review(provenance, term):
    pssm.write_result(replace(create_result(), provenance=provenance).signed_by("AB"), "a.vtp")
    for name in ("seg.dcm", "rs.dcm"):
        convert("-o", name, contour="a.vtp")
    seg, structures = pydicom.dcmread("seg.dcm"), pydicom.dcmread("rs.dcm")
    assert seg.SegmentSequence[0].SegmentAlgorithmType == term
    assert structures.StructureSetROISequence[0].ROIGenerationAlgorithm == term
    assert (structures.ApprovalStatus, structures.ReviewerName, seg.ContentCreatorName) == (
        "APPROVED",
        "AB^",
        "AB^",
    )
    assert seg.SeriesDescription.endswith("reviewed")


@pytest.mark.parametrize(
    "headers, reason",
    [
        ({"PatientID": "another"}, "different patients"),
        ({"PatientName": "Quillfeather^Other"}, "different patients"),
        ({"FrameOfReferenceUID": "1.2.5"}, "frames of reference"),
        ({"PatientName": "QUILLFEATHER^ZED^M^^", "PatientBirthDate": ""}, ""),
    ],
)
@pytest.mark.parametrize("name", ["seg.dcm", "rs.dcm"])
def test_another_patient_or_frame_is_refused_by_every_command(name, headers, reason, capsys):
    convert("-o", name)
    write_series(Path("other"), GRID, **headers)
    convert("-o", "theirs.dcm", image="other")
    for words in (
        f"convert {name} --image other -o b.nrrd",
        f"report {name} --image other -o b.pdf",
        f"measure {name} --image other",
        f"compare {name} theirs.dcm",
        f"consensus {name} theirs.dcm -o c.stl",
    ):
        assert main(words.split()) == bool(reason)
        message = capsys.readouterr().err
        assert reason in message and "Quillfeather" not in message


def test_a_transform_carries_a_contour_to_another_frame_but_not_to_another_patient():
    convert("-o", "seg.dcm")
    moved = sitk.Image(GRID)
    moved.SetOrigin(np.add(GRID.GetOrigin(), (100, 0, 0)).tolist())
    write_series(Path("ct"), moved, FrameOfReferenceUID="1.2.5")
    write_series(Path("other"), moved, PatientID="another")
    sitk.WriteTransform(sitk.TranslationTransform(3, (-100, 0, 0)), "to-ct.tfm")
    assert convert("-o", "rs.dcm", "--transform", "to-ct.tfm", contour="seg.dcm", image="ct") == 0
    assert (read_voxels("rs.dcm", grid=moved) == GLAND).all()
    assert convert("-o", "b.dcm", "--transform", "to-ct.tfm", contour="seg.dcm", image="other") == 1


def test_a_saved_image_keeps_nothing_that_tells_the_patient():
    sitk.WriteImage(pssm.read_image("t2"), "t2.nrrd")
    assert b"MRN8675309" not in Path("t2.nrrd").read_bytes()


def test_both_objects_can_refer_to_the_frames_of_one_file():
    write_enhanced(Path("mr.dcm"), GRID)
    for name in ("seg.dcm", "rs.dcm"):
        assert convert("-o", name, image="mr.dcm") == 0
        assert (read_voxels(name) == GLAND).all()
    first = pydicom.dcmread("rs.dcm").ROIContourSequence[0].ContourSequence[0]
    assert "ReferencedFrameNumber" in first.ContourImageSequence[0]


def run(*command):
    program = shutil.which(
        command[0], path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    )
    if not program:
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run([program, *command[1:]], capture_output=True, text=True, timeout=100)
    return done.stdout + done.stderr


@pytest.fixture
def real(data):
    """The oblique sample series, and on it a signed gland with a hole, and a lesion."""
    source = data / "formats/dicom_mr/ProstateX-0000_t2_tse_tra"
    image = pssm.read_image(source)
    centre = np.array(image.TransformIndexToPhysicalPoint((192, 192, 9)))
    gland = create_ellipsoid(image, centre) & ~create_ellipsoid(image, centre, (4, 4, 9))
    contour = pssm.Contour(create_image_like(image, gland.astype(np.uint8))).signed_by("Prüfer Ж")
    lesion = replace(create_result(centre=centre + 10, radii=(6, 6, 6)), structure=LESION_STRUCTURE)
    for name in ("seg.dcm", "rs.dcm"):
        pssm.write_result(contour, name, image, source, others=[lesion])
    pssm.write_report(contour, "report.dcm", image, source=source)
    return source, image, gland


def test_dciodvfy_finds_no_error(real):
    for name, kind in (
        ("seg.dcm", "Segmentation"),
        ("rs.dcm", "RTStructureSet"),
        ("report.dcm", "EncapsulatedPDF"),
    ):
        said = run("dciodvfy", name)
        assert kind in said and "Error" not in said, said


def test_plastimatch_and_dcmqi_read_the_same_voxels(real):
    _, image, gland = real
    sitk.WriteImage(image, "scan.nrrd")
    run(
        "plastimatch",
        "convert",
        "--input",
        "rs.dcm",
        "--fixed",
        "scan.nrrd",
        "--output-prefix",
        "rs",
        "--prefix-format",
        "nrrd",
    )
    run("segimage2itkimage", "--inputDICOM", "seg.dcm", "--outputDirectory", ".", "-p", "seg")
    for path in ("rs/Prostate.nrrd", "seg-1.nrrd"):
        found = (
            sitk.GetArrayFromImage(
                sitk.Resample(sitk.ReadImage(path), image, interpolator=sitk.sitkNearestNeighbor)
            )
            > 0
        )
        assert 2 * (found & gland).sum() / (found.sum() + gland.sum()) > 0.99


def test_a_series_that_would_cut_the_gland_off_is_refused_for_dicom_and_flags_a_mask(capsys):
    write_series(Path("short"), GRID[:, :, :11])
    assert convert("-o", "rs.dcm", image="short") == 1 and "would be cut off" in capsys.readouterr().err
    assert convert("-o", "a.nrrd", image="short") == 0 and pssm.read_contour("a.nrrd").flags == ("cut-off",)


def test_a_registration_neither_cuts_a_contour_off_nor_keeps_its_sign_off_at_another_size():
    pssm.write_result(create_result().signed_by("AB"), "a.nrrd", GRID)
    sitk.WriteTransform(sitk.TranslationTransform(3, (0, 0, 30)), "far.tfm")
    assert convert("-o", "rs.dcm", "--transform", "far.tfm", contour="a.nrrd") == 1
    larger = sitk.ScaleTransform(3, [0.9] * 3)
    larger.SetCenter(CENTRE.tolist())
    sitk.WriteTransform(larger, "larger.tfm")
    assert convert("-o", "rs.dcm", "--transform", "larger.tfm", contour="a.nrrd") == 0
    assert pydicom.dcmread("rs.dcm").ApprovalStatus == "UNAPPROVED"
    assert pssm.read_contour("rs.dcm").volume_ml == pytest.approx(
        create_result().volume_ml / 0.9**3, rel=0.04
    )


@pytest.mark.parametrize(
    "first, second, is_same",
    [
        ("Müller^Jörg", "MUELLER^JOERG^K", True),
        ("O'Brien^Sample", "OBRIEN, Sample", True),
        ("van der Phantom^A", "van der Sample^A", False),
    ],
)
def test_one_name_may_be_spelled_in_several_ways(first, second, is_same):
    subjects = [Subject.from_headers({"PatientName": name}.get) for name in (first, second)]
    assert (not subjects[0].find_patient_mismatch(subjects[1])) == is_same


def test_overwriting_loses_no_contour_to_a_report_an_error_surface_or_a_sibling():
    for name in ("a.dcm", "a.vtp", "a.nrrd"):
        convert("-o", name, "--with", "Lesion 1")
    sitk.WriteImage(sitk.BinaryDilate(sitk.ReadImage("a_Lesion-1.nrrd")), "a_Lesion-1.nrrd")
    work = {Path(name).read_bytes() for name in ("a.dcm", "a.vtp", "a_Lesion-1.nrrd")}
    main(["report", "a.nrrd", "--image", "t2", "-o", "a.dcm", "--overwrite"])
    main(["compare", "a.nrrd", "a.nrrd", "-o", "a.vtp", "--overwrite"])
    convert("-o", "a.nrrd", "--with", "Lesion 1", "--overwrite")
    assert work <= {path.read_bytes() for path in Path().glob("a*")}


def test_accents_in_a_full_length_description_still_fit():
    write_series(Path("latin"), GRID, SpecificCharacterSet="ISO_IR 100", StudyDescription="ü" * 64)
    convert("-o", "rs.dcm", image="latin")
    assert b"\xfc" * 64 in Path("rs.dcm").read_bytes()
