"""Reruns, saved scenes, deleted nodes, other scans and other modules."""

import threading

import numpy as np
import pytest
import slicer

from host import files, scans
from host.scans import compute_distance, get_world_surface, segment_ids


def count_scene_observers():
    return str(slicer.mrmlScene).count("vtkObserver (")


def find_overlays():
    """Nodes that are drawn but not saved, other than the slice planes."""
    drawn = (n for kind in ("Model", "Markups") for n in slicer.util.getNodesByClass(f"vtkMRML{kind}Node"))
    return [n for n in drawn if not n.GetSaveWithScene() and not slicer.vtkMRMLSliceLogic.IsSliceModelNode(n)]


def add_bump(scan, node):
    """An edit by hand: a block on the gland's side. Returns the edited voxels."""
    voxels = scan.voxels(node)
    k, j, _ = np.argwhere(voxels).mean(axis=0).astype(int)
    i = np.flatnonzero(voxels[k, j])[-1]
    voxels[k - 1 : k + 2, j - 5 : j + 5, i - 4 : i + 6] = True
    scan.paint(node, segment_ids(node)[-1], voxels)
    return voxels


@pytest.fixture
def segmented(user, phantom):
    user.wait()
    user.keys("A")
    return user.panel.case.output.segmentation


def correct(user, point):
    user.press(user.panel.points.ui.placeButton)
    user.click(point)
    user.keys("Esc")


def test_a_rerun_keeps_an_edited_segment_in_a_segmentation_of_its_own(user, phantom, segmented):
    user.keys("A")
    automatic = phantom.voxels(segmented)
    assert scans.find_earlier_versions() == []
    edited = add_bump(phantom, segmented)
    user.keys("A")
    (earlier,) = scans.find_earlier_versions()
    assert len(segment_ids(segmented)) == 1
    assert (phantom.voxels(segmented) == automatic).all()
    assert (phantom.voxels(earlier) == edited).all()
    assert not earlier.GetDisplayVisibility()
    assert earlier.GetName() in user.panel.automatic.ui.noticeLabel.text
    user.choose(user.panel.output.ui.outputSelector, earlier.GetName())
    assert earlier.GetDisplayVisibility()
    user.press(user.panel.automatic.ui.segmentButton)
    assert (phantom.voxels(scans.find_earlier_versions()[1]) == edited).all()


def test_edits_from_segment_editor_survive_further_points(user, phantom, segmented):
    bump = phantom.surface.vertices[phantom.surface.vertices[:, 0].argmax()] * scans.TO_RAS
    correct(user, bump)
    user.press(user.panel.points.ui.editorButton)
    assert slicer.util.selectedModule() == "SegmentEditor"
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    (first,) = segment_ids(segmented)
    assert (editor.GetSegmentationNode(), editor.GetSourceVolumeNode()) == (segmented, phantom.volume)
    assert editor.GetSelectedSegmentID() == first
    before = phantom.voxels(segmented)
    edited = add_bump(phantom, segmented)
    slicer.util.selectModule("ProstateSSMSegmenter")
    user.wait()
    assert segment_ids(segmented) == [first]

    other_side = phantom.surface.vertices[phantom.surface.vertices[:, 0].argmin()] * scans.TO_RAS + [3, 0, 0]
    correct(user, other_side)
    assert (phantom.voxels(*scans.find_earlier_versions()) == edited).all()
    assert phantom.voxels(segmented)[edited & ~before].all()
    assert compute_distance(get_world_surface(segmented), other_side) < 1


def test_points_correct_a_segment_drawn_elsewhere_and_keep_the_original(user, phantom):
    drawn = phantom.add_drawn()
    user.wait()
    user.choose(user.panel.output.ui.outputSelector, "Drawn")
    target = phantom.landmarks[2] + [0, -3, 0]
    correct(user, target)
    assert (phantom.voxels(*scans.find_earlier_versions()) == phantom.truth).all()
    assert len(segment_ids(drawn)) == 1
    assert compute_distance(get_world_surface(drawn), target) < 1


