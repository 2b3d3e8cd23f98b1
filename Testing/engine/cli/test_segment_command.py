import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.cli.main import main
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Flag
from prostate_ssm.core.structure import LESION
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.results import write_result
from prostate_ssm.simulation.phantom import create_synthetic_pelvis
from support.samples import PATIENT, create_image_like, write_series


@pytest.fixture(scope="module")
def pelvis():
    return create_synthetic_pelvis()


@pytest.fixture
def segment(tmp_path, monkeypatch, capfd, pelvis):
    """Runs the command in a folder that holds t2.nii, and gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(pelvis[0], "t2.nii")
    return lambda *words: (main(["segment", *map(str, words)]), *capfd.readouterr())


def compute_dice(path, reference):
    found = sitk.Resample(read_contour(path).shape, reference, interpolator=sitk.sitkNearestNeighbor)
    a, b = sitk.GetArrayFromImage(found) > 0, sitk.GetArrayFromImage(reference) > 0
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_one_scan_gives_one_file_that_is_replaced_only_on_request(segment, pelvis):
    code, printed, errors = segment("t2.nii", "-o", "a.seg.nrrd")
    assert (code, errors) == (0, "") and " mL" in printed
    assert compute_dice("a.seg.nrrd", pelvis[1]) > 0.8
    assert read_contour("a.seg.nrrd").provenance.method == "boundary-ssm"
    assert "--overwrite" in segment("t2.nii", "-o", "a.seg.nrrd")[2]
    assert segment("t2.nii", "-o", "a.seg.nrrd", "--overwrite")[0] == 0
    assert "is an input" in segment("t2.nii", "-o", "t2.nii", "--overwrite")[2]


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nii.gz", "a.stl"])
def test_overwrite_keeps_a_copy_of_what_a_person_made_and_of_nothing_else(tmp_path, segment, name):
    segment("t2.nii", "-o", name), segment("t2.nii", "-o", name, "--overwrite")
    assert len(list(tmp_path.glob("a*"))) == 1
    automatic = read_contour(name)
    with_lesion = {"others": [Contour(automatic.shape, structure=LESION)]} if name == "a.seg.nrrd" else None
    for contour, options in (
        (automatic.signed_by("AB"), {}),
        (Contour(automatic.shape), {}),
        (automatic, with_lesion),
    ):
        if options is not None:
            write_result(contour, name, overwrite=True, **options)
            theirs = (tmp_path / name).read_bytes()
            assert "Kept" in segment("t2.nii", "-o", name, "--overwrite")[1]
            assert theirs in [path.read_bytes() for path in tmp_path.glob("a-earlier*")]


def test_a_dicom_study_gives_the_same_gland_as_the_clean_file(tmp_path, segment, pelvis):
    slices = write_series(tmp_path / "study", pelvis[0])
    write_series(tmp_path / "study", pelvis[0][:, :, :3], 5, EchoTime=9)
    segment("t2.nii", "-o", "clean.nii")
    for inputs, name in ((["study"], "a.dcm"), (slices, "b.nrrd")):
        code, *texts = segment(*inputs, "-o", name)
        assert code == 0 and not any(detail in "".join(texts) for detail in PATIENT.values())
        assert compute_dice(name, sitk.ReadImage("clean.nii")) > 0.999
    for output, file in (("c.dcm", "c.dcm"), ("out", "out/study.rtstruct.dcm")):
        assert segment("study", "-o", output, "--format", "rtstruct", "-j", 1, "--no-pictures")[0] == 0
        assert b"RTSTRUCT" in (tmp_path / file).read_bytes()


def test_scattered_nan_voxels_give_the_same_gland_as_the_clean_file(segment, pelvis):
    voxels = sitk.GetArrayFromImage(pelvis[0]).astype(np.float32)
    voxels[np.random.default_rng(0).random(voxels.shape) < 0.01] = np.nan
    segment("t2.nii", "-o", "clean.nii")
    for suffix in (".nrrd", ".nii.gz"):
        sitk.WriteImage(create_image_like(pelvis[0], voxels), f"gaps{suffix}")
        assert segment(f"gaps{suffix}", "-o", f"out{suffix}")[0] == 0
        assert compute_dice(f"out{suffix}", sitk.ReadImage("clean.nii")) > 0.98


def test_flags_are_shown_and_stay_with_the_file(segment, pelvis):
    sitk.WriteImage(pelvis[0][:, :, :13], "cut.nii")
    code, printed, _ = segment("cut.nii", "-o", "a.stl")
    assert code == 0 and Flag.CUT_OFF.message in printed
    assert Flag.CUT_OFF in read_contour("a.stl").flags


@pytest.mark.parametrize(
    "words, cause",
    [
        (["noise.nii", "-o", "out/a.nii"], "No prostate"),
        (["t1", "-o", "out/a.nii"], "T1-weighted"),
        (["t2.nii", "-o", "out/a.obj"], "no known ending"),
        (["t2.nii", "noise.nii", "-o", "out/a.nii"], "2 scans need a folder"),
        (["t2.nii", "-o", "out/a.nii", "--model", "noise.nii"], "prostate-ssm model"),
        (["t2.nii", "-o", "out/a.nii", "--format", "stl"], "contradicts"),
        (["t2.nii", "-o", "t2.nii/a.nii"], "cannot be written"),
    ],
)
def test_bad_input_gets_one_line_a_failing_exit_and_no_output(tmp_path, segment, pelvis, words, cause):
    sitk.WriteImage(
        create_image_like(pelvis[0], np.random.default_rng(0).random(pelvis[0].GetSize()[::-1])), "noise.nii"
    )
    write_series(tmp_path / "t1", pelvis[0], EchoTime=9)
    code, printed, errors = segment(*words)
    assert (code, printed, len(errors.splitlines())) == (1, "", 1) and cause in errors
    assert not (tmp_path / "out").exists()


def test_a_real_series_and_its_nifti_copy_give_the_same_gland(segment, data):
    directory = data / "formats/dicom_mr/ProstateX-0000_t2_tse_tra"
    sitk.WriteImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory))), "copy.nii")
    segment(directory, "-o", "a.dcm")
    segment("copy.nii", "-o", "b.nii")
    assert compute_dice("a.dcm", sitk.ReadImage("b.nii")) > 0.995


def test_one_nifti_scan_loads_none_of_the_slow_libraries(segment):
    program = "import sys; from prostate_ssm.cli.main import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", program, "segment", "t2.nii", "-o", "a.seg.nrrd"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "SimpleITK" in loaded
    assert not loaded & {"scipy", "pydicom", "matplotlib", "joblib", "tqdm", "vtkmodules.vtkRenderingCore"}
