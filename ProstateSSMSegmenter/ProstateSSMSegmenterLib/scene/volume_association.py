"""The association of each contour or point list with its scan."""

import slicer
import vtk

from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getReferencedNodes
from ProstateSSMSegmenterLib.scene.visibility import Reason, setHidden

ASSOCIATED_EVENT = vtk.vtkCommand.UserEvent + 41216
_SCAN_ROLE = "prostateSSMScan"
_HAS_SCAN_ATTRIBUTE = "ProstateSSM.HasScan"
"""Outlasts the reference, when the scan is deleted."""


def associateWithScan(node: Node | None, volume: Node | None) -> None:
    """Record that `node` shows something of the scan `volume`. A node may have several scans."""
    if node and volume and volume not in getAssociatedScans(node):
        node.SetAttribute(_HAS_SCAN_ATTRIBUTE, "1")
        node.AddNodeReferenceID(_SCAN_ROLE, volume.GetID())
        setHidden(node, Reason.OTHER_SCAN, False)
        slicer.mrmlScene.InvokeEvent(ASSOCIATED_EVENT)


def addToScan(node: Node, volume: Node | None) -> None:
    """Associate the new `node` with `volume`, and put it under that scan's transform."""
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID() if volume else None)
    associateWithScan(node, volume)


def getReferenceVolume(node: Node | None) -> Node | None:
    """Return the scan that the segmentation `node` was drawn on, or None if it names none."""
    if node is None or not node.IsA("vtkMRMLSegmentationNode"):
        return None
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def getAssociatedScans(node: Node) -> list[Node]:
    return getReferencedNodes(node, _SCAN_ROLE)


def getAssociatedNodes() -> list[Node]:
    """Return every node that is associated with a scan."""
    return [
        node for node in getNodesByClass("vtkMRMLDisplayableNode") if node.GetAttribute(_HAS_SCAN_ATTRIBUTE)
    ]
