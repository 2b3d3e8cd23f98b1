"""A scene that release 0.1.0 saved: points, an edit by hand and a comparison, on two synthetic scans."""

import json
from pathlib import Path

import numpy as np
import pytest
import slicer

from host import files
from ProstateSSMSegmenterLib.scene.segments import getSegments

STORED = Path(__file__).parents[2] / "releases" / "0.1.0"
SHOWN = json.loads((STORED / "scene-as-shown.json").read_bytes())


def count_voxels(case):
    node = case.output.segmentation
    arrays = (slicer.util.arrayFromSegmentBinaryLabelmap(node, s.id, case.volume) for s in getSegments(node))
    return [int(np.count_nonzero(array)) for array in arrays]


@pytest.fixture
def opened(user):
    files.load_scene(STORED / "scene.mrb")
    user.wait()

    def select_scan(name):
        user.choose(user.panel.input.ui.volumeSelector, name)
        return user.panel.case

    return select_scan


@pytest.mark.parametrize("name", SHOWN)
def test_each_case_shows_what_it_stored_until_a_point_changes(user, opened, name):
    case, then, panel = opened(name), SHOWN[name], user.panel
    for key in ("N", "Esc"):
        user.keys(key)
    assert panel.measurements.ui.volumeLabel.text == then["volume"]
    assert panel.measurements.ui.psaEdit.text == then["psa"]
    assert panel.context.contouring.points.labels == then["labels"]
    assert count_voxels(case)[-1] == then["voxels"][-1]
    if then["dice"]:
        assert panel.compare.ui.table.item(0, 1).text() == then["dice"]

    last = case.fit.points.GetNumberOfControlPoints() - 1
    case.fit.points.SetNthControlPointPosition(
        last, *np.add(case.fit.points.GetNthControlPointPositionVector(last), 2)
    )
    user.wait()
    # A landmark fit is made afresh, from today's shape prior.
    assert 0 < abs(count_voxels(case)[-1] / then["voxels"][-1] - 1) < 0.2


def test_the_edit_by_hand_is_moved_out_of_the_editors_reach_whole(user, opened):
    case = opened("007")
    opened("012")
    (earlier,) = slicer.util.getNodes("*earlier version").values()
    (segment,) = getSegments(earlier)
    edited = slicer.util.arrayFromSegmentBinaryLabelmap(earlier, segment.id, case.volume)
    assert [np.count_nonzero(edited), *count_voxels(case)] == SHOWN["007"]["voxels"]
