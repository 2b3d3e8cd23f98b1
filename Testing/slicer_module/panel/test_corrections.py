"""Saying more than "the edge is here": patches, ends and kept slices, by mouse and keyboard."""

import numpy as np
import pytest
import slicer

from host import files
from host.scans import TO_RAS
from ProstateSSMSegmenterLib.scene.segment_reading import readSegmentContour


@pytest.fixture
def gland(user, phantom):
    """A segmented phantom, whose middle slice is in view."""
    user.keys("A")
    return Gland(user, phantom)


class Gland:
    def __init__(self, user, scan):
        self.user, self.scan = user, scan
        self.start = self.voxels
        self.slices = np.flatnonzero(self.start.any(axis=(1, 2)))
        self.middle = int(np.median(self.slices))
        self.show(self.middle)

    @property
    def voxels(self):
        return self.scan.voxels(self.user.panel.case.output.segmentation)

    @property
    def filled(self):
        return np.flatnonzero(self.voxels.any(axis=(1, 2))).tolist()

    def to_ras(self, k, j, i):
        return (
            np.array(self.scan.mask.TransformContinuousIndexToPhysicalPoint([*map(float, (i, j, k))]))
            * TO_RAS
        )

    def get_voxel_outside(self, k, mm):
        """The voxel that far outside the start's side, on one slice."""
        j = int(np.argwhere(self.start[k])[:, 0].mean())
        return k, j, np.flatnonzero(self.start[k, j]).max() + round(mm / self.scan.volume.GetSpacing()[0])

    def show(self, k):
        self.user.views["Red"].node.JumpSliceByOffsetting(*self.to_ras(k, 0, 0))
        self.user.hover(self.to_ras(k, *np.argwhere(self.start).mean(axis=0)[1:]))
        self.user.wait()


def get_captions():
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    shown = [n for n in nodes if n.GetDisplayVisibility() and n.GetDisplayNode().GetPointLabelsVisibility()]
    return [n.GetNthControlPointLabel(i) for n in shown for i in range(n.GetNumberOfControlPoints())]


def count_green_pixels(view):
    red, green, blue = np.moveaxis(view.pixels.astype(int), 2, 0)
    return int((green - np.maximum(red, blue) > 120).sum())


@pytest.mark.parametrize(("key", "mm", "caption"), [("O", -4, "not prostate"), ("I", 4, "prostate")])
def test_a_click_says_which_side_a_patch_is_on(user, gland, key, mm, caption):
    voxel = gland.get_voxel_outside(gland.middle, mm)
    user.keys(key)
    user.click(gland.to_ras(*voxel))
    assert gland.voxels[voxel] == (key == "I") != gland.start[voxel]
    assert get_captions() == [caption]
    user.keys("P")
    user.click(gland.to_ras(*gland.get_voxel_outside(gland.middle, 0)) + np.array([0, 12, 0]))
    assert user.panel.context.contouring.points.labels[1] == "2"
    assert get_captions() == [caption], "points on the edge show no number"
    user.keys("Z")
    user.keys("Z")
    assert np.array_equal(gland.voxels, gland.start)


@pytest.mark.parametrize("side", [0, -1], ids=["apex", "base"])
def test_the_gland_ends_where_the_user_says_and_a_new_end_replaces_the_old(user, gland, side):
    inwards = 1 if side == 0 else -1
    last = gland.slices[side]
    for end in (last + 2 * inwards, last):
        gland.show(end)
        user.keys("E")
        filled = np.flatnonzero(gland.voxels.any(axis=(1, 2)))
        assert filled[side] == end + inwards
        assert user.panel.points.ui.endButton.checked and get_captions() == ["gland ends"]
    gland.show(gland.middle)
    assert not user.panel.points.ui.endButton.checked
    gland.show(last)
    user.press(user.panel.points.ui.endButton)
    assert np.array_equal(gland.voxels, gland.start)


def test_a_kept_slice_holds_through_clicks_a_saved_scene_and_undo(user, gland, tmp_path):
    middle, ui = gland.middle, user.panel.points.ui
    assert count_green_pixels(user.views["Red"]) == 0
    user.keys("K")
    assert np.array_equal(gland.voxels, gland.start), "keeping a slice changes nothing"
    assert ui.keepButton.checked and count_green_pixels(user.views["Red"]) > 200

    files.save_scene(tmp_path / "scene.mrb")
    files.load_scene(tmp_path / "scene.mrb")
    user.wait()
    gland.scan.volume = user.panel.volume
    gland.show(middle + 1)
    assert not ui.keepButton.checked and count_green_pixels(user.views["Red"]) == 0
    user.keys("P")
    user.click(gland.to_ras(*gland.get_voxel_outside(middle + 1, 6)))

    def count_changed_voxels(k):
        return (gland.voxels[k] != gland.start[k]).sum()

    assert count_changed_voxels(middle + 1) > 50 > 10 > count_changed_voxels(middle)
    gland.show(middle)
    assert ui.keepButton.checked
    user.keys("K")
    assert count_changed_voxels(middle) > 20
    user.keys("Z")
    assert ui.keepButton.checked and count_changed_voxels(middle) < 10


def test_a_kept_slice_follows_an_edit_by_hand(user, gland):
    user.keys("K")
    painted = gland.start.copy()
    k, j, i = gland.get_voxel_outside(gland.middle, 0)
    painted[k, j - 4 : j + 5, i - 3 : i + 6] = True
    output = user.panel.case.output
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        painted.astype(np.uint8), output.segmentation, output.segmentId, gland.scan.volume
    )
    gland.show(k + 1)
    user.keys("P")
    user.click(gland.to_ras(*gland.get_voxel_outside(k + 1, -6)))
    assert (gland.voxels[k + 1] != painted[k + 1]).sum() > 50
    assert (gland.voxels[k] != painted[k]).sum() < 5


