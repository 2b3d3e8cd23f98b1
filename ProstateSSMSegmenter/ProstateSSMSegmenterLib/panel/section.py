"""What the panel's sections have in common."""

from collections.abc import Callable, Iterable
from typing import Any

from slicer.i18n import tr as _

from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import Form, Widget, showErrorsIn, showText
from ProstateSSMSegmenterLib.panel.task import Task
from ProstateSSMSegmenterLib.scene.observers import Observation
from ProstateSSMSegmenterLib.scene.segments import Segment


class Section(Form):
    """A part of the panel. Handlers change the scene, and `refresh` updates the widgets from it."""

    def __init__(self, context: PanelContext, name: str) -> None:
        super().__init__(name)
        self.context = context
        self._toolTips: dict[str, str] = {}

    @property
    def work(self) -> SegmentationController:
        """The contouring of the current case."""
        if self.context.case is None or self.context.contouring is None:
            raise InputError(self.getNoScanReason())
        return self.context.contouring

    @property
    def isBusy(self) -> bool:
        return False

    def requireCurrentSegment(self) -> Segment:
        """Return the up-to-date output segment, for a sign-off or an export.

        Raise if the points cannot be fitted.
        """
        self.work.sync()
        segment = self.work.case.output.segment
        if segment is None or self.work.problem:
            raise InputError(self.work.problem or self.getNoContourReason())
        return segment

    def getNoScanReason(self) -> str:
        return "" if self.context.case else _("Load a prostate MRI or TRUS scan first.")

    def getNoContourReason(self) -> str:
        case = self.context.case
        hasContour = case and case.output.segment and not case.output.segment.isEmpty
        return self.getNoScanReason() or ("" if hasContour else _("There is no contour yet."))

    def getUnblindedDisabledReason(self) -> str:
        """Return why an action that shows other contours is disabled, or "" if it is not."""
        return _("Not in blinded mode.") if self.context.settings.blinded else self.getNoScanReason()

    def refresh(self) -> None:
        """Bring the widgets in line with the scene."""

    def getObservations(self) -> Iterable[Observation]:
        return ()

    def leaveCase(self) -> None:
        """Called when the user turns to another scan or module. The case's nodes may already be gone."""

    def cleanup(self) -> None:
        """Called once, when the panel is destroyed."""

    def connectAction(self, widget: Widget, signal: str, handler: Callable[..., object]) -> None:
        widget.connect(signal, lambda *arguments: self.runUserAction(handler, *arguments))

    def onClick(self, button: Widget, handler: Callable[[], None]) -> None:
        self.connectAction(button, "clicked()", handler)

    def onSetting(self, widget: Widget, signal: str, name: str) -> None:
        """Store the value of each `signal` from `widget` in the setting `name`."""
        self.connectAction(widget, signal, lambda value: setattr(self.context.settings, name, value))

    def runUserAction(self, handler: Callable[..., object], *arguments: Any) -> None:
        """Call `handler` for a user's action, show any error in this section, and refresh the panel."""
        if self.context.isRefreshing:
            return
        self.clearMessages()
        with showErrorsIn(self.ui.errorLabel):
            handler(*arguments)
        self.context.afterAction()

    def clearMessages(self) -> None:
        for name in ("errorLabel", "noticeLabel"):
            if hasattr(self.ui, name):
                showText(getattr(self.ui, name), "")

    def setEnabledWithReason(self, button: Widget, disabledReason: str, label: Widget | None = None) -> None:
        """Enable `button` if `disabledReason` is empty, and otherwise show that reason in its tooltip and in
        `label`.
        """
        usual = self._toolTips.setdefault(button.objectName, button.toolTip)
        button.enabled = not disabledReason
        button.toolTip = disabledReason or usual
        if label is not None:
            showText(label, disabledReason)


class WorkingSection(Section):
    """A section with slow work, which by default ends when the user turns to another scan or module."""

    def __init__(self, context: PanelContext, name: str) -> None:
        super().__init__(context, name)
        self.task = Task(self.runUserAction)
        self.ui.progressLayout.addWidget(self.task.widget)
        self.onClick(self.task.ui.cancelButton, self.cancel)

    @property
    def isBusy(self) -> bool:
        return self.task.isRunning

    def cancel(self) -> None:
        self.task.cancel()

    def leaveCase(self) -> None:
        self.task.cancel()

    def cleanup(self) -> None:
        self.task.cancel()
