"""Cohort folders as earlier releases left them, made by those releases from synthetic scans."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

from prostate_ssm.cohort.sync import update_cohort
from prostate_ssm.cohort.worklist import OlderCohortError, Worklist
from prostate_ssm.methods import load_model

RELEASES = Path(__file__).parents[2] / "releases"
SITE_MODEL = RELEASES / "0.1.0/boundary-ssm.npz"
FOLDERS = [("0.1.0", "cohort"), ("cohort-format-2", "site"), ("cohort-format-2", "bundled")]


@pytest.fixture(params=FOLDERS, ids="/".join)
def old(request, project):
    """Moved from where it was made, with the scans' dates."""
    release, directory = request.param
    shutil.copytree(RELEASES / release / "scans", project / "scans")
    shutil.copytree(RELEASES / release / directory, project / "out")
    for name, date in json.loads((RELEASES / release / "scan-dates.json").read_bytes()).items():
        os.utime(project / "scans" / name, ns=(date, date))
    for record in (project / "out/cohort.csv", *project.root.glob("out/.prostate-ssm/records/*.json")):
        record.write_text(record.read_text().replace("/tmp/", f"{project.root.as_posix()}/gone/"))
    project.model = None if directory == "bundled" else load_model(SITE_MODEL)
    return project


def test_it_opens_for_review_with_every_case_and_note(old):
    for record in old.root.glob("out/.prostate-ssm/records/*.json"):
        record.write_text(re.sub(r'gone/[^"]*scans/', "scans/", record.read_text()))
    old.note(**{"007": "mine"})
    before = old.volumes()
    with pytest.raises(OlderCohortError):
        Worklist(old / "out")
    update_cohort(old / "out", old.model)
    worklist = Worklist(old / "out")
    worklist.check_out_case([record.case for record in worklist.records].index("007"), "AB")
    assert worklist.save(worklist.read_case().contour.signed_by("AB")).verdict == "accepted"
    old.run()
    assert old.volumes() == pytest.approx(before, rel=0.02) and old.notes() == {"007": "mine"}
    assert old.column("review")[0] == "accepted"


def test_it_resumes_with_nothing_redone_or_lost(old):
    mask = sitk.ReadImage(old / "out/007.seg.nrrd")
    mask[:20, :20, :2] = 1
    sitk.WriteImage(mask, old / "out/007.seg.nrrd")
    first, second, *failed = old.rows()
    old.save_table(
        [first | {"case": "7", "note": "mine"}, second, *(row | {"note": "ask"} for row in failed)],
        delimiter=";",
    )
    files = {path: path.read_bytes() for path in old.root.glob("out/*.nrrd")}
    notes = {"007": "mine"} | {row["case"]: "ask" for row in failed}
    for _ in range(2):
        rows = old.run()
        assert old.outcome.resumed == 2 and files == {path: path.read_bytes() for path in files}
        assert all(rows[1][column] == second[column] for column in ("case", "model", "version"))
        assert float(rows[1]["volume_ml"]) == pytest.approx(float(second["volume_ml"]), rel=0.01)
        assert float(rows[0]["volume_ml"]) == pytest.approx(float(first["volume_ml"]) + 5.17, abs=0.5)
        assert (old.notes(), old.column("origin")[:2]) == (notes, ["semi-automatic", "automatic"])
        assert len(rows) == 2 + len(failed) and not any("typed" in column for column in rows[0])
        assert not any(b"Marigold" in content for content in old.contents())


def test_a_record_that_no_longer_matches_its_scan_is_not_trusted(old):
    result = (old / "out/007.seg.nrrd").read_bytes()
    sitk.WriteImage(sitk.ReadImage(old / "scans/007.nrrd")[2:], old / "scans/007.nrrd")
    old.run()
    assert old.outcome.resumed == 1 and old.column("case").count("007") == 1
    assert [path.read_bytes() for path in old.outcome.set_aside] == [result]


def test_records_wait_for_scans_that_are_given_only_later(old):
    old.run("scans/007.nrrd")
    old.run()
    assert old.outcome.resumed == 2 and not old.outcome.set_aside


@pytest.mark.parametrize("old", FOLDERS[-1:], indirect=True)
def test_it_resumes_whichever_model_is_bundled_now(old, monkeypatch):
    old.model = load_model(SITE_MODEL)
    monkeypatch.setattr("prostate_ssm.cohort.jobs.bundled_model", lambda method: old.model)
    models = old.column("model")
    old.run()
    assert (old.outcome.resumed, len(old.outcome.older), old.column("model")) == (2, 2, models)


def test_user_column_is_not_replaced_by_a_later_output_column(old):
    old.set_column("review", {"007": "second opinion"})
    assert old.run()[0]["review (typed)"] == "second opinion"


@pytest.fixture
def reviewed_cohort(project):
    """Return a copy of the reviewed cohort in record format 3."""
    shutil.copytree(RELEASES / "0.2.0/scans", project / "scans")
    shutil.copytree(RELEASES / "0.2.0/cohort", project / "out")
    project.model = None
    return project


@pytest.mark.parametrize("is_reviewed_first", [False, True])
def test_format_3_cohort_resumes_with_every_review_note_and_psa(reviewed_cohort, is_reviewed_first):
    project, expected_rows = reviewed_cohort, reviewed_cohort.rows()
    files = {path: path.read_bytes() for path in project.root.glob("out/*.nrrd")}
    if is_reviewed_first:
        worklist = Worklist(project / "out")
        worklist.check_out_case([record.case for record in worklist.records].index("012"), "AB")
        assert worklist.read_case().contour.review.signed.name == "AB"
        worklist.release()
        worklist.update_table()
    for _ in range(2):
        for row, expected in zip(project.run(), expected_rows, strict=True):
            assert {name: row[name] for name in expected} == expected | {
                "scan": f"../scans/{row['case']}.nrrd"
            }
        assert project.outcome.resumed == 3
        assert files == {path: path.read_bytes() for path in project.root.glob("out/*.nrrd")}
        sitk.WriteImage(
            sitk.DICOMOrient(sitk.ReadImage(project / "scans/007.nrrd"), "RAI"), project / "scans/007.nrrd"
        )
