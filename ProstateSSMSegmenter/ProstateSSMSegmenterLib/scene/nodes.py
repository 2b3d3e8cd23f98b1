"""Finding, adding and removing nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import slicer

Node = Any
"""An MRML node. Slicer's wrapped classes carry no usable type information."""

DERIVED = "ProstateSSM.Derived"
"""The attribute of a node that shows something about a contour, and is not one itself."""


def getNodesByClass(*classNames: str) -> list[Node]:
    """Return the scene's nodes of any of `classNames`, in the scene's order."""
    if len(classNames) == 1:
        return slicer.util.getNodesByClass(classNames[0])
    return [node for node in slicer.mrmlScene.GetNodes() if any(node.IsA(name) for name in classNames)]


def isScan(node: Node | None) -> bool:
    return bool(node and node.IsA("vtkMRMLScalarVolumeNode") and not node.IsA("vtkMRMLLabelMapVolumeNode"))


def getReferencedNodes(node: Node, role: str) -> list[Node]:
    """Return the nodes in the scene that `node` refers to in `role`."""
    count = node.GetNumberOfNodeReferences(role)
    return list(filter(None, (node.GetNthNodeReference(role, index) for index in range(count))))


def getShownVolume() -> Node | None:
    """Return the background volume of the first slice view, or None."""
    composite = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    volumeId = composite and composite.GetBackgroundVolumeID()
    return slicer.mrmlScene.GetNodeByID(volumeId) if volumeId else None


def isInScene(node: Node | None) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def addNode(className: str, name: str) -> Node:
    """Add and return a node of `className` with a unique `name` and default display nodes."""
    scene = slicer.mrmlScene
    with preserveActiveList():
        node = scene.AddNewNodeByClass(className, getUniqueName(name))
    node.CreateDefaultDisplayNodes()
    return node


def getUniqueName(name: str) -> str:
    return slicer.mrmlScene.GenerateUniqueName(name) if slicer.mrmlScene.GetFirstNodeByName(name) else name


def removeNode(node: Node | None) -> None:
    """Remove a displayable node, with the nodes that only serve it."""
    if node is None or not isInScene(node):
        return
    helpers = [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
    for removed in (node, *reversed(helpers), node.GetStorageNode()):
        if isInScene(removed):
            slicer.mrmlScene.RemoveNode(removed)


def getSelectionNode() -> Node:
    return slicer.app.applicationLogic().GetSelectionNode()


@contextmanager
def preserveActiveList() -> Iterator[None]:
    """Restore the active markups list after the block, since Slicer activates each new markups node."""
    before = getActiveList()
    yield
    setActiveList(*before)


def getActiveList() -> tuple[str | None, str | None]:
    """Return the class name and ID of the markups node that receives placed points."""
    return getSelectionNode().GetActivePlaceNodeClassName(), getSelectionNode().GetActivePlaceNodeID()


def setActiveList(className: str | None, nodeId: str | None) -> None:
    if (className, nodeId) != getActiveList():
        getSelectionNode().SetReferenceActivePlaceNodeClassName(className)
        isPresent = nodeId and slicer.mrmlScene.GetNodeByID(nodeId)
        getSelectionNode().SetReferenceActivePlaceNodeID(nodeId if isPresent else None)


def getShownScans() -> dict[Node, list[Node]]:
    """Return, for each slice view, its background scan and any scan that is blended over it."""
    shown = {}
    for node in getNodesByClass("vtkMRMLSliceCompositeNode"):
        ids = (node.GetBackgroundVolumeID(), node.GetForegroundOpacity() > 0 and node.GetForegroundVolumeID())
        view = slicer.mrmlScene.GetSingletonNode(node.GetLayoutName(), "vtkMRMLSliceNode")
        if view and (scans := list(filter(isScan, map(slicer.mrmlScene.GetNodeByID, filter(None, ids))))):
            shown[view] = scans
    return shown
