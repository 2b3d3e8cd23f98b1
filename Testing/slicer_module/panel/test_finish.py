"""From a corrected contour to the archive: sign-off, export and the report."""

import shutil
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import qt
import SimpleITK as sitk
import slicer

import host
import prostate_ssm as pssm
from host import dicom, editor, files, scans
from support.studies import write_study


@pytest.fixture
def study(user, phantom_files, tmp_path):
    """A segmented DICOM scan, and a reviewer who has chosen a folder."""
    directory = write_study(tmp_path / "t2", sitk.ReadImage(phantom_files[0]))
    volume = dicom.load_series(directory)
    user.wait()
    user.keys("A")
    assert user.panel.automatic.ui.errorLabel.text == ""
    user.type(user.panel.finish.ui.reviewerEdit, "AB")
    user.type(user.panel.exportOptions.ui.folderEdit, tmp_path / "out")
    node = user.panel.case.output.segmentation
    return SimpleNamespace(directory=directory, volume=volume, node=node, out=tmp_path / "out")


def get_shown_voxels(study):
    return (
        slicer.util.arrayFromSegmentBinaryLabelmap(study.node, scans.segment_ids(study.node)[0], study.volume)
        > 0
    )


def export(user, study, format=None):
    ui, before = user.panel.finish.ui, set(study.out.glob("*"))
    if format:
        user.choose(ui.formatCombo, format)
    user.press(ui.exportButton)
    assert ui.errorLabel.text == ""
    (path,) = set(study.out.glob("*")) - before
    assert path.name in ui.noticeLabel.text
    return path


def read_voxels(path, study, segment=None):
    return sitk.GetArrayFromImage(pssm.read_contour(path, segment).mask(pssm.read_image(study.directory))) > 0


def paint(user, voxels, new_segment=None):
    user.press(user.panel.points.ui.editorButton)
    editor.paint(voxels, new_segment)
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()


def create_adjacent_block(gland, shift):
    return np.roll(gland, shift, axis=2) & (
        np.indices(gland.shape)[0] == np.argwhere(gland)[:, 0].mean() // 1
    )


def test_a_contour_is_exported_as_it_stands_with_its_true_origin_and_state(user, study):
    ui = user.panel.finish.ui
    assert ui.patientLabel.text == "Quillfeather, Zed (MRN8675309)"
    user.keys("S")
    assert ui.signButton.checked and "\nby AB on " in ui.patientLabel.text
    first = export(user, study)
    assert pydicom.dcmread(first).SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"
    assert pssm.read_contour(first).review.signed.name == "AB" and "Quill" not in first.name

    paint(user, create_adjacent_block(get_shown_voxels(study), 6))
    assert not ui.signButton.checked
    second = export(user, study, "RTSTRUCT")
    written = pydicom.dcmread(second)
    assert written.StructureSetROISequence[0].ROIGenerationAlgorithm == "SEMIAUTOMATIC"
    assert written.ApprovalStatus == "UNAPPROVED"
    assert (read_voxels(second, study) == get_shown_voxels(study)).all()
    assert user.panel.measurements.ui.volumeLabel.text == f"{pssm.read_contour(second).volume_ml:.1f} mL"
    assert export(user, study) != second, "an earlier export is never replaced"


def test_a_lesion_goes_with_the_renamed_gland(user, study):
    gland, ui = get_shown_voxels(study), user.panel.exportOptions.ui
    lesion = create_adjacent_block(gland, 0) & np.roll(gland, 25, axis=2) & np.roll(gland, -25, axis=2)
    user.keys("S")
    paint(user, lesion, "Lesion")
    assert user.panel.finish.ui.signButton.checked, "the gland is as it was"
    user.type(ui.nameEdit, "CTV_P")
    user.choose(ui.kindCombo, "CTV")
    path = export(user, study, "RTSTRUCT")
    written = pydicom.dcmread(path)
    assert [(item.ROIName, item.ROIGenerationAlgorithm) for item in written.StructureSetROISequence] == [
        ("CTV_P", "AUTOMATIC"),
        ("Lesion", "MANUAL"),
    ]
    assert [item.RTROIInterpretedType for item in written.RTROIObservationsSequence] == ["CTV", "GTV"]
    assert (read_voxels(path, study) == gland).all() and (read_voxels(path, study, "Lesion") == lesion).all()


def test_the_database_takes_the_contour_and_the_report_into_the_scans_study(user, study):
    user.press(user.panel.exportOptions.ui.databaseButton)
    for button in (user.panel.finish.ui.exportButton, user.panel.finish.ui.reportButton):
        user.press(button)
    database = slicer.app.dicomDatabase()
    uid = pydicom.dcmread(next(study.directory.iterdir())).StudyInstanceUID
    found = {
        pydicom.dcmread(database.filesForSeries(series_uid)[0]).Modality: series_uid
        for series_uid in database.seriesForStudy(uid)
    }
    assert set(found) == {"MR", "SEG", "DOC"} and not study.out.exists()
    if host.IN_DESKTOP_SLICER:
        from DICOMLib import DICOMUtils

        nodes = map(slicer.mrmlScene.GetNodeByID, DICOMUtils.loadSeriesByUID([found["SEG"]]))
        (loaded,) = (node for node in nodes if node and node.IsA("vtkMRMLSegmentationNode"))
        again = SimpleNamespace(node=loaded, volume=study.volume)
        assert (get_shown_voxels(again) == get_shown_voxels(study)).all()


