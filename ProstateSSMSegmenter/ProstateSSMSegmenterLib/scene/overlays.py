"""Drawings that the panel shows while it is open. They are not listed, not saved and not left behind."""

import numpy as np
import slicer
import vtk

from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.metrics.measurements import Diameter
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.nodes import (
    Node,
    getNodesByClass,
    getShownScans,
    isInScene,
    preserveActiveList,
    removeNode,
)
from ProstateSSMSegmenterLib.scene.points import setPoints
from ProstateSSMSegmenterLib.scene.subjects import findForeignViews
from ProstateSSMSegmenterLib.scene.visibility import excludeFromViews

Colour = tuple[float, float, float]


_OVERLAY_ATTRIBUTE = "ProstateSSM.Overlay"


def restrictOverlaysToScan(volume: Node) -> None:
    """Hide the overlays in the views that show another patient than that of `volume`."""
    foreign = findForeignViews([volume], getShownScans())
    for node in getNodesByClass("vtkMRMLDisplayableNode"):
        if node.GetAttribute(_OVERLAY_ATTRIBUTE):
            excludeFromViews(node, foreign)


class _Overlay:
    def __init__(self, name: str, colour: Colour) -> None:
        self._name = name
        self._colour = colour
        self.node: Node = None

    @property
    def isShown(self) -> bool:
        return isInScene(self.node) and bool(self.node.GetDisplayVisibility())

    def hide(self) -> None:
        if self.isShown:
            self.node.SetDisplayVisibility(False)

    def remove(self) -> None:
        removeNode(self.node)
        self.node = None

    def _add(self, node: Node) -> Node:
        """Put the node in the scene, and return its display node."""
        self.node = node
        node.SetName(self._name)
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        node.SetSelectable(False)
        node.SetAttribute(_OVERLAY_ATTRIBUTE, "1")
        with preserveActiveList():
            slicer.mrmlScene.AddNode(node)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetSaveWithScene(False)
        display.SetColor(self._colour)
        display.SetSelectedColor(self._colour)
        return display


class SurfaceOverlay(_Overlay):
    """A surface in 3D, with its outline on the slices."""

    def show(self, surface: vtk.vtkPolyData, onSlices: bool = True) -> None:
        if not isInScene(self.node):
            display = self._add(slicer.vtkMRMLModelNode())
            display.SetVisibility2D(onSlices)
            display.SetSliceIntersectionThickness(2)
        self.node.SetAndObservePolyData(coordinates.surfaceFromEngine(self.node, surface))
        if not self.isShown:
            self.node.SetDisplayVisibility(True)


class SpotOverlay(SurfaceOverlay):
    """A small ring on each slice. It is a model rather than a markup, so that it takes no clicks."""

    def showAt(self, point: np.ndarray) -> None:
        ball = vtk.vtkSphereSource()
        ball.SetCenter(point.tolist())
        ball.SetRadius(2.5)
        ball.SetThetaResolution(24)
        ball.SetPhiResolution(24)
        ball.Update()
        self.show(ball.GetOutput())


class OutlinesOverlay(SurfaceOverlay):
    """A low wall along each outline, which its own slice cuts as the outline and other views as a tick."""

    def showOutlines(self, outlines: list[np.ndarray], height: np.ndarray) -> None:
        """Show `outlines` extruded by the vector `height`, so that they intersect their slices."""
        lines = vtk.vtkAppendPolyData()
        for outline in outlines:
            line = vtk.vtkPolyLineSource()
            line.SetNumberOfPoints(len(outline))
            for index, point in enumerate(outline - height / 2):
                line.SetPoint(index, *point)
            line.ClosedOn()
            lines.AddInputConnection(line.GetOutputPort())
        walls = vtk.vtkLinearExtrusionFilter()
        walls.SetInputConnection(lines.GetOutputPort())
        walls.SetExtrusionTypeToVectorExtrusion()
        walls.SetVector(*height)
        walls.Update()
        self.show(walls.GetOutput())
        self.node.GetDisplayNode().SetSliceIntersectionThickness(4)
        self.node.GetDisplayNode().SetVisibility3D(False)


class CaptionsOverlay(_Overlay):
    """Words beside some points. A point list can show only all its labels or none."""

    def show(self, captions: PointSet) -> None:
        if not isInScene(self.node):
            display = self._add(slicer.vtkMRMLMarkupsFiducialNode())
            display.SetGlyphType(display.Circle2D)
            display.SetGlyphScale(3.5)
            display.SetTextScale(2.8)
            display.SetVisibility3D(False)
            self.node.SetLocked(True)
        setPoints(self.node, captions)
        self.node.SetDisplayVisibility(True)


class DiameterOverlay(_Overlay):
    def show(self, diameter: Diameter, label: str, atStart: bool) -> None:
        if not isInScene(self.node):
            display = self._add(slicer.vtkMRMLMarkupsLineNode())
            display.SetGlyphScale(1.2)
            display.SetLineThickness(0.35)
            display.SetTextScale(2.8)
            display.SetVisibility3D(False)
            # On an oblique scan no slice holds a whole line, so each shows within a few millimetres of it.
            display.SetSliceProjection(True)
            display.SetSliceProjectionOpacity(0)
            display.SetLineColorFadingStart(2.5)
            display.SetLineColorFadingEnd(4)
            display.SetPropertiesLabelVisibility(False)
            display.SetPointLabelsVisibility(True)
            self.node.SetLocked(True)
        slicer.util.updateMarkupsControlPointsFromArray(
            self.node, coordinates.flipRasLps(np.array([diameter.start, diameter.end]))
        )
        # At an end, because the lines cross near their middles.
        self.node.SetNthControlPointLabel(0, label if atStart else "")
        self.node.SetNthControlPointLabel(1, "" if atStart else label)
        self.node.SetDisplayVisibility(True)
