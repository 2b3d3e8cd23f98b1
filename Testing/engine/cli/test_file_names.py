import os
import sys

import pytest
import SimpleITK as sitk

from prostate_ssm.cli.main import main
from prostate_ssm.io.results import write_result
from support.samples import create_result, create_scan


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_report_and_comparison_accept_a_file_name_that_is_not_utf8(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(create_scan(), "scan.nrrd")
    write_result(create_result(), name := os.fsdecode(b"caf\xe9.nrrd"), create_scan())
    assert main(["report", name, "--image", "scan.nrrd", "-o", "report.pdf"]) == 0
    assert main(["compare", name, name, "-o", "errors.vtp"]) == 0
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "errors.vtp").exists()
