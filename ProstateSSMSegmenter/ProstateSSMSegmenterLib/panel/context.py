"""The state that the panel's sections share: the current case, the mouse mode and the overlays."""

from collections.abc import Callable

import slicer
from slicer.i18n import tr as _

from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.logic.worklist import Worklist
from ProstateSSMSegmenterLib.panel.diameters import Diameters
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.mouse import PlaceMode
from ProstateSSMSegmenterLib.scene.nodes import isInScene
from ProstateSSMSegmenterLib.scene.overlays import SpotOverlay
from ProstateSSMSegmenterLib.scene.settings import Settings


class PanelContext:
    def __init__(self, afterAction: Callable[[], None], scheduleRefresh: Callable[[], None]) -> None:
        self.afterAction, self.scheduleRefresh = afterAction, scheduleRefresh
        self.contouring: SegmentationController | None = None
        self.worklist: Worklist | None = None
        self.askForName: Callable[[], None] = lambda: None
        self.isRefreshing = self.isDragging = False
        self.placeMode: PlaceMode | None = None
        self.spot = SpotOverlay(_("Marked spot"), (0.2, 1.0, 0.6))
        self.diameters = Diameters()
        # Not a setting, since a colleague's scene must not bring their name.
        self.reviewer: str = slicer.app.applicationLogic().GetUserInformation().GetName() or ""

    def requireReviewer(self) -> str:
        if not self.reviewer.strip():
            self.askForName()
            raise InputError(_("First type your name, beside Sign off."))
        return self.reviewer

    @property
    def settings(self) -> Settings:
        return Settings.fromScene()

    @property
    def case(self) -> Case | None:
        """None without a scan, and from the moment that the scan leaves the scene."""
        case = self.contouring.case if self.contouring else None
        return case if case and isInScene(case.node) and case.volume else None

    def stopPlacing(self) -> None:
        placeMode, self.placeMode = self.placeMode, None
        if placeMode:
            placeMode.end()
