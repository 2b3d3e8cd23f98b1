"""Sliders for the shape model's modes of variation."""

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.geometry.mesh import Mesh
from ProstateSSMSegmenterLib.logic.models import chooseModel
from ProstateSSMSegmenterLib.panel.context import PanelContext
from ProstateSSMSegmenterLib.panel.section import Section
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.overlays import SurfaceOverlay

_MODES = range(1, 6)
_STEPS_PER_SD = 10
# Beside the current gland rather than over it, so that neither is taken for the other.
_ASIDE_MM = np.array([65.0, 0.0, 0.0])


class ShapeModesSection(Section):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, "ShapeModes")
        self._shape = SurfaceOverlay(_("Shape model"), (0.55, 0.85, 0.55))
        self._position: np.ndarray | None = None
        self._drawn: tuple | None = None
        self._sliders = [getattr(self.ui, f"modeSlider{mode}") for mode in _MODES]
        self.connectAction(
            self.ui.showCheck, "clicked(bool)", lambda on: self._positionShape() if on else self.leaveCase()
        )
        self.onClick(self.ui.resetButton, self._resetSliders)
        for slider in self._sliders:
            self.connectAction(slider, "valueChanged(int)", lambda value: self._positionShape())

    def leaveCase(self) -> None:
        self._position = self._drawn = None
        self._shape.remove()

    def refresh(self) -> None:
        settings = self.context.settings
        weights = [slider.value / _STEPS_PER_SD for slider in self._sliders]
        for mode, weight in zip(_MODES, weights, strict=True):
            label = getattr(self.ui, f"modeLabel{mode}")
            label.text = _("Mode {mode}: {weight:+.1f} SD").format(mode=mode, weight=weight)
        self.setEnabledWithReason(self.ui.modesGroup, _("Not in blinded mode.") if settings.blinded else "")
        self.ui.showCheck.checked = self._position is not None
        requested = (weights, settings.method, settings.modelPath)
        if self._position is None or requested == self._drawn:
            return
        mesh = Mesh.from_polydata(chooseModel(settings.method, settings.modelPath).mode_surface(weights))
        self._shape.show(Mesh(mesh.vertices + self._position, mesh.faces).to_polydata(), onSlices=False)
        self._drawn = requested

    def _positionShape(self) -> None:
        """Choose the mean shape's position on first use, and aim the cameras at it."""
        if self._position is None:
            result = self.work.result if self.context.case else None
            gland = result.mesh.centroid if result else None
            self._position = views.getFocalPoint() if gland is None else gland + _ASIDE_MM
            halfWidth = np.array([[-35.0], [35.0]])
            views.aimCameras(
                np.vstack([centre + halfWidth for centre in (self._position, gland) if centre is not None])
            )

    def _resetSliders(self) -> None:
        for slider in self._sliders:
            slider.value = 0
