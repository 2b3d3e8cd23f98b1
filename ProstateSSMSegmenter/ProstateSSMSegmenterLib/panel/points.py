"""Placing, dragging and deleting points, with the outline following them."""

from collections.abc import Callable, Iterator

import numpy as np
import qt
import slicer
import vtk
from slicer.i18n import tr as _

from prostate_ssm.core.point_labels import PointRole
from prostate_ssm.core.structure import GLAND
from prostate_ssm.geometry.slices import Slices
from ProstateSSMSegmenterLib.logic.slice_marks import ShownSlice, chooseNextSpot
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import RESOURCES, Widget, showText
from ProstateSSMSegmenterLib.panel.prompts import formatAlerts, getPrompt
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.panel.slice_overlays import SliceOverlays
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.editor import openInSegmentEditor
from ProstateSSMSegmenterLib.scene.mouse import PlaceMode, getInteractionNode
from ProstateSSMSegmenterLib.scene.nodes import getNodesByClass, getSelectionNode
from ProstateSSMSegmenterLib.scene.observers import Observation
from ProstateSSMSegmenterLib.scene.overlays import SurfaceOverlay
from ProstateSSMSegmenterLib.scene.points import removePointUnderCursor
from ProstateSSMSegmenterLib.scene.segments import Segment

_Markups = slicer.vtkMRMLMarkupsNode


class PointsSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Points")
        self._outline = SurfaceOverlay(_("Live outline"), GLAND.colour)
        self._replaced: Segment | None = None
        self._diagram = ""
        self._hadContour = True
        self._marks = SliceOverlays()
        self._visited: list[np.ndarray] = []
        ui = self.ui
        self._placeButtons = {
            PointRole.EDGE: ui.placeButton,
            PointRole.OUTSIDE: ui.outsideButton,
            PointRole.INSIDE: ui.insideButton,
            PointRole.ZONE: ui.zoneButton,
        }
        for role, button in self._placeButtons.items():
            self.connectAction(button, "clicked(bool)", lambda isOn, role=role: self._setPlacing(role, isOn))
        self._onListEdit(ui.endButton, self._toggleEndSlice)
        self.onClick(ui.keepButton, lambda: ShownSlice(self.work).toggleKept())
        self._onListEdit(ui.undoButton, lambda: self.work.undo())
        self._onListEdit(ui.redoButton, lambda: self.work.redo())
        self._onListEdit(ui.clearButton, lambda: self.work.clearPoints())
        self.onClick(ui.uncertainButton, self._goToLeastCertain)
        self.onClick(ui.editorButton, self._openEditor)

    def _onListEdit(self, button: Widget, edit: Callable[[], None]) -> None:
        """Connect `button` to `edit`, which changes the point list, first removing the hovering point."""

        def handler() -> None:
            if self.context.placeMode:
                self.context.placeMode.removePreviewPoint()
            edit()

        self.onClick(button, handler)

    @property
    def isPlacing(self) -> bool:
        return self.context.placeMode is not None

    def getShortcuts(self) -> dict[str, Callable[[], None]]:
        return {
            "P": self.ui.placeButton.click,
            "O": self.ui.outsideButton.click,
            "I": self.ui.insideButton.click,
            "B": self.ui.zoneButton.click,
            "E": self.ui.endButton.click,
            "K": self.ui.keepButton.click,
            "N": self.ui.uncertainButton.click,
            **dict.fromkeys(["Z", "Ctrl+Z"], self.ui.undoButton.click),
            **dict.fromkeys(["Y", "Ctrl+Y", "Ctrl+Shift+Z"], self.ui.redoButton.click),
            "Esc": lambda: self.runUserAction(self.context.stopPlacing),
            "Del": lambda: self.runUserAction(self.deletePointUnderCursor),
        }

    def getObservations(self) -> Iterator[Observation]:
        points = self.context.case.fit.points if self.context.case else None
        yield points, _Markups.PointStartInteractionEvent, self._startDrag
        yield points, _Markups.PointEndInteractionEvent, self.endDrag
        for event in (_Markups.PointModifiedEvent, _Markups.PointAddedEvent, _Markups.PointRemovedEvent):
            yield points, event, self._onPointsModified
        for view in getNodesByClass("vtkMRMLSliceNode"):
            yield view, vtk.vtkCommand.ModifiedEvent, self._showSliceState
        if self.isPlacing:
            for node in (getInteractionNode(), getSelectionNode()):
                yield node, vtk.vtkCommand.ModifiedEvent, self.context.scheduleRefresh

    def leaveCase(self) -> None:
        self.endDrag()
        self.context.stopPlacing()
        self._endPreview()
        self._outline.remove()
        self.context.spot.remove()
        self._marks.remove()
        self._visited = []

    def deletePointUnderCursor(self) -> None:
        """Delete the point under the cursor, which Slicer's views do only while they have the focus."""
        case = self.context.case
        if case and case.fit.points and not self.context.isDragging:
            removePointUnderCursor(case.fit.points)

    def endDrag(self) -> None:
        self.context.isDragging = False
        self.context.scheduleRefresh()

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        if self.context.placeMode and not (case and case.fit.points and self.context.placeMode.isOn):
            self.context.stopPlacing()
        if self.context.placeMode:  # Another layout may have brought new views.
            self.context.placeMode.restrictToSliceViews()
        self._endPreview()
        result = self.work.result if case and case.output.ownsSegment else None
        if case and result and self.isPlacing and not self._hadContour:
            views.aimCameras(result.points)
        self._hadContour = bool(case and case.output.segment)

        noScan = self.getNoScanReason()
        for role, button in self._placeButtons.items():
            button.checked = self.isPlacing and self.work.role is role
        ui.placeButton.text = _("Stop placing") if ui.placeButton.checked else _("Place points")
        self.setEnabledWithReason(ui.placeButton, noScan)
        self.setEnabledWithReason(
            ui.undoButton, noScan or ("" if self.work.history.canUndo else _("Nothing to undo."))
        )
        self.setEnabledWithReason(
            ui.redoButton, noScan or ("" if self.work.history.canRedo else _("Nothing to redo."))
        )
        hasMarks = case and (self.work.points.labels or case.fit.kept)
        self.setEnabledWithReason(ui.clearButton, noScan or ("" if hasMarks else _("There are no points.")))
        notManual = _("A manual contour has edge points alone.") if case and case.isManual else ""
        for button in (ui.outsideButton, ui.insideButton, ui.endButton, ui.keepButton):
            self.setEnabledWithReason(button, notManual or self.getNoContourReason())
        ui.zoneButton.visible = ui.zoneButton.enabled = bool(
            case and case.output.segment and case.output.segment.zones
        )
        self.setEnabledWithReason(
            ui.uncertainButton, notManual or self.getNoContourReason() or self.work.problem
        )
        self.setEnabledWithReason(
            ui.editorButton, self.getUnblindedDisabledReason() or self.getNoContourReason()
        )
        showText(ui.problemLabel, self.work.problem if case else "")
        showText(ui.alertLabel, formatAlerts(self.work, result) if result else "")
        self._showSliceState()
        self._marks.show(
            self.work if case else None, result or (self.work.result if case and case.fit.start else None)
        )
        self._showPrompt()

    def _showPrompt(self) -> None:
        prompt = getPrompt(self.work if self.context.case else None, self.isPlacing)
        self.ui.promptLabel.text, self.ui.hintLabel.text = prompt.title, prompt.hint
        if prompt.diagram != self._diagram:
            self._diagram = prompt.diagram
            icon = qt.QIcon(str(RESOURCES / "Icons" / f"{prompt.diagram}.svg"))
            self.ui.diagramLabel.setPixmap(icon.pixmap(78, 66))

    def _showSliceState(self) -> None:
        """Update the Keep and End buttons. It runs on every slice change, so it must stay cheap."""
        shown = ShownSlice(self.work) if self.context.case and self.ui.keepButton.enabled else None
        self.ui.keepButton.checked = bool(shown and shown.isKept)
        self.ui.endButton.checked = bool(shown and shown.isEnd)

    def _toggleEndSlice(self) -> None:
        views.followCursor(Slices.from_image(self.work.grid).normal)
        ShownSlice(self.work).toggleEnd()

    def _setPlacing(self, role: PointRole, isOn: bool) -> None:
        if isOn:
            self.work.role = role
            self._startPlacing()
        else:
            self.context.stopPlacing()

    def _startPlacing(self) -> None:
        if not self.isPlacing:
            views.showVolume(self.work.case.volume)
            self.context.placeMode = PlaceMode(self.work.startPlacing())

    def _startDrag(self) -> None:
        self.context.afterAction()
        self.context.isDragging = True

    def _onPointsModified(self) -> None:
        """Preview the outline during a drag, and otherwise schedule the fit."""
        case = self.context.case
        if case is None or self.context.isRefreshing or not self.work.pointsChanged:
            return
        self.context.spot.hide()
        if not self.context.isDragging:
            # The next click may come before the refresh does.
            self.work.labelNextPoint()
            self.context.scheduleRefresh()
        elif (surface := self.work.preview()) is not None:
            # Writing the segment is too slow for each step of a drag, so a model stands in for it.
            self._outline.show(surface)
            self.context.diameters.hide()
            self._marks.hideCaptions()
            case.hideErrors()
            if case.output.segment:
                self._replaced = case.output.segment
                self._replaced.setVisible(False)

    def _endPreview(self) -> None:
        self._outline.hide()
        replaced, self._replaced = self._replaced, None
        if replaced and Segment.find(replaced.node, replaced.id):
            replaced.setVisible(True)

    def _goToLeastCertain(self) -> None:
        result = self.work.result
        if result and result.guidance:
            spot = chooseNextSpot(self.work, result, self._visited)
            self._setPlacing(PointRole.EDGE, True)
            self.context.spot.showAt(spot)
            views.jumpTo(spot)

    def _openEditor(self) -> None:
        case = self.work.case
        if case.output.segment:
            case.hideErrors()
            openInSegmentEditor(case.output.segmentation, case.output.segmentId, case.volume)
