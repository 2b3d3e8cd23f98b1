"""Reviewing a cohort: verdicts, the kept automatic result, PSA, training, export and the page."""

import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.cohort.store import CaseLockedError
from prostate_ssm.cohort.training import exclude_own_results
from prostate_ssm.cohort.worklist import Worklist
from prostate_ssm.validation.cross_validation import Fold


def take(worklist, case, reviewer="AB"):
    worklist.check_out_case([record.case for record in worklist.records].index(case), reviewer)
    return worklist.read_case()


def extend_by_one_row(contour):
    """Seven rows, where the scripted model draws six."""
    mask = contour.mask(contour.grid.create_image())
    mask[:, 8:, :] = mask[:, 7:-1, :]
    return contour.with_geometry(mask)


def review_four_cases(project, **options):
    """a is accepted, b corrected, c rejected and d left."""
    for patient, name in enumerate("abcd", 1):
        project.save(f"scans/{name}.nrrd", patient)
    project.run(**options)
    worklist = Worklist(project / "out")
    worklist.save(take(worklist, "a").contour.signed_by("AB"), psa="6,5")
    worklist.save(extend_by_one_row(take(worklist, "b").contour).signed_by("AB"), note="=<b>lobe</b>")
    take(worklist, "c")
    worklist.save(rejected_by="CD", note="motion")
    worklist.release()
    worklist.update_table()
    return worklist


def test_the_least_trustworthy_come_first_and_unread_scans_last(project):
    for patient, (name, order) in enumerate(
        [("a", "plain"), ("b", "doubtful"), ("c", "none"), ("d", "plain")]
    ):
        project.save(f"scans/{name}.nrrd", patient, order)
    (project / "scans/0.nrrd").write_text("damaged")
    project.run()
    (record,) = (record for record in project.outcome.records if record.case == "d")
    path = project / f"out/.prostate-ssm/records/{record.id}.json"
    path.write_text(path.read_text().replace("0.875", "0.7"))
    assert [record.case for record in Worklist(project / "out").records] == ["c", "b", "d", "a", "0"]


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nii.gz", ".stl"])
def test_the_table_has_the_review_and_no_rerun_loses_it(project, suffix):
    review_four_cases(project, file_ending=suffix)
    rows, files = project.rows(), {path: path.read_bytes() for path in project.root.glob("out/[abc].*")}
    assert project.column("review") == ["accepted", "corrected", "rejected", ""]
    assert project.column("reviewed_by") == ["AB", "AB", "CD", ""] and rows[0]["reviewed_on"]
    assert project.volumes() == {"a": project.volume(1), "b": project.volume(2, 7), "d": project.volume(4)}
    assert (rows[1]["review_note"], float(rows[1]["automatic_volume_ml"])) == (
        "'=<b>lobe</b>",
        project.volume(2),
    )
    assert float(rows[0]["psa_density"]) == pytest.approx(6.5 / project.volume(1), abs=1e-4)
    saved, kept = (
        pssm.read_contour(project / f"out/{name}{suffix}").with_reference_image(project.image(2))
        for name in ("b", "b.automatic")
    )
    assert saved.volume_ml / kept.volume_ml == pytest.approx(7 / 6)
    assert project.run(file_ending=suffix) == rows
    project.retrain()
    assert project.run(file_ending=suffix, overwrite=True)[:3] == rows[:3]
    assert project.run(file_ending=".mha")[:2] == rows[:2]
    assert files == {path: path.read_bytes() for path in files}
    assert project.volumes()["d"] == project.volume(4, 7)


def test_a_review_follows_its_scan_and_an_edit_withdraws_it(project):
    review_four_cases(project)
    project.swap("scans/a.nrrd", "scans/b.nrrd")
    project.run()
    assert project.column("review")[:2] == ["corrected", "accepted"]
    assert pssm.read_contour(project / "out/a.automatic.seg.nrrd").volume_ml == pytest.approx(
        project.volume(2), abs=0.01
    )
    project.edit("out/b.seg.nrrd", 1)
    project.run()
    assert [case.name for case in pssm.read_cases(project / "out")] == ["a"]


def test_rejecting_an_accepted_case_takes_its_sign_off_back_and_keeps_the_correction(project):
    worklist = review_four_cases(project)
    take(worklist, "b")
    assert worklist.save(rejected_by="CD").verdict == "rejected"
    contour = worklist.read_case().contour
    assert (contour.review.signed, contour.volume_ml) == (None, pytest.approx(project.volume(2, 7), abs=0.01))
    assert worklist.save(contour.signed_by("CD")).verdict == "corrected"
    assert pssm.read_contour(project / "out/b.automatic.seg.nrrd").provenance.is_automatic


