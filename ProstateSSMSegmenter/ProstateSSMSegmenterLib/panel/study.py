"""Blinded contouring, saving into an observer study, and the study's report."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.logic import study
from ProstateSSMSegmenterLib.logic.assignments import StudyAssignments
from ProstateSSMSegmenterLib.logic.command import PROBLEM_PREFIX
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import cleanTypedPath, openPage, setEditText, showText
from ProstateSSMSegmenterLib.panel.section import WorkingSection
from ProstateSSMSegmenterLib.scene import visibility
from ProstateSSMSegmenterLib.scene.observers import Observation

_PROTOCOLS = ("manual", "semi-automatic")


class StudySection(WorkingSection):
    def __init__(self, context: PanelContext, openAssignments: Callable[[], None]) -> None:
        super().__init__(context, "Study")
        ui = self.ui
        self.onSetting(ui.observerEdit, "textEdited(QString)", "observer")
        self.onSetting(ui.repeatSpin, "valueChanged(int)", "repeat")
        self.connectAction(
            ui.protocolCombo,
            "activated(int)",
            lambda row: setattr(context.settings, "protocol", _PROTOCOLS[row]),
        )
        self.connectAction(ui.blindedButton, "clicked(bool)", self._setBlinded)
        self.onClick(ui.softButton, partial(self._mesh, "soft"))
        self.onClick(ui.strictButton, partial(self._mesh, "strict"))
        self.onSetting(ui.studyEdit, "textEdited(QString)", "studyPath")
        self.onClick(ui.studyBrowse, self._browseForList)
        self.connectAction(ui.caseEdit, "textEdited(QString)", self._nameCase)
        self.onClick(ui.assignmentsButton, openAssignments)
        self.onClick(ui.saveButton, self._saveContour)
        self.onClick(ui.runButton, self._startAnalysis)
        self.onClick(ui.reportButton, lambda: openPage(study.getReportPath(self._getListPath())))

    def getObservations(self) -> Iterator[Observation]:
        """A contour that is switched on while the observer is blinded is hidden again at once."""
        case = self.context.case
        for node in visibility.getContourNodes() if case and case.session else ():
            if case and node not in (case.fit.points, case.output.segmentation):
                yield node, node.DisplayModifiedEvent, self.context.scheduleRefresh

    def leaveCase(self) -> None:
        """The analysis goes on."""

    def refresh(self) -> None:
        ui, case, settings = self.ui, self.context.case, self.context.settings
        setEditText(ui.observerEdit, settings.observer)
        setEditText(ui.studyEdit, settings.studyPath)
        setEditText(ui.caseEdit, study.getCaseName(case.volume) if case else "")
        isAssigned = isinstance(self.context.worklist, StudyAssignments)
        assigned = _("The plan sets this. Close it under Worklist to work freely.") if isAssigned else ""
        for widget in (ui.observerEdit, ui.repeatSpin, ui.protocolCombo, ui.studyEdit, ui.studyBrowse):
            self.setEnabledWithReason(widget, assigned)
        self.setEnabledWithReason(ui.caseEdit, assigned or self.getNoScanReason())
        ui.repeatSpin.value = settings.repeat
        ui.protocolCombo.currentIndex = _PROTOCOLS.index(settings.protocol)
        ui.blindedButton.checked = settings.blinded
        ui.blindedButton.text = _("Leave blinded mode") if settings.blinded else _("Start blinded mode")
        noObserver = "" if settings.observer.strip() else _("Enter the observer's name.")
        self.setEnabledWithReason(
            ui.blindedButton, assigned or ("" if settings.blinded else noObserver), ui.blindedReason
        )

        ui.meshWidget.visible = bool(case and case.isManual)
        noLandmarks = (
            _("Place the apex, base and posterior first.") if case and self.work.nextLandmark else ""
        )
        for button in (ui.softButton, ui.strictButton):
            self.setEnabledWithReason(button, noLandmarks)

        noList = "" if cleanTypedPath(settings.studyPath) else _("Choose or name the study list.")
        noContour = noLandmarks if case and case.isManual else self.getNoContourReason()
        problem = self.work.problem if case else ""
        atTop = _("Save with the button at the top.") if isAssigned else ""
        self.setEnabledWithReason(ui.saveButton, atTop or noList or noContour or problem, ui.saveReason)
        self.setEnabledWithReason(ui.assignmentsButton, assigned or noList or noObserver)
        notBlinded = _("Not in blinded mode.") if settings.blinded else ""
        self.setEnabledWithReason(
            ui.runButton, noList or notBlinded or (_("Running…") if self.task.isRunning else "")
        )
        self.setEnabledWithReason(
            ui.reportButton, noList or notBlinded or ("" if self._hasReport() else _("Run the study first."))
        )

    def _getListPath(self) -> Path:
        return study.resolveListPath(cleanTypedPath(self.context.settings.studyPath))

    def _hasReport(self) -> bool:
        try:
            return study.getReportPath(self._getListPath()).is_file()
        except (InputError, OSError, ValueError):  # The path may be half typed.
            return False

    def _setBlinded(self, blinded: bool) -> None:
        self.context.settings.blinded = blinded
        if not blinded:
            visibility.revealAll()

    def _mesh(self, meshing: str) -> None:
        """Build a surface from the manual points, by the method `meshing`."""
        self.context.stopPlacing()
        self.work.case.fit.mesh = meshing
        self.work.refit(meshManual=True)

    def _browseForList(self) -> None:
        path = qt.QFileDialog.getSaveFileName(
            self.widget,
            _("Choose or name the study list"),
            cleanTypedPath(self.context.settings.studyPath),
            _("Lists (*.csv)"),
            None,
            qt.QFileDialog.DontConfirmOverwrite,
        )
        if path:
            self.context.settings.studyPath = path

    def _nameCase(self, name: str) -> None:
        self.work.case.details.studyName = name

    def _saveContour(self) -> None:
        settings = self.context.settings
        self.context.stopPlacing()
        entry = study.saveToStudy(self.work, self._getListPath(), settings.observer, settings.repeat)
        notice = _("Saved {name}.").format(name=entry.name)
        if entry.points and entry.seconds is not None:
            notice += " " + _("{points} points in {seconds:.0f} s.").format(
                points=entry.points, seconds=entry.seconds
            )
        showText(self.ui.noticeLabel, notice)

    def _startAnalysis(self) -> None:
        report = study.getReportPath(self._getListPath())
        question = _("Replace the earlier report and tables in {directory}?").format(directory=report.parent)
        replaces = report.parent.exists()
        if replaces and not slicer.util.confirmOkCancelDisplay(question):
            return
        packages.ensureInstalled(packages.REPORTS)
        self.task.follow(
            study.startAnalysis(self._getListPath(), report, replaces), partial(self._finishAnalysis, report)
        )

    def _finishAnalysis(self, report: Path, printed: list[str]) -> None:
        notice = _("The report is {path}.").format(path=report)
        if problems := sum(line.startswith(PROBLEM_PREFIX) for line in printed):
            notice += " " + _("Problems with contours: {count}. The report names them.").format(
                count=problems
            )
        showText(self.ui.noticeLabel, notice)
        openPage(report)
