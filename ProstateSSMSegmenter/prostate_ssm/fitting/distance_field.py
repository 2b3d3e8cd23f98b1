"""The initial contour of a correction as a signed distance field, on a grid aligned with the slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from prostate_ssm.geometry.field import Axes, Field
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.signed_distance import (
    SurfelCloud,
    compute_coarse_distance,
    enforce_sign,
    refine_near_surface,
)
from prostate_ssm.geometry.slices import THICK_MM, Slices

UNKNOWN_SD_MM = 1.5
"""Taken as the uncertainty of a contour that states none."""
STEP_MM = 1.0
USUAL_AREA_MM2 = 8000.0
"""A larger gland gets a longer step, which holds its surface to some 12,000 vertices."""
COARSE_STEP_RATIO = 3.5
MARGIN_MM = 7.0
"""Around the start. The nodes reach farther, by this much at a time, where a point needs it."""


@dataclass(frozen=True)
class DistanceFieldGrid:
    """The initial contour's signed distance and uncertainty within one bounding box."""

    distance: Field
    voxels: np.ndarray | None
    """For a mask, values on the same nodes whose zero level is its own surface."""
    smooth_axes: Axes
    """Some of the nodes, enough to hold a correction."""
    sd_mm: Field
    polarity: Field
    """1 where the surface lies along the slices, as at apex and base, and 0 where it crosses them."""
    thickness_mm: float | None
    """Of the slices, if there is a grid."""


class InitialDistanceField:
    """Holds a mesh in the local millimetres of `slices`.

    If it stands for a mask, whose `voxels` are on the grid of `slices`, each of those is a node. Otherwise
    its detail is kept down to the step, unless it `is_smooth` and has none.
    """

    def __init__(
        self,
        mesh: Mesh,
        slices: Slices,
        sd_mm: np.ndarray | None = None,
        *,
        voxels: Field | None = None,
        is_smooth: bool = False,
        coarseness: float = 1,
        step_mm: float | None = None,
    ) -> None:
        self.slices = slices
        self.mesh = Mesh(slices.to_local(mesh.vertices), mesh.faces)
        self.bounds = np.array([self.mesh.vertices.min(axis=0), self.mesh.vertices.max(axis=0)])
        self._sd_mm, self._voxels, self._is_smooth = sd_mm, voxels, is_smooth
        self._area_mm2 = float(mesh.face_areas.sum())
        self.step_mm = coarseness * (step_mm or STEP_MM * max(1.0, self._area_mm2 / USUAL_AREA_MM2) ** 0.5)
        self._steps = self._compute_node_spacing()
        self._last: tuple[bytes, DistanceFieldGrid] | None = None

    def _compute_node_spacing(self) -> np.ndarray:
        steps, spacing = np.full(3, self.step_mm), self.slices.spacing
        if spacing is None:
            return steps
        if self._voxels is not None:
            # An odd number of layers to a slice, so that none lies on the face between two voxels.
            return spacing / np.where(spacing > THICK_MM, 3, 1)
        if spacing[2] > self.step_mm:
            steps[2] = spacing[2] / np.ceil(spacing[2] / (1.34 * self.step_mm))
        return steps

    @cached_property
    def discs(self) -> SurfelCloud:
        """The initial surface as oriented discs, for fast distance queries."""
        return SurfelCloud(self.mesh, int(self._area_mm2 / (1.3 * self.step_mm) ** 2) + 100, self._area_mm2)

    @cached_property
    def _fine_discs(self) -> SurfelCloud:
        return SurfelCloud(self.mesh, int(2 * self._area_mm2 / self.step_mm**2) + 100, self._area_mm2)

    def get_grid_around(self, points: np.ndarray) -> DistanceFieldGrid:
        """Return a grid that contains the initial contour and `points` with a margin.

        The last grid is cached.
        """
        reached = np.vstack([self.bounds, points])
        beyond = np.array([self.bounds[0] - reached.min(axis=0), reached.max(axis=0) - self.bounds[1]])
        margin = MARGIN_MM * np.ceil(beyond / MARGIN_MM + 0.5)
        if self._last is None or self._last[0] != margin.tobytes():
            self._last = margin.tobytes(), self._create_grid(self.bounds + margin * [[-1], [1]])
        return self._last[1]

    def _create_grid(self, box: np.ndarray) -> DistanceFieldGrid:
        """Sample the signed distance and the prior standard deviation on a grid that covers `box`."""
        strides = np.maximum((1.2 * self.step_mm / self._steps).astype(int), 1)
        smooth_axes = _create_axes(box, self._steps * strides)
        axes = tuple(
            np.linspace(axis[0], axis[-1], (len(axis) - 1) * stride + 1)
            for axis, stride in zip(smooth_axes, strides, strict=True)
        )
        coarse, nearest = compute_coarse_distance(
            self.mesh, self.discs, _create_axes(box, np.full(3, COARSE_STEP_RATIO * self.step_mm))
        )
        distance, voxels = coarse.resample(smooth_axes, cubic=True), None
        if not self._is_smooth:
            distance = refine_near_surface(
                distance, self.mesh, self._fine_discs, has_creases=self._voxels is None
            )
        if self._voxels is not None:
            distance, voxels = distance.resample(axes), self._voxels.resample(axes).values
            # The layers between two slices are free to slope.
            is_inside = np.where(np.abs(voxels) > 0.49, voxels, distance.values) < 0
            distance = enforce_sign(distance, is_inside, 0.1 * self._steps.min())
        sd_mm = np.full(nearest.shape, UNKNOWN_SD_MM)
        if self._sd_mm is not None:
            sd_mm = self._sd_mm[self.discs.corners].mean(axis=1)[nearest]
        slopes = np.square(np.gradient(coarse.values))
        polarity = slopes[0] / np.maximum(slopes.sum(axis=0), 1e-9)
        sd_field, polarity_field = (
            Field(coarse.axes, gaussian_filter(values, 0.6, output=np.float32)).resample(smooth_axes)
            for values in (sd_mm, polarity)
        )
        return DistanceFieldGrid(
            distance, voxels, smooth_axes, sd_field, polarity_field, self.slices.thickness_mm
        )


def _create_axes(box: np.ndarray, steps: np.ndarray) -> Axes:
    low, high = np.floor(box[0] / steps), np.ceil(box[1] / steps)
    return tuple(np.arange(a, b + 1) * step for a, b, step in zip(low, high, steps, strict=True))