def test_a_slanted_view_is_turned_before_a_slice_is_kept(user, gland):
    view = user.views["Red"].node
    view.SetSliceToRASByNTP(
        0, 0.3, 0.95, 1, 0, 0, *gland.to_ras(*gland.get_voxel_outside(gland.middle, -20)), 0
    )
    user.keys("K")
    assert not user.panel.case.fit.kept and "press again" in user.panel.points.ui.errorLabel.text
    user.keys("K")
    assert user.panel.case.fit.kept


def test_a_slip_of_the_hand_is_pointed_out(user, gland):
    user.keys("P")
    user.click(gland.to_ras(*gland.get_voxel_outside(gland.middle, 3)))
    assert not user.panel.points.ui.alertLabel.visible
    k, j, _ = gland.get_voxel_outside(gland.middle, 0)
    left = np.flatnonzero(gland.start[k, j]).min() - round(15 / gland.scan.volume.GetSpacing()[0])
    user.click(gland.to_ras(k, j, left))
    assert "Far from the outline: point 2" in user.panel.points.ui.alertLabel.text
    assert get_captions() == ["2?"]
    user.keys("Z")
    assert not user.panel.points.ui.alertLabel.visible and get_captions() == []


def test_the_least_certain_spot_can_be_skipped(user, gland):
    spots = []
    for number in range(3):
        user.keys("N")
        spots.append(user.panel.context.spot.node.GetPolyData().GetCenter())
        if number == 1:
            user.click(spots[-1])
    gaps = np.linalg.norm(np.array(spots) - np.roll(spots, 1, axis=0), axis=1)
    assert gaps.min() > 8


def test_the_least_certain_spot_is_never_on_a_kept_slice(user, gland):
    for k in np.setdiff1d(gland.slices, [gland.middle]):
        gland.show(k)
        user.keys("K")
    user.keys("N")
    spot = np.array(user.panel.context.spot.node.GetPolyData().GetCenter()) * TO_RAS
    k = gland.scan.mask.TransformPhysicalPointToIndex(spot.tolist())[2]
    assert k == gland.middle or k not in gland.slices


def test_an_end_that_is_moved_past_the_first_middle_keeps_its_side(user, gland):
    for end in (gland.middle + 2, gland.middle - 1):
        gland.show(end)
        user.keys("E")
        assert gland.filled == list(range(gland.slices[0], end))
    user.keys("Z")
    assert gland.filled[-1] == gland.middle + 1


def test_in_a_sagittal_view_the_gland_ends_at_the_cursor(user, gland):
    end = gland.slices[-2]
    user.hover(gland.to_ras(end, *np.argwhere(gland.start[end]).mean(axis=0)), "Yellow")
    user.keys("E")
    assert gland.filled == list(range(gland.slices[0], end))


def test_an_end_lets_go_of_kept_slices_beyond_it_and_goes_when_painted_over(user, gland):
    end = gland.slices[-3]
    for k, key in ((end + 1, "K"), (end, "E")):
        gland.show(k)
        user.keys(key)
    assert gland.filled[-1] == end - 1 and not user.panel.case.fit.kept
    output = user.panel.case.output
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        gland.start.astype(np.uint8), output.segmentation, output.segmentId, gland.scan.volume
    )
    user.wait()
    assert get_captions() == [] and not user.panel.points.ui.endButton.checked
    assert np.array_equal(gland.voxels, gland.start)


def test_keeping_a_slice_changes_nothing_after_reopening_and_outlasts_another_output(user, gland, tmp_path):
    files.save_scene(tmp_path / "scene.mrb")
    files.load_scene(tmp_path / "scene.mrb")
    user.wait()
    gland.scan.volume = user.panel.volume
    gland.show(gland.middle)
    user.keys("K")
    assert readSegmentContour(user.panel.case.output.segment).provenance.is_automatic
    for name, count in (("New segmentation", 0), ("phantom prostate", 1)):
        user.choose(user.panel.output.ui.outputSelector, name)
        assert len(user.panel.case.fit.kept) == count
    assert np.array_equal(gland.voxels, gland.start)


def test_a_script_says_the_same_with_labels_and_a_slice_kept_anew_replaces_the_old(user, gland, logic):
    scan, middle, end = gland.scan, gland.middle, gland.slices[-2]
    automatic, points = (
        user.panel.case.output.segmentation,
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode"),
    )
    for contour in (automatic, scan.add_drawn()):
        logic.keepSlice(contour, points, gland.to_ras(middle, 0, 0), scan.volume)
    points.AddControlPoint(gland.to_ras(*gland.get_voxel_outside(end, -2)), "end")
    points.AddControlPoint(gland.to_ras(*(patch := gland.get_voxel_outside(middle - 2, -4))), "outside")
    voxels = scan.voxels(logic.refine(automatic, points))
    assert (
        (voxels[middle] != scan.truth[middle]).sum() < 5 < (gland.start[middle] != scan.truth[middle]).sum()
    )
    assert not voxels[end:].any() and voxels[end - 1].any() and not voxels[patch]


def test_keeping_the_last_slice_of_a_landmark_fit_sets_no_landmark_aside(user, phantom):
    user.keys("P")
    for landmark in phantom.landmarks:
        user.click(landmark, "Yellow")
    gland = Gland(user, phantom)
    for k in gland.slices[[0, -1]]:
        gland.show(k)
        user.keys("K")
    assert len(user.panel.case.fit.kept) == 2
    assert "Set aside" not in user.panel.points.ui.alertLabel.text
