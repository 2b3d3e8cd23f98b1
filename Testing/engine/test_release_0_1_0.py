"""What release 0.1.0 stored, made by that release from synthetic scans."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import prostate_ssm as pssm
from prostate_ssm.core.model import compute_model_digest
from support.errors import expect_option_required

STORED = Path(__file__).parents[1] / "releases" / "0.1.0"


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("method", ["boundary-ssm", "levelset-gmm"])
def test_a_model_gives_the_mask_that_it_gave_and_still_does_when_saved_anew(method, tmp_path):
    image, model = pssm.read_image(STORED / "scans/007.nrrd"), pssm.load_model(STORED / f"{method}.npz")
    then = pssm.read_contour(STORED / f"{method}-007.seg.nrrd")
    now = pssm.segment(image, model=model)
    assert pssm.compare(now.mask(image), then).dice > 0.999
    assert (now.flags, now.provenance.method, now.provenance.model) == (
        then.flags,
        then.provenance.method,
        then.provenance.model,
    )
    pssm.save_model(model, tmp_path / "anew.npz")
    anew = pssm.load_model(tmp_path / "anew.npz")
    assert compute_model_digest(anew) == compute_model_digest(model)
    assert np.array_equal(pssm.segment(image, model=anew).points, now.points)


@pytest.fixture
def cohort(tmp_path):
    """The folders as they were left: a record names its scan's place, and notes its date."""
    for name in ("scans", "cohort"):
        shutil.copytree(STORED / name, tmp_path / name)
    for name, date in json.loads((STORED / "scan-dates.json").read_bytes()).items():
        os.utime(tmp_path / "scans" / name, ns=(date, date))
    for record in tmp_path.glob("cohort/.prostate-ssm/records/*.json"):
        record.write_text(record.read_text().replace("/tmp/release-0.1.0", tmp_path.as_posix()))
    return lambda model: pssm.segment_cohort(
        tmp_path / "scans", tmp_path / "cohort", model, pictures=False, jobs=1
    )


def test_a_cohort_resumes_with_its_old_model_and_only_the_missing_case_is_done(cohort, tmp_path):
    (tmp_path / "cohort/012.seg.nrrd").unlink()
    outcome = cohort(STORED / "boundary-ssm.npz")
    assert outcome.resumed == 1
    assert (tmp_path / "cohort/007.seg.nrrd").read_bytes() == (STORED / "cohort/007.seg.nrrd").read_bytes()
    for now, then in zip(read_rows(outcome.table), read_rows(STORED / "cohort/cohort.csv"), strict=True):
        assert all(now[name] == then[name] for name in ("case", "status", "method", "model"))
        stored = pssm.read_contour(STORED / f"cohort/{now['case']}.seg.nrrd")
        assert float(now["volume_ml"]) == pytest.approx(stored.volume_ml, abs=0.02)
    assert cohort(STORED / "boundary-ssm.npz").resumed == 2


def test_a_cohort_is_not_resumed_with_another_model(cohort):
    with expect_option_required("overwrite"):
        cohort(pssm.bundled_model())


def test_a_study_list_gives_the_figures_that_it_gave(tmp_path):
    study = pssm.run_study(STORED / "study/study.csv", tmp_path)
    assert not study.records.problems
    analysed = read_rows(tmp_path / "contours.csv"), read_rows(STORED / "study/contours-as-analysed.csv")
    for now, then in zip(*analysed, strict=True):
        # Manual points are meshed anew by each release.
        assert float(now.pop("volume_ml")) == pytest.approx(float(then.pop("volume_ml")), rel=0.005)
        assert now == then
