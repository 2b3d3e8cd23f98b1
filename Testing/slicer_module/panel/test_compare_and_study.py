"""Comparing, consensus and the blinded protocol, by mouse and keyboard."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import qt
import slicer

from host import files, scans
from host.scans import segment_ids
from prostate_ssm.io.points import read_points
from prostate_ssm.study.collecting.listing import read_study_list


def read_table_cells(table):
    rows = ([table.item(r, c).text() for c in range(table.columnCount)] for r in range(table.rowCount))
    return {name: values for name, *values in rows}


def count_coloured_pixels(view):
    return int((np.ptp(view.pixels.astype(int), axis=2) > 25).sum())


def compare_with(user, name):
    user.choose(user.panel.compare.ui.referenceCombo, name)
    user.press(user.panel.compare.ui.compareButton)


def test_a_real_result_is_compared_with_a_manual_contour(user, real_scan):
    manual = real_scan.add_drawn("Manual")
    manual.SetDisplayVisibility(False)
    user.keys("A")
    ui, case = user.panel.compare.ui, user.panel.case
    assert not ui.compareButton.enabled
    compare_with(user, "Manual: Prostate")
    assert float(read_table_cells(ui.table)["Dice"][0]) == pytest.approx(
        real_scan.dice(case.output.segmentation), abs=0.001
    )
    assert len(read_table_cells(ui.table)["ASD (mm)"]) == 4
    for name in ("Red", "Green", "Yellow"):
        pixels = user.views[name].pixels.astype(int)
        assert (pixels[..., 2] - pixels[..., 0] > 80).sum() > 300, "no cool colours in the view"

    user.press(ui.worstButton)
    spot = scans.get_vertices(user.panel.context.spot.node.GetPolyData()).mean(axis=0)
    assert user.views["Red"].node.GetSliceOffset() == pytest.approx(spot[2], abs=2.1)
    gap = scans.compute_distance(case.compared.errorModel.GetPolyData(), spot)
    gap += scans.compute_distance(real_scan.surface.to_polydata(), spot * scans.TO_RAS)
    assert gap == pytest.approx(float(read_table_cells(ui.table)["Hausdorff (mm)"][0]), abs=0.2)
    user.press(ui.signedCheck)
    assert case.compared.errorModel.GetDisplayNode().GetScalarRange() == (-5, 5)
    user.type(ui.percentileSpin, 90)
    assert "HD90 (mm)" in read_table_cells(ui.table)


def test_the_comparison_follows_the_contour_survives_reopening_and_ends_cleanly(user, phantom, tmp_path):
    phantom.add_drawn("Manual")
    user.keys("A")
    ui = user.panel.compare.ui
    compare_with(user, "Manual: Prostate")
    before = read_table_cells(ui.table)
    user.keys("P")
    user.click(phantom.landmarks[2] + [0, -8, 0])
    user.keys("Esc")
    after = read_table_cells(ui.table)
    assert after != before
    assert float(after["Dice"][0]) == pytest.approx(
        phantom.dice(user.panel.case.output.segmentation), abs=0.001
    )

    files.save_scene(tmp_path / "compared.mrb")
    files.load_scene(tmp_path / "compared.mrb")
    user.panel.refresh()
    assert not user.panel.compare.task.isRunning
    assert read_table_cells(ui.table) == after
    case = user.panel.case
    assert case.compared.errorModel.GetDisplayNode().GetColorNode().GetNumberOfColors() == 256
    slicer.mrmlScene.RemoveNode(case.compared.reference)
    user.wait()
    assert case.compared.errorModel is None
    assert not ui.table.visible
    assert case.output.segment.isVisible
    assert slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode") == []


def test_points_as_a_reference_have_distances_but_no_dice(user, phantom):
    phantom.add_points(30).SetName("Clicks")
    user.keys("A")
    compare_with(user, "Clicks")
    ui = user.panel.compare.ui
    assert read_table_cells(ui.table)["Dice"][0] == "n/a"
    assert 0 < float(read_table_cells(ui.table)["ASD (mm)"][0]) < 4
    assert "no meaning for points" in ui.notesLabel.text


def test_a_reference_somewhere_else_gets_a_message_and_no_table(user, phantom):
    far = phantom.add_drawn("Far")
    far.SetAndObserveTransformNodeID(scans.add_rigid_transform(0, (300, 0, 0)).GetID())
    user.keys("A")
    compare_with(user, "Far: Prostate")
    ui = user.panel.compare.ui
    assert "overlap" in ui.errorLabel.text
    assert not ui.compareButton.checked
    assert not ui.table.visible


def test_a_consensus_shows_each_contours_weight(user, phantom):
    for name, shift in (("A", 0), ("B", 1), ("C", -1), ("Wild", 14)):
        phantom.add_drawn(name, np.roll(phantom.truth, shift, 2))
    user.wait()
    ui = user.panel.consensus.ui
    for name in ("A", "B", "C", "Wild"):
        assert ui.consensusButton.enabled == (name in ("C", "Wild"))
        user.tick(ui.contourList, f"{name}: Prostate")
    user.press(ui.consensusButton)
    weights = {
        name: int(weight.rstrip("%")) for name, (weight, _) in read_table_cells(ui.weightsTable).items()
    }
    assert min(weights, key=weights.get) == "Wild: Prostate"
    assert sum(weights.values()) == pytest.approx(100, abs=2)
    assert phantom.dice(slicer.util.getNode("Consensus")) > 0.95


def contour_manually(user, scan, extra):
    user.press(user.panel.points.ui.placeButton)
    for landmark in scan.landmarks:
        user.click(landmark, "Yellow")
    for point in scan.sample_edge_points(extra):
        user.click(point)


def test_two_blinded_observers_make_a_study_whose_report_opens(user, phantom, tmp_path, monkeypatch):
    user.keys("A")
    automatic, ui = user.panel.case.output.segmentation, user.panel.study.ui
    red = user.views["Red"]
    assert count_coloured_pixels(red) > 300
    user.type(ui.studyEdit, tmp_path / "study.csv")
    user.type(ui.caseEdit, "007")
    user.press(ui.saveButton)
    assert "name" in ui.blindedReason.text
    user.type(ui.observerEdit, "A")
    user.press(ui.blindedButton)
    assert count_coloured_pixels(red) == 0
    assert not user.panel.automatic.ui.segmentButton.enabled

    contour_manually(user, phantom, 4)
    assert user.panel.case.output.segment is None
    assert not user.panel.measurements.ui.volumeLabel.visible
    user.press(ui.strictButton)
    strict = phantom.voxels(user.panel.case.output.segmentation)
    user.press(ui.softButton)
    assert (phantom.voxels(user.panel.case.output.segmentation) != strict).any()
    user.press(ui.saveButton)
    user.press(ui.saveButton)
    assert "already has" in ui.errorLabel.text

    user.type(ui.observerEdit, "B")
    assert count_coloured_pixels(red) == 0
    late = phantom.add_drawn("Loaded meanwhile")
    user.wait()
    assert count_coloured_pixels(red) == 0
    user.choose(ui.protocolCombo, "Semi-automatic: own contour shown")
    contour_manually(user, phantom, 1)
    assert user.panel.case.output.segment.isVisible
    user.press(ui.saveButton)

    entries = read_study_list(tmp_path / "study.csv")
    assert [(e.case, e.observer, e.method, e.repeat, e.points) for e in entries] == [
        ("007", "boundary-ssm", "automatic", 1, None),
        ("007", "A", "manual", 1, 7),
        ("007", "B", "semi-automatic", 1, 4),
    ]
    assert entries[1].seconds > 0
    saved = read_points(entries[1].file).positions[:3] * scans.TO_RAS
    view = user.views["Red"].node
    pixel_mm = view.GetFieldOfView()[0] / view.GetDimensions()[0]
    assert saved == pytest.approx(phantom.landmarks, abs=0.75 * pixel_mm)

    user.press(ui.blindedButton)
    assert late.GetDisplayVisibility()
    assert automatic.GetDisplayVisibility()
    assert automatic.GetDisplayNode().GetSegmentVisibility(segment_ids(automatic)[0])
    if not find_spec("matplotlib"):
        with user.answering("Cancel") as asked:
            user.press(ui.runButton)
        assert "matplotlib" in asked[0]
        return
    opened = []
    monkeypatch.setattr(qt, "QDesktopServices", SimpleNamespace(openUrl=lambda url: not opened.append(url)))
    user.press(ui.runButton)
    assert opened[0].toLocalFile() == str(tmp_path / "study-report" / "report.html")
    assert "not a medical device" in (tmp_path / "study-report" / "report.html").read_text()


def test_blinding_outlasts_closing_the_scene_and_opening_one_with_contours(user, phantom, tmp_path):
    user.keys("A")
    files.save_scene(tmp_path / "with-contour.mrb")
    user.type(user.panel.study.ui.observerEdit, "A")
    user.press(user.panel.study.ui.blindedButton)
    slicer.mrmlScene.Clear()
    user.wait()
    files.load_scene(tmp_path / "with-contour.mrb")
    user.wait()
    assert user.panel.study.ui.blindedButton.checked
    assert user.views["Red"].pixels.max() > 100
    assert count_coloured_pixels(user.views["Red"]) == 0


@pytest.mark.host_only
def test_the_logic_class_runs_a_study_and_replaces_no_report_unasked(logic, phantom, tmp_path):
    import prostate_ssm as pssm

    pssm.add_to_study(tmp_path / "study.csv", phantom.mask, "1", "A", "semi-automatic")
    report = tmp_path / "study-report" / "report.html"
    report.parent.mkdir()
    report.write_text("earlier")
    with pytest.raises(pssm.ProstateSSMError, match="exists"):
        logic.runStudy(tmp_path / "study.csv")
    assert report.read_text() == "earlier"
