"""Zones and the figures of trust follow the contour, and are never left stale."""

import numpy as np
import pytest
import slicer

import host
import prostate_ssm as pssm
from host import editor, scans


@pytest.fixture
def zoned(user, real_scan):
    user.wait()
    user.press(user.panel.automatic.ui.zonesCheck)
    user.keys("A")
    assert user.panel.automatic.ui.errorLabel.text == ""
    return user.panel.case.output.segmentation


def get_gland_and_transition(scan, node):
    """The gland and its transition zone, if the zones divide it exactly."""
    gland, transition, peripheral = (scan.voxels(node, identifier) for identifier in scans.segment_ids(node))
    assert (gland == transition.astype(int) + peripheral).all() and transition.any() and peripheral.any()
    return gland, transition


def get_point_behind(scan, voxels, by_mm):
    """In RAS, on the middle slice, that far behind the voxels' hindmost in the midline."""
    k, _, i = np.argwhere(voxels).mean(axis=0).round().astype(int).tolist()
    positions = [
        scan.mask.TransformIndexToPhysicalPoint((i, int(j), k)) for j in np.flatnonzero(voxels[k, :, i])
    ]
    return np.add(max(positions, key=lambda place: place[1]), [0, by_mm, 0]) * scans.TO_RAS


def test_zones_follow_a_correction_and_their_border_takes_points(user, real_scan, zoned, tmp_path):
    ui = user.panel.measurements.ui
    user.type(ui.psaEdit, "6")
    gland, transition = get_gland_and_transition(real_scan, zoned)
    transition_ml = transition.sum() * np.prod(real_scan.mask.GetSpacing()) / 1000
    assert (
        f"Transition {transition_ml:.1f} mL" in ui.zonesLabel.text
        and f"{6 / transition_ml:.3f}" in ui.zonesLabel.text
    )

    user.keys("B")
    user.click(get_point_behind(real_scan, transition, -5))
    same, smaller = get_gland_and_transition(real_scan, zoned)
    assert (same == gland).all() and smaller.sum() < transition.sum() - 100
    user.keys("P")
    user.click(get_point_behind(real_scan, gland, 4))
    assert get_gland_and_transition(real_scan, zoned)[0].sum() > gland.sum() + 100
    user.panel.context.settings.exportFolder = str(tmp_path)
    user.press(user.panel.finish.ui.exportButton)
    assert (
        pssm.measure(pssm.read_contour(*tmp_path.iterdir())).table()
        == user.panel.context.diameters.measure(user.panel.case).table()
    )
    for _ in range(2):
        user.keys("Z")
    assert (
        get_gland_and_transition(real_scan, zoned)[1] == transition
    ).all() and scans.find_earlier_versions() == []


@pytest.mark.parametrize("painted", [0, 1, 2], ids=["gland", "transition", "peripheral"])
def test_painting_any_of_the_three_leaves_them_consistent(user, real_scan, zoned, painted):
    gland, transition = get_gland_and_transition(real_scan, zoned)
    stroke = np.zeros_like(gland)
    k, j, i = np.argwhere(gland).mean(axis=0).astype(int)
    stroke[k, j : j + 70, i - 3 : i + 3] = True
    stroke &= np.roll(gland, 5, axis=1)
    user.press(user.panel.points.ui.editorButton)
    slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode").SetSelectedSegmentID(
        scans.segment_ids(zoned)[painted]
    )
    editor.paint(stroke)
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()
    after, inner = get_gland_and_transition(real_scan, zoned)
    assert (after == gland | stroke).all() and (inner == transition)[~stroke].all()
    assert not painted or (inner[stroke] == (painted == 1)).all()


def test_segmenting_without_zones_takes_them_away(user, zoned):
    user.press(user.panel.automatic.ui.zonesCheck)
    user.keys("A")
    assert len(scans.segment_ids(zoned)) == 1 and not user.panel.points.ui.zoneButton.visible


def test_the_interval_is_withdrawn_by_a_correction_and_comes_back_with_undo(user, real_scan):
    user.keys("A")
    label, node = user.panel.measurements.ui.trustLabel, user.panel.case.output.segmentation
    said = label.text
    assert "Expected Dice 0." in said and slicer.util.getNode("Slices to check").GetDisplayVisibility()
    user.keys("P")
    user.click(get_point_behind(real_scan, real_scan.voxels(node), 4))
    assert label.text == "" and not slicer.util.getNode("Slices to check").GetDisplayVisibility()
    user.keys("Z")
    assert label.text == said