@pytest.mark.parametrize("is_hardened", [False, True])
def test_a_scan_that_was_moved_is_exported_where_its_files_lie(user, study, is_hardened):
    user.keys("S")
    before = get_shown_voxels(study)
    study.volume.SetAndObserveTransformNodeID(scans.add_rigid_transform().GetID())
    if is_hardened:
        study.volume.HardenTransform()
    user.wait()
    path = export(user, study)
    assert (read_voxels(path, study) == before).all() and pssm.read_contour(path).review.signed


def test_another_frame_needs_a_transform_and_another_patient_is_refused(user, logic, study, tmp_path):
    image = pssm.read_image(study.directory)
    same, other = (
        dicom.load_series(write_study(tmp_path / name, image, SeriesDescription=name, **headers))
        for name, headers in (
            ("planning", {}),
            ("stranger", {"PatientID": "2", "PatientName": "Phantom^Two"}),
        )
    )
    user.choose(user.panel.input.ui.volumeSelector, study.volume.GetName())
    ui = user.panel.finish.ui
    for scan, reason in ((other, "different patients"), (same, "frames of reference")):
        user.choose(user.panel.exportOptions.ui.scanSelector, scan.GetName())
        user.press(ui.exportButton)
        assert reason in ui.errorLabel.text and not study.out.exists()
    transform = scans.add_rigid_transform(0, (0, 0, image.GetSpacing()[2]))
    for scan in (same, other):
        scan.SetAndObserveTransformNodeID(transform.GetID())
    path = export(user, study)
    assert (
        read_voxels(path, SimpleNamespace(directory=tmp_path / "planning"))
        == np.roll(get_shown_voxels(study), -1, 0)
    ).all()
    theirs = logic.segment(other)
    for refused in (
        lambda: logic.export(study.node, tmp_path / "a.dcm", other),
        lambda: logic.compare(study.node, theirs),
    ):
        with pytest.raises(pssm.InputError, match="different patients"):
            refused()
    user.choose(user.panel.compare.ui.referenceCombo, f"{theirs.GetName()}: Prostate")
    assert "different patients" in user.panel.compare.ui.errorLabel.text


def test_a_missing_series_is_named_as_the_cause(user, study):
    shutil.rmtree(study.directory)
    user.press(user.panel.finish.ui.exportButton)
    assert "moved or deleted" in user.panel.finish.ui.errorLabel.text and not study.out.exists()


def test_an_overruled_flag_frees_the_density_until_the_contour_changes(user, phantom, tmp_path, monkeypatch):
    slicer.util.updateVolumeFromArray(phantom.volume, slicer.util.arrayFromVolume(phantom.volume)[:14].copy())
    user.keys("A")
    sizes, ui = user.panel.measurements.ui, user.panel.finish.ui
    user.type(sizes.psaEdit, "6")
    user.press(sizes.overruleButton)
    assert "name" in sizes.errorLabel.text and "withheld" in sizes.densityLabel.text
    user.type(ui.reviewerEdit, "AB")
    user.press(sizes.overruleButton)
    user.keys("S")
    user.press(ui.copyButton)
    sentence = qt.QApplication.clipboard().text()
    assert sizes.densityLabel.text.split()[1] in sentence and sizes.volumeLabel.text in sentence
    assert "cut-off flag was overruled by AB" in sentence and "reviewed by AB" in sentence
    monkeypatch.setattr(qt, "QFileDialog", SimpleNamespace(getSaveFileName=lambda *_: str(tmp_path / "r")))
    user.press(ui.reportButton)
    assert (tmp_path / "r.pdf").read_bytes().startswith(b"%PDF")

    files.save_scene(tmp_path / "scene.mrb")
    slicer.mrmlScene.Clear()
    files.load_scene(tmp_path / "scene.mrb")
    user.wait()
    assert ui.signButton.checked and sizes.overruleButton.checked
    user.keys("P")
    user.click(phantom.landmarks[2] + [0, -3, -3])
    assert not ui.signButton.checked and "withheld" in sizes.densityLabel.text


def test_without_dicom_the_dicom_choices_say_why_they_are_off(user, phantom, tmp_path, monkeypatch):
    user.wait()
    user.press(user.panel.input.ui.trusButton)
    user.keys("P")
    for landmark in phantom.landmarks:
        user.click(landmark)
    ui = user.panel.finish.ui
    assert ui.formatCombo.currentText == ".seg.nrrd" and "needs a DICOM scan" in ui.formatCombo.itemText(0)
    assert "not loaded from DICOM" in user.panel.exportOptions.ui.databaseButton.toolTip
    monkeypatch.setattr(qt, "QFileDialog", SimpleNamespace(getExistingDirectory=lambda *_: str(tmp_path)))
    user.press(ui.exportButton)
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(tmp_path / "by-slicer.seg.nrrd"))
    assert storage.WriteData(user.panel.case.output.segmentation)
    shown = user.panel.context.diameters.measure(user.panel.case)
    assert (tmp_path / "phantom.seg.nrrd").exists()
    for path in tmp_path.glob("*.seg.nrrd"):
        assert pssm.measure(pssm.read_contour(path)).table() == shown.table()
