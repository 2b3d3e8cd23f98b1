"""Parallel planes whose positions and directions were rounded, as the slices of a grid."""

from collections.abc import Sequence

import numpy as np

from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.io.dicom.frames import PlaneGeometry
from prostate_ssm.io.rounding import estimate_rounding_step, orthonormalize

# Some headers round each coordinate to a tenth of a millimetre.
ROUNDING_MM = 0.2
_MAX_SHEAR_MM = 0.5


def compute_tolerance_mm(spacing: float) -> float:
    """Return how far a plane may lie from its slice at `spacing`. A missing slice causes a larger offset."""
    return min(max(ROUNDING_MM, 0.05 * spacing), 0.3 * spacing)


def assign_plane_indices(heights: np.ndarray) -> np.ndarray:
    """Return the index of the distinct plane, counted from the lowest, to which each of `heights` belongs."""
    order = np.argsort(heights, kind="stable")
    gaps = np.diff(heights[order], prepend=heights.min())
    is_next = gaps > np.clip(0.2 * gaps.max(), 0.01, ROUNDING_MM / 2)
    return np.cumsum(is_next)[np.argsort(order)]


def get_distinct_heights(heights: np.ndarray) -> np.ndarray:
    """Return the mean height of each group of `heights` that lie in one plane."""
    planes = assign_plane_indices(heights)
    return np.bincount(planes, heights) / np.bincount(planes)


def fit_uniform_spacing(heights: np.ndarray, estimate: float) -> float | None:
    """Return the spacing near `estimate` on which all the increasing `heights` lie, or None.

    Slices may be missing.
    """
    gaps = np.diff(heights)
    single = gaps[np.abs(gaps - estimate) < 0.4 * estimate]
    steps = np.rint(gaps / (single.mean() if single.size else estimate))
    if steps.min() < 1:
        return None
    spacing = float(gaps.sum() / steps.sum())
    return (
        spacing if np.abs(np.cumsum(gaps - steps * spacing)).max() <= compute_tolerance_mm(spacing) else None
    )


def compute_stack_axes(planes: Sequence[PlaneGeometry]) -> np.ndarray:
    """Return the row, column and slice directions of the parallel `planes`, as columns."""
    cosines = np.median([plane.orientation for plane in planes], axis=0)
    row, column = cosines.reshape(2, 3)
    axes = orthonormalize(np.column_stack([row, column, np.cross(row, column)]))
    ordered = sorted((plane.position for plane in planes), key=lambda position: position @ axes[:, 2])
    run = ordered[-1] - ordered[0]
    drift = np.linalg.norm(np.cross(run, axes[:, 2]))
    # The positions show the stack's direction better than cosines with few decimals do.
    if ROUNDING_MM < drift < ROUNDING_MM + 1.5 * estimate_rounding_step(cosines) * (run @ axes[:, 2]):
        return orthonormalize(np.column_stack([row, column, 1e4 * normalize_vectors(run)]))
    return axes


def compute_pixel_spacing(planes: Sequence[PlaneGeometry]) -> list[float]:
    """Return the median spacing of `planes` along rows and along columns."""
    return np.median([plane.pixel_spacing for plane in planes], axis=0)[::-1].tolist()


def is_sheared(planes: Sequence[PlaneGeometry], axes: np.ndarray) -> bool:
    offsets = np.array([plane.position - planes[0].position for plane in planes])
    return bool(np.linalg.norm(offsets @ axes[:, :2], axis=1).max() > _MAX_SHEAR_MM)
