"""The appearance classification, as a segmentation with one segment for each stage."""

from dataclasses import replace

from slicer.i18n import tr as _

from prostate_ssm.core.structure import GLAND
from prostate_ssm.levelset.model import Classification
from ProstateSSMSegmenterLib.scene.coordinates import convertMaskToLabelmap
from ProstateSSMSegmenterLib.scene.nodes import DERIVED, Node, addNode, removeNode
from ProstateSSMSegmenterLib.scene.segments import Segment, getSegments

AFTER = 2


def addClassification(classification: Classification, volume: Node, previous: Node | None) -> Node:
    """Add `classification` to the scene. It replaces the node `previous`, unless the user has edited that."""
    if previous and all(segment.isUnmodified(volume) for segment in getSegments(previous)):
        removeNode(previous)
    node = addNode("vtkMRMLSegmentationNode", _("{name} appearance").format(name=volume.GetName()))
    node.SetAttribute(DERIVED, "1")
    for name, mask, colour in (
        (_("Before adaptation"), classification.before, (0.3, 0.6, 1.0)),
        (_("After adaptation"), classification.after, (0.3, 0.9, 0.4)),
    ):
        segment = Segment.add(node, replace(GLAND, name=name, colour=colour))
        segment.setVoxels(convertMaskToLabelmap(mask))
        segment.storeFingerprint(volume)
    node.GetDisplayNode().SetVisibility2DOutline(False)
    showStage(node, AFTER)
    return node


def showStage(node: Node, stage: int) -> None:
    """Show `stage` 1 (before adaptation), 2 (after it) or 0 (neither) of the classification `node`."""
    for number, segment in enumerate(getSegments(node), 1):
        segment.setVisible(number == stage)


def getShownStage(node: Node) -> int:
    """Return 1 if the classification before adaptation is shown, 2 if the one after, and 0 if neither."""
    visible = [segment.isVisible for segment in getSegments(node)[:AFTER]]
    return visible.index(True) + 1 if any(visible) else 0
