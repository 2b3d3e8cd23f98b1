"""What the user says about a whole slice, that the gland ends or is kept, and which spot to check next."""

from functools import cached_property

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.point_labels import PointRole
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.segmenting.refine import slice_outlines
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.logic.fitting import computeCentre, findEndPoints
from ProstateSSMSegmenterLib.scene import views
from ProstateSSMSegmenterLib.scene.points import addPoints, removePoints

_PARALLEL = np.cos(np.radians(1))


class ShownSlice:
    """The scan's slice that the user is looking at, in a case that has a contour."""

    def __init__(self, work: SegmentationController) -> None:
        self._work = work
        self._slices = Slices.from_image(work.grid)
        self._origin, self._normal = views.getCurrentPlane(self._slices.normal)
        self._isAligned = abs(self._normal @ self._slices.normal) > _PARALLEL

    @cached_property
    def _middle(self) -> np.ndarray:
        return computeCentre(self._work.getShownContour(), self._slices)

    @property
    def _position(self) -> np.ndarray:
        """Where the slice meets the line through the gland's middle."""
        local = self._slices.to_local(self._middle)
        local[2] = self._getHeightNear(self._middle)
        return self._slices.to_world(local)

    @property
    def isKept(self) -> bool:
        return any(self._containsPoint(outline[0]) for outline in self._work.kept)

    @property
    def isEnd(self) -> bool:
        return any(map(self._containsPoint, self._getEnds().values()))

    def toggleKept(self) -> None:
        """Keep this slice's outline fixed during corrections, or release it."""
        self._alignView()
        work = self._work
        if self.isKept:
            work.kept = [outline for outline in work.kept if not self._containsPoint(outline[0])]
        elif outlines := slice_outlines(work.getShownContour(), self._position, work.grid):
            work.kept = [*work.kept, *outlines]
        else:
            raise InputError(_("This slice has no outline. To hold it empty, press Gland ends here."))

    def toggleEnd(self) -> None:
        """Add or remove an end point on this slice. A new one replaces the earlier end on the same side."""
        self._alignView()
        work, position = self._work, self._position
        wasEnd, points, isAbove = self.isEnd, work.getOrCreatePointList(), self._isAbove(position)
        ends = self._getEnds().items()
        replaced = [
            number for number, end in ends if self._containsPoint(end) or self._isAbove(end) == isAbove
        ]
        if not wasEnd:
            heights = self._slices.compute_slice_heights
            beyond = 1 if isAbove else -1
            work.kept = [
                outline for outline in work.kept if beyond * (heights(outline[0]) - heights(position)) < 0
            ]
            # The engine tells the side from the middle of what it bends, which earlier cuts do not move.
            if self._isAbove(position, work.getUncutCentre()) != isAbove:
                work.startFromShown()
        removePoints(points, replaced)
        if not wasEnd:
            addPoints(points, position[None], work.getNextLabel(PointRole.END))

    def _alignView(self) -> None:
        """Rotate the view to the scan's slices if it is tilted, and then raise so that the user checks it."""
        if not self._isAligned:
            views.alignWith(self._work.case.volume, self._slices.normal)
            if not ShownSlice(self._work)._isAligned:
                raise InputError(_("No view shows the scan's own slices: open the axial view."))
            raise InputError(_("The views now show the scan's own slices. Check this one, and press again."))
        views.snapToSlices()

    def _getEnds(self) -> dict[int, np.ndarray]:
        points = self._work.points
        return {number: points.positions[number] for number in np.flatnonzero(findEndPoints(points)).tolist()}

    def _containsPoint(self, point: np.ndarray) -> bool:
        return self._isAligned and bool(
            self._slices.compute_slice_heights(point) == self._getHeightNear(point)
        )

    def _getHeightNear(self, point: np.ndarray) -> float:
        """Return the height of the scan's slice that the view shows nearest to `point`."""
        inView = point + (self._origin - point) @ self._normal * self._normal
        return float(self._slices.compute_slice_heights(inView))

    def _isAbove(self, point: np.ndarray, middle: np.ndarray | None = None) -> bool:
        """Return whether `point` lies above the gland's `middle` along the slice normal."""
        middle = self._middle if middle is None else middle
        return bool(self._slices.compute_heights(point) > self._slices.compute_heights(middle))


def findPointsOnKeptSlices(work: SegmentationController, points: np.ndarray) -> np.ndarray:
    """Return whether each of `points` lies on a kept slice, where a click would have no effect."""
    heights = Slices.from_image(work.grid).compute_slice_heights
    return np.isin(heights(points), [heights(outline[0]) for outline in work.kept])


_SAME_SPOT_MM = 8.0


def chooseNextSpot(work: SegmentationController, result: Contour, visited: list[np.ndarray]) -> np.ndarray:
    """Return the least certain spot that is neither on a kept slice nor in `visited`, and append it to
    `visited`.
    """
    assert result.guidance
    ranked = Mesh.from_polydata(result.surface).vertices[np.argsort(-result.guidance.uncertainty_mm)]
    unsure = np.reshape(result.quality.uncertain_positions if result.quality else (), (-1, 3))
    spots = np.vstack([unsure, result.guidance.next_points, ranked])
    spots = spots[~findPointsOnKeptSlices(work, spots)]
    if not len(spots):
        raise InputError(_("Every slice is kept."))
    distances = np.linalg.norm(spots[:, None] - np.reshape(visited, (-1, 3)), axis=2).min(
        axis=1, initial=np.inf
    )
    if not (distances > _SAME_SPOT_MM).any():
        visited.clear()
    visited.append(spots[np.argmax(distances > _SAME_SPOT_MM)])
    return visited[-1]
