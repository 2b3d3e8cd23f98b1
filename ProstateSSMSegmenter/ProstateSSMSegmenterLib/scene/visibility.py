"""Hiding nodes for a recorded reason, such as blinding, so that a saved scene can show them again."""

from collections.abc import Collection
from enum import StrEnum

from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass

_KEPT_OUT = "ProstateSSM.KeptOutOfViews"


class Reason(StrEnum):
    BLINDING = "ProstateSSM.HiddenByBlinding"
    OTHER_SCAN = "ProstateSSM.HiddenOnOtherScan"


def setHidden(node: Node, reason: Reason, hidden: bool) -> None:
    """Add or remove one `reason` to hide `node`.

    It reappears when none is left, unless the user had hidden it.
    """
    for display in filter(None, map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))):
        reasons = {knownReason for knownReason in Reason if display.GetAttribute(knownReason.value)}
        if hidden and (reasons or display.GetVisibility()):
            display.SetAttribute(reason.value, "1")
            display.SetVisibility(False)
        elif not hidden and reason in reasons:
            display.RemoveAttribute(reason.value)
            if reasons == {reason}:
                display.SetVisibility(True)


def excludeFromViews(node: Node, views: list[Node]) -> None:
    """Draw `node` in all views but `views`, unless the user has chosen its views."""
    allowed = (
        [view.GetID() for view in getNodesByClass("vtkMRMLAbstractViewNode") if view not in views]
        if views
        else []
    )
    for display in filter(None, map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))):
        present = [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())]
        if present != allowed and (not present or display.GetAttribute(_KEPT_OUT)):
            display.SetAttribute(_KEPT_OUT, "1" if allowed else None)
            display.SetViewNodeIDs(allowed)


_CONTOUR_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLModelNode", "vtkMRMLMarkupsNode")
_HIDDEN_LABELS = Reason.BLINDING.value


def getContourNodes() -> list[Node]:
    return [node for node in getNodesByClass(*_CONTOUR_CLASSES) if not node.GetHideFromEditors()]


def hideAllExcept(own: Collection[Node]) -> None:
    """Hide all contours but `own`, and the label layers, for blinding."""
    for node in getContourNodes():
        setHidden(node, Reason.BLINDING, node not in own)
    for composite in getNodesByClass("vtkMRMLSliceCompositeNode"):
        if composite.GetLabelVolumeID():
            composite.SetNodeReferenceID(_HIDDEN_LABELS, composite.GetLabelVolumeID())
            composite.SetLabelVolumeID(None)


def revealAll() -> None:
    """Undo `hideAllExcept`."""
    for node in getContourNodes():
        setHidden(node, Reason.BLINDING, False)
    for composite in getNodesByClass("vtkMRMLSliceCompositeNode"):
        if labels := composite.GetNodeReferenceID(_HIDDEN_LABELS):
            composite.SetLabelVolumeID(labels)
            composite.SetNodeReferenceID(_HIDDEN_LABELS, None)
