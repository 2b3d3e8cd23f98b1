"""Runs the manual's examples, each in a folder that holds the files they name."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from support import samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def collect_examples(language, holding):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
        if re.search(holding, code, re.M)
    ]


@pytest.fixture(scope="module")
def given(tmp_path_factory, pelvis):
    """The folder, and the variables that the examples take as given."""
    directory = tmp_path_factory.mktemp("manual")
    image, truth = pelvis
    result, reference = pssm.segment(image), pssm.Contour(truth)
    ends = reference.points
    apex, base, posterior = ends[[ends[:, 2].argmin(), ends[:, 2].argmax(), ends[:, 1].argmax()]]
    points = ends[:: len(ends) // 6][1:]
    marks = pssm.PointSet(np.vstack([apex, base, posterior]), ["apex", "base", "posterior"])
    (directory / "scans").mkdir()
    for name in ("t2.nii.gz", "scan.nii.gz", "trus.nrrd", "scans/007.nrrd"):
        sitk.WriteImage(image, directory / name)
    for name in ("reference.nii.gz", "manual.nii.gz", "a.nii.gz"):
        sitk.WriteImage(truth, directory / name)
    for name in ("result.seg.nrrd", "trus.seg.nrrd", "b.seg.nrrd", "c.stl"):
        pssm.write_result(result, directory / name, grid=image)
    pssm.write_points(directory / "points.mrk.json", marks)
    manual = pssm.PointSet(np.vstack([marks.positions, points]), [*marks.labels, *[""] * len(points)])
    pssm.write_points(directory / "d.mrk.json", manual)
    pssm.write_points(directory / "clicks.mrk.json", pssm.PointSet(points, [""] * len(points)))
    samples.write_series(directory / "dicom-study", sitk.Cast(image, sitk.sitkUInt16))
    voxels = sitk.GetArrayFromImage(truth) > 0
    front = np.arange(voxels.shape[1])[:, None] < np.argwhere(voxels)[:, 1].mean()
    samples.write_segmentation(
        directory / "zones.seg.nrrd", truth, [("TZ", voxels & front), ("PZ", voxels & ~front)]
    )
    (directory / "cases.csv").write_text("case,image\n007,scans/007.nrrd\n")
    names = {"image": image, "result": result, "reference": reference, "first": result, "second": reference}
    names |= {"third": truth, "apex": apex, "base": base, "posterior": posterior}
    middle = ends.mean(axis=0)
    names |= {"pssm": pssm, "point_on_a_checked_slice": middle, "ends": [base]}
    names |= {"outside": [posterior - [0, 2, 0]], "inside": [middle]}
    return directory, names | {"points": points[:3], "more_points": points[3:]}


@pytest.fixture
def names(given, tmp_path, monkeypatch):
    shutil.copytree(given[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return dict(given[1])


def fill_study():
    shutil.copytree(ROOT / "Testing/releases/0.1.0/study", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("code", collect_examples("python", r"\b(pssm|prostate_ssm)\."))
def test_python_example(code, names):
    fill_study()
    exec(code, names)


@pytest.mark.parametrize("code", collect_examples("sh", r"^prostate-ssm "))
def test_shell_example(code, names):
    for line in code.splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "prostate-ssm"
        if words[0] == "study":  # The observers have done their part by now.
            fill_study()
        if "-o" in words and (output := Path(words[words.index("-o") + 1])).is_file():
            output.unlink()
        try:
            assert main(words) == 0, line
        except SystemExit as stop:
            assert stop.code == 0, line
        assert "-o" not in words or output.exists()
