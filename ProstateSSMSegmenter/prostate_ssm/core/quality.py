"""Indicators of a contour's quality: flags, the calibrated estimate, and guidance for the operator."""

from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import SimpleITK as sitk

from prostate_ssm.geometry.grid import find_bounding_box, to_index
from prostate_ssm.geometry.mesh import Mesh

CUT_OFF_AREA_MM2 = 150.0
_MAX_END_FACE_RATIO = 0.9
"""Of a mask's last slice to its largest. Whole glands in the public training data reach 0.86."""


class Flag(StrEnum):
    """A reason to check a result. The values are stored in files and scenes, so they never change."""

    DOUBTFUL = "doubtful"
    CUT_OFF = "cut-off"

    @property
    def message(self) -> str:
        return {
            Flag.DOUBTFUL: "Doubtful result: check the outline on every slice.",
            Flag.CUT_OFF: "The gland is cut off by the field of view: its volume may be too small.",
        }[self]


def normalize_flags(flags: Container[str]) -> tuple[Flag, ...]:
    """Return the known flags in `flags`, without duplicates and in declaration order."""
    return tuple(flag for flag in Flag if flag in flags)


def is_truncated(mesh: Mesh, image: sitk.Image, area_mm2: float = CUT_OFF_AREA_MM2) -> bool:
    """Return whether more than `area_mm2` of `mesh` lies beyond the outermost voxel centres of `image`."""
    indices = to_index(image, mesh.vertices)
    beyond = ((indices < 0) | (indices > np.array(image.GetSize()[:3]) - 1)).any(axis=1)
    return bool(beyond.any() and mesh.vertex_areas[beyond].sum() > area_mm2)


def has_truncated_face(mask: sitk.Image) -> bool:
    """Return whether `mask` ends, along any axis, in a face nearly as large as its largest slice."""
    voxels = sitk.GetArrayViewFromImage(mask)
    inside = voxels[find_bounding_box(voxels)] != 0
    profiles = (np.count_nonzero(inside, axis=axes) for axes in ((1, 2), (0, 2), (0, 1)))
    return any(max(areas[0], areas[-1]) > _MAX_END_FACE_RATIO * areas.max() for areas in profiles)


NOT_CALIBRATED = "The model gives no volume interval or expected Dice."

Position = tuple[float, float, float]


@dataclass(frozen=True)
class QualityEstimate:
    volume_ratios: tuple[float, float]
    """A reader's volume over ours lies between these nine times in ten."""
    expected_dice: float
    uncertain_positions: tuple[Position, ...] = ()
    """A point in LPS millimetres on each of the few slices that are most worth a look, the worst first."""

    def compute_interval_ml(self, volume_ml: float) -> tuple[float, float]:
        return self.volume_ratios[0] * volume_ml, self.volume_ratios[1] * volume_ml


@dataclass(frozen=True)
class Guidance:
    """Where a fit is unsure, and what the operator can do about it."""

    uncertainty_mm: np.ndarray
    """Standard deviation of the boundary's position at each vertex of the surface."""
    next_points: np.ndarray
    """Well-separated positions on the surface, (n, 3), from the one where a click would help most."""
    sparse_regions: tuple[str, ...] = ()
    """Which of "apex" and "base" have too few points."""
    far_points: tuple[str, ...] = ()
    """Names of the points that were obeyed, but lie so far off that they may be slips of the hand."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "next_points", np.reshape(self.next_points, (-1, 3)))

    @property
    def next_point(self) -> np.ndarray:
        return self.next_points[0]
