"""An observer's rows of a planned study, one after another and blinded."""

from collections.abc import Sequence
from pathlib import Path

from slicer.i18n import tr as _

from prostate_ssm.core.acquisition import ACQUISITION_TAGS
from prostate_ssm.core.provenance import Modality
from prostate_ssm.errors import InputError
from prostate_ssm.study.collecting.assignments import read_assignments
from ProstateSSMSegmenterLib.logic.automatic import readScanImage
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.logic.study import getObserverContour
from ProstateSSMSegmenterLib.logic.worklist import Worklist
from ProstateSSMSegmenterLib.scene.case import Case, getModality
from ProstateSSMSegmenterLib.scene.settings import Settings


class StudyAssignments(Worklist):
    def __init__(self, path: Path, observer: str) -> None:
        super().__init__()
        self._work = read_assignments(path, observer)
        self._modality = Modality.MRI
        if self._work.next is None:
            raise InputError(_("All the rows of {observer} are done.").format(observer=observer))

    @property
    def size(self) -> int:
        return len(self._work.rows)

    @property
    def headings(self) -> list[str]:
        return [_("Case"), _("State"), _("Protocol"), _("Repeat")]

    @property
    def progressText(self) -> str:
        return _("{} done, {} to do.").format(self._work.done, self.size - self._work.done)

    @property
    def isDone(self) -> bool:
        """Of the current row."""
        return bool(self._work.rows[self.currentIndex].file)

    @property
    def namesScan(self) -> bool:
        """Whether the current row gives a scan file to load."""
        return self._work.rows[self.currentIndex].scan is not None

    def getRow(self, index: int) -> list[str]:
        row = self._work.rows[index]
        return [row.case, _("done") if row.file else _("to do"), str(row.method), str(row.repeat)]

    def getNeighbourIndices(self, step: int) -> Sequence[int]:
        """Return the unfinished rows after the current one if `step` is 1, or before it if -1."""
        return self._filterUnfinished(range(self.currentIndex + step, self.size if step > 0 else -1, step))

    def resume(self) -> None:
        """Open the first unfinished row."""
        self._openRow(self._filterUnfinished(range(self.size))[0])

    def goTo(self, indices: Sequence[int], reviewer: str) -> None:
        """Open the first unfinished row of `indices`. Raise if that would discard unsaved points."""
        if not (indices := self._filterUnfinished(indices)):
            raise InputError(_("That row is done, and a contour in the study is never shown or replaced."))
        if self._hasWork():
            # Saving is final, so it is never done in passing.
            raise InputError(_("Save this contour first, or clear its points."))
        self._openRow(indices[0])

    def accept(self, work: SegmentationController, reviewer: str) -> None:
        """Save the current row's contour, and open the next unfinished row. `reviewer` is ignored."""
        row, case = self._work.rows[self.currentIndex], work.case
        count = len(work.points.labels) or None
        self._work = self._work.save(
            row, getObserverContour(work), readScanImage(case.volume), count, case.fit.seconds
        )
        self.currentIndex = min(self.currentIndex, self.size - 1)  # The list may have lost rows meanwhile.
        if indices := self._filterUnfinished(
            [*range(self.currentIndex, self.size), *range(self.currentIndex)]
        ):
            self._openRow(indices[0])
        else:
            self._unload()
            self.notice = _("All your rows are done.")

    def saveBeforeClose(self) -> None:
        """Do nothing: a contour enters a study only when the observer saves it."""

    def close(self, unload: bool) -> None:
        if unload and not self._hasWork():
            self._unload()

    def _filterUnfinished(self, indices: Sequence[int]) -> list[int]:
        return [index for index in indices if not self._work.rows[index].file]

    def _hasWork(self) -> bool:
        """Return whether any point is placed on the current scan."""
        cases = (case for case in Case.getAll() if self.volume and case.volume is self.volume)
        return any(case.fit.points and case.fit.points.GetNumberOfDefinedControlPoints() for case in cases)

    def _openRow(self, index: int) -> None:
        """Unload the current scan, enter blinded mode as the observer of row `index`, and load its scan."""
        self._modality = getModality(self.volume) if self.volume else self._modality
        self._unload()
        self.currentIndex, self.notice, row = index, "", self._work.rows[index]
        Settings.fromScene().update(
            {"blinded": True, "observer": row.observer, "protocol": str(row.method), "repeat": row.repeat}
        )
        try:
            image = self._work.read_scan(row, self._modality)
        except (InputError, OSError) as error:
            self.problem = str(error)
            return
        key = ACQUISITION_TAGS["Modality"]
        stated = image.GetMetaData(key).strip() if image.HasMetaDataKey(key) else ""
        # Where no header says so, it is of the kind that the observer chose for the last scan.
        modality = {"MR": Modality.MRI, "US": Modality.TRUS}.get(stated, self._modality)
        Case.getOrCreate(self._addScan(image, row.case)).details.chosenModality = modality