@pytest.mark.parametrize("start", ["automatic", "landmarks"])
def test_a_reopened_scene_goes_on_exactly_where_it_was(user, phantom, tmp_path, start):
    user.wait()
    if start == "automatic":
        user.keys("A")
    user.keys("P")
    for landmark in phantom.landmarks:
        user.click(landmark, "Yellow")
    user.type(user.panel.measurements.ui.psaEdit, "7.25")
    user.type(user.panel.study.ui.observerEdit, 'Dr "A"; <b>&%')
    volume_text = user.panel.measurements.ui.volumeLabel.text
    files.save_scene(tmp_path / "work.mrb")
    further = phantom.landmarks[2] + [9, -2, 0]
    user.click(further)
    placed = slicer.util.arrayFromMarkupsControlPoints(user.panel.case.fit.points)[3]
    expected = phantom.voxels(user.panel.case.output.segmentation)

    user.reload()
    files.load_scene(tmp_path / "work.mrb")
    user.wait()
    case = user.panel.case
    assert user.panel.measurements.ui.psaEdit.text == "7.25"
    assert user.panel.study.ui.observerEdit.text == 'Dr "A"; <b>&%'
    assert user.panel.measurements.ui.volumeLabel.text == volume_text
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")) == 3
    case.fit.points.AddControlPoint(placed)
    user.wait()
    phantom.volume = case.volume
    assert len(segment_ids(case.output.segmentation)) == 1
    assert scans.dice(phantom.voxels(case.output.segmentation), expected) > 0.9995


@pytest.mark.parametrize("upset", ["close scene", "delete scan", "switch scan", "leave module", "reload"])
def test_an_upset_in_mid_run_leaves_no_result_and_no_thread(user, phantom, phantom_files, upset):
    user.wait()
    threads = threading.active_count()
    user.press(user.panel.automatic.ui.segmentButton, wait=False)
    assert user.panel.automatic.task.isRunning
    {
        "close scene": slicer.mrmlScene.Clear,
        "delete scan": lambda: slicer.mrmlScene.RemoveNode(phantom.volume),
        "switch scan": lambda: files.load_volume(phantom_files[0], "second"),
        "leave module": lambda: slicer.util.selectModule("Data"),
        "reload": user.reload,
    }[upset]()
    user.wait()
    for thread in threading.enumerate()[threads:]:
        thread.join()
    user.wait()
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == []
    assert not any(section.ui.errorLabel.text for section in user.panel.sections)


@pytest.mark.parametrize("victim", ["volume", "points", "segmentation", "scene"])
def test_a_node_can_be_deleted_in_mid_drag(user, phantom, segmented, victim):
    start = phantom.landmarks[2]
    correct(user, start)
    case = user.panel.case
    for step, _ in enumerate(user.drag(start, start + np.array([0, -4, 0]), steps=2)):
        if step == 0:
            slicer.mrmlScene.Clear() if victim == "scene" else slicer.mrmlScene.RemoveNode(
                {"volume": case.volume, "points": case.fit.points, "segmentation": segmented}[victim]
            )
    assert not user.panel.context.isDragging
    assert not any(section.ui.errorLabel.text for section in (user.panel, *user.panel.sections))
    assert not any(n.GetName() == "Live outline" and n.GetDisplayVisibility() for n in find_overlays())
    if victim in ("volume", "points"):
        assert segmented.GetDisplayNode().GetSegmentVisibility(segment_ids(segmented)[0])


def test_deleting_the_point_list_keeps_the_contour_that_it_made(user, phantom):
    user.wait()
    user.keys("P")
    for landmark in phantom.landmarks:
        user.click(landmark, "Yellow")
    node = user.panel.case.output.segmentation
    before = phantom.voxels(node)
    slicer.mrmlScene.RemoveNode(user.panel.case.fit.points)
    user.wait()
    assert not user.panel.points.isPlacing
    user.keys("A")
    assert (phantom.voxels(*scans.find_earlier_versions()) == before).all()


def test_deleting_the_output_does_not_send_the_next_result_into_another_segmentation(
    user, phantom, segmented
):
    other = phantom.add_drawn()
    slicer.mrmlScene.RemoveNode(segmented)
    user.keys("A")
    assert len(segment_ids(other)) == 1
    assert user.panel.case.output.segmentation is not other


def test_leaving_the_module_leaves_no_overlays_observers_or_shortcuts(user, phantom, segmented):
    correct(user, phantom.landmarks[2])
    points = user.panel.case.fit.points
    slicer.util.selectModule("Data")
    baseline, count = count_scene_observers(), slicer.mrmlScene.GetNumberOfNodes()
    slicer.util.selectModule("ProstateSSMSegmenter")
    user.keys("N")
    assert find_overlays()
    assert count_scene_observers() > baseline
    assert points.HasObserver(points.PointStartInteractionEvent)
    slicer.util.selectModule("Data")
    user.keys("P")
    assert find_overlays() == []
    assert (count_scene_observers(), slicer.mrmlScene.GetNumberOfNodes()) == (baseline, count)
    assert not points.HasObserver(points.PointStartInteractionEvent)
    assert not user.panel.points.isPlacing


