"""Drawing the kept slices, those most worth a look, and words beside the few points that need them."""

import re

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.point_labels import PointRole, parse_label
from prostate_ssm.fitting.corrections import select_points
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES, PointSet
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.segmenting.refine import slice_outlines
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.scene.overlays import CaptionsOverlay, OutlinesOverlay

_RING_MM = 3.0


class SliceOverlays:
    def __init__(self) -> None:
        self._kept = OutlinesOverlay(_("Kept slices"), (0.3, 0.9, 0.2))
        self._unsure = OutlinesOverlay(_("Slices to check"), (1.0, 0.55, 0.0))
        self._captions = CaptionsOverlay(_("Point captions"), (1.0, 0.85, 0.1))

    def show(self, work: SegmentationController | None, result: Contour | None) -> None:
        """Draw the points' captions, the kept slices' outlines and the uncertain slices' outlines."""
        points = work.case.fit.points if work else None
        captions = (
            _createCaptions(work, result) if work and points and points.GetDisplayVisibility() else None
        )
        if work and points:
            # Until the landmarks are placed, the point under the cursor says which is next.
            points.GetDisplayNode().SetPointLabelsVisibility(work.nextLandmark is not None)
        if captions and captions.labels:
            self._captions.show(captions)
        else:
            self._captions.hide()
        unsure = []
        if work and result and result.quality and not work.case.compared.showsErrors:
            positions = np.reshape(result.quality.uncertain_positions, (-1, 3))
            unsure = [
                outline
                for position in positions
                for outline in slice_outlines(result, position, work.grid) or [_createRing(position, work)]
            ]
        for overlay, outlines in ((self._kept, work.kept if work else []), (self._unsure, unsure)):
            if work and outlines:
                slices = Slices.from_image(work.grid)
                overlay.showOutlines(outlines, slices.normal * (slices.thickness_mm or 1.0) * 0.9)
            else:
                overlay.hide()

    def hideCaptions(self) -> None:
        """Hide the captions and the outlines of uncertain slices."""
        self._unsure.hide()
        self._captions.hide()

    def remove(self) -> None:
        self._kept.remove()
        self._unsure.remove()
        self._captions.remove()


def _createRing(position: np.ndarray, work: SegmentationController) -> np.ndarray:
    """Return a small ring at `position`, to mark a slice that has no outline but may have gland."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return (
        position
        + _RING_MM
        * np.column_stack([np.cos(angles), np.sin(angles)])
        @ Slices.from_image(work.grid).axes.T[:2]
    )


def _createCaptions(work: SegmentationController, result: Contour | None) -> PointSet | None:
    """Return the points that need a caption: landmarks, corrections with a role, and suspect points."""
    if work.nextLandmark:
        return None
    words = {
        PointRole.OUTSIDE: _("not prostate"),
        PointRole.INSIDE: _("prostate"),
        PointRole.END: _("gland ends"),
        PointRole.ZONE: _("zone border"),
    }
    far = result.guidance.far_points if result and result.guidance else ()
    named = {*far, *(result.set_aside if result else ())}
    points = work.points

    def getCaption(label: str) -> str:
        if label in named or (
            work.problem and re.search(rf"\bPoints? (.+ and )?{re.escape(label)}\b", work.problem)
        ):
            return f"{label}?"
        return label if label in LANDMARK_NAMES else words.get(parse_label(label)[0], "")

    captions = PointSet(points.positions, [getCaption(label) for label in points.labels])
    return select_points(captions, np.array(list(map(bool, captions.labels)), bool))
