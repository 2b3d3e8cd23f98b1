"""The Segment button."""

from functools import partial

from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.model import DEFAULT_METHOD
from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.logic.automatic import describeModalityConflict, prepareSegmentation
from ProstateSSMSegmenterLib.logic.models import getMethod
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import showText
from ProstateSSMSegmenterLib.panel.section import WorkingSection
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.case import getModality
from ProstateSSMSegmenterLib.scene.coordinates import getVolumeState


class AutomaticSection(WorkingSection):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Automatic")
        self._contour = ""
        self.onClick(self.ui.segmentButton, self._startSegmentation)
        self.onSetting(self.ui.zonesCheck, "clicked(bool)", "zones")

    def refresh(self) -> None:
        reason = self._getDisabledReason()
        self.setEnabledWithReason(self.ui.segmentButton, reason, self.ui.segmentReason)
        self.ui.zonesCheck.checked = self.context.settings.zones
        self.setEnabledWithReason(
            self.ui.zonesCheck, reason if self.context.case else ""
        )  # It holds for a new cohort too.
        if self.task.isRunning:
            self.setEnabledWithReason(self.ui.segmentButton, _("Segmenting…"))
        case = self.context.case
        if case and case.output.fingerprint != self._contour:
            # A refusal is out of date once there is another contour.
            self._contour = case.output.fingerprint
            self.clearMessages()
        kept = self.work.backupName if case else ""
        notice = _("Your own work is kept, hidden, in “{name}”.")
        showText(self.ui.noticeLabel, notice.format(name=kept) if kept else "")

    def _getDisabledReason(self) -> str:
        try:
            return self.getUnblindedDisabledReason() or describeModalityConflict(
                self.work.case.volume, self.context.settings.modelPath
            )
        except (InputError, OSError) as error:
            return _("The model chosen under Advanced cannot be used. {cause}").format(cause=error)

    def _startSegmentation(self) -> None:
        settings, volume = self.context.settings, self.work.case.volume
        method = getMethod(settings)
        if method != DEFAULT_METHOD:
            packages.ensureInstalled(packages.LEARNING)
        views.showVolume(volume)
        work = prepareSegmentation(volume, method, settings.modelPath, settings.zones)
        self.task.start(work, partial(self._showResult, self._getScanState()))

    def _getScanState(self) -> tuple:
        return getVolumeState(self.work.case.volume), getModality(self.work.case.volume)

    def _showResult(self, stateAtStart: tuple, result: Contour) -> None:
        """Apply a finished segmentation, unless the scan has changed since `stateAtStart`."""
        if (case := self.context.case) is None:
            return
        if self._getScanState() != stateAtStart:
            raise InputError(_("The scan was changed or moved while it was being segmented: try again."))
        self.work.applyAutomaticResult(result)
        views.centreOn(result.points, case.volume)
        self.context.diameters.goTo(case)
