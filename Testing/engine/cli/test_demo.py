import re

import numpy as np
import pytest
import SimpleITK as sitk

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli.main import main
from prostate_ssm.core.provenance import AUTOMATIC_METHODS
from prostate_ssm.simulation.phantom import create_synthetic_pelvis


@pytest.mark.parametrize("method", AUTOMATIC_METHODS)
def test_the_demo_segments_a_scan_that_it_calls_synthetic(method, tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path), "--method", method]) == 0
    out = capsys.readouterr().out
    assert "synthetic" in out and RESEARCH_NOTICE in out and "Warning" not in out
    found, drawn = (
        sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / name))
        for name in ("prostate.seg.nrrd", "synthetic_mask.nii.gz")
    )
    dice = 2 * (found & drawn).sum() / (found.sum() + drawn.sum())
    assert dice > 0.82
    assert float(re.search(r"Dice between them is (\d\.\d+)", out)[1]) == pytest.approx(dice, abs=0.005)
    assert (tmp_path / "prostate.png").read_bytes().startswith(b"\x89PNG")


def test_a_second_demo_leaves_the_first_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edited = tmp_path / "prostate-ssm-demo" / "prostate.seg.nrrd"
    edited.parent.mkdir()
    edited.write_text("edited")
    assert main(["demo", "-o", "prostate-ssm-demo"]) == 1
    assert list(edited.parent.iterdir()) == [edited]
    assert main(["demo"]) == 0
    assert edited.read_text() == "edited" and (tmp_path / "prostate-ssm-demo-2" / "prostate.png").exists()


def test_the_seed_alone_decides_the_synthetic_scan(pelvis):
    same, other = (sitk.GetArrayFromImage(create_synthetic_pelvis(seed)[0]) for seed in (0, 1))
    assert np.array_equal(sitk.GetArrayFromImage(pelvis[0]), same)
    assert not np.array_equal(same, other)
