"""The method, a site's own model, and the meshing."""

import qt
from slicer.i18n import tr as _

from prostate_ssm.core.provenance import AUTOMATIC_METHODS
from ProstateSSMSegmenterLib.logic.models import getMethod
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.form import cleanTypedPath, setEditText
from ProstateSSMSegmenterLib.panel.section import Section

_MESHINGS = ("soft", "strict")


class AdvancedSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "Advanced")
        ui = self.ui
        self.connectAction(
            ui.methodCombo,
            "activated(int)",
            lambda row: setattr(context.settings, "method", AUTOMATIC_METHODS[row]),
        )
        self.connectAction(
            ui.modelEdit, "textEdited(QString)", lambda text: self._useModel(cleanTypedPath(text))
        )
        self.onClick(ui.modelBrowse, self._browseForModel)
        self.connectAction(ui.meshCombo, "activated(int)", self._chooseMeshing)

    def refresh(self) -> None:
        ui, case, settings = self.ui, self.context.case, self.context.settings
        if cleanTypedPath(ui.modelEdit.text) != settings.modelPath:
            setEditText(ui.modelEdit, settings.modelPath)
        ui.meshCombo.currentIndex = _MESHINGS.index(case.fit.mesh) if case else 0
        corrects = (
            _("Points correct the existing contour, and need no meshing.") if case and case.fit.start else ""
        )
        self.setEnabledWithReason(ui.meshCombo, self.getNoScanReason() or corrects)
        self.setEnabledWithReason(
            ui.methodCombo, _("The own model sets the method.") if settings.modelPath else ""
        )
        self.clearMessages()
        method = getMethod(settings)
        ui.methodCombo.currentIndex = AUTOMATIC_METHODS.index(method)

    def _browseForModel(self) -> None:
        kinds = _("Models (*.npz)")
        if path := qt.QFileDialog.getOpenFileName(
            self.widget, _("Own model"), self.context.settings.modelPath, kinds
        ):
            self._useModel(path)

    def _useModel(self, path: str) -> None:
        self.context.settings.modelPath = path

    def _chooseMeshing(self, row: int) -> None:
        self.work.case.fit.mesh = _MESHINGS[row]
        self.work.refitLandmarks()
