import os
import shutil
import subprocess
import sys

import pytest
from pydicom.uid import MediaStorageDirectoryStorage

from prostate_ssm.cohort.store import open_store
from prostate_ssm.core.quality import Flag
from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from support.samples import PATIENT, create_dicom_file


def test_the_table_holds_volumes_flags_and_failures_with_pictures(project):
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2, "doubtful")
    project.save("scans/c.nii", 3, "fault"), project.save("scans/knee.nii", 4, "no prostate")
    (project / "scans/broken.nii").write_text("not an image")
    steps = []
    a, b, broken, c, knee = project.run(pictures=True, progress=lambda fraction, step: steps.append(fraction))
    assert project.column("status") == ["ok", "flagged", "failed", "failed", "failed"]
    assert project.volumes() == {"a": project.volume(1), "b": project.volume(2)}
    assert (a["origin"], a["model"], a["expected_dice"], b["flags"]) == (
        "automatic",
        "scripted",
        "0.875",
        "doubtful",
    )
    assert (a["volume_low_ml"], a["volume_high_ml"]) == ("12.44", "15.21")
    assert "truncated" in broken["error"] and "No prostate" in knee["error"] and "ZeroDivision" in c["error"]
    assert "Quillfeather" not in c["error"]
    assert project.column("file") == ["a.seg.nrrd", "b.seg.nrrd", "", "", ""]
    assert read_contour(project / "out/b.seg.nrrd").flags == (Flag.DOUBTFUL,)
    assert sorted(os.listdir(project / "out/pictures")) == ["a.png", "b.png", "knee.png"]
    assert "not a medical device" in a["notice"]
    assert steps == sorted(steps) and steps[-3:] == [0.6, 0.8, 1]


def test_a_scan_that_kills_its_worker_fails_alone(project):
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2, "crash"), project.save("scans/c.nii", 3)
    rows = project.run(jobs=2)
    assert project.column("status") == ["ok", "failed", "ok"] and "crashed" in rows[1]["error"]


def test_a_cohort_runs_without_joblib(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    project.run(project.save("a.nii", 1), jobs=None)
    assert project.volumes() == {"a": project.volume(1)}


def test_scans_with_the_same_name_do_not_collide(project):
    names = ["x/1/t2.nii", "y/1/T2.nii", "y/2/t2.nii", "z.nii", "z.nrrd", "nul.nii"]
    project.run(*(project.save(name, patient) for patient, name in enumerate(names)), "z.nii")
    assert project.column("case") == ["x_1_t2", "y_1_T2", "2_t2", "z", "z-2", "nul_"]
    assert list(project.volumes().values()) == [project.volume(patient) for patient in range(6)]


def test_a_later_batch_neither_replaces_nor_drops_an_earlier_one(project):
    (project / project.save("x/broken.nii", 0)).write_text("not an image")
    project.save("x/t2.nii", 1), project.save("y/t2.nii", 2)
    project.run("x")
    rows = project.run("y")
    assert project.column("file") == ["", "t2.seg.nrrd", "t2-2.seg.nrrd"]
    assert (project.run("x", "y"), project.outcome.resumed) == (rows, 2)


def test_a_list_gives_its_own_ids_which_stay_text(project):
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2), project.save("scans/c.nii", 3)
    (project / "list.csv").write_text(
        "Cohort A\nCase;Image\n007;scans\\a.nii\n=2+2;scans/b.nii\n../up;scans/c.nii"
    )
    rows = project.run("list.csv")
    assert project.column("case") == ["007", "'=2+2", "../up"]
    assert sorted(path.stem for path in project.root.glob("out/*.nrrd")) == ["007.seg", "=2+2.seg", "_up.seg"]
    assert (project.run("list.csv"), project.outcome.resumed) == (rows, 3)
    assert project.run("scans") == rows


@pytest.mark.parametrize("directory", ["scans/results", "scans"])
def test_a_folder_is_searched_for_scans_and_dicom_studies_but_not_masks_or_results(project, directory):
    project.save("scans/a_t2.nii", 0), project.save("scans/a_mask.nii", 9)
    for patient in (1, 2):
        project.save_dicom(f"scans/p{patient}/study/t2", patient, patient)
        project.save_dicom(f"scans/p{patient}/study/t1", 9, patient, 5, EchoTime=9)
    for resumed in (0, 3):
        project.run(directory=directory, file_ending=".nii.gz")
        assert project.column("case", directory) == ["a_t2", "p1", "p2"]
        assert (project.outcome.resumed, project.outcome.masks) == (resumed, [project / "scans/a_mask.nii"])


