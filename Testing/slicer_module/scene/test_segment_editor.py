"""Going back and forth between the panel and Segment Editor."""

import numpy as np
import pytest
import slicer

import host
from host import editor, scans
from host.scans import get_tag, segment_ids


@pytest.fixture
def gland(user, phantom):
    user.keys("A")
    return user.panel.case.output.segmentation


def create_ball(scan, offset_mm, diameter_mm):
    """Placed from the gland's centre, along the patient's left, back and head."""
    indices = np.indices(scan.truth.shape).T - np.argwhere(scan.truth).mean(axis=0)
    positions = indices[..., ::-1] * scan.mask.GetSpacing() - offset_mm
    return diameter_mm / 2 > np.linalg.norm(positions, axis=-1).T


def return_to_panel(user):
    slicer.util.selectModule(host.MODULE_NAME)
    user.wait()


@pytest.fixture
def painted(user, phantom, gland):
    """The gland after a stroke, which Segment has then replaced. The editor is open again."""
    user.press(user.panel.points.ui.editorButton)
    editor.paint(create_ball(phantom, [24, 0, 0], 12))
    voxels = phantom.voxels(gland)
    return_to_panel(user)
    user.keys("A")
    user.press(user.panel.points.ui.editorButton)
    return voxels


def test_the_editor_cannot_overwrite_an_earlier_version(user, phantom, gland, painted):
    editor.paint(create_ball(phantom, [0, 0, 0], 60))
    assert len(segment_ids(gland)) == 1
    assert (phantom.voxels(*scans.find_earlier_versions()) == painted).all()


def test_the_editors_undo_does_not_reach_back_past_a_new_result(user, phantom, gland, painted, logged_errors):
    result = phantom.voxels(gland)
    editor.paint(create_ball(phantom, [-24, 0, 0], 12))
    for _ in range(2):
        editor.undo(user)
    logged_errors[:] = [
        message for message in logged_errors if "no previous state" not in message
    ]  # The editor says so too.
    assert (phantom.voxels(gland) == result).all()
    assert (phantom.voxels(*scans.find_earlier_versions()) == painted).all()


@pytest.mark.parametrize(("name", "offset_mm"), [("", [8, 4, 0]), ("Lesion", [15, 6, 0])])
def test_a_painted_lesion_is_part_of_the_gland(user, phantom, gland, logic, name, offset_mm):
    ui = user.panel.measurements.ui
    user.type(ui.psaEdit, "6.5")
    before, voxels, (own,) = logic.measure(gland).volume_ml, phantom.voxels(gland), segment_ids(gland)
    user.press(user.panel.points.ui.editorButton)
    lesion = editor.paint(create_ball(phantom, offset_mm, 15), new_segment=name)
    assert (phantom.voxels(gland, own) == voxels).all()
    drawn = phantom.voxels(gland, lesion)
    return_to_panel(user)
    assert float(ui.volumeLabel.text.split()[0]) == pytest.approx(before, abs=0.15)
    assert logic.measure(gland).volume_ml == before
    assert logic.measure((gland, lesion)).volume_ml < 2
    user.keys("A")
    assert (phantom.voxels(gland, lesion) == drawn).all()
    assert (phantom.voxels(gland, own) == voxels).all()


def test_a_bladder_painted_over_the_gland_does_not_take_from_it(user, phantom, gland, logic):
    before = logic.measure(gland).volume_ml
    user.press(user.panel.points.ui.editorButton)
    editor.paint(create_ball(phantom, [0, -10, 32], 44), new_segment="")
    assert logic.measure(gland).volume_ml == before


def test_outlines_are_smooth_again_after_a_visit(user, phantom, gland):
    user.press(user.panel.points.ui.editorButton)
    editor.paint(create_ball(phantom, [24, 0, 0], 12))
    assert gland.GetDisplayNode().GetDisplayRepresentationName2D() == "Binary labelmap"
    return_to_panel(user)
    assert gland.GetDisplayNode().GetDisplayRepresentationName2D() == "Closed surface"


def test_a_result_is_automatic_until_a_stroke_or_a_point_changes_it(user, phantom, gland):
    assert get_tag(gland, "DICOM.SegmentAlgorithmType") == "AUTOMATIC"
    assert "boundary-ssm" in get_tag(gland, "DICOM.SegmentAlgorithmName")
    user.press(user.panel.points.ui.editorButton)
    editor.paint(create_ball(phantom, [24, 0, 0], 12))
    assert get_tag(gland, "DICOM.SegmentAlgorithmType") == "SEMIAUTOMATIC"
    return_to_panel(user)
    user.keys("A")
    assert get_tag(gland, "DICOM.SegmentAlgorithmType") == "AUTOMATIC"
    user.keys("P")
    user.click(phantom.landmarks[2] + [0, -4, 0])
    assert get_tag(gland, "DICOM.SegmentAlgorithmType") == "SEMIAUTOMATIC"


def test_a_version_that_release_0_1_0_hid_beside_the_result_is_moved_out_of_reach(user, phantom):
    drawn = phantom.add_drawn()
    phantom.add_drawn(voxels=create_ball(phantom, [0, 40, 0], 20), node=drawn, segment_name="Rectum")
    user.choose(user.panel.output.ui.outputSelector, "Drawn")
    user.choose(user.panel.output.ui.segmentCombo, "New segment")
    user.press(user.panel.automatic.ui.segmentButton)
    old, rectum, new = segment_ids(drawn)
    drawn.GetDisplayNode().SetSegmentVisibility(old, False)
    user.press(user.panel.points.ui.editorButton)
    assert segment_ids(drawn) == [rectum, new]
    assert (phantom.voxels(*scans.find_earlier_versions()) == phantom.truth).all()