def test_points_moved_in_another_module_are_followed_on_return(user, phantom, segmented):
    correct(user, phantom.landmarks[2])
    points = user.panel.case.fit.points
    slicer.util.selectModule("Data")
    target = phantom.landmarks[2] + [0, -5, 0]
    points.SetNthControlPointPosition(0, target)
    slicer.util.selectModule("ProstateSSMSegmenter")
    assert compute_distance(get_world_surface(segmented), target) < 1


def test_points_on_one_scan_never_touch_anothers_result(user, phantom, phantom_files, segmented):
    automatic = phantom.voxels(segmented)
    user.keys("P")
    user.click(phantom.landmarks[2] + [0, -5, 0])
    first_points, corrected = user.panel.case.fit.points, phantom.voxels(segmented)
    files.load_volume(phantom_files[0], "second")
    user.wait()
    assert not user.panel.points.isPlacing
    assert not first_points.GetDisplayVisibility()
    assert not segmented.GetDisplayVisibility()
    user.keys("A")
    assert (phantom.voxels(user.panel.case.output.segmentation) == automatic).all()
    correct(user, phantom.landmarks[0])
    assert (phantom.voxels(segmented) == corrected).all()
    user.choose(user.panel.input.ui.volumeSelector, "phantom")
    assert first_points.GetDisplayVisibility()
    assert user.panel.case.fit.points is first_points


def test_clicks_on_a_transformed_scan_land_on_it_and_hardening_changes_nothing(user, phantom):
    transform = scans.add_rigid_transform()
    phantom.volume.SetAndObserveTransformNodeID(transform.GetID())
    user.keys("A")
    target = transform.GetTransformToParent().TransformPoint(phantom.landmarks[2] + [0, -3, 0])
    correct(user, target)
    case = user.panel.case
    assert compute_distance(get_world_surface(case.output.segmentation), target) < 1
    before, volume_text = (
        phantom.voxels(case.output.segmentation),
        user.panel.measurements.ui.volumeLabel.text,
    )
    for node in (case.volume, case.fit.points, case.output.segmentation):
        node.HardenTransform()
    user.wait()
    assert user.panel.measurements.ui.volumeLabel.text == volume_text
    correct(user, transform.GetTransformToParent().TransformPoint(phantom.landmarks[0]))
    user.keys("Z")
    assert len(segment_ids(case.output.segmentation)) == 1
    assert scans.dice(phantom.voxels(case.output.segmentation), before) > 0.9995


def test_reruns_add_no_nodes(user, phantom, segmented):
    count = slicer.mrmlScene.GetNumberOfNodes()
    for _ in range(3):
        user.keys("A")
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_an_unexpected_error_in_an_observer_is_shown_and_logged(
    user, phantom, segmented, logged_errors, monkeypatch
):
    correct(user, phantom.landmarks[2])
    monkeypatch.setattr(user.panel.context.contouring, "preview", lambda: 1 / 0)
    for _ in user.drag(phantom.landmarks[2], phantom.landmarks[2] + [0, -3, 0], steps=1):
        pass
    assert "ZeroDivisionError" in user.panel.ui.errorLabel.text
    assert user.panel.ui.errorLabel.visible
    assert "ZeroDivisionError" in "".join(logged_errors)
    logged_errors.clear()


def test_a_scene_from_a_newer_release_is_refused_and_left_as_it_is(user, phantom, segmented):
    node = user.panel.case.node
    slicer.util.selectModule("Data")
    node.SetParameter("formatVersion", "99")
    slicer.util.selectModule("ProstateSSMSegmenter")
    user.reload()
    user.wait()
    assert "newer release" in user.panel.ui.errorLabel.text
    assert node.GetParameter("formatVersion") == "99"
    assert len(segment_ids(segmented)) == 1


def test_a_scene_added_to_another_keeps_each_scans_work_apart(user, phantom, segmented, tmp_path):
    user.type(user.panel.measurements.ui.psaEdit, "4")
    files.save_scene(tmp_path / "other.mrb")
    phantom.volume.SetName("first")
    user.type(user.panel.measurements.ui.psaEdit, "9")
    before = phantom.voxels(segmented)
    files.load_scene(tmp_path / "other.mrb", clear=False)
    user.choose(user.panel.input.ui.volumeSelector, "phantom")
    assert user.panel.measurements.ui.psaEdit.text == "4"
    correct(user, phantom.landmarks[2] + [0, -5, 0])
    assert user.panel.case.output.segmentation is not segmented
    assert len(segment_ids(user.panel.case.output.segmentation)) == 1
    assert (phantom.voxels(segmented) == before).all()
    user.choose(user.panel.input.ui.volumeSelector, "first")
    assert user.panel.measurements.ui.psaEdit.text == "9"
