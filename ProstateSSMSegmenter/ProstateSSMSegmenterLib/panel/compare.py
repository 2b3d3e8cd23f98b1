"""The contour against a reference: the table of measures and the error colours."""

from functools import partial

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.metrics.compare import Comparison
from prostate_ssm.metrics.error_surface import ErrorSurface
from ProstateSSMSegmenterLib.logic.comparing import addErrorModelFor, compareWithErrors
from ProstateSSMSegmenterLib.logic.measuring import getLandmarks
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import setItems, showTable, showText
from ProstateSSMSegmenterLib.panel.section import WorkingSection
from ProstateSSMSegmenterLib.scene import coordinates, views
from ProstateSSMSegmenterLib.scene.case import Case, getModality
from ProstateSSMSegmenterLib.scene.contours import (
    Source,
    computeContourDigest,
    getSourceName,
    getSourceNode,
    listSceneSources,
    readSourceContour,
)
from ProstateSSMSegmenterLib.scene.error_model import hideReferenceIn3D, writeErrors
from ProstateSSMSegmenterLib.scene.nodes import removeNode
from ProstateSSMSegmenterLib.scene.segments import Segment
from ProstateSSMSegmenterLib.scene.subjects import requireSameSubject


class CompareSection(WorkingSection):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Compare")
        self._sources: list[Source | None] = []
        self._pendingKey: list | None = None
        self._areColoursRequested = True
        ui = self.ui
        self.connectAction(ui.referenceCombo, "activated(int)", self._chooseReference)
        self.connectAction(
            ui.compareButton, "clicked(bool)", lambda on: self._start() if on else self.cancel()
        )
        self.connectAction(ui.coloursCheck, "clicked(bool)", self._showColours)
        self.onClick(ui.worstButton, self._goToWorst)
        self.onSetting(ui.signedCheck, "clicked(bool)", "signed")
        self.onSetting(ui.limitSpin, "valueChanged(double)", "limitMm")
        self.onSetting(ui.toleranceSpin, "valueChanged(double)", "toleranceMm")
        self.onSetting(ui.percentileSpin, "valueChanged(int)", "percentile")

    def leaveCase(self) -> None:
        self.task.cancel()
        self._pendingKey = None

    def refresh(self) -> None:
        ui, case, settings = self.ui, self.context.case, self.context.settings
        reference = self._listReferences()
        reason = self.getUnblindedDisabledReason() or self.getNoContourReason()
        reason = reason or ("" if reference else _("Choose a reference to compare with."))
        try:
            if case and case.compared.isOn and reason:
                self.cancel()
            elif case and case.compared.isOn:
                self._updateComparison(case, reference)
        except Exception:
            self.cancel()
            raise
        finally:
            self.setEnabledWithReason(ui.compareButton, reason, ui.compareReason)
            ui.compareButton.checked = bool(case and case.compared.isOn)
            shown = case.compared.figures if case else {}
            showTable(ui.table, shown.get("table", []))
            showTable(ui.sidesTable, shown.get("sides", []))
            showTable(ui.zonesTable, shown.get("zones", []))
            showText(ui.notesLabel, " ".join(shown.get("notes", [])))
            ui.optionsWidget.visible = bool(case and case.compared.isOn)
            ui.coloursCheck.checked = showsErrors = bool(case and case.compared.showsErrors)
            hideReferenceIn3D(getSourceNode(reference) if showsErrors else None)
            for button in (ui.coloursCheck, ui.worstButton):
                self.setEnabledWithReason(button, "" if shown else _("Comparing…"))
            ui.worstButton.text = _("Go to worst error") + (f" ({shown['worstMm']:.1f} mm)" if shown else "")
            ui.signedCheck.checked = settings.signed
            ui.limitSpin.value = settings.limitMm
            ui.toleranceSpin.value = settings.toleranceMm
            ui.percentileSpin.value = settings.percentile

    def _listReferences(self) -> Source | None:
        """Fill the reference combo box, and return the selected source."""
        case = self.context.case
        self._sources = [None]
        reference = None
        if case and not case.session:
            own = (
                case.output.segment,
                case.output.segmentation,
                *(case.output.segment.zones.values() if case.output.segment else ()),
            )
            self._sources += [source for source in listSceneSources() if source not in own]
            segmentId = case.compared.referenceSegmentId
            reference = (
                Segment.find(case.compared.reference, segmentId) if segmentId else case.compared.reference
            )
        names = [_("None"), *(getSourceName(source) for source in self._sources[1:])]
        reference = reference if reference in self._sources else None
        setItems(self.ui.referenceCombo, names, self._sources.index(reference))
        return reference

    def _updateComparison(self, case: Case, reference: Source) -> None:
        """Start comparing with `reference`, unless the stored or pending comparison has the same inputs."""
        settings = self.context.settings
        requireSameSubject(case.volume, getSourceNode(reference))
        contour = readSourceContour(case.output.segment).with_metadata(modality=getModality(case.volume))
        other = readSourceContour(reference)
        # On MRI the thirds follow the patient's axis, so that they do not shift as points are placed.
        landmarks = getLandmarks(case.fit.points) if getModality(case.volume) == "trus" else None
        options = settings.percentile, settings.toleranceMm, settings.signed, settings.limitMm
        key = [computeContourDigest(contour), computeContourDigest(other), *options]
        if case.compared.figures.get("key") == key and case.compared.errorModel:
            if case.compared.showsErrors:
                self._showColours(True)
            return
        if key == self._pendingKey:
            if not self.task.isRunning:  # It failed, and the message says why.
                self.cancel()
            return
        case.hideErrors()
        case.compared.figures, self._pendingKey = {}, key
        self.task.start(
            partial(compareWithErrors, contour, other, landmarks, *options),
            partial(self._showComparison, key),
        )

    def _showComparison(self, key: list, outcome: tuple[Comparison, ErrorSurface]) -> None:
        """Store the finished comparison in the case under `key`, and update its error model."""
        comparison, errors = outcome
        case, self._pendingKey = self.context.case, None
        if case is None or case.output.segment is None:
            return
        case.compared.errorModel = case.compared.errorModel or addErrorModelFor(case.output.segment)
        writeErrors(case.compared.errorModel, errors)
        case.compared.figures = {
            "key": key,
            "table": comparison.table(),
            "sides": comparison.format_side_table(),
            "zones": comparison.format_zone_table(),
            "notes": comparison.notes,
            "worst": coordinates.toVoxels(case.volume, errors.worst_point[None]).tolist(),
            "worstMm": errors.worst_mm,
        }
        self._showColours(self._areColoursRequested)

    def _chooseReference(self, row: int) -> None:
        source, case = self._sources[row], self.context.case
        if case:
            if source:  # Before it is claimed, and so drawn, for this scan.
                requireSameSubject(case.volume, getSourceNode(source))
            case.compared.reference = getSourceNode(source)
            case.compared.referenceSegmentId = source.id if isinstance(source, Segment) else ""

    def _start(self) -> None:
        """Turn the comparison on. The next refresh computes it."""
        self.work.case.compared.isOn = self._areColoursRequested = True

    def cancel(self) -> None:
        """Turn the comparison off, and remove its error model."""
        self.leaveCase()
        if case := self.context.case:
            case.hideErrors()
            case.compared.isOn, case.compared.figures = False, {}
            removeNode(case.compared.errorModel)

    def _showColours(self, shown: bool) -> None:
        """Show either the error colours or the segment, since the two surfaces coincide."""
        case, self._areColoursRequested = self.work.case, shown
        case.compared.errorModel.SetDisplayVisibility(shown)
        if case.output.segment:
            case.output.segment.setVisible(not shown)

    def _goToWorst(self) -> None:
        case = self.work.case
        (point,) = coordinates.fromVoxels(case.volume, np.array(case.compared.figures["worst"]))
        self.context.spot.showAt(point)
        views.jumpTo(point)
        # A mask's surface runs between two slices, where neither slice's outline would match the colours.
        views.jumpSlicesTo(point)
