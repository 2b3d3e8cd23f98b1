"""Starting or opening a cohort, its list and note, and what comes of the review."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from prostate_ssm.cohort.summary import PAGE_NAME
from prostate_ssm.cohort.table import WARNING_PREFIX
from prostate_ssm.cohort.worklist import OlderCohortError
from prostate_ssm.core.model import DEFAULT_METHOD
from prostate_ssm.errors import InputError
from prostate_ssm.io.formats import SEG
from prostate_ssm.io.paths import get_stem
from ProstateSSMSegmenterLib.logic.assignments import StudyAssignments
from ProstateSSMSegmenterLib.logic.cohort_review import CohortReview
from ProstateSSMSegmenterLib.logic.command import PROBLEM_PREFIX, Command
from ProstateSSMSegmenterLib.logic.models import getMethod
from ProstateSSMSegmenterLib.logic.study import resolveListPath
from ProstateSSMSegmenterLib.logic.worklist import Worklist
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.export_options import chooseDirectory
from ProstateSSMSegmenterLib.panel.form import (
    Widget,
    cleanTypedPath,
    focusField,
    openPage,
    requireAbsolutePath,
    setEditText,
    setHeadings,
    showText,
)
from ProstateSSMSegmenterLib.panel.section import WorkingSection
from ProstateSSMSegmenterLib.panel.worklist_bar import WorklistBar

_LAST_COHORT = "ProstateSSMSegmenter/LastCohort"


class WorklistSection(WorkingSection):
    def __init__(self, context: PanelContext, bar: WorklistBar, chosenFormat: Callable[[], str]) -> None:
        super().__init__(context, "Worklist")
        ui, self._bar, self._getExportFormat = self.ui, bar, chosenFormat
        self._table = LongTable(ui.table)
        ui.resultsEdit.text = self._lastCohort
        ui.scansEdit.connect("textChanged(QString)", lambda text: self._clearResultsField())
        for edit, browse in ((ui.scansEdit, ui.scansBrowse), (ui.resultsEdit, ui.resultsBrowse)):
            self.onClick(browse, partial(self._browse, edit))
        self.onClick(ui.segmentButton, self._segmentCohort)
        self.onClick(ui.openButton, self._openCohort)
        self.connectAction(ui.resultsEdit, "returnPressed()", self._openCohort)
        self.connectAction(ui.closeButton, "clicked()", bar.end)
        self.connectAction(
            ui.noteEdit, "textEdited(QString)", lambda note: setattr(self._review, "note", note)
        )
        ui.table.connect("cellClicked(int,int)", lambda row, column: bar.runUserAction(self._openRow, row))
        ui.noteEdit.connect("returnPressed()", bar.scrollIntoView)
        self.onClick(ui.exportButton, self._exportAccepted)
        self.onClick(ui.summaryButton, self._summarise)

    def leaveCase(self) -> None:
        """The work on a cohort goes on."""

    def clearMessages(self) -> None:
        """Those of work on the cohort outlast the current case."""
        if not self.context.isRefreshing:
            super().clearMessages()

    def refresh(self) -> None:
        ui, worklist = self.ui, self.context.worklist
        review = worklist if isinstance(worklist, CohortReview) else None
        busy = _("Wait for the work to end, or cancel it.") if self.task.isRunning else ""
        for button in (ui.segmentButton, ui.openButton):
            self.setEnabledWithReason(
                button, busy or (_("Not in blinded mode.") if self.context.settings.blinded else "")
            )
        for button in (ui.exportButton, ui.summaryButton):
            self.setEnabledWithReason(button, busy or self._bar.getNavigationDisabledReason())
        ui.startWidget.visible, ui.listWidget.visible = worklist is None, worklist is not None
        for widget in (ui.noteEdit, ui.exportButton, ui.summaryButton):
            widget.visible = review is not None
        setEditText(ui.noteEdit, review.note if review else "")
        ui.tallyLabel.text = worklist.progressText if worklist else ""
        ui.table.visible = not self._bar.getNavigationDisabledReason()
        self._table.show(worklist)

    def focusNextField(self) -> None:
        """Focus the note of the current cohort case or, with no list open, the field for the results
        directory.
        """
        if self.context.worklist is None:
            focusField(self.ui.resultsEdit)
        elif isinstance(self.context.worklist, CohortReview):
            focusField(self.ui.noteEdit)
            self.ui.noteEdit.end(False)  # What is typed adds to the note.

    def openAssignments(self) -> None:
        settings = self.context.settings
        assignments = StudyAssignments(resolveListPath(cleanTypedPath(settings.studyPath)), settings.observer)
        self._bar.begin(assignments, assignments.resume)

    @property
    def _review(self) -> CohortReview:
        assert isinstance(self.context.worklist, CohortReview)
        return self.context.worklist

    @property
    def _lastCohort(self) -> str:
        """In Slicer's own settings, since it must outlast a crash."""
        return slicer.app.userSettings().value(_LAST_COHORT) or ""

    def _storeLastCohort(self, results: Path) -> None:
        self.ui.resultsEdit.text = str(results)
        slicer.app.userSettings().setValue(_LAST_COHORT, str(results))
        slicer.app.userSettings().sync()

    def _clearResultsField(self) -> None:
        """Clear the last cohort's directory, so that other scans join it only if the user names it again."""
        if self.ui.resultsEdit.text == self._lastCohort:
            self.ui.resultsEdit.text = ""

    def _browse(self, edit: Widget) -> None:
        edit.text = qt.QFileDialog.getExistingDirectory(self.widget, edit.toolTip, edit.text) or edit.text

    def _openRow(self, row: int) -> None:
        if self.context.worklist and (
            row != self.context.worklist.currentIndex or not self.context.worklist.volume
        ):
            self._bar.goTo([row])

    def _getModelOptions(self) -> list[str | Path]:
        path = self.context.settings.modelPath
        return ["--model", Path(path).expanduser().resolve()] if path else []

    def _segmentCohort(self) -> None:
        """Run the `segment` command on the chosen scans in a subprocess, then offer to review the results."""
        ui, settings = self.ui, self.context.settings
        scans = requireAbsolutePath(ui.scansEdit.text, _("the folder or list of scans"))
        if not scans.exists():
            raise InputError(_("There is nothing at {path}.").format(path=scans))
        defaultDirectory = scans.parent / f"{scans.name if scans.is_dir() else get_stem(scans)}-results"
        results = self._getResultsDirectory() if ui.resultsEdit.text.strip() else defaultDirectory
        if (method := getMethod(settings)) != DEFAULT_METHOD:
            packages.ensureInstalled(packages.LEARNING)
        options = [
            "--method",
            method,
            *self._getModelOptions(),
            *["--zones"] * settings.zones,
            "--no-pictures",
        ]
        self._storeLastCohort(results)
        self.widget.setFocus()  # Or the disabled button would pass the keys on to a field.
        command = Command("segment", scans, "-o", f"{results}/", *options)
        self.task.follow(command, partial(self._offerResults, results))

    def _offerResults(self, results: Path, printed: list[str]) -> None:
        """Open `results` after a long run, or only announce them if the user is working on another scan."""
        news = [line for line in printed if line.startswith("Passed over")]
        if self.context.case or self.context.settings.blinded:
            news.append(_("The results are ready: press Open."))
        else:
            self._beginReview(results)
        self._showMessages(news, printed)

    def _getResultsDirectory(self) -> Path:
        return requireAbsolutePath(self.ui.resultsEdit.text, _("the folder of results"))

    def _openCohort(self) -> None:
        if not self.ui.openButton.enabled:
            raise InputError(self.ui.openButton.toolTip)
        results = self._getResultsDirectory()
        try:
            self._beginReview(results)
        except OlderCohortError:
            self.task.follow(
                Command("review", results, *self._getModelOptions()), partial(self._offerResults, results)
            )

    def _beginReview(self, results: Path) -> None:
        review = CohortReview(results)
        self._storeLastCohort(review.cohort.directory)
        self.context.settings.trainingCases = self.context.settings.trainingCases or str(
            review.cohort.directory
        )
        self._bar.begin(review, partial(review.resume, self.context.reviewer))

    def _exportAccepted(self) -> None:
        """Export the accepted cases into a new directory, in a subprocess."""
        settings, format = self.context.settings, self._getExportFormat()
        if not settings.exportFolder.strip() and not chooseDirectory(self):
            return
        if format == SEG:
            packages.ensureInstalled(packages.DICOM_SEG)
        parent = requireAbsolutePath(settings.exportFolder, _("the folder under Export options"))
        name = f"{self._review.cohort.directory.name}-accepted"
        candidates = (parent / (f"{name}-{number}" if number > 1 else name) for number in count(1))
        options = [
            f"--export={next(candidate for candidate in candidates if not candidate.exists())}",
            f"--format={format}",
        ]
        options += [f"--type={settings.structureKind}", f"--name={settings.structureName.strip()}"]
        self._runReviewCommand(
            options,
            lambda printed: self._showMessages([p for p in printed if p.startswith("Exported")], printed),
        )

    def _summarise(self) -> None:
        page = self._review.cohort.directory / PAGE_NAME
        self._runReviewCommand([], lambda printed: openPage(page))

    def _runReviewCommand(self, options: list[str], done: Callable[[list[str]], None]) -> None:
        self._review.saveBeforeClose()
        self.task.follow(Command("review", self._review.cohort.directory, *options), done)

    def _showMessages(self, news: list[str], printed: list[str]) -> None:
        news += [line for line in printed if line.startswith(WARNING_PREFIX)][:3]
        problems = [line.removeprefix(PROBLEM_PREFIX) for line in printed if line.startswith(PROBLEM_PREFIX)]
        if problems:
            news += [_("Cases with a problem: {count}.").format(count=len(problems)), *problems[:3]]
        showText(self.ui.noticeLabel, "\n".join(news))


