"""Training a site's own model in the background."""

from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from prostate_ssm.core.provenance import Modality
from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.logic.command import Command
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import cleanTypedPath, setEditText, showText
from ProstateSSMSegmenterLib.panel.section import WorkingSection


class TrainingSection(WorkingSection):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Training")
        self.onSetting(self.ui.casesEdit, "textEdited(QString)", "trainingCases")
        self.onClick(self.ui.casesBrowse, self._browse)
        self.onClick(self.ui.trainButton, self._startTraining)

    def leaveCase(self) -> None:
        """Training belongs to no scan, so it goes on when the scene is closed or the module is left."""

    def refresh(self) -> None:
        cases = self.context.settings.trainingCases
        setEditText(self.ui.casesEdit, cases)
        reason = "" if cases.strip() else _("Choose a list of your scans and masks.")
        if self.task.isRunning:
            reason = _("Training. You can go on working meanwhile.")
        self.setEnabledWithReason(self.ui.trainButton, reason, self.ui.trainReason)

    def _browse(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, _("Case list"), "", _("Lists (*.csv)")):
            self.context.settings.trainingCases = path

    def _startTraining(self) -> None:
        """Ask where to save the model, and run the `train` command in a subprocess."""
        settings = self.context.settings
        cases = Path(cleanTypedPath(settings.trainingCases)).expanduser().resolve()
        if not cases.exists():
            raise InputError(_("There is no case list at {path}.").format(path=cases))
        packages.ensureInstalled(packages.LEARNING)
        suggestion = str(cases.with_name("site-model.npz"))
        chosen = qt.QFileDialog.getSaveFileName(
            self.widget, _("Save the model as"), suggestion, _("Models (*.npz)")
        )
        if not chosen:
            return
        # The dialog has asked before naming an existing file, but not about one with the suffix added.
        isConfirmed = chosen.lower().endswith(".npz")
        model = chosen if isConfirmed else f"{chosen}.npz"
        options = [
            "--method",
            settings.method,
            "--modality",
            list(Modality)[self.ui.modalityCombo.currentIndex],
        ]
        command = Command("train", cases, "-o", model, *options, *["--overwrite"] * isConfirmed)
        self.task.follow(command, partial(self._useModel, model))

    def _useModel(self, model: str, printed: list[str]) -> None:
        self.context.settings.modelPath = model
        showText(self.ui.noticeLabel, _("Trained {path}. It is now the own model.").format(path=model))
