"""The level-set method's classification of voxels, before and after it adapts to the scan."""

from slicer.i18n import tr as _

from prostate_ssm.levelset.model import Classification
from ProstateSSMSegmenterLib.logic.automatic import readScanImage
from ProstateSSMSegmenterLib.logic.models import chooseLevelSetModel
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.section import WorkingSection
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.case import getModality
from ProstateSSMSegmenterLib.scene.classification import addClassification, getShownStage, showStage


class AppearanceSection(WorkingSection):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Appearance")
        self.onClick(self.ui.classifyButton, self._startClassification)
        self.connectAction(
            self.ui.stageCombo,
            "activated(int)",
            lambda row: showStage(self.work.case.extras.classification, row),
        )

    def refresh(self) -> None:
        ui, case = self.ui, self.context.case
        reason = _("Classifying…") if self.task.isRunning else self.getUnblindedDisabledReason()
        self.setEnabledWithReason(ui.classifyButton, reason, ui.classifyReason)
        node = case.extras.classification if case else None
        self.setEnabledWithReason(ui.stageCombo, "" if node else _("Press Classify first."))
        ui.stageCombo.currentIndex = getShownStage(node) if node else 0

    def _startClassification(self) -> None:
        volume = self.work.case.volume
        model = chooseLevelSetModel(getModality(volume), self.context.settings.modelPath)
        packages.ensureInstalled(packages.LEARNING)
        views.showVolume(volume)
        image = readScanImage(volume)
        self.task.start(lambda progress: model.classify(image, progress), self._showClassification)

    def _showClassification(self, classification: Classification) -> None:
        if case := self.context.case:
            case.extras.classification = addClassification(
                classification, case.volume, case.extras.classification
            )
