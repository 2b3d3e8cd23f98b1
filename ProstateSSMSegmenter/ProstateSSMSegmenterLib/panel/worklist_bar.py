"""The one row that an open worklist adds to the main path."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from prostate_ssm.errors import InputError
from prostate_ssm.geometry.slices import Slices
from ProstateSSMSegmenterLib.logic.assignments import StudyAssignments
from ProstateSSMSegmenterLib.logic.cohort_review import CohortReview
from ProstateSSMSegmenterLib.logic.worklist import Worklist
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import scrollTo, showErrorsIn, showText
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.panel.task import Task
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.observers import Observation

_DEBOUNCE_MS = 200
"""A key that was pressed twice must not pass a verdict on a case that has only just appeared."""


class WorklistBar(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "WorklistBar")
        ui = self.ui
        self._tableTask = Task(self._afterTable)
        ui.unseenLayout.addWidget(self._tableTask.widget)
        self._debounceTimer = qt.QTimer(self.widget)
        self._debounceTimer.setSingleShot(True)
        self._debounceTimer.connect("timeout()", self._updateTable)
        self.onClick(ui.acceptButton, self._acceptCase)
        self.onClick(ui.rejectButton, self._reject)
        self.onClick(ui.previousButton, lambda: self.goTo(self._list.getNeighbourIndices(-1)))
        self.onClick(ui.nextButton, lambda: self.goTo(self._list.getNeighbourIndices(1)))

    @property
    def isBusy(self) -> bool:
        return self._debounceTimer.active or self._tableTask.isRunning

    @property
    def _list(self) -> Worklist:
        assert self.context.worklist
        return self.context.worklist

    def getShortcuts(self) -> dict[str, Callable[[], None]]:
        ui = self.ui
        return {
            "C": ui.acceptButton.click,
            "X": ui.rejectButton.click,
            ",": ui.previousButton.click,
            ".": ui.nextButton.click,
        }

    def scrollIntoView(self) -> None:
        scrollTo(self.ui.row)

    def stepSlice(self, step: int) -> None:
        if self.context.case:
            slices = Slices.from_image(self.work.grid)
            views.offsetSlices(step * (slices.thickness_mm or 1.0) * slices.normal)

    def getObservations(self) -> Iterator[Observation]:
        if isinstance(self.context.worklist, CohortReview):
            yield slicer.mrmlScene, slicer.vtkMRMLScene.StartCloseEvent, self.cleanup

    def cleanup(self) -> None:
        with showErrorsIn(self.ui.errorLabel):
            try:
                if self.context.worklist:
                    self._list.saveBeforeClose()
            finally:
                self._closeWorklist(unload=False)

    def begin(self, worklist: Worklist, resume: Callable[[], None]) -> None:
        """Close any open worklist, make `worklist` the current one, and call `resume` to open a case."""
        self.end()
        self.context.worklist = worklist
        self._navigate(resume)

    def end(self) -> None:
        """Save and close the list.

        If the case cannot be saved, the user may close anyway, and it stays in the scene.
        """
        if not self.context.worklist:
            return
        self._finishEditing()
        try:
            self._list.saveBeforeClose()
        except InputError as error:
            question = _("{cause}\n\nClose the list anyway? The case stays in the scene, for you to export.")
            if not slicer.util.confirmOkCancelDisplay(question.format(cause=error)):
                raise
            self._closeWorklist(unload=False)
        else:
            self._closeWorklist(unload=True)

    def goTo(self, indices: Sequence[int]) -> None:
        if reason := self.getNavigationDisabledReason():
            raise InputError(reason)
        self._navigate(partial(self._list.goTo, indices, self.context.reviewer))

    def refresh(self) -> None:
        ui, worklist = self.ui, self.context.worklist
        ui.row.visible = worklist is not None
        self.widget.visible = bool(worklist or ui.errorLabel.text or ui.tableLabel.text)
        showText(ui.problemLabel, worklist.problem if worklist else "")
        showText(ui.remarkLabel, worklist.notice if worklist else "")
        stuck = self.getNavigationDisabledReason()
        isCohort = isinstance(worklist, CohortReview)
        isCheckedOut = isinstance(worklist, CohortReview) and worklist.isCheckedOut
        self.setEnabledWithReason(
            ui.rejectButton, stuck or ("" if isCheckedOut else _("No case of a cohort is open."))
        )
        self.setEnabledWithReason(ui.acceptButton, stuck or self._getAcceptDisabledReason())
        for button, step in ((ui.previousButton, -1), (ui.nextButton, 1)):
            self.setEnabledWithReason(
                button, stuck or ("" if self._list.getNeighbourIndices(step) else _("The list ends here."))
            )
        ui.rejectButton.visible = isCohort
        ui.acceptButton.text = _("Accept") if isCohort else _("Save")
        if worklist:
            _name, state, *rest = worklist.getRow(worklist.currentIndex)
            said = state if isCohort else _("{}, repeat {}").format(*rest)
            ui.placeLabel.text = ui.placeLabel.toolTip = (
                f"{worklist.currentIndex + 1}/{worklist.size}: {said}"
            )

    def getNavigationDisabledReason(self) -> str:
        if self.context.worklist is None:
            return _("No list is open.")
        isBlinded = isinstance(self.context.worklist, CohortReview) and self.context.settings.blinded
        return _("Not in blinded mode.") if isBlinded else ""

    def _getAcceptDisabledReason(self) -> str:
        worklist, case = self._list, self.context.case
        if isinstance(worklist, StudyAssignments) and worklist.isDone:
            return _("This row is done.")
        isFree = isinstance(worklist, StudyAssignments) and not worklist.namesScan
        if case and not isFree and case.volume is not worklist.volume:
            return _("The scan chosen below is not this case's.")
        if case and case.isManual:
            return _("Place the apex, base and posterior first.") if self.work.nextLandmark else ""
        return self.getNoContourReason()

    def _acceptCase(self) -> None:
        if self._debounceTimer.active:
            return
        reviewer = self.context.requireReviewer() if isinstance(self._list, CohortReview) else ""
        self._finishEditing()
        if not self.work.case.isManual:
            self.requireCurrentSegment()
        self._navigate(partial(self._list.accept, self.work, reviewer))

    def _reject(self) -> None:
        if isinstance(self._list, CohortReview) and not self._debounceTimer.active:
            self._navigate(partial(self._list.reject, self.context.requireReviewer()))

    def _finishEditing(self) -> None:
        self.context.stopPlacing()
        if self.context.case:
            self.work.sync()

    def _navigate(self, move: Callable[[], None]) -> None:
        """Call `move` to change the case with rendering paused, and ignore a repeated click."""
        self._finishEditing()
        try:
            with slicer.util.RenderBlocker():  # Or the views would be drawn at each of many steps.
                move()
                self.context.afterAction()
            self.widget.setFocus()  # Out of any field that would take the next key.
        finally:
            self.scrollIntoView()
            self._debounceTimer.start(_DEBOUNCE_MS)

    def _updateTable(self) -> None:
        """Update cohort.csv in a thread after the next case is shown, since a long table is slow to write."""
        review = self.context.worklist
        if isinstance(review, CohortReview) and review.isTableStale:
            review.isTableStale = False
            self._tableTask.start(
                lambda progress: review.cohort.update_table(), partial(self._applyTable, review)
            )

    def _applyTable(self, review: CohortReview, warnings: list[str]) -> None:
        """Take the current case's PSA from the updated table, and show the table's `warnings`."""
        review.syncPsaFromTable()
        showText(self.ui.tableLabel, "\n".join(warnings))

    def _afterTable(self, finish: Callable[..., None], *arguments: object) -> None:
        """Call `finish` after an update of cohort.csv, and mark the table stale if it shows a problem."""
        showText(self.ui.tableLabel, "")
        with showErrorsIn(self.ui.tableLabel):
            finish(*arguments)
        if isinstance(self.context.worklist, CohortReview) and self.ui.tableLabel.text:
            self.context.worklist.isTableStale = True
        self.context.scheduleRefresh()

    def _closeWorklist(self, unload: bool) -> None:
        worklist, self.context.worklist = self.context.worklist, None
        self._tableTask.cancel()
        if worklist:
            worklist.close(unload)
        if isinstance(worklist, CohortReview):
            self._afterTable(lambda: self._applyTable(worklist, worklist.cohort.update_table()))
