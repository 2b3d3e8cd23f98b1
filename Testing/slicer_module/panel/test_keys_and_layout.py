"""Where keys go, and what fits on the screen."""

import numpy as np
import pytest
import qt
import slicer

from host import files, scans


@pytest.fixture
def corrected(user, phantom):
    """The place of the one point that corrects an automatic result."""
    user.keys("A")
    user.keys("P")
    user.click(point := phantom.landmarks[2] + [0, -3, 0])
    return point


@pytest.mark.parametrize("focus", ["panel", "view"])
def test_delete_removes_the_point_under_the_cursor_wherever_the_focus_is(user, phantom, corrected, focus):
    user.click(corrected + np.array([12, 1, 0]))
    user.press(user.panel.points.ui.placeButton) if focus == "panel" else user.keys("Esc")
    user.hover(corrected + np.array([0, 15, 0]))
    user.keys("Del")
    assert user.panel.context.contouring.points.labels == ["1", "2"]
    user.hover(corrected)
    user.keys("Del")
    assert user.panel.context.contouring.points.labels == ["2"]


def test_a_letter_typed_into_a_closed_list_is_no_shortcut(user, phantom):
    phantom.add_drawn("Atlas")
    combo = user.panel.compare.ui.referenceCombo
    user.choose(combo, "None")
    user.keys("A")
    assert user.panel.case.output.segment is None
    assert combo.currentText == "Atlas: Prostate"
    user.click(phantom.landmarks[0])
    user.keys("A")
    assert user.panel.case.output.segment


def test_enter_leaves_the_psa_field_so_that_keys_work_again(user, phantom):
    user.type(user.panel.measurements.ui.psaEdit, "6.5")
    user.keys("P")
    assert user.panel.measurements.ui.psaEdit.text == "6.5"
    assert user.panel.points.isPlacing


def test_a_drag_in_the_3d_view_turns_it_and_places_nothing(user, phantom, corrected):
    camera = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode")
    position, voxels = camera.GetPosition(), phantom.voxels(user.panel.case.output.segmentation)
    user.turn_3d_view()
    assert np.linalg.norm(np.subtract(camera.GetPosition(), position)) > 10
    assert user.panel.context.contouring.points.labels == ["1"]
    assert (phantom.voxels(user.panel.case.output.segmentation) == voxels).all()
    user.click(corrected + np.array([12, 1, 0]))
    user.keys("Esc")
    assert user.panel.context.contouring.points.labels == ["1", "2"]
    assert user.panel.case.fit.points.GetDisplayNode().IsDisplayableInView(user.views["3D"].node.GetID())


def test_a_small_laptop_shows_the_main_path_and_the_flags_without_scrolling(user, phantom):
    user.resize(1366, 720)
    for module in ("Data", "ProstateSSMSegmenter"):
        slicer.util.selectModule(module)
    voxels = slicer.util.arrayFromVolume(phantom.volume)
    slicer.util.updateVolumeFromArray(phantom.volume, voxels[:14].copy())
    user.keys("A")
    panel, sizes = user.panel, user.panel.measurements.ui
    user.reach(panel.input.ui.volumeSelector)
    assert "Cut off" in sizes.flagsLabel.text
    controls = [
        panel.input.ui.volumeSelector,
        panel.automatic.ui.segmentButton,
        sizes.volumeLabel,
        sizes.flagsLabel,
    ]
    controls += [
        sizes.diametersLabel,
        sizes.psaEdit,
        panel.points.ui.placeButton,
        panel.points.ui.editorButton,
        panel.finish.ui.signButton,
        panel.finish.ui.exportButton,
    ]
    assert [control.objectName for control in controls if not user.can_see(control)] == []


def test_no_text_is_clipped_or_covered_when_the_panel_is_full(user, phantom, corrected):
    phantom.add_drawn()
    ui = user.panel.compare.ui
    user.choose(ui.referenceCombo, "Drawn: Prostate")
    user.press(ui.compareButton)
    user.views["Red"].logic.FitSliceToBackground()
    user.click(corrected + np.array([70, 0, 0]))
    user.reach(ui.worstButton)
    user.wait(
        until=lambda: ui.table.y + ui.table.height <= ui.optionsWidget.y
    )  # Layouts settle one level at a time.
    assert user.panel.points.ui.problemLabel.visible
    for label in user.panel.widget.findChildren(qt.QLabel):
        if label.visible and label.wordWrap:
            assert label.height >= label.heightForWidth(label.width), label.text
    table = ui.table
    assert table.rowViewportPosition(table.rowCount - 1) + table.rowHeight(0) <= table.viewport().height
    assert table.columnWidth(0) >= table.sizeHintForColumn(0)


def test_the_diameters_say_which_is_which(user, phantom):
    user.keys("A")
    words = user.panel.measurements.ui.diametersLabel.text.split()
    assert words[:7:3] == ["AP", "Long.", "Trans."]


def test_the_legend_is_in_one_view_and_a_signed_one_reopens_without_errors(user, phantom, tmp_path):
    phantom.add_drawn()
    user.keys("A")
    ui = user.panel.compare.ui
    user.choose(ui.referenceCombo, "Drawn: Prostate")
    user.press(ui.compareButton)
    user.press(ui.signedCheck)
    files.save_scene(tmp_path / "signed.mrb")
    files.load_scene(tmp_path / "signed.mrb")
    user.wait()
    (legend,) = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert [name for name, view in user.views.items() if legend.IsDisplayableInView(view.node.GetID())] == [
        "3D"
    ]
    nodes = list(slicer.mrmlScene.GetNodes())
    assert nodes.index(user.panel.case.compared.errorModel.GetDisplayNode().GetColorNode()) < nodes.index(
        legend
    )


def test_the_whole_gland_of_a_zonal_mask_is_offered_first(user, phantom):
    front = phantom.truth.copy()
    front[:, int(np.argwhere(front)[:, 1].mean()) :] = False
    zones = phantom.add_drawn("Zones", phantom.truth & ~front, segment_name="Peripheral zone")
    phantom.add_drawn(voxels=front, node=zones, segment_name="Transition zone")
    user.keys("A")
    ui = user.panel.compare.ui
    user.choose(ui.referenceCombo, ui.referenceCombo.itemText(1))
    user.press(ui.compareButton)
    expected = scans.dice(phantom.voxels(user.panel.case.output.segmentation), phantom.truth)
    assert float(ui.table.item(0, 1).text()) == pytest.approx(expected, abs=0.001)


def test_a_refusal_goes_once_a_contour_has_been_fitted(user, phantom):
    slicer.util.arrayFromVolume(phantom.volume)[:] = np.random.default_rng(0).integers(
        0, 900, phantom.truth.shape
    )
    slicer.util.arrayFromVolumeModified(phantom.volume)
    user.keys("A")
    refusal = user.panel.automatic.ui.errorLabel
    user.keys("P")
    for landmark in phantom.landmarks:
        assert "No prostate" in refusal.text
        user.click(landmark, "Yellow")
    assert user.panel.case.output.segment
    assert not refusal.visible


def test_after_reload_the_panel_has_the_scan(user, phantom):
    user.reload()
    user.keys("A")
    assert user.panel.case.output.segment
