"""Markups point lists."""

import numpy as np
import slicer

from prostate_ssm.geometry.landmarks import PointSet
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.nodes import Node, addNode
from ProstateSSMSegmenterLib.scene.volume_association import addToScan

_COLOUR = (1.0, 0.85, 0.1)


def addPointList(name: str, volume: Node) -> Node:
    """Add and return an empty point list that moves with `volume`."""
    node = addNode("vtkMRMLMarkupsFiducialNode", name)
    addToScan(node, volume)
    display = node.GetDisplayNode()
    display.SetSelectedColor(_COLOUR)
    display.SetGlyphScale(1.8)
    display.SetTextScale(2.8)
    return node


def getPlacedPoints(node: Node | None) -> PointSet:
    """Return the points of `node` in world LPS, without the preview point under the cursor."""
    if node is None:
        return PointSet(np.empty((0, 3)), [])
    placed = _findIndicesWithStatus(node, slicer.vtkMRMLMarkupsNode.PositionDefined)
    local = np.reshape([tuple(node.GetNthControlPointPositionVector(index)) for index in placed], (-1, 3))
    return PointSet(coordinates.toEngine(node, local), [node.GetNthControlPointLabel(i) for i in placed])


def setPoints(node: Node, points: PointSet) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for position, label in zip(
            coordinates.fromEngine(node, points.positions), points.labels, strict=True
        ):
            node.AddControlPoint(position.tolist(), label)


def addPoints(node: Node, positions: np.ndarray, label: str) -> None:
    with slicer.util.NodeModify(node):
        for position in coordinates.fromEngine(node, positions):
            node.AddControlPoint(position.tolist(), label)


def removePoints(node: Node, indices: list[int]) -> None:
    """Remove from `node` the points at `indices` of `getPlacedPoints`."""
    placed = _findIndicesWithStatus(node, slicer.vtkMRMLMarkupsNode.PositionDefined)
    for index in sorted(indices, reverse=True):
        node.RemoveNthControlPoint(placed[index])


def labelNextPoint(node: Node, label: str) -> None:
    """Name the point that the next click places, which may already hover under the cursor."""
    if node.GetControlPointLabelFormat() != label:
        node.SetControlPointLabelFormat(label)
    for index in _findIndicesWithStatus(node, slicer.vtkMRMLMarkupsNode.PositionPreview):
        if node.GetNthControlPointAutoCreated(index) and node.GetNthControlPointLabel(index) != label:
            node.SetNthControlPointLabel(index, label)


def removePointUnderCursor(node: Node) -> None:
    index = node.GetDisplayNode().GetActiveControlPoint()
    if (
        index in _findIndicesWithStatus(node, slicer.vtkMRMLMarkupsNode.PositionDefined)
        and not node.GetLocked()
    ):
        node.RemoveNthControlPoint(index)


def _findIndicesWithStatus(node: Node, status: int) -> list[int]:
    count = node.GetNumberOfControlPoints()
    return [index for index in range(count) if node.GetNthControlPointPositionStatus(index) == status]
