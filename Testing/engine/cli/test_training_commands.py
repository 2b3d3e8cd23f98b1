import csv
import re

import pytest
import SimpleITK as sitk

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cli.main import main
from prostate_ssm.methods import bundled_model, load_model, save_model
from support.samples import write_series


@pytest.fixture
def run(capsys, monkeypatch, levelset):
    # Learning a locator takes a minute, and has tests of its own.
    monkeypatch.setattr("prostate_ssm.levelset.training.train_locator", lambda *_, **__: levelset.locator)

    def run_command(*words):
        return main([str(word) for word in words]), *capsys.readouterr()

    return run_command


def test_train_reports_progress_in_lines_and_writes_a_model_that_segments(run, case_list, tmp_path):
    model = tmp_path / "site.npz"
    code, out, _ = run("train", case_list, "-o", model, "--method", "levelset-gmm", "--progress", "lines")
    fractions = [float(fraction) for fraction in re.findall(r"^progress (\S+) \S", out, re.MULTILINE)]
    assert code == 0 and len(fractions) > 5 and fractions == sorted(fractions) and fractions[-1] == 1
    assert load_model(model).info.method == "levelset-gmm"
    assert (
        run("segment", case_list.parent / "0_t2.nrrd", "-o", tmp_path / "out.nrrd", "--model", model)[0] == 0
    )


@pytest.mark.parametrize(("command", "name"), [("train", "old.npz"), ("evaluate", "old.csv")])
def test_an_existing_output_stops_the_command_before_any_work(run, case_list, tmp_path, command, name):
    (tmp_path / name).write_text("precious")
    code, _, err = run(command, case_list, "-o", tmp_path / name)
    assert code == 1 and "already exists" in err and "%" not in err
    assert (tmp_path / name).read_text() == "precious"


def test_the_scores_never_replace_the_list_of_cases(run, case_list):
    code, _, err = run("evaluate", case_list, "-o", case_list, "--overwrite")
    assert code == 1 and "is an input" in err


@pytest.mark.parametrize(
    ("options", "scheme"),
    [
        (["--folds", "2"], "2-fold"),
        (["--leave-one-out"], "leave-one-out"),
        (["--leave-one-site-out"], "leave-one-site-out"),
    ],
)
def test_evaluate_prints_the_table_and_writes_each_scans_scores(run, case_list, tmp_path, options, scheme):
    code, out, _ = run("evaluate", case_list, "--method", "levelset-gmm", *options, "-o", tmp_path / "s.csv")
    assert code == 0 and scheme in out and RESEARCH_NOTICE in out
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["case"], bool(row["asd_mm"])) for row in rows] == [(f"case{n}", n != 1) for n in range(4)]
    mean = float(re.search(r"\| Whole gland +\| 4 +\| (\S+)", out)[1])
    assert mean > 0.85 and mean == pytest.approx(sum(float(row["dice"]) for row in rows) / 4, abs=1e-3)


def test_evaluate_scores_a_saved_model_on_a_folder(run, case_list, levelset, tmp_path):
    save_model(levelset, tmp_path / "model.npz")
    code, out, _ = run("evaluate", case_list.parent, "--model", tmp_path / "model.npz")
    assert code == 0 and "never learned from these scans" in out
    assert re.search(r"\| Whole gland +\| 4 +\| 0\.[89]", out)


def test_a_blank_training_scan_is_named(run, case_list, tmp_path):
    sitk.WriteImage(sitk.ReadImage(case_list.parent / "0_t2.nrrd") * 0, tmp_path / "blank.nrrd")
    rows = [f"good{n},{case_list.parent}/{n}_t2.nrrd,{case_list.parent}/{n}_mask.nrrd" for n in (1, 2, 3)]
    rows.append(f"spoilt,blank.nrrd,{case_list.parent}/0_mask.nrrd")
    (tmp_path / "list.csv").write_text("\n".join(["case,image,mask", *rows]))
    code, _, err = run("train", tmp_path / "list.csv", "-o", tmp_path / "m.npz", "--method", "levelset-gmm")
    assert code == 1 and "spoilt" in err and not (tmp_path / "m.npz").exists()


@pytest.mark.parametrize("option, value", [("--volume", "2"), ("--series", "5"), ("--segment", "7")])
def test_option_that_an_error_suggests_applies_to_every_case(run, tmp_path, pelvis, option, value):
    image, mask = pelvis
    if option == "--series":
        for number, factor in ((4, 0), (5, 1)):
            write_series(tmp_path / "scan", sitk.Cast(image * factor, sitk.sitkInt16), number)
    else:
        sitk.WriteImage(
            sitk.JoinSeries(image * 0, image) if option == "--volume" else image, tmp_path / "scan.nii"
        )
    labels = 7 * mask + 9 * (1 - mask) if option == "--segment" else mask
    labels[:2, :, :] = 0
    sitk.WriteImage(labels, tmp_path / "mask.nii")
    (tmp_path / "cases.csv").write_text(f"image,mask\n{next(tmp_path.glob('scan*')).name},mask.nii")
    save_model(bundled_model(), tmp_path / "model.npz")
    command = ("evaluate", tmp_path, "--model", tmp_path / "model.npz", "-o", tmp_path / "scores.csv")
    code, _, err = run(*command)
    assert code == 1 and option in err
    assert run(*command, option, value)[0] == 0
    with open(tmp_path / "scores.csv", encoding="utf-8-sig") as table:
        assert float(next(csv.DictReader(table))["dice"]) > 0.8
