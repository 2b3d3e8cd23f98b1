import shutil

import pytest
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.results import write_result
from support.errors import expect_option_required


@pytest.fixture
def two(project):
    project.save("scans/a.nii", 1), project.save("scans/b.nii", 2)
    project.run()
    return project


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nii.gz", "A.nrrd"])
def test_an_edit_in_any_format_is_the_result_whatever_is_asked_later(two, name):
    edited = two.edit(f"out/{name}", 1)
    two.retrain()
    a, b = two.run(overwrite=True)
    assert two.volumes() == {"a": two.volume(1, 9), "b": two.volume(2, 7)}
    assert (a["file"], a["origin"], a["model"], b["model"]) == (
        name,
        "semi-automatic",
        "scripted",
        "retrained",
    )
    assert a["expected_dice"] == a["volume_low_ml"] == ""
    two.run(overwrite=True, file_ending=".mha")
    assert read_contour(two / "out/a.mha").volume_ml == pytest.approx(two.volume(1, 9), abs=0.01)
    assert (two / "out" / name).read_bytes() == edited and two.column("origin")[0] == "semi-automatic"


def test_an_edit_that_keeps_the_header_is_not_automatic_and_can_be_undone(two):
    path = two / "out/a.seg.nrrd"
    automatic, rows, mask = path.read_bytes(), two.rows(), sitk.ReadImage(path)
    mask[3, 10, 4] = 1
    sitk.WriteImage(mask, path)
    assert two.run()[0]["origin"] == "semi-automatic" and two.volumes()["a"] > two.volume(1)
    path.write_bytes(automatic)
    assert two.run() == rows


def test_a_signed_result_stays_automatic_and_is_never_redone(two):
    write_result(read_contour(two / "out/a.seg.nrrd").signed_by("AB"), two / "out/a.seg.nrrd", overwrite=True)
    two.retrain()
    assert two.run(overwrite=True)[0]["origin"] == "automatic"
    assert read_contour(two / "out/a.seg.nrrd").review.signed.name == "AB"


def test_a_file_that_is_no_contour_of_this_scan_is_kept_but_not_counted(two):
    shutil.copy(two / "out/b.seg.nrrd", two / "out/a.seg.nrrd")
    (two / "out/b.seg.nrrd").write_text("half saved")
    for _ in range(2):
        a, b = two.run(overwrite=True)
        assert "another scan" in a["error"] and "cannot be measured" in b["error"] and not two.volumes()
    assert (two / "out/b.seg.nrrd").read_text() == "half saved"


def test_a_failed_case_can_be_drawn_by_hand(project):
    project.run(project.save("a.nii", 1, "no prostate"))
    project.edit("out/a.seg.nrrd", 1)
    project.run("a.nii")
    assert project.volumes() == {"a": project.volume(1, 9)}


def test_an_edit_that_is_saved_during_a_run_stands(two):
    two.retrain()
    two.run(overwrite=True, progress=lambda fraction, step: fraction == 0.5 and two.edit("out/b.seg.nrrd", 2))
    assert two.volumes() == {"a": two.volume(1, 7), "b": two.volume(2, 9)}


def test_a_strangers_file_is_neither_taken_for_a_result_nor_destroyed(two):
    two.save("scans/c.nii", 3)
    theirs, other_format = two.edit("out/c.seg.nrrd", 5), two.edit("out/c.mha", 6)
    with pytest.raises(InputError, match=r"c\.seg\.nrrd already exists"):
        two.run()
    two.run(overwrite=True), two.run()
    assert two.volumes()["c"] == two.volume(3)
    assert (two / "out/set-aside/c.seg.nrrd").read_bytes() == theirs
    assert (two / "out/c.mha").read_bytes() == other_format


def test_models_are_not_mixed_by_accident(two):
    two.retrain()
    with expect_option_required("overwrite"):
        two.run()


