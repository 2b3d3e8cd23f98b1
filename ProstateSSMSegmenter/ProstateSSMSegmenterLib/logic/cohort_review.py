"""A cohort's cases in the scene, one after another. The engine keeps the review."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from slicer.i18n import tr as _

from prostate_ssm.cohort import worklist
from prostate_ssm.cohort.case_io import OpenedCase
from prostate_ssm.cohort.psa import get_psa
from prostate_ssm.cohort.record import ACCEPTED, CORRECTED, REJECTED, Record
from prostate_ssm.cohort.store import CaseLockedError
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.point_labels import PointRole
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.fitting.corrections import select_points
from prostate_ssm.geometry.landmarks import PointSet
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.logic.exporting import collectSegmentation
from ProstateSSMSegmenterLib.logic.fitting import appendKeptOutlines, findPointsWithRole, updateKeptOutlines
from ProstateSSMSegmenterLib.logic.history import storePoints
from ProstateSSMSegmenterLib.logic.reviewing import setSigned
from ProstateSSMSegmenterLib.logic.scan_files import createImageTransform, linkToSeries
from ProstateSSMSegmenterLib.logic.start import packStart, unpackStart
from ProstateSSMSegmenterLib.logic.worklist import Worklist
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.points import getPlacedPoints, setPoints
from ProstateSSMSegmenterLib.scene.scans import setWindowFromRegion
from ProstateSSMSegmenterLib.scene.segment_reading import readLocalContour
from ProstateSSMSegmenterLib.scene.segment_writing import addStructure
from ProstateSSMSegmenterLib.scene.segments import Segment, getSegments


class CohortReview(Worklist):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.cohort = worklist.Worklist(directory)
        self.note = ""
        self.isTableStale = True
        self._image: sitk.Image | None = None
        self.isCheckedOut = False
        self._savedSegments: list[tuple] = []
        self._savedPsa = ""
        self._savedPoints: object = None

    @property
    def record(self) -> Record:
        return self.cohort.records[self.currentIndex]

    @property
    def size(self) -> int:
        return len(self.cohort.records)

    @property
    def headings(self) -> list[str]:
        return [_("Case"), _("State"), _("mL"), _("Flags"), _("Exp. Dice")]

    @property
    def progressText(self) -> str:
        counts = Counter(record.verdict for record in self.cohort.records)
        return _("{} accepted, {} corrected, {} rejected, {} to do.").format(
            *(counts[verdict] for verdict in (ACCEPTED, CORRECTED, REJECTED, ""))
        )

    def getRow(self, index: int) -> list[str]:
        """Return the table cells of case `index`: name, verdict, volume, flags and expected Dice."""
        record = self.cohort.records[index]
        verdicts = {ACCEPTED: _("accepted"), CORRECTED: _("corrected"), REJECTED: _("rejected")}
        unreviewed = _("failed") if record.error else _("edited") if record.edits else _("to do")
        return [
            record.case,
            verdicts.get(record.verdict, unreviewed),
            "" if record.volume_ml is None else f"{record.volume_ml:.2f}",
            record.flags,
            "" if record.expected_dice is None else f"{record.expected_dice:.2f}",
        ]

    def getNeighbourIndices(self, step: int) -> Sequence[int]:
        return range(self.currentIndex + step, self.size if step > 0 else -1, step)

    def resume(self, reviewer: str) -> None:
        """Open the first unreviewed case from where the cohort was last left."""
        start = self.cohort.resume_index
        self._openFirstAvailable(
            self.cohort.get_unreviewed_indices(start) or [start], reviewer, skipsReviewed=True
        )

    def goTo(self, indices: Sequence[int], reviewer: str) -> None:
        """Save the current case, and open the first available one of `indices`."""
        self._saveChanges()
        self._openFirstAvailable(indices, reviewer)

    def accept(self, work: SegmentationController, reviewer: str) -> None:
        """Sign all of the case's structures as `reviewer`, save it, and open the next unreviewed case."""
        segment = work.case.output.segment
        assert segment
        for reviewed in (segment, *_getAdditionalSegments(segment)):
            signed = readLocalContour(reviewed).review.signed
            if not (signed and signed.name.split() == reviewer.split()):
                setSigned(reviewed, reviewer)
        self._saveChanges()
        self._openNextUnreviewed(reviewer)

    def reject(self, reviewer: str) -> None:
        """Save the case as rejected by `reviewer`, withdraw its sign-offs, and open the next unreviewed
        one.
        """
        self._saveChanges(rejectedBy=reviewer)
        if (case := self._case) and case.output.segment and not case.output.segment.isEmpty:
            for reviewed in (case.output.segment, *_getAdditionalSegments(case.output.segment)):
                setSigned(reviewed, None)
            self._savedSegments = self._getSegmentState()
        self._openNextUnreviewed(reviewer)

    def saveBeforeClose(self) -> None:
        self._saveChanges()

    def close(self, unload: bool) -> None:
        """Release the case's lock, and remove its scan from the scene if `unload`."""
        self.cohort.release()
        if unload:
            self._unload()

    def syncPsaFromTable(self) -> None:
        """Show a PSA that was found in the table, unless the user is typing one."""
        if (case := self._case) and case.details.psaText == self._savedPsa:
            case.details.psaText = self._savedPsa = self.record.psa_text

    @property
    def _case(self) -> Case | None:
        return Case.find(self.volume) if self.volume else None

    def _getSegmentState(self) -> list[tuple]:
        """Return a value that changes with anything that is saved of the segments."""
        node = (case := self._case) and case.output.segmentation
        segments = getSegments(node) if node else []
        return [
            (segment, segment.name, segment.computeFingerprint(self.volume), segment.tags)
            for segment in segments
        ]

    def _getPointState(self) -> object:
        """Return a value that changes with the points and kept slices, and not when the scan is moved."""
        if not (case := self._case):
            return None
        stored = storePoints(getPlacedPoints(case.fit.points), case.volume)
        return stored["labels"], np.round(stored["indices"], 3).tolist(), case.fit.kept

    def _saveChanges(self, rejectedBy: str | None = None) -> None:
        """Save what has changed in the current case: structures, points, PSA, note and rejection."""
        if not self.isCheckedOut:
            return
        case, segments = self._case, self._getSegmentState()
        psa = case.details.psaText if case and case.details.psaText != self._savedPsa else None
        segmentation = None
        segment = case.output.segment if case else None
        if case and segment and not segment.isEmpty and segments != self._savedSegments:
            transformToImage = createImageTransform(case.volume, self._image)
            collected = collectSegmentation(
                segment, _getAdditionalSegments(segment), case.volume, case.fit.points
            )
            # The scene's scan may have been turned since it was read, which changes its digest.
            segmentation = collected.map_structures(
                lambda contour: transformToImage(contour).with_metadata(subject=Subject())
            )
        points, pointState = None, self._getPointState()
        if case and pointState != self._savedPoints:
            collectedPoints = Contour(collectPoints(SegmentationController(case, modelPath=lambda: "")))
            points = createImageTransform(case.volume, self._image)(collectedPoints).shape
        isNoteChanged = self.note.strip() != self.record.note
        if not (segmentation or points or rejectedBy or psa is not None or isNoteChanged):
            return
        try:
            self.cohort.save(segmentation, points=points, note=self.note, psa=psa, rejected_by=rejectedBy)
        except (InputError, OSError) as error:
            raise InputError(
                _("The case was not saved, and is still open. {cause}").format(cause=error)
            ) from error
        self._savedSegments, self._savedPoints, self.isTableStale = segments, pointState, True
        self._savedPsa = self._savedPsa if psa is None else psa

    def _openNextUnreviewed(self, reviewer: str) -> None:
        if indices := self.cohort.get_unreviewed_indices(self.currentIndex + 1):
            self._openFirstAvailable(indices, reviewer, skipsReviewed=True)
        else:
            self.notice = _("Every case has been reviewed.")

    def _openFirstAvailable(self, indices: Sequence[int], reviewer: str, skipsReviewed: bool = False) -> None:
        """Check out and load the first case of `indices` that no other reviewer has locked."""
        taken, refusals = None, []
        for index in indices:
            try:
                record = self.cohort.check_out_case(index, reviewer)
            except CaseLockedError as error:
                refusals.append(str(error))
                continue
            # Its claim has replaced the last one, so from here on the last case must not be saved.
            self._unload()
            taken, self.currentIndex, self.note, self.isCheckedOut = index, index, record.note, True
            if not (skipsReviewed and record.verdict):
                break
        self.notice = " ".join(refusals[:3])
        if taken is not None:
            try:
                self._loadCase(self.cohort.read_case())
            except (InputError, OSError) as error:
                self._unload()
                self.problem = str(error)

    def _loadCase(self, opened: OpenedCase) -> None:
        """Add the case's scan, structures and saved points to the scene."""
        record, contour, self._image = self.record, opened.contour, opened.image
        volume = self._addScan(opened.image, record.case)
        case = Case.getOrCreate(volume)
        if opened.is_dicom:
            linkToSeries(volume, opened.source, opened.image)
        case.details.psaText = self._savedPsa = record.psa_text
        work = SegmentationController(case, modelPath=lambda: "")
        if contour and opened.segmentation:
            case.details.chosenModality = contour.modality or ""
            work.applyAutomaticResult(contour)
            for other in opened.segmentation.additional_structures:
                addStructure(case.output.segmentation, other)
            views.centreOn(contour.points, volume)
            setWindowFromRegion(volume, contour.points)
        elif record.error:
            self.notice = f"{self.notice} {record.error}".strip()
        self.notice = f"{self.notice} {get_psa(record)[1]}".strip()
        if opened.points:
            restoreSavedPoints(work, opened.points)
        self._savedSegments, self._savedPoints = self._getSegmentState(), self._getPointState()


def _getAdditionalSegments(gland: Segment) -> list[Segment]:
    own = [gland, *gland.zones.values()]
    return [segment for segment in getSegments(gland.node) if segment not in own and not segment.isEmpty]


def collectPoints(work: SegmentationController) -> PointSet:
    """Return the placed points and the outlines of the kept slices, in world coordinates."""
    return appendKeptOutlines(work.points, work.kept)


def restoreSavedPoints(work: SegmentationController, points: PointSet) -> None:
    """Put `points` into the case. Its contour already reflects them, and is not fitted again."""
    isKept, labels = findPointsWithRole(points, PointRole.KEEP), np.array(points.labels)
    placed = select_points(points, ~isKept)
    if placed.labels:
        setPoints(work.getOrCreatePointList(), placed)
    if work.case.output.segment:
        outlines = [points.positions[labels == label] for label in dict.fromkeys(labels[isKept])]
        start = unpackStart(work.case.fit.start, work.case.volume)[0]
        work.kept = updateKeptOutlines(outlines, start, work.grid)
        work.case.fit.start = packStart(start, placed.positions, work.case.volume)
        work.case.fit.fitted = storePoints(placed, work.case.volume)
