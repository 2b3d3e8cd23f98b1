"""The panel as a whole: which case is current, and when the sections are refreshed."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

import qt
import slicer
import vtk

from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.panel.advanced import AdvancedSection
from ProstateSSMSegmenterLib.panel.appearance import AppearanceSection
from ProstateSSMSegmenterLib.panel.automatic import AutomaticSection
from ProstateSSMSegmenterLib.panel.compact_layout import CompactLayout
from ProstateSSMSegmenterLib.panel.compare import CompareSection
from ProstateSSMSegmenterLib.panel.consensus import ConsensusSection
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.export_options import ExportOptionsSection
from ProstateSSMSegmenterLib.panel.finish import FinishSection
from ProstateSSMSegmenterLib.panel.form import Form, focusField, showErrorsIn, showText
from ProstateSSMSegmenterLib.panel.input import InputSection
from ProstateSSMSegmenterLib.panel.measurements import MeasurementsSection
from ProstateSSMSegmenterLib.panel.output import OutputSection
from ProstateSSMSegmenterLib.panel.points import PointsSection
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.panel.shape_modes import ShapeModesSection
from ProstateSSMSegmenterLib.panel.shortcuts import Shortcuts
from ProstateSSMSegmenterLib.panel.study import StudySection
from ProstateSSMSegmenterLib.panel.training import TrainingSection
from ProstateSSMSegmenterLib.panel.worklist import WorklistSection
from ProstateSSMSegmenterLib.panel.worklist_bar import WorklistBar
from ProstateSSMSegmenterLib.scene import visibility
from ProstateSSMSegmenterLib.scene.case import Case, getCaseForScan, removeUnusedCases, showOnly
from ProstateSSMSegmenterLib.scene.loaded_results import associateLoadedResults
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass
from ProstateSSMSegmenterLib.scene.observers import Observation, Observers
from ProstateSSMSegmenterLib.scene.overlays import restrictOverlaysToScan

_Scene = slicer.vtkMRMLScene
_CONTENT_EVENTS = {
    "vtkMRMLSegmentationNode": (
        slicer.vtkSegmentation.SegmentAdded,
        slicer.vtkSegmentation.SegmentRemoved,
        slicer.vtkSegmentation.SegmentModified,
        slicer.vtkSegmentation.SourceRepresentationModified,
    ),
    "vtkMRMLModelNode": (slicer.vtkMRMLModelNode.MeshModifiedEvent,),
    "vtkMRMLMarkupsNode": (
        slicer.vtkMRMLMarkupsNode.PointEndInteractionEvent,
        slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent,
        slicer.vtkMRMLMarkupsNode.PointPositionUndefinedEvent,
    ),
    "vtkMRMLVolumeNode": (slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,),
}


class Panel(Form):
    def __init__(self) -> None:
        super().__init__("Panel")
        self.context = PanelContext(self._afterAction, self.scheduleRefresh)
        self._isOpen = False
        self._persistentValues: dict[str, object] = {}
        self._observers = Observers(lambda: showErrorsIn(self.ui.errorLabel))
        self._timer = qt.QTimer(self.widget)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)

        self.bar = WorklistBar(self.context)
        self.input = InputSection(self.context)
        self.output = OutputSection(self.context)
        self.automatic = AutomaticSection(self.context)
        self.points = PointsSection(self.context)
        self.measurements = MeasurementsSection(self.context)
        self.finish = FinishSection(self.context)
        self.exportOptions = ExportOptionsSection(self.context)
        self.worklist = WorklistSection(self.context, self.bar, self.finish.getChosenFormat)
        self.compare = CompareSection(self.context)
        self.consensus = ConsensusSection(self.context)
        self.study = StudySection(self.context, self.worklist.openAssignments)
        self.advanced = AdvancedSection(self.context)
        self.training = TrainingSection(self.context)
        self.shapeModes = ShapeModesSection(self.context)
        self.appearance = AppearanceSection(self.context)
        self.sections: list[Section] = []
        for layout, *sections in (
            (self.ui.inputLayout, self.bar, self.input, self.automatic, self.measurements),
            (self.ui.pointsLayout, self.points, self.finish),
            (self.ui.exportLayout, self.exportOptions),
            (self.ui.worklistLayout, self.worklist),
            (self.ui.compareLayout, self.compare, self.consensus),
            (self.ui.studyLayout, self.study),
            (
                self.ui.advancedLayout,
                self.output,
                self.advanced,
                self.training,
                self.shapeModes,
                self.appearance,
            ),
        ):
            for section in sections:
                layout.addWidget(section.widget)
                self.sections.append(section)
        # Pressing a button, rather than calling its handler, lets a disabled one refuse.
        self._shortcuts = Shortcuts(
            self.widget,
            {
                "A": self.automatic.ui.segmentButton.click,
                "S": self.finish.ui.signButton.click,
                **self.points.getShortcuts(),
                **self.bar.getShortcuts(),
                "W": self.worklist.focusNextField,
                "D": partial(focusField, self.measurements.ui.psaEdit),
                "PgUp": partial(self.bar.stepSlice, 1),
                "PgDown": partial(self.bar.stepSlice, -1),
            },
            once=["S", "W", "D", *self.bar.getShortcuts()],
        )
        self._layout = CompactLayout(self.widget)

    @property
    def case(self) -> Case | None:
        return self.context.case

    @property
    def volume(self) -> Node | None:
        return self.case.volume if self.case else None

    @property
    def isBusy(self) -> bool:
        return self._timer.active or any(section.isBusy for section in self.sections)

    def enter(self) -> None:
        self._isOpen = True
        self._shortcuts.setEnabled(True)
        self._layout.applyLayout()
        self.refresh()
        if self.case and self.case.output.segment:
            self.case.output.segment.showSurfaceOnSlices()

    def exit(self) -> None:
        if not self._isOpen:
            return
        # A point that was just placed must reach the segment before another module reads it.
        self.points.endDrag()
        self.refresh()
        self._isOpen = False
        self._shortcuts.setEnabled(False)
        self._layout.restoreLayout()
        self._observers.replace()
        self._leaveCase()

    def cleanup(self) -> None:
        self.exit()
        for section in self.sections:
            section.cleanup()
        self._shortcuts.remove()

    def _afterAction(self) -> None:
        """Remember the persistent settings, and refresh the panel at once."""
        showText(self.ui.errorLabel, "")
        with showErrorsIn(self.ui.errorLabel):
            self._persistentValues = self.context.settings.getPersistentValues()
        self.refresh()

    def scheduleRefresh(self) -> None:
        """Refresh once after the current burst of events, when the scene is consistent."""
        if self._isOpen and not self.context.isRefreshing:
            self._timer.start(0)

    def refresh(self) -> None:
        self._timer.stop()
        if (
            not self._isOpen
            or self.context.isRefreshing
            or self.context.isDragging
            or slicer.mrmlScene.IsBatchProcessing()
        ):
            return
        self.context.isRefreshing = True
        try:
            with showErrorsIn(self.ui.errorLabel):
                self._synchronizeWithScene()
            work = self.context.contouring
            with work.cachePoints() if work else nullcontext():
                with showErrorsIn(self.ui.errorLabel):
                    if work:
                        work.sync()
                for section in self.sections:
                    with showErrorsIn(section.ui.errorLabel):
                        section.refresh()
            if case := self.case:
                case.associateNodes()
                restrictOverlaysToScan(case.volume)
            self._layout.scheduleResize()
            self._observers.replace(self._getObservations())
        finally:
            self.context.isRefreshing = False

    def _synchronizeWithScene(self) -> None:
        """Restore persistent settings, switch to the selected volume's case, and apply blinding."""
        if self.case is None:
            self._closeCase()
        settings = self.context.settings
        # A closed scene has lost the settings, and an opened one must not lift the blinding.
        if not settings.isInUse or self._persistentValues.get("blinded"):
            settings.update(self._persistentValues)
        settings.isInUse = True
        associateLoadedResults()
        volume = settings.volume = self.input.resolveInputVolume()
        case = getCaseForScan(volume, settings.session) if volume else None
        if case and (self.case is None or self.case.node is not case.node):
            self._switchTo(case)
        if case and self.context.contouring:
            self.context.contouring.adoptLoadedResult()
        removeUnusedCases(keep=case)
        if settings.blinded:
            visibility.hideAllExcept([case.fit.points, case.output.segmentation] if case else [])
        self._persistentValues = settings.getPersistentValues()

    def _switchTo(self, case: Case) -> None:
        self._closeCase()
        self.context.contouring = SegmentationController(case, lambda: self.context.settings.modelPath)
        showOnly(case)

    def _closeCase(self) -> None:
        if self.context.contouring:
            self._leaveCase()
            self.context.contouring = None
            for section in self.sections:
                section.clearMessages()

    def _leaveCase(self) -> None:
        """Tell each section and the controller that the case is no longer shown."""
        for section in self.sections:
            with showErrorsIn(self.ui.errorLabel):
                section.leaveCase()
        if self.case and self.context.contouring:
            with showErrorsIn(self.ui.errorLabel):
                self.context.contouring.pause()

    def _onSceneClosing(self) -> None:
        self._closeCase()
        showText(self.ui.errorLabel, "")

    def _onNodeRemoved(self) -> None:
        if self.case is None or self.case.fit.points is None:
            self.points.endDrag()
        self.scheduleRefresh()

    def _getObservations(self) -> Iterator[Observation]:
        scene = slicer.mrmlScene
        yield scene, _Scene.StartCloseEvent, self._onSceneClosing
        yield scene, _Scene.StartImportEvent, self._closeCase
        yield scene, _Scene.NodeRemovedEvent, self._onNodeRemoved
        for event in (_Scene.NodeAddedEvent, _Scene.EndBatchProcessEvent):
            yield scene, event, self.scheduleRefresh
        for className, events in _CONTENT_EVENTS.items():
            for node in getNodesByClass(className):
                if not node.GetHideFromEditors():
                    for event in (*events, node.TransformModifiedEvent):
                        yield node, event, self.scheduleRefresh
        for composite in getNodesByClass("vtkMRMLSliceCompositeNode"):
            yield composite, vtk.vtkCommand.ModifiedEvent, self.scheduleRefresh
        for section in self.sections:
            yield from section.getObservations()