def test_an_update_of_the_bundled_model_redoes_nothing_unasked(project, monkeypatch):
    monkeypatch.setattr("prostate_ssm.cohort.jobs.bundled_model", lambda method: project.model)
    project.run(project.save("a.nii", 1))
    project.retrain()
    project.run("a.nii", project.save("b.nii", 2), file_ending=".nii.gz")
    assert project.volumes() == {"a": project.volume(1), "b": project.volume(2, 7)}
    assert project.column("model") == ["scripted", "retrained"]
    assert [record.case for record in project.outcome.older] == ["a"]
    project.run("a.nii", "b.nii", file_ending=".nii.gz", overwrite=True)
    assert project.volumes()["a"] == project.volume(1, 7) and not (project / "out/a.seg.nrrd").exists()


def test_a_picture_follows_the_name_and_the_edit(project, monkeypatch):
    def save_caption(path, image, contours, caption, overwrite):
        path.parent.mkdir(exist_ok=True)
        path.write_text(caption)

    monkeypatch.setattr("prostate_ssm.reporting.slices.save_slices", save_caption)
    project.run(project.save("a.nii", 1), pictures=True)
    project.edit("out/a.seg.nrrd", 1)
    assert project.run("a.nii")[0]["picture"] == ""
    (project / "a.nii").rename(project / "b.nii")
    project.run("b.nii", pictures=True)
    assert [path.read_text() for path in project.root.glob("out/pictures/*")] == ["b: 20.7 mL."]


def test_a_structure_set_and_a_segmentation_lie_side_by_side(project):
    project.save_dicom("p1", 1, 1)
    for file_ending in (".dcm", ".rtstruct.dcm"):
        assert project.run("p1", file_ending=file_ending)[0]["file"] == f"p1{file_ending}"
    assert b"RTSTRUCT" in (project / "out/p1.rtstruct.dcm").read_bytes()
    assert b"RTSTRUCT" not in (project / "out/p1.dcm").read_bytes()


@pytest.mark.parametrize("file_ending", [".seg.nrrd", ".stl"])
def test_zones_are_added_on_request_and_follow_their_scan(project, monkeypatch, file_ending):
    def segment(image, model, zones=False):
        border = Contour(model.segment(image, None).shape[:, :4, :]) if zones else None
        return model.segment(image, None).with_metadata(transition_region=border)

    monkeypatch.setattr("prostate_ssm.cohort.jobs.segment", segment)
    assert project.run(project.save("a.nii", 1), file_ending=file_ending)[0]["transition_ml"] == ""
    project.run("a.nii", file_ending=file_ending, zones=True)
    (project / "a.nii").rename(project / "b.nii")
    (row,) = project.run("b.nii", file_ending=file_ending, zones=True)
    assert (float(row["transition_ml"]), float(row["peripheral_ml"])) == (
        project.volume(1, 2),
        project.volume(1, 4),
    )
    assert project.outcome.resumed == 1 and not list(project.root.glob("out/a*"))
    assert len(list(project.root.glob("out/b*"))) == (3 if file_ending == ".stl" else 1)


def test_another_patients_contour_under_a_cases_name_is_not_its_result(project):
    for patient in (1, 2):
        project.save_dicom(f"scans/p{patient}", patient, patient, PatientID=str(patient))
    project.run()
    write_result(
        read_contour(project / "out/p2.seg.nrrd"), project / "out/p1.dcm", source=project / "scans/p2"
    )
    assert "another scan" in project.run()[0]["error"] and list(project.volumes()) == ["p2"]


def test_an_edited_result_of_another_scan_is_known_by_its_voxels(two):
    moved = two.image(3)
    moved.SetSpacing((4, 4, 5))
    sitk.WriteImage(moved, two / "scans/c.nii")
    two.run()
    mask = sitk.ReadImage(two / "out/c.seg.nrrd")
    mask[3, 10, 4] = 1
    sitk.WriteImage(mask, two / "out/a.seg.nrrd")
    assert "another scan" in two.run()[0]["error"]
