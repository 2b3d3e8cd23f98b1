"""Keeping a case's segment in step with its points, without ever replacing the user's own work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import SimpleITK as sitk
import vtk
from slicer.i18n import tr as _

from prostate_ssm.core import tags
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.metadata import parse_review
from prostate_ssm.core.point_labels import PointRole, parse_label
from prostate_ssm.core.review import Review
from prostate_ssm.errors import InputError
from prostate_ssm.fitting.corrections import select_points
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.slices import Slices
from ProstateSSMSegmenterLib.logic.fitting import (
    Correction,
    LandmarkFit,
    computeCentre,
    findEndPoints,
    findOverpaintedEnds,
    prepareFit,
    updateKeptOutlines,
)
from ProstateSSMSegmenterLib.logic.history import History, Step, matchStoredPoints, restorePoints, storePoints
from ProstateSSMSegmenterLib.logic.start import packStart
from ProstateSSMSegmenterLib.logic.writing import getOutputName, moveAsideSuperseded, writeContour
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.case import Case, getModality, isSecondarySeries
from ProstateSSMSegmenterLib.scene.contours import findGland
from ProstateSSMSegmenterLib.scene.coordinates import getScanGrid
from ProstateSSMSegmenterLib.scene.loaded_results import AWAITS_CASE
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass
from ProstateSSMSegmenterLib.scene.points import (
    addPointList,
    getPlacedPoints,
    labelNextPoint,
    removePoints,
    setPoints,
)
from ProstateSSMSegmenterLib.scene.roles import declareGland, storeLesionRoles
from ProstateSSMSegmenterLib.scene.segment_reading import readLocalContour, readSegmentContour
from ProstateSSMSegmenterLib.scene.segment_writing import syncAfterEdit, writeMetadata
from ProstateSSMSegmenterLib.scene.subjects import isSameStudy, requireSameSubject, requireSourceScan
from ProstateSSMSegmenterLib.scene.volume_association import getAssociatedScans


class SegmentationController:
    def __init__(self, case: Case, modelPath: Callable[[], str]) -> None:
        self.case = case
        self.problem = ""
        """Why the segment does not follow the points as they are now."""
        self.backupName = ""
        """The name of the segmentation that holds the user's work, which the last result has replaced."""
        self.role = PointRole.EDGE
        """What the next click says."""
        self.written: Contour | None = None
        """The fit that was last put into the segment. A reopened scene has none until a point changes."""
        self._modelPath = modelPath
        self._prepared: tuple[tuple, LandmarkFit | Correction] | None = None
        self._result: Contour | None = None
        self._lastAction: float | None = None
        self._held: PointSet | None = None
        self._reviewByChecksum: dict[str, Review] = {}
        """The review that each shape had when it was replaced, for undo and redo to bring back."""
        self.history = History(Step(case.fit.fitted, case.fit.kept, case.fit.start))

    @property
    def points(self) -> PointSet:
        return self._held or getPlacedPoints(self.case.fit.points)

    @contextmanager
    def cachePoints(self) -> Iterator[None]:
        """Read the points once for a block that cannot change them, since a long list is slow to read."""
        self._held = getPlacedPoints(self.case.fit.points)
        try:
            yield
        finally:
            self._held = None

    @property
    def kept(self) -> list[np.ndarray]:
        """The outlines that hold their slices. They are too many points to go into the list."""
        return [coordinates.fromVoxels(self.case.volume, np.array(outline)) for outline in self.case.fit.kept]

    @kept.setter
    def kept(self, outlines: list[np.ndarray]) -> None:
        volume = self.case.volume
        self.case.fit.kept = [coordinates.toVoxels(volume, outline).round(4).tolist() for outline in outlines]

    @property
    def grid(self) -> sitk.Image:
        return getScanGrid(self.case.volume)

    def getShownContour(self) -> Contour:
        """Return the contour that the views draw."""
        segment = self.case.output.segment
        if segment is None:
            raise InputError(_("There is no contour yet."))
        return (self.result if self.case.output.ownsSegment else None) or readSegmentContour(segment)

    def getUncutCentre(self) -> np.ndarray:
        """Return the centre of the contour as it would be without end points."""
        fitter, points = self._getFitter(), self.points
        uncut = (
            fitter.start
            if isinstance(fitter, Correction)
            else fitter.fit(select_points(points, ~findEndPoints(points)), [])
        )
        return computeCentre(uncut or self.getShownContour(), Slices.from_image(self.grid))

    def startFromShown(self) -> None:
        """Make the shown contour the initial contour of further points."""
        self.case.fit.start = packStart(self.getShownContour(), self.points.positions, self.case.volume)

    @property
    def nextLandmark(self) -> str | None:
        return None if self.case.fit.start else next(iter(self.points.missing_landmarks), None)

    @property
    def result(self) -> Contour | None:
        """The fit that the segment shows, for its guidance."""
        if self._result is None and self.case.output.segment and not self.problem:
            try:
                self._result = self._getFitter().fit(self.points, self.kept)
            except InputError as error:
                self.problem = str(error)
        return self._result

    @property
    def pointsChanged(self) -> bool:
        """Whether the points or the kept slices differ from the current undo step."""
        step = self.history.current
        return step.kept != self.case.fit.kept or not matchStoredPoints(
            self.points, step.points, self.case.volume
        )

    def getOrCreatePointList(self) -> Node:
        case = self.case
        if case.fit.points is None:
            case.fit.points = addPointList(_("{name} points").format(name=self._getTitle()), case.volume)
        case.fit.points.SetDisplayVisibility(True)
        return case.fit.points

    def startPlacing(self) -> Node:
        """Prepare the case's point list for clicks, and return it."""
        points = self.getOrCreatePointList()
        self._lastAction = self._lastAction or time.monotonic()
        if self.case.isManual or self.case.output.segment is None:
            self.refit()
        self.labelNextPoint()
        return points

    def getNextLabel(self, role: PointRole) -> str:
        labels = self.points.labels
        numbers = (int(label) if label.isdecimal() else parse_label(label)[1] or 0 for label in labels)
        number = max([len(labels), *numbers]) + 1
        return str(number) if role is PointRole.EDGE else f"{role} {number}"

    def labelNextPoint(self) -> None:
        """Set the label that the next click gets: a missing landmark's name, or its role and number."""
        segment = self.case.output.segment
        if self.nextLandmark or (self.role is PointRole.ZONE and not (segment and segment.zones)):
            self.role = PointRole.EDGE
        if self.case.fit.points:
            labelNextPoint(self.case.fit.points, self.nextLandmark or self.getNextLabel(self.role))

    def pause(self) -> None:
        """Stop timing the case and let Slicer number further points, when the user turns to something
        else.
        """
        self._lastAction = None
        moveAsideSuperseded(self.case)
        if self.case.fit.points:
            self.case.fit.points.SetControlPointLabelFormat("P-%d")
            if any(parse_label(label)[0] is not PointRole.EDGE for label in self.points.labels):
                # The captions go with the panel, and these must not pass for points on the edge.
                self.case.fit.points.GetDisplayNode().SetPointLabelsVisibility(True)

    def sync(self) -> None:
        """Update the fit and the history after any change to the points or the segment."""
        self.detectEdits()
        if self.pointsChanged:
            self._countTime()
            self.history.record(self._captureStep())
            self.refit()
        self.labelNextPoint()

    def detectEdits(self) -> None:
        """Make a segment that was edited, or not made here, the initial contour of any further points."""
        case = self.case
        if case.fit.points is None and self.history.current.points["labels"]:
            # The list was deleted. What it made stays, and is now the user's.
            case.fit.fitted, case.output.fingerprint = self._captureStep().points, ""
            self._resetHistory()
        segment = case.output.segment
        if segment:
            declareGland(segment)
            storeLesionRoles(segment.node)
        if segment is None:
            if case.output.segmentId:
                case.output.segmentId, case.fit.start, self.kept = "", "", []
                self._resetHistory()
        elif (fingerprint := segment.computeFingerprint(case.volume)) != case.output.fingerprint:
            if tags.CHECKSUM in segment.tags and not segment.isEmpty:
                syncAfterEdit(segment)
                fingerprint = segment.computeFingerprint(case.volume)
            case.output.fingerprint = fingerprint
            case.output.ownsSegment = segment.isEmpty
            if segment.isEmpty:
                case.fit.start, self.kept = "", []
            else:
                self._startFromEdit(readSegmentContour(segment))
            self._resetHistory()

    def applyAutomaticResult(self, result: Contour) -> None:
        """Show the automatic `result`, corrected by the existing points."""
        self.detectEdits()
        self.case.fit.start = packStart(result, np.empty((0, 3)), self.case.volume)
        self.history.record(self._captureStep())
        self._writeResult(result)
        if self.points.labels or self.case.fit.kept:
            self.refit()
        else:
            self.problem = ""

    def preview(self) -> vtk.vtkPolyData | None:
        """Return a fast surface for the points during a drag, or None if they cannot be fitted."""
        try:
            return None if self.case.isManual else self._getFitter().preview(self.points, self.kept)
        except InputError:
            # The point may be on its way through an impossible position. The fit on release reports it.
            return None

    def refit(self, meshManual: bool = False) -> None:
        """Fit the points and write the segment. A manual contour is shown only if `meshManual` is true."""
        case, points, kept = self.case, self.points, self.kept
        self.problem = ""
        try:
            fitter = self._getFitter() if case.fit.start or not points.missing_landmarks else None
            result = fitter.fit(points, kept) if fitter and (meshManual or not case.isManual) else None
            isUsersOwn = case.output.segment is not None and not case.output.ownsSegment
            if result is None:
                self._removeStaleSegment()
            elif not (
                isUsersOwn
                and isinstance(fitter, Correction)
                and not fitter.getActivePoints(points, kept).labels
            ):
                self._writeResult(result)
        except InputError as error:
            self.problem = str(error)
            return
        case.fit.fitted = self._captureStep().points

    def refitLandmarks(self) -> None:
        """Refit after a change to a setting that affects only a fit to landmarks."""
        self.detectEdits()
        if not self.case.fit.start and (self.case.output.segment or self.problem):
            self.refit(meshManual=self.case.output.segment is not None)

    def checkPoints(self) -> None:
        """Raise the error that fitting the points would."""
        self._getFitter().fit(self.points, self.kept)

    def undo(self) -> None:
        self.sync()
        if self.history.canUndo:
            self._restoreStep(self.history.undo())

    def redo(self) -> None:
        self.sync()
        if self.history.canRedo:
            self._restoreStep(self.history.redo())

    def clearPoints(self) -> None:
        if self.case.fit.points:
            self.case.fit.points.RemoveAllControlPoints()
        self.kept = []
        self.sync()

    def chooseOutput(self, segmentation: Node | None) -> None:
        """Work in another segmentation, on its gland if it plainly has one that is not another scan's."""
        if segmentation is self.case.output.segmentation:
            return
        if segmentation:
            requireSameSubject(self.case.volume, segmentation)
        try:
            contour, parts = findGland(segmentation) if segmentation else (None, [])
        except InputError:
            contour, parts = None, []
        others = [case.output.segment for case in Case.getAll() if case.node is not self.case.node]
        isGlandFree = len(parts) == 1 and parts[0] not in others
        if contour and isGlandFree and not getAssociatedScans(segmentation):
            requireSourceScan(segmentation, contour.subject, self.case.volume)
        self.case.output.segmentation = segmentation
        if segmentation:
            segmentation.SetDisplayVisibility(True)
        self.chooseSegment(parts[0].id if isGlandFree else "")

    def adoptLoadedResult(self) -> None:
        """Make a DICOM SEG of ours that was just loaded the contour of its study, if that has none."""
        case = self.case
        for node in getNodesByClass("vtkMRMLSegmentationNode"):
            isOfStudy = node.GetAttribute(AWAITS_CASE) and any(
                isSameStudy(case.volume, s) for s in getAssociatedScans(node)
            )
            if not isOfStudy or case.session or node is case.output.segmentation:
                continue
            if not isSecondarySeries(case.volume):  # An ADC map has the contour only until its T2 is chosen.
                node.RemoveAttribute(AWAITS_CASE)
            holders = [other for other in Case.getAll() if other.output.segmentation is node]
            if (
                case.output.segment is None
                and not self.points.labels
                and not any(h.fit.points for h in holders)
            ):
                for holder in holders:
                    case.details.psaText = case.details.psaText or holder.details.psaText
                    holder.output.segmentation, holder.output.segmentId, holder.details.psaText = None, "", ""
                self.chooseOutput(node)

    def chooseSegment(self, segmentId: str) -> None:
        """Make the segment `segmentId` the case's output. An empty ID stands for a new segment."""
        fit, output = self.case.fit, self.case.output
        shelved = {**fit.keptElsewhere, output.segmentId: fit.kept}
        fit.kept, fit.keptElsewhere = shelved.pop(segmentId, []) if segmentId else [], shelved
        output.segmentId, output.fingerprint, fit.start = segmentId, "", ""
        self._resetHistory()
        self.detectEdits()
        self.case.setVisible(True)

    def _getTitle(self) -> str:
        return " ".join(str(part) for part in (self.case.volume.GetName(), *self.case.session))

    def _getFitter(self) -> LandmarkFit | Correction:
        case = self.case
        state = coordinates.getVolumeState(case.volume)
        key = (state, case.fit.start, case.fit.mesh, getModality(case.volume), self._modelPath())
        if self._prepared is None or self._prepared[0] != key:
            self._prepared = key, prepareFit(case, self._modelPath())
        return self._prepared[1]

    def _writeResult(self, result: Contour) -> None:
        """Write `result` into the case's segment, remembering the replaced shape's review for undo."""
        volume, output = self.case.volume, self.case.output
        if output.segment and output.segment.getTag(tags.CHECKSUM):
            self._reviewByChecksum[output.segment.getTag(tags.CHECKSUM)] = parse_review(output.segment.tags)
        where = output.segmentation or getOutputName(self._getTitle())
        segment, earlier = writeContour(result, volume, where, output.segment, output.ownsSegment)
        if earlier:
            self.backupName = earlier.GetName()
        output.segmentation, output.segmentId = segment.node, segment.id
        output.fingerprint, output.ownsSegment = segment.computeFingerprint(volume), True
        segment.node.SetDisplayVisibility(True)
        segment.setVisible(True)
        self._result = self.written = result

    def _removeStaleSegment(self) -> None:
        """Remove the case's own segment when its points no longer define one."""
        segment = self.case.output.segment
        self._result = self.written = None
        if segment and self.case.output.ownsSegment and not segment.isEmpty:
            self.case.output.segmentId = ""
            segment.remove()

    def _startFromEdit(self, edited: Contour) -> None:
        """Make the manually `edited` contour the start of further corrections, and update the slice marks."""
        fit, volume = self.case.fit, self.case.volume
        fit.start = packStart(edited, restorePoints(fit.fitted, volume).positions, volume)
        self.kept = updateKeptOutlines(self.kept, edited, self.grid)
        if dropped := findOverpaintedEnds(self.points, edited, self.grid):
            wasFitted = matchStoredPoints(self.points, fit.fitted, volume)
            removePoints(fit.points, dropped)
            self._held = None
            if wasFitted:
                fit.fitted = self._captureStep().points

    def _captureStep(self) -> Step:
        return Step(storePoints(self.points, self.case.volume), self.case.fit.kept, self.case.fit.start)

    def _resetHistory(self) -> None:
        """Discard the undo history and the cached fit, which led to a contour that is no longer current."""
        fit = self.case.fit
        self.history = History(Step(fit.fitted, fit.kept, fit.start))
        self._reviewByChecksum = {}
        self._result = self.written = None
        self.problem = self.backupName = ""

    def _restoreStep(self, step: Step) -> None:
        """Return to the undo `step`: its points, its start, and the review that its shape had."""
        self.case.fit.start, self.case.fit.kept = step.start, step.kept
        if self.case.fit.points:
            setPoints(self.case.fit.points, restorePoints(step.points, self.case.volume))
        self.refit()
        segment = self.case.output.segment
        if segment and (review := self._reviewByChecksum.get(segment.getTag(tags.CHECKSUM))):
            writeMetadata(segment, readLocalContour(segment).with_metadata(review=review))
        self.labelNextPoint()

    def _countTime(self) -> None:
        """Add the time since the last action to the case's contouring time."""
        now = time.monotonic()
        if self._lastAction is not None:
            self.case.fit.seconds += now - self._lastAction
        self._lastAction = now
