import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from support.samples import create_ellipsoid, create_result, create_scan, write_series


@pytest.fixture(autouse=True)
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_series(Path("t2"), create_scan())
    gland = create_result().overruling("cut-off", "AB").signed_by("AB")
    pssm.write_result(gland, "case-007.seg.nrrd", pssm.read_image("t2"))


def report(*words):
    return main(["report", "case-007.seg.nrrd", "--image", "t2", *words])


def run_poppler(*command):
    if not shutil.which(command[0]):
        pytest.skip("Poppler's tools are not installed")
    done = subprocess.run(command, capture_output=True, check=True, timeout=60)
    assert not done.stderr
    return done.stdout.decode()


def test_the_page_has_the_figures_that_measure_gives_and_no_patient():
    assert report("--psa", "6,5", "-o", "r.pdf") == 0
    text = " ".join(run_poppler("pdftotext", "-layout", "r.pdf", "-").split())
    for name, value in pssm.measure(pssm.read_contour("case-007.seg.nrrd"), 6.5).table():
        assert f"{name} {value}" in text
    for words in (
        "case-007",
        "automatic, reviewed by AB",
        "cut-off flag was overruled",
        "Doubtful",
        "not a medical",
    ):
        assert words in text
    assert "Quillfeather" not in text and b"8675309" not in Path("r.pdf").read_bytes()
    assert "Pages: 1 " in " ".join(run_poppler("pdfinfo", "r.pdf").split())


def test_every_slice_of_the_gland_is_shown_with_one_beyond_each_end():
    report("-o", "r.pdf")
    pictures = run_poppler("pdfimages", "-list", "r.pdf").splitlines()[2:]
    assert len(pictures) == np.count_nonzero(create_ellipsoid(create_scan()).any(axis=(1, 2))) + 2


@pytest.mark.parametrize("name", ["Łódź (1) \\ Иван", ") Tj ET <b>"])
def test_the_patient_is_named_on_request_and_any_case_name_stays_text(name):
    report("-o", "r.pdf", "--patient", "--case", name)
    text = run_poppler("pdftotext", "r.pdf", "-")
    assert "Quillfeather, Zed (MRN8675309)" in text and name in text


def test_a_dcm_report_is_a_pdf_in_the_scans_study():
    report("-o", "r.dcm")
    written, source = pydicom.dcmread("r.dcm"), pydicom.dcmread(next(Path("t2").iterdir()))
    assert written.SOPClassUID == pydicom.uid.EncapsulatedPDFStorage
    assert written.EncapsulatedDocument.startswith(b"%PDF") and written.VerificationFlag == "VERIFIED"
    assert (written.StudyInstanceUID, written.PatientName) == (source.StudyInstanceUID, source.PatientName)


@pytest.mark.parametrize("words", ["-o r.png", "-o r.seg.dcm", "-o r.pdf --psa high"])
def test_a_bad_request_leaves_nothing(words):
    assert report(*words.split()) == 1 and not list(Path().glob("r.*"))


def test_a_report_needs_no_library_that_slicer_lacks():
    lacking = "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'jinja2', 'sklearn', 'joblib']))"
    command = (
        "from prostate_ssm.cli.main import main; main('report case-007.seg.nrrd --image t2 -o r.pdf'.split())"
    )
    subprocess.run([sys.executable, "-c", f"{lacking}; {command}"], check=True, timeout=100)
    assert Path("r.pdf").read_bytes().startswith(b"%PDF")


def test_the_sentence_labels_its_figures_and_withholds_the_density_of_a_cut_off_gland():
    sentence = pssm.report_sentence(pssm.measure(create_result(), 6))
    assert (
        "AP 34 mm, longitudinal 40 mm, transverse 44 mm; segmented volume 31.3 mL; ellipsoid volume 31.1 mL"
        in sentence
    )
    assert "PSA density withheld" in sentence and "cut off" in sentence and "not reviewed" in sentence
    assert "PSA density 0.192" in pssm.report_sentence(
        pssm.measure(create_result().overruling("cut-off", "AB"), 6)
    )
