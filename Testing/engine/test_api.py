"""The names that the package exports: their types, their documentation and their arguments."""

import ast
import inspect
import json
import pickle
import runpy
import typing
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from support import samples

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate_api.py"))
FUNCTION_NAMES = [name for name in pssm.__all__ if not isinstance(getattr(pssm, name), type)]


def test_the_reference_page_is_current():
    assert GENERATOR["API_PAGE"].read_text("utf-8") == GENERATOR["generate_page"](), (
        "run docs/generate_api.py"
    )


def test_a_type_checker_sees_every_exported_name():
    (block,) = (node for node in ast.parse(inspect.getsource(pssm)).body if isinstance(node, ast.If))
    imported = {alias.asname: node.module for node in block.body for alias in node.names}
    assert imported == {name: inspect.unwrap(getattr(pssm, name)).__module__ for name in pssm.__all__}


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_a_function_documents_its_parameters_and_exports_its_return_type(name):
    function = getattr(pssm, name)
    signature, (_, sections) = inspect.signature(function), GENERATOR["parse_docstring"](function)
    assert [parameter for parameter, _ in sections["Parameters"]] == list(signature.parameters)
    assert "Raises" in sections and ("Returns" in sections) == (signature.return_annotation is not None)
    for cls in typing.get_args(signature.return_annotation) or [signature.return_annotation]:
        if getattr(cls, "__module__", "").startswith("prostate_ssm"):
            assert getattr(pssm, cls.__name__) is cls


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda: pssm.segment(np.zeros((3, 3, 3))), "image"),
        (lambda: pssm.segment(samples.create_scan(), zones="yes"), "zones"),
        (lambda: pssm.read_image(7), "path"),
        (lambda: pssm.measure(samples.create_result(), [6.5]), "psa"),
        (lambda: pssm.compare(samples.create_result(), None), "reference"),
        (lambda: pssm.compare(samples.create_result(), samples.create_result(), "95"), "percentile"),
        (lambda: pssm.consensus("a.nii.gz"), "contours"),
        (lambda: pssm.write_result("a.nrrd", samples.create_result()), "path"),
        (lambda: pssm.report_sentence(samples.create_result()), "measured"),
        (lambda: samples.create_result().mask("t2.nii.gz"), "grid"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, parameter):
    with pytest.raises(pssm.ArgumentTypeError, match=f"`{parameter}`") as raised:
        call()
    assert pickle.loads(pickle.dumps(raised.value)).parameter == parameter


def test_numpy_scalars_are_accepted_and_functions_can_be_pickled():
    gland = samples.create_result()
    assert pssm.compare(gland, gland, np.int64(90), allow_apart=np.True_).percentile == 90
    assert pickle.loads(pickle.dumps(pssm.measure)) is pssm.measure


def test_a_path_gives_what_its_content_gives(tmp_path, pelvis):
    image, truth = sitk.Cast(pelvis[0], sitk.sitkUInt16), pelvis[1]
    series = samples.write_series(tmp_path / "t2", image)[0].parent
    sitk.WriteImage(truth, mask_path := tmp_path / "mask.nrrd")
    result = pssm.segment(series)
    assert result.volume_ml == pytest.approx(pssm.segment(image).volume_ml, rel=1e-3)
    assert pssm.measure(mask_path, image=series).table() == pssm.measure(truth, image=image).table()
    assert pssm.compare(result, str(mask_path)).dice == pssm.compare(result, truth).dice
    assert pssm.error_surface(mask_path, result).worst_mm == pssm.error_surface(truth, result).worst_mm
    assert pssm.consensus([mask_path, result]).weights == pssm.consensus([truth, result]).weights

    vertices = pssm.Contour(truth).points
    positions = vertices[[vertices[:, 2].argmin(), vertices[:, 2].argmax(), vertices[:, 1].argmax()]]
    pssm.write_points(
        points_path := tmp_path / "a.mrk.json", pssm.PointSet(positions, ["apex", "base", "posterior"])
    )
    expected_ml = pssm.fit_points(pssm.Landmarks(*positions), image=image).volume_ml
    assert pssm.fit_points(points_path, image=series).volume_ml == pytest.approx(expected_ml, rel=1e-3)
    assert (
        pssm.refine(result, points_path, image=series).volume_ml == pssm.refine(result, positions).volume_ml
    )

    pssm.write_result(mask_path, tmp_path / "seg.dcm", series)
    pssm.write_report(mask_path, tmp_path / "report.dcm", series)
    assert [pydicom.dcmread(tmp_path / name).Modality for name in ("seg.dcm", "report.dcm")] == ["SEG", "DOC"]
    with pytest.raises(pssm.InputError, match="is an input"):
        pssm.write_result(mask_path, mask_path, overwrite=True)


def test_segment_prints_only_json_when_asked(tmp_path, pelvis, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    sitk.WriteImage(pelvis[0], "scans/007.nrrd")
    Path("scans/007_mask.nrrd").write_text("A mask's name makes a cohort print a note.")
    assert main(["segment", "scans/007.nrrd", "-o", "a.seg.nrrd", "--json"]) == 0
    actual, expected = json.loads(capsys.readouterr().out), pssm.measure("a.seg.nrrd")
    assert actual["files"] == ["a.seg.nrrd"] and actual["volume_ml"] == pytest.approx(expected.volume_ml)
    assert main(["segment", "scans", "-o", "out", "--json", "--jobs", "1", "--no-pictures"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["cases"]
    assert (row["case"], row["status"], row["volume_ml"]) == ("007", "ok", round(expected.volume_ml, 2))