def test_everything_that_looks_like_a_scan_gets_a_row(project):
    project.save_dicom("scans/p1", 1, 1), project.save_dicom("p2", 2, 2)
    shutil.make_archive(project / "scans/p2", "zip", project / "p2")
    shutil.make_archive(project / "scans/p3", "gztar", project / "p2")
    for name in ("p4.7z", "p5.hdr", "p5.img", "p6/1.dcm", "p7/DICOMDIR", "psa.xlsx", "a.pdf"):
        (project / "scans" / name).parent.mkdir(exist_ok=True)
        (project / "scans" / name).write_bytes(b"unreadable")
    rows = project.run()
    assert project.column("case") == ["p1", "p2", "p3.tar.gz", "p4.7z", "p5.hdr", "p6", "p7"]
    assert all(row["volume_ml"] or row["error"] for row in rows)
    assert project.outcome.spreadsheets == [project / "scans/psa.xlsx"]


def test_a_dicomdir_stands_for_the_patients_beside_it(project):
    project.save_dicom("disc/p1", 1, 1), project.save_dicom("disc/p2", 2, 2)
    index = create_dicom_file(MediaStorageDirectoryStorage, DirectoryRecordSequence=[])
    index.save_as(project / "disc/DICOMDIR", enforce_file_format=True)
    project.run("disc/DICOMDIR")
    assert project.volumes() == {"p1": project.volume(1), "p2": project.volume(2)}


def test_a_list_chooses_a_series_by_its_number_however_that_was_saved(project):
    project.save_dicom("p1", 1, 1, 4), project.save_dicom("p1", 2, 1, 5)
    (project / "list.csv").write_text("case,image,series\na,p1,4\nb,p1,5.0")
    project.run("list.csv")
    assert project.volumes() == {"a": project.volume(1), "b": project.volume(2)}


def test_a_spreadsheet_is_refused_with_what_to_do(project):
    (project / project.save("a.nii", 1)).rename(project / "list.xlsx")
    with pytest.raises(InputError, match="save it as CSV"):
        project.run("list.xlsx")
    assert not (project / "out").exists()


def test_no_header_text_reaches_the_cohort_folder(project):
    project.save_dicom("scans/p1", 1, 1, SeriesDescription="t2 Marigold")
    for number in (4, 5):
        project.save_dicom("scans/p2", 2, 2, number, SeriesDescription="t2 Marigold")
    assert "series column" in project.run()[1]["error"]
    assert "asked for" in project.run(series="Marigold")[1]["error"]
    for secret in ("Marigold", "Quillfeather", PATIENT["PatientID"], PATIENT["PatientBirthDate"]):
        assert not any(secret.encode() in content for content in project.contents())


def test_a_rerun_reads_and_redoes_only_what_failed_or_is_missing(project, monkeypatch):
    inputs = [project.save("a.nii", 1), project.save("b.nii", 2), "late.nii"]
    project.run(*inputs)
    written = (project / "out/a.seg.nrrd").stat().st_ino
    (project / "out/b.seg.nrrd").unlink()
    project.save("late.nii", 3)
    rows = project.run(*inputs)
    assert (project.column("status"), project.outcome.resumed) == (["ok"] * 3, 1)
    assert (project / "out/a.seg.nrrd").stat().st_ino == written and (project / "out/b.seg.nrrd").exists()
    monkeypatch.delattr("prostate_ssm.cohort.probing.read_image")
    assert project.run(*inputs) == rows


def test_a_cohort_never_overwrites_its_inputs(project):
    with pytest.raises(InputError, match="is an input"):
        project.run(project.save("in/a.nii", 1), directory="in", file_ending=".nii", overwrite=True)


def test_a_second_run_is_refused_until_the_first_has_ended_however_it_ends(project):
    project.save("scans/a.nii", 1)
    with open_store(project / "out"), pytest.raises(InputError, match="Another run"):
        project.run()
    program = (
        "import sys, pathlib; from prostate_ssm.cohort.store import open_store\n"
        "with open_store(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, project / "out"], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="Another run"):
            project.run()
        first.kill()
    project.run()
    assert project.column("status") == ["ok"] and not list(project.root.glob("out/.prostate-ssm/staging*"))
