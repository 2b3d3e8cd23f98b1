"""From a loaded scan to a checked contour, by mouse and keyboard."""

import numpy as np
import pytest
import slicer

from host import dicom, files, scans
from host.scans import Scan, compute_distance, get_world_surface, segment_ids


def get_shown_volume_ml(user):
    return float(user.panel.measurements.ui.volumeLabel.text.removesuffix(" mL"))


def count_outline_pixels(view):
    """How many pixels have the prostate's colour."""
    return int((np.abs(view.pixels.astype(int) - [230, 158, 140]).max(axis=2) < 12).sum())


def get_point_labels(user):
    points = user.panel.case.fit.points
    placed = (
        i for i in range(points.GetNumberOfControlPoints()) if points.GetNthControlPointPositionStatus(i) == 2
    )
    return [points.GetNthControlPointLabel(index) for index in placed]


def place_landmarks(user, scan):
    user.press(user.panel.points.ui.placeButton)
    for landmark in scan.landmarks:
        user.click(landmark, "Yellow")


def test_without_a_scan_the_disabled_buttons_say_why(user):
    automatic, points = user.panel.automatic.ui, user.panel.points.ui
    assert not automatic.segmentButton.enabled
    assert automatic.segmentReason.visible
    assert "Load a prostate MRI" in automatic.segmentReason.text
    assert not points.placeButton.enabled
    assert "Load a prostate MRI" in points.placeButton.toolTip
    assert "not a medical device" in user.panel.ui.researchLabel.text