def test_the_folder_trains_and_a_model_is_not_scored_against_its_own_results(project, capsys):
    review_four_cases(project)
    project.save_table([row | {"Patient": "p1"} for row in project.rows()])
    project.run()
    moved = Path(shutil.move(project.root, project.root.with_name("moved")))
    cases = pssm.read_cases(moved / "out")
    assert [(case.name, case.patient) for case in cases] == [("a", "p1"), ("b", "p1")]
    assert sitk.GetArrayViewFromImage(mask := cases[1].read_mask()).sum() == 6 * 7 * 7, mask
    folds = [Fold("all", cases, cases)]
    for model in (project.model, None):
        assert exclude_own_results(folds, model) == ([Fold("all", cases, cases[1:])], 1)
    with pytest.raises(pssm.InputError, match="own results"):
        exclude_own_results([Fold("a", [], cases[:1])], project.model)
    project.retrain()
    assert exclude_own_results(folds, project.model) == (folds, 0)


def test_a_users_own_cases_csv_is_never_replaced(project):
    project.save("out/x.nrrd", 1)
    (project / "out/cases.csv").write_text("case,image\n007,x.nrrd\n")
    project.run("out/cases.csv")
    worklist = Worklist(project / "out")
    worklist.save(take(worklist, "007").contour.signed_by("AB"))
    worklist.update_table()
    assert (project / "out/cases.csv").read_text() == "case,image\n007,x.nrrd\n"
    assert [case.name for case in pssm.read_cases(project / "out/reviewed-cases.csv")] == ["007"]


def test_psa_comes_from_the_list_or_the_table_as_people_type_it(project):
    typed = ["6,5", "6.5 ng/mL", "<0.1", "NA", "1,200", ""]
    lines = [f"{n};{project.save(f'scans/{n}.nrrd', n)};{psa}" for n, psa in enumerate(typed)]
    (project / "list.csv").write_text("\n".join(["Case;Image;PSA (ng/mL)", *lines]))
    project.run("list.csv")
    assert project.column("psa_used") == ["6.5", "6.5", "<0.1", "", "1,200", ""]
    assert [bool(cell) for cell in project.column("psa_density")] == [True, True, False, False, False, False]
    project.save_table([row | {"PSA": "4" * (row["case"] == "5")} for row in project.rows()])
    last = project.run("list.csv")[-1]
    assert (last["PSA"], float(last["psa_density"])) == ("4", pytest.approx(4 / project.volume(5), abs=1e-4))


def test_a_case_is_one_reviewers_at_a_time_and_each_sees_the_others_verdicts(project):
    first, second = review_four_cases(project), Worklist(project / "out")
    contour = take(first, "d").contour
    with pytest.raises(CaseLockedError, match="by AB"):
        take(second, "d", "CD")
    first.save(contour.signed_by("AB"))
    first.release()
    assert take(second, "d", "CD").contour.review.signed.name == "AB"
    assert second.get_unreviewed_indices(0) == []


def test_a_moved_or_replaced_scan_is_never_shown_under_the_cases_contour(project):
    worklist = review_four_cases(project)
    project.swap("scans/a.nrrd", "scans/b.nrrd")
    (project / "scans/d.nrrd").unlink()
    for case, message in (("a", "not the scan"), ("d", "no longer at")):
        with pytest.raises(pssm.InputError, match=message):
            take(worklist, case)
    assert worklist.save(rejected_by="AB").verdict == "rejected"


def test_a_series_that_was_chosen_by_name_is_found_again_and_exported_into_its_study(project):
    project.save_dicom("scans/p/one", 1, study=1, number=4, SeriesDescription="T2 ax first")
    project.save_dicom("scans/p/two", 2, study=1, number=5, SeriesDescription="T2 ax Marigold")
    project.run(series="T2 ax Marigold")
    worklist = Worklist(project / "out")
    worklist.check_out_case(0, "AB")
    worklist.save(worklist.read_case().contour.signed_by("AB"))
    assert (
        main(["review", str(project / "out"), "--export", str(project / "rt"), "--format", "rtstruct"]) == 0
    )
    assert pssm.read_cases(project / "out")[0].read_image()[0, 0, 0] == 2
    assert pssm.read_contour(next((project / "rt").glob("*.rtstruct.dcm"))).review.signed.name == "AB"
    assert not any(b"Marigold" in content for content in project.contents())


def test_the_command_exports_the_accepted_cases_and_sums_up_the_review(project, capsys):
    review_four_cases(project)
    export = ["review", str(project / "out"), "--format", "nii.gz", "--export"]
    assert main([*export, str(project / "all")]) == 0
    names = sorted(path.name for path in (project / "all").iterdir())
    assert names == ["a.nii.gz", "a_report.pdf", "b.nii.gz", "b_report.pdf"]
    assert pssm.read_contour(project / "all/b.nii.gz").volume_ml == pytest.approx(
        project.volume(2, 7), abs=0.01
    )
    assert main([*export, str(project / "all")]) == 1
    (project / "scans/a.nrrd").unlink()
    assert main([*export, str(project / "some")]) == 1
    assert "problem on a: Not exported" in capsys.readouterr().err and (project / "some/b.nii.gz").exists()
    assert main(["review", str(project / "out")]) == 0
    page = (project / "out/review.html").read_text()
    assert page.count("<td>1</td><td>25%</td>") == 4 and "&lt;b&gt;lobe" in page
    assert f"<td>b</td><td>{12 / 13:.3f}</td>" in page and "<td>+16.7</td>" in page
