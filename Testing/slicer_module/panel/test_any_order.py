"""Whatever a user does, in whatever order, nothing breaks and no drawn contour is lost."""

import random

import numpy as np
import pytest
import slicer

from host import files
from host.scans import find_earlier_versions, segment_ids


@pytest.mark.parametrize("seed", [2, 6])
def test_a_random_sequence_of_actions_harms_nothing(user, phantom, phantom_files, tmp_path, seed):
    rng = random.Random(seed)
    phantom.add_drawn()
    user.type(user.panel.study.ui.observerEdit, "A")

    def press(section, name):
        button = getattr(getattr(user.panel, section).ui, name)
        if button.enabled:
            user.press(button)

    def choose(selector):
        combo = user.reach(selector) if selector.enabled and selector.count else None
        if combo:
            user.choose(selector, combo.itemText(rng.randrange(combo.count)))

    def place():
        if not user.panel.points.isPlacing:
            press("points", "placeButton")
        user.views["Red"].logic.FitSliceToBackground()
        expected = user.panel.context.contouring.nextLandmark
        landmarks = dict(zip(("apex", "base", "posterior"), phantom.landmarks, strict=True))
        user.click(landmarks[expected] if expected else phantom.sample_edge_points(1)[0])

    def delete(role):
        case = user.panel.case
        node = getattr({"points": case.fit, "segmentation": case.output}.get(role, case.compared), role)
        if node and not node.GetName().startswith("Drawn"):
            slicer.mrmlScene.RemoveNode(node)

    def reopen():
        files.save_scene(tmp_path / "scene.mrb")
        files.load_scene(tmp_path / "scene.mrb")

    def choose_output():
        if user.panel.output.ui.outputSelector.enabled:
            user.choose(user.panel.output.ui.outputSelector, rng.choice(["Drawn", "New segmentation"]))

    def visit_another_module():
        slicer.util.selectModule("Data")
        slicer.util.selectModule("ProstateSSMSegmenter")

    actions = [
        *[place] * 6,
        lambda: press("automatic", "segmentButton"),
        *(
            lambda name=name: press("points", f"{name}Button")
            for name in ("undo", "redo", "clear", "uncertain")
        ),
        lambda: (choose(user.panel.compare.ui.referenceCombo), press("compare", "compareButton")),
        lambda: press("study", "blindedButton"),
        lambda: press("input", rng.choice(["mriButton", "trusButton"])),
        lambda: delete(rng.choice(["points", "segmentation", "errorModel"])),
        lambda: files.load_volume(phantom_files[0], "another"),
        choose_output,
        reopen,
        visit_another_module,
    ]
    for _ in range(40):
        rng.choice(actions)()
        user.wait()
        case = user.panel.case
        if case.output.segment and case.output.ownsSegment:
            assert case.output.segment.isVisible != case.compared.showsErrors

    phantom.volume, nodes = (
        slicer.util.getNode("phantom"),
        [slicer.util.getNode("Drawn"), *find_earlier_versions()],
    )
    kept = (phantom.voxels(node, identifier) for node in nodes for identifier in segment_ids(node))
    assert any(np.array_equal(voxels, phantom.truth) for voxels in kept)
