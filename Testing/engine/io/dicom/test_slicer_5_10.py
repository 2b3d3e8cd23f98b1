"""Slicer 5.10 has pydicom 2.4 and no highdicom."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pydicom
import pytest

import prostate_ssm
from prostate_ssm.io.images import read_image
from prostate_ssm.io.results import write_result
from support.raw_dicom import read_raw_value, write_raw_values
from support.samples import GLAND_ML, create_result, create_scan, write_series

OLD_PYDICOM = Path(sys.prefix) / "slicer-5.10"
pytestmark = pytest.mark.skipif(
    not OLD_PYDICOM.is_dir(), reason="needs pydicom 2.4, which Testing/run installs"
)


def run_with_slicer_5_10_packages(*arguments):
    script = (
        "import sys, pydicom; assert pydicom.__version__ < '3'; sys.modules['highdicom'] = None\n"
        "from prostate_ssm.cli.main import main; sys.exit(main())"
    )
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(OLD_PYDICOM), str(Path(prostate_ssm.__file__).parents[1])])
    }
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def series(tmp_path):
    write_series(tmp_path / "t2", create_scan())
    return tmp_path / "t2"


def test_a_series_is_read_and_a_truncated_one_is_still_noticed(tmp_path, series):
    write_result(create_result(), tmp_path / "gland.vtp")
    assert (
        f"{GLAND_ML:.0f}."
        in run_with_slicer_5_10_packages("measure", tmp_path / "gland.vtp", "--image", series).stdout
    )
    first = min(series.iterdir())
    first.write_bytes(first.read_bytes()[:-500])
    assert (
        "truncated"
        in run_with_slicer_5_10_packages("measure", tmp_path / "gland.vtp", "--image", series).stderr
    )


def test_a_real_rtstruct_is_read(data):
    done = run_with_slicer_5_10_packages(
        "measure", data / "formats/dicom_rtstruct/ldr_prostate_phantom", "--segment", "Target"
    )
    assert "60.5 mL" in done.stdout, done.stderr


def test_a_seg_is_read_and_only_writing_one_asks_for_highdicom(tmp_path, series):
    write_result(create_result(), tmp_path / "gland.dcm", read_image(series), series)
    done = run_with_slicer_5_10_packages("measure", tmp_path / "gland.dcm", "--json")
    assert json.loads(done.stdout)["volume_ml"] == pytest.approx(GLAND_ML, rel=0.02)
    done = run_with_slicer_5_10_packages(
        "convert", tmp_path / "gland.dcm", "--image", series, "-o", tmp_path / "again.dcm"
    )
    assert done.stderr.splitlines() == [
        "prostate-ssm: error: This needs the Python package highdicom>=0.27, which is not installed."
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rtstruct_from_a_compressed_series_keeps_the_identifier_bytes(tmp_path):
    paths = write_series(tmp_path / "t2", create_scan(), SpecificCharacterSet="ISO_IR 192")
    for path in paths:
        dataset = pydicom.dcmread(path)
        dataset.compress(pydicom.uid.RLELossless)
        dataset.save_as(path)
    write_raw_values(paths, PatientID=b"\xe9123", PatientName=b"B\xe9la^^", PatientAge=b"71")
    write_result(create_result(), tmp_path / "gland.vtp")
    done = run_with_slicer_5_10_packages(
        "convert", tmp_path / "gland.vtp", "--image", tmp_path / "t2", "-o", tmp_path / "rs.dcm"
    )
    assert done.returncode == 0, done.stderr
    values = [read_raw_value(tmp_path / "rs.dcm", key) for key in ("PatientID", "PatientName", "PatientAge")]
    assert values == [b"\xe9123", b"B\xe9la^^", None]
