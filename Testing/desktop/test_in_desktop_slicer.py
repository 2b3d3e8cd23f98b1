"""These need SLICER_EXECUTABLE to name a desktop Slicer. They take over the mouse and keyboard."""

import os
import shlex

import pytest

from desktop.launch import TESTING, VARIABLE, run_in_slicer

pytestmark = pytest.mark.skipif(not os.environ.get(VARIABLE), reason=f"{VARIABLE} names no desktop Slicer")


@pytest.mark.parametrize(
    "path", sorted((TESTING / "slicer_module").rglob("test_*.py")), ids=lambda path: path.stem
)
def test_the_modules_tests_pass_there(path, tmp_path):
    arguments = [
        str(path),
        "-q",
        f"--basetemp={tmp_path / 'files'}",
        *shlex.split(os.environ.get("SLICER_TESTS_OPTIONS", "")),
    ]
    done = run_in_slicer(f"from desktop.inside import run_pytest; run_pytest(*{arguments!r})", tmp_path)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("options", [[], ["--no-main-window"]], ids=["window", "no window"])
def test_the_self_test_passes_and_slicer_exits_cleanly(tmp_path, options):
    code = "import slicer, sys; slicer.selfTests['ProstateSSMSegmenter'](); "
    code += "print('PASSED', file=sys.__stdout__, flush=True)"
    done = run_in_slicer(code, tmp_path, *options)
    assert (done.returncode, "PASSED" in done.stdout, "Traceback" in done.stdout) == (0, True, False), (
        done.stdout
    )