_ROWS_IN_VIEW = 8


class LongTable:
    def __init__(self, table: Widget) -> None:
        self._table = table
        self._list: Worklist | None = None
        self._currentIndex = -1
        self._shown: dict[int, list[str]] = {}
        table.verticalScrollBar().connect("valueChanged(int)", lambda top: self._fillVisibleRows())

    def show(self, worklist: Worklist | None) -> None:
        table = self._table
        if worklist is not self._list:
            self._list, self._currentIndex, self._shown = worklist, -1, {}
            table.rowCount = 0
            if worklist:
                setHeadings(table, worklist.headings, _ROWS_IN_VIEW)
        if worklist:
            table.rowCount = worklist.size
            if worklist.currentIndex != self._currentIndex or table.currentRow() != worklist.currentIndex:
                self._currentIndex = worklist.currentIndex
                table.setCurrentCell(worklist.currentIndex, 0)
            self._fillVisibleRows()

    def _fillVisibleRows(self) -> None:
        if not (worklist := self._list):
            return
        top = self._table.verticalScrollBar().value
        for row in range(top, min(top + _ROWS_IN_VIEW + 1, worklist.size)):
            if (cells := worklist.getRow(row)) != self._shown.get(row):
                self._shown[row] = cells
                for column, text in enumerate(cells):
                    self._table.setItem(row, column, qt.QTableWidgetItem(text))