def test_one_button_segments_a_real_scan_and_centres_the_views_on_it(user, real_scan):
    user.views["Red"].node.JumpSliceByCentering(200, 200, 200)
    user.press(user.panel.automatic.ui.segmentButton)
    node = user.panel.case.output.segmentation
    assert real_scan.dice(node) > 0.85
    voxel_ml = np.prod(real_scan.volume.GetSpacing()) / 1000
    assert get_shown_volume_ml(user) == pytest.approx(real_scan.voxels(node).sum() * voxel_ml, abs=0.06)
    centre = real_scan.surface.centroid * scans.TO_RAS
    for name in ("Red", "Green", "Yellow"):
        view = user.views[name]
        assert count_outline_pixels(view) > 300
        assert user.get_pixel(centre, name) == pytest.approx(np.divide(view.pixels.shape[1::-1], 2), abs=30)
    pixels = user.views["3D"].pixels
    red, _, blue = pixels[len(pixels) // 2, pixels.shape[1] // 2]
    assert red > blue


def test_segmenting_shows_progress_and_cancelling_changes_nothing(user, phantom):
    user.wait()
    automatic, count = user.panel.automatic, slicer.mrmlScene.GetNumberOfNodes()
    user.press(automatic.ui.segmentButton, wait=False)
    assert automatic.task.ui.bar.visible
    assert not automatic.ui.segmentButton.enabled
    automatic.task.ui.cancelButton.click()
    user.wait()
    assert automatic.ui.segmentButton.enabled
    assert not automatic.task.ui.bar.visible
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_a_scan_with_no_prostate_gets_a_plain_message(user):
    noise = np.random.default_rng(0).random((1, 90, 90), np.float32)
    slicer.util.addVolumeFromArray(noise.repeat(60, axis=0))
    user.wait()
    user.press(user.panel.automatic.ui.segmentButton)
    assert "prostate" in user.panel.automatic.ui.errorLabel.text
    assert user.panel.automatic.ui.errorLabel.visible
    assert user.panel.case.output.segmentation is None


def test_the_panel_prompts_for_each_landmark_and_then_takes_more_points(user, real_scan):
    ui = user.panel.points.ui
    user.wait()
    user.press(ui.placeButton)
    diagrams = set()
    for name, landmark in zip(("apex", "base", "posterior"), real_scan.landmarks, strict=True):
        assert name in ui.promptLabel.text
        assert user.panel.case.output.segment is None
        diagrams.add(ui.diagramLabel.pixmap.cacheKey())
        user.click(landmark, "Yellow")
    assert len(diagrams) == 3
    node = user.panel.case.output.segmentation
    assert real_scan.dice(node) > 0.8
    assert "near the apex" in ui.alertLabel.text
    for point in real_scan.sample_edge_points(3):
        user.click(point)
        placed = user.panel.context.contouring.points.positions[-1] * scans.TO_RAS
        assert np.linalg.norm(placed - point) < 3
        assert compute_distance(get_world_surface(node), placed) < 0.5
    assert get_point_labels(user) == ["apex", "base", "posterior", "4", "5", "6"]
    assert len(segment_ids(node)) == 1


def test_the_point_under_the_cursor_does_not_move_the_outline(user, phantom):
    user.wait()
    place_landmarks(user, phantom)
    node = user.panel.case.output.segmentation
    before = phantom.voxels(node)
    user.hover(phantom.landmarks[2] + [0, -8, 0])
    assert user.panel.case.fit.points.GetNumberOfControlPoints() == 4
    assert (phantom.voxels(node) == before).all()


def test_the_outline_follows_a_drag_in_every_view_and_delete_takes_it_back(user, real_scan):
    user.wait()
    user.keys("A")
    node = user.panel.case.output.segmentation
    automatic = real_scan.voxels(node)
    start = real_scan.landmarks[2]
    end = start + np.array([0, -6, 0])
    user.keys("P")
    user.click(start)
    user.click(start + np.array([9, 9, 0]), button="right")
    assert not user.panel.points.ui.placeButton.checked
    for name in ("Green", "Yellow"):
        user.views[name].node.JumpSliceByOffsetting(*(start + np.array([0, 3, 0])))
    camera = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode")
    camera.RotateTo(camera.Left)
    user.wait()
    frames = []
    for _ in user.drag(start, end, steps=3):
        user.wait()
        frames.append({name: view.pixels for name, view in user.views.items()})
        assert count_outline_pixels(user.views["Red"]) > 300
    for name in user.views:
        assert (frames[0][name] != frames[-1][name]).any(axis=2).sum() > 30, name
    assert compute_distance(get_world_surface(node), end) < 1
    assert node.GetDisplayNode().GetSegmentVisibility(segment_ids(node)[0])

    user.hover(end)
    user.keys("Del")
    assert get_point_labels(user) == []
    assert scans.dice(real_scan.voxels(node), automatic) > 0.9995


def test_undo_and_redo_step_through_points_and_clearing(user, phantom):
    user.wait()
    place_landmarks(user, phantom)
    node, ui = user.panel.case.output.segmentation, user.panel.points.ui
    three = phantom.voxels(node)
    user.click(phantom.landmarks[2] + [8, -5, 0])
    four = phantom.voxels(node)
    assert (three != four).sum() > 20
    user.keys("Ctrl+Z")
    assert (phantom.voxels(node) != three).sum() < 5
    user.keys("Ctrl+Y")
    assert (phantom.voxels(node) != four).sum() < 5
    user.press(ui.clearButton)
    assert segment_ids(node) == []
    user.press(ui.undoButton)
    assert (phantom.voxels(node) != four).sum() < 5
    for _ in range(2):
        user.press(ui.undoButton)
    assert "posterior" in ui.promptLabel.text
    user.click(phantom.landmarks[2], "Yellow")
    assert get_point_labels(user) == ["apex", "base", "posterior"]
    assert not ui.redoButton.enabled


def test_a_far_point_is_named_and_the_last_contour_stays(user, phantom):
    user.wait()
    user.keys("A")
    node, ui = user.panel.case.output.segmentation, user.panel.points.ui
    before = phantom.voxels(node)
    user.keys("P")
    user.views["Red"].logic.FitSliceToBackground()
    user.click(phantom.landmarks[2] + [70, 0, 0])
    assert "Point 1 " in ui.problemLabel.text
    assert (phantom.voxels(node) == before).all()
    user.keys("Z")
    assert not ui.problemLabel.visible


def test_the_least_certain_spot_comes_into_view_ready_for_a_click(user, phantom):
    user.wait()
    user.keys("A")
    spots = []
    for _ in range(2):
        user.keys("N")
        spots.append(scans.get_vertices(user.panel.context.spot.node.GetPolyData()).mean(axis=0))
        assert compute_distance(get_world_surface(user.panel.case.output.segmentation), spots[-1]) < 0.5
        assert user.views["Red"].node.GetSliceOffset() == pytest.approx(spots[-1][2], abs=0.1)
        user.click(spots[-1])
    assert get_point_labels(user) == ["1", "2"]
    assert np.linalg.norm(spots[0] - spots[1]) > 3


@pytest.mark.parametrize("suffix", ["button", "escape", "right click", "other module"])
def test_the_mouse_mode_is_restored(user, phantom, suffix):
    ruler = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode")
    application = slicer.app.applicationLogic()
    mouse = application.GetInteractionNode()
    mouse.SetCurrentInteractionMode(mouse.AdjustWindowLevel)
    user.wait()
    user.keys("P")
    user.click(phantom.landmarks[0])
    user.hover(phantom.landmarks[1])
    points = user.panel.case.fit.points
    {
        "button": lambda: user.press(user.panel.points.ui.placeButton),
        "escape": lambda: user.keys("Esc"),
        "right click": lambda: user.click(phantom.landmarks[1], button="right"),
        "other module": lambda: slicer.util.selectModule("Data"),
    }[suffix]()
    assert (mouse.GetCurrentInteractionMode(), mouse.GetPlaceModePersistence()) == (
        mouse.AdjustWindowLevel,
        0,
    )
    assert application.GetSelectionNode().GetActivePlaceNodeID() == ruler.GetID()
    assert points.GetNumberOfControlPoints() == 1


def test_a_real_trus_is_contoured_from_points_and_says_why_it_has_no_button(user, data):
    scan = Scan(data / "trus/muRegPro-65_trus.nrrd", data / "trus/muRegPro-65_mask.nrrd")
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemAttribute(hierarchy.GetItemByDataNode(scan.volume), "DICOM.Modality", "US")
    user.wait()
    assert user.panel.input.ui.trusButton.checked
    assert "place points" in user.panel.automatic.ui.segmentReason.text
    place_landmarks(user, scan)
    for point in scan.sample_edge_points(5):
        user.click(point)
    assert scan.dice(user.panel.case.output.segmentation) > 0.8
    assert user.panel.measurements.ui.diametersLabel.text.endswith(" mm")


def test_an_oblique_dicom_series_is_preset_to_mri_and_segmented(user, data):
    dicom.load_series(data / "formats/dicom_mr/ProstateX-0000_t2_tse_tra")
    user.wait()
    assert user.panel.input.ui.mriButton.checked
    user.keys("A")
    assert 15 < get_shown_volume_ml(user) < 120
    assert user.panel.study.ui.caseEdit.text == ""


def test_measurements_follow_the_segment_and_the_diameters_are_drawn(user, phantom):
    box = np.zeros_like(phantom.truth)
    box[6:14, 100:160, 90:170] = True
    drawn = phantom.add_drawn(voxels=box)
    user.wait()
    user.choose(user.panel.output.ui.outputSelector, "Drawn")
    across, ap, long = np.multiply(phantom.volume.GetSpacing(), [80, 60, 8])
    ui = user.panel.measurements.ui
    assert get_shown_volume_ml(user) == pytest.approx(across * ap * long / 1000, abs=0.06)
    lines = [
        n for n in slicer.mrmlScene.GetNodes() if n.IsA("vtkMRMLMarkupsLineNode") and n.GetDisplayVisibility()
    ]
    assert [line.GetLineLengthWorld() for line in lines] == pytest.approx([ap, long, across], rel=0.03)
    user.type(ui.psaEdit, "6,5")
    user.type(user.panel.finish.ui.reviewerEdit, "AB")
    user.press(ui.overruleButton)  # A box ends in flat faces, so it counts as cut off.
    assert float(ui.densityLabel.text.split()[1]) == pytest.approx(6.5 / get_shown_volume_ml(user), abs=0.001)
    box[10:] = False
    phantom.paint(drawn, segment_ids(drawn)[0], box)
    user.wait()
    assert get_shown_volume_ml(user) == pytest.approx(across * ap * long / 2000, abs=0.06)
    user.press(ui.overruleButton)
    assert float(ui.densityLabel.text.split()[1]) == pytest.approx(6.5 / get_shown_volume_ml(user), abs=0.002)
    user.press(ui.diametersCheck)
    assert not any(line.GetDisplayVisibility() for line in lines)


def test_a_cut_off_gland_is_flagged_beside_its_volume_and_has_no_density(user, phantom):
    box = np.zeros_like(phantom.truth)
    box[:8, 100:160, 90:170] = True
    phantom.add_drawn(voxels=box)
    user.wait()
    user.choose(user.panel.output.ui.outputSelector, "Drawn")
    ui = user.panel.measurements.ui
    user.type(ui.psaEdit, "6.5")
    assert ui.flagsLabel.visible
    assert "Cut off" in ui.flagsLabel.text
    assert "withheld" in ui.densityLabel.text


def test_a_psa_stays_with_its_own_scan(user, phantom, phantom_files):
    edit = user.panel.measurements.ui.psaEdit
    user.wait()
    user.type(edit, "6.5")
    second = files.load_volume(phantom_files[0], "second")
    user.wait()
    assert user.panel.volume is second
    assert edit.text == ""
    user.choose(user.panel.input.ui.volumeSelector, "phantom")
    assert edit.text == "6.5"
    slicer.mrmlScene.Clear()
    files.load_volume(phantom_files[0])
    user.wait()
    assert edit.text == ""
