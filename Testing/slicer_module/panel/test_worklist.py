"""Reviewing a cohort, and working through a study, case after case."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer

import host
import prostate_ssm as pssm
from host import scans
from prostate_ssm.cohort.worklist import Worklist
from prostate_ssm.core.quality import QualityEstimate
from prostate_ssm.study.collecting.listing import read_study_list
from support import samples
from support.reviewer import correct, get_current_case_name, open_cohort, read_table, write


@pytest.fixture(scope="module")
def segmented(phantom_files, tmp_path_factory):
    """a is a file and b a DICOM series. Their results have stand-in zones and trust figures."""
    root, image = tmp_path_factory.mktemp("cohort"), sitk.ReadImage(phantom_files[0])
    (root / "scans").mkdir()
    sitk.WriteImage(image, root / "scans/a.nrrd")
    samples.write_series(root / "scans/b", sitk.Cast(image, sitk.sitkUInt16) + 1)
    (root / "list.csv").write_text("case,image,psa\na,scans/a.nrrd,5\nb,scans/b,\n")
    result = pssm.segment(image)
    front = pssm.Contour(sitk.CyclicShift(result.mask(image), [0, -12, 0]), result.provenance)
    result = result.with_metadata(transition_region=front)
    result = result.with_metadata(
        quality=QualityEstimate((0.9, 1.1), 0.88, (tuple(result.points.mean(axis=0).tolist()),))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "prostate_ssm.cohort.jobs.segment", lambda scan, model, zones: result.with_reference_image(scan)
        )
        pssm.segment_cohort(root / "list.csv", root / "out", pictures=False, jobs=1)
    return root


@pytest.fixture
def out(segmented, tmp_path):
    return shutil.copytree(segmented, tmp_path / "project") / "out"


def test_a_case_opens_as_it_was_segmented_and_moving_on_saves_and_unloads_it(user, out):
    user.resize(1366, 740)
    open_cohort(user, out)
    panel, automatic = user.panel, (out / "a.seg.nrrd").read_bytes()
    assert user.can_see(panel.bar.ui.acceptButton)
    assert "Expected Dice 0.88. Check slices" in panel.measurements.ui.trustLabel.text
    assert slicer.util.getNode("Slices to check").GetDisplayVisibility()
    assert panel.measurements.ui.psaEdit.text == "5"
    assert [panel.worklist.ui.table.item(1, column).text() for column in (0, 1, 4)] == ["b", "to do", "0.88"]
    user.keys(".")
    assert (get_current_case_name(user), (out / "a.seg.nrrd").read_bytes()) == ("b", automatic)
    user.keys(",")
    volume, nodes = correct(user), slicer.mrmlScene.GetNumberOfNodes()
    node = panel.case.output.segmentation
    lesion = np.zeros(slicer.util.arrayFromVolume(panel.case.volume).shape, np.uint8)
    lesion[2:4, 10:20, 10:20] = 1
    lesion_id = node.GetSegmentation().AddEmptySegment("", "Lesion 1")
    slicer.util.updateSegmentBinaryLabelmapFromArray(lesion, node, lesion_id, panel.case.volume)
    user.type(panel.measurements.ui.psaEdit, "7,5")
    user.keys(".")
    row = read_table(out)["a"]
    assert (row["review"], row["origin"], row["psa_used"]) == ("", "semi-automatic", "7.5")
    assert float(row["volume_ml"]) == pytest.approx(volume, abs=0.06)
    assert (out / "a.automatic.seg.nrrd").read_bytes() == automatic
    user.keys(",")
    assert slicer.mrmlScene.GetNumberOfNodes() <= nodes
    scans.add_rigid_transform().SetName("Moved")
    panel.case.volume.SetAndObserveTransformNodeID(slicer.util.getNode("Moved").GetID())
    user.keys("C")
    assert (read_table(out)["a"]["review"], read_table(out)["a"]["volume_ml"]) == (
        "corrected",
        row["volume_ml"],
    )
    saved = pssm.read_contour(out / "a.seg.nrrd", "Lesion 1").mask(pssm.read_image(out / "../scans/a.nrrd"))
    assert np.array_equal(sitk.GetArrayFromImage(saved), lesion)


def test_points_and_kept_slices_return_with_their_case_and_keep_its_sign_off(user, out):
    open_cohort(user, out)
    panel = user.panel
    user.keys("K")
    volume = correct(user)
    labels, positions = panel.bar.work.points.labels, panel.bar.work.points.positions
    scans.add_rigid_transform().SetName("Moved")
    panel.case.volume.SetAndObserveTransformNodeID(slicer.util.getNode("Moved").GetID())
    user.keys("C")
    contents = {path: path.read_bytes() for path in out.glob("a.*")}
    assert out / "a.points.mrk.json" in contents
    user.keys(",")
    assert panel.bar.work.points.labels == labels and len(panel.bar.work.kept) == 1
    assert np.allclose(panel.bar.work.points.positions, positions, atol=1e-3)
    assert panel.measurements.ui.volumeLabel.text.startswith(f"{volume:.1f}")
    user.keys(".")
    assert contents == {path: path.read_bytes() for path in out.glob("a.*")}
    assert read_table(out)["a"]["review"] == "corrected"


def test_landmarks_of_an_unfinished_case_are_saved(user, out):
    (out / "a.seg.nrrd").unlink()
    open_cohort(user, out)
    user.panel.bar.work.getOrCreatePointList().AddControlPoint([1, 2, 3], "apex")
    user.keys(".")
    user.keys(",")
    assert user.panel.bar.work.points.labels == ["apex"]


def test_edited_output_cell_is_reported_in_the_panel(user, out):
    path = out / "cohort.csv"
    path.write_text(path.read_text().replace(",automatic,", ",mine,", 1))
    open_cohort(user, out)
    assert "origin of case a" in user.panel.bar.ui.tableLabel.text


def test_a_dicom_case_names_its_patient_and_is_exported_into_its_study(user, out, tmp_path):
    before = read_table(out)["b"]
    open_cohort(user, out)
    user.keys("X")
    source = pydicom.dcmread(next((out / "../scans/b").iterdir()))
    assert source.PatientID in user.panel.finish.ui.patientLabel.text
    user.type(user.panel.exportOptions.ui.folderEdit, tmp_path)
    user.press(user.panel.finish.ui.exportButton)
    user.keys("C")
    assert "Every case" in user.panel.bar.ui.remarkLabel.text
    after = read_table(out)["b"]
    figures = ("volume_ml", "transition_ml", "expected_dice", "origin", "model")
    assert all(after[column] == before[column] != "" for column in figures) and after["review"] == "accepted"
    user.press(user.panel.worklist.ui.exportButton)
    assert sorted(os.listdir(tmp_path / "out-accepted")) == ["b.dcm", "b_report.pdf"]
    for path in (tmp_path / "b.seg.dcm", tmp_path / "out-accepted/b.dcm"):
        assert pydicom.dcmread(path).StudyInstanceUID == source.StudyInstanceUID


def test_each_obstacle_is_named_and_the_correction_in_hand_is_kept(user, out, monkeypatch):
    other, ui = Worklist(out), user.panel.bar.ui
    other.check_out_case(1, "CD")
    open_cohort(user, out)
    volume = correct(user)
    with monkeypatch.context() as patch:  # Permissions do not hold for an administrator.
        patch.setattr(os, "access", lambda path, mode: Path(path) != out)
        user.keys("C")
    assert "read-only" in ui.errorLabel.text and get_current_case_name(user) == "a"

    def replace_unless_table(path, target):
        if target == out / "cohort.csv":
            raise PermissionError
        os.replace(path, target)

    with monkeypatch.context() as patch:  # As Windows does while Excel has it.
        patch.setattr(Path, "replace", replace_unless_table)
        user.keys("C")
    assert "cohort.csv is open in another program" in ui.tableLabel.text
    assert "reviewed by CD" in ui.remarkLabel.text and get_current_case_name(user) == "a"
    other.release()
    for root in (out.parent, Path(other.records[1].scan).parents[1]):
        (root / "scans/b").rename(root / "b")
    try:
        user.keys(".")
    finally:
        (root / "b").rename(root / "scans/b")
    assert (
        "no longer at" in ui.problemLabel.text and not ui.acceptButton.enabled and not ui.tableLabel.visible
    )
    assert float(read_table(out)["a"]["volume_ml"]) == pytest.approx(volume, abs=0.06)


def test_a_cohort_starts_in_the_panel_and_its_failed_case_is_drawn_from_landmarks(user, phantom, tmp_path):
    noise = np.random.default_rng(0).integers(0, 900, phantom.truth[:1].shape, np.int16)
    image = sitk.GetImageFromArray(noise.repeat(len(phantom.truth), axis=0))
    image.CopyInformation(phantom.mask)
    (tmp_path / "scans").mkdir()
    sitk.WriteImage(image, tmp_path / "scans/noise.nrrd")
    panel, ui = user.panel, user.panel.worklist.ui
    user.type(ui.scansEdit, tmp_path / "scans")
    user.press(ui.segmentButton)
    assert "ready" in ui.noticeLabel.text and panel.case.volume is phantom.volume
    user.press(ui.openButton)
    assert "No prostate" in panel.bar.ui.remarkLabel.text and get_current_case_name(user) == "noise"
    user.keys("P")
    for landmark in phantom.landmarks:
        user.click(landmark, "Yellow")
    user.keys("C")
    assert "your name" in panel.bar.ui.errorLabel.text
    user._type("AB")
    for keys in ("Return", "C"):
        user.keys(keys)
    write(user, "W", "by hand")
    slicer.mrmlScene.Clear()
    row = read_table(tmp_path / "scans-results")["noise"]
    assert (row["review"], row["error"], row["review_note"]) == ("corrected", "", "by hand")
    assert float(row["volume_ml"]) > 10


def test_an_observer_follows_the_plan_blinded_and_two_scans_called_t2_stay_apart(user, phantom, tmp_path):
    for number in (1, 2):
        (tmp_path / f"p{number}").mkdir()
        image = sitk.GetImageFromArray(slicer.util.arrayFromVolume(phantom.volume) + number)
        image.CopyInformation(phantom.mask)
        sitk.WriteImage(image, tmp_path / f"p{number}/t2.nrrd")
    rows = ["1,A,manual,1,,p1/t2.nrrd", "1,B,manual,1,,", "2,A,semi-automatic,2,,p2/t2.nrrd"]
    (tmp_path / "study.csv").write_text("\n".join(["case,observer,method,repeat,file,scan", *rows]))
    drawn, panel, ui = phantom.add_drawn(), user.panel, user.panel.study.ui
    user.type(ui.observerEdit, "A")
    user.type(ui.studyEdit, tmp_path / "study.csv")
    user.press(ui.assignmentsButton)
    for session in (["A", "manual", 1], ["A", "semi-automatic", 2]):
        assert panel.case.session == session and not (
            drawn.GetDisplayVisibility() or ui.blindedButton.enabled
        )
        user.keys("P")
        for landmark in phantom.landmarks:
            user.click(landmark, "Yellow")
        user.keys(".")
        assert ("Save this contour first" in panel.bar.ui.errorLabel.text) == (session[2] == 1)
        user.keys("C")
    entries = read_study_list(tmp_path / "study.csv")
    assert [(entry.case, entry.points) for entry in entries] == [("1", 3), ("1", None), ("2", 3)]
    assert entries[0].scan_id != entries[2].scan_id and "done" in panel.bar.ui.remarkLabel.text

    user.press(panel.worklist.ui.closeButton)
    user.type(ui.observerEdit, "B")
    host.files.load_volume(tmp_path / "p2/t2.nrrd")
    user.keys("P")
    for landmark in phantom.landmarks:
        user.click(landmark, "Yellow")
    user.press(ui.saveButton)
    assert read_study_list(tmp_path / "study.csv")[-1].name == "case 2, B, semi-automatic, repeat 2"


@pytest.mark.host_only
def test_ten_real_scans_are_reviewed_by_keys_across_a_kill(user, data, tmp_path):
    chosen = sorted(data.glob("mri/*_t2.nii.gz"), key=os.path.getsize)[:10]
    pssm.segment_cohort(chosen, tmp_path, pictures=False, jobs=1)
    automatic, testing = read_table(tmp_path), host.MODULE_FOLDER.parent / "Testing"
    with subprocess.Popen(
        [sys.executable, "-m", "support.reviewer", tmp_path],
        cwd=testing,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as application:
        try:
            done = [application.stdout.readline().split() for _ in range(6)]
        finally:
            application.kill()
    open_cohort(user, tmp_path)
    lost = done[5][1]
    assert get_current_case_name(user) == lost
    for _ in range(6):
        user.keys("C")
    assert get_current_case_name(user) == done[4][1] and "Every case" in user.panel.bar.ui.remarkLabel.text
    rows = read_table(tmp_path)
    corrected, rejected = rows.pop(done[1][1]), rows.pop(done[2][1])
    assert (corrected["review"], rejected["review"], rejected["review_note"]) == (
        "corrected",
        "rejected",
        "motion",
    )
    assert float(corrected["volume_ml"]) == pytest.approx(float(done[1][2]), abs=0.06)
    assert [(row["review"], row["volume_ml"]) for row in rows.values()] == [
        ("accepted", automatic[case]["volume_ml"]) for case in rows
    ]
    assert len(pssm.read_cases(tmp_path)) == 9
