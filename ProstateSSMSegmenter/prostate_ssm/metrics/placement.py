"""Detection of contours that do not overlap, and diagnosis of the likely cause."""

import numpy as np

from prostate_ssm.core.contour import Contour
from prostate_ssm.errors import InputError

# Manual points lie on the boundary, so a few of them may all fall just outside another contour.
POINTS_TOLERANCE_MM = 10.0
_RAS_TO_LPS = np.array([-1, -1, 1])


class NoOverlapError(InputError):
    """Two contours lie in different positions; the message suggests why."""


def are_disjoint(first: Contour, second: Contour) -> bool:
    """Return whether `first` and `second` neither touch, intersect nor contain each other."""
    if first is second:
        return False
    if first.is_points and second.is_points:
        return not _do_boxes_overlap(first.bounds, second.bounds, POINTS_TOLERANCE_MM)
    tolerance_mm = POINTS_TOLERANCE_MM if not (first.is_solid and second.is_solid) else 0.0
    if not _do_boxes_overlap(first.bounds, second.bounds, tolerance_mm):
        return True
    # A few samples settle nearly every pair, so all of them are tried only if those do not.
    return not any(
        not surface.is_points and surface.distance.compute_signed(other.samples[::step]).min() <= tolerance_mm
        for step in (600, 50, 1)
        for surface, other in ((first, second), (second, first))
    )


def require_overlap(first: Contour, second: Contour) -> None:
    """Raise `NoOverlapError`, with the likely cause, if the contours are disjoint."""
    if are_disjoint(first, second):
        raise NoOverlapError(f"The contours do not overlap in space: {describe_likely_cause(first, second)}")


def describe_likely_cause(first: Contour, second: Contour) -> str:
    """Return the likely reason why `first` and `second` do not overlap, as the end of a sentence."""
    a, b = first.bounds, second.bounds
    sizes = sorted(float(np.linalg.norm(high - low)) for low, high in (a, b))
    gap = f"their centres are {np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)):.0f} mm apart."
    if not first.is_points and not second.is_points and sizes[1] > 6 * sizes[0]:
        return (
            f"{gap} One is {sizes[1] / sizes[0]:.0f} times the other's size, so it may not be in millimetres."
        )
    if np.linalg.norm(a.mean(axis=0) * _RAS_TO_LPS - b.mean(axis=0)) < sizes[1] / 4:
        return f"{gap} They meet if x and y are negated, so one was probably saved in RAS and read as LPS."
    if any(outline.voxels is not None and not any(outline.voxels.GetOrigin()) for outline in (first, second)):
        return f"{gap} A mask has its origin at zero, so it was probably saved without its scan's geometry."
    return f"{gap} They may come from different scans, or a transform was not hardened before saving."


def _do_boxes_overlap(a: np.ndarray, b: np.ndarray, tolerance_mm: float) -> bool:
    gaps = np.maximum(a[0] - b[1], b[0] - a[1])
    return bool(gaps.max() <= tolerance_mm)
