"""Feedback for the operator: where a fit is uncertain, and which points may be misplaced."""

import numpy as np

from prostate_ssm.core.quality import Guidance
from prostate_ssm.fitting.image_fit import CLICK_SD_MM
from prostate_ssm.geometry.frame import Frame, normalize_vectors
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import interpolate
from prostate_ssm.shape.radial import ShapeDistribution

MIN_POINTS_AT_AN_END = 3
SPOT_COUNT = 8
SPOTS_APART_MM = 12.0
CANDIDATE_COUNT = 800
FAR_MM = 11.0
NEIGHBOUR_RADIUS_MM = 10.0


def compute_guidance(distribution: ShapeDistribution, mesh: Mesh) -> Guidance:
    """Return the uncertainty and the suggested next points for `mesh`, the mean surface of `distribution`."""
    uncertainty = interpolate(
        distribution.sd_mm, normalize_vectors(distribution.mean.frame.to_local(mesh.vertices))
    )
    return Guidance(uncertainty, rank_by_variance_reduction(distribution, mesh.vertices))


def rank_by_variance_reduction(distribution: ShapeDistribution, vertices: np.ndarray) -> np.ndarray:
    """Return the well-separated `vertices` at which a click would most reduce the variance of the volume."""
    surface = distribution.mean
    click_variance = (CLICK_SD_MM / surface.radii) ** 2
    gain = distribution.covariance**2 @ surface.radii**3 / (np.diag(distribution.covariance) + click_variance)
    candidates = vertices[:: len(vertices) // CANDIDATE_COUNT + 1]
    return _select_separated_maxima(
        candidates, interpolate(gain, normalize_vectors(surface.frame.to_local(candidates)))
    )


def rank_by_uncertainty(mesh: Mesh, uncertainty_mm: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Return the well-separated vertices of largest `uncertainty_mm`. Ties go to the farthest from
    `clicks`.
    """
    subset = slice(None, None, len(mesh.vertices) // CANDIDATE_COUNT + 1)
    candidates = mesh.vertices[subset]
    squares = (candidates**2).sum(axis=1)[:, None] - 2 * candidates @ clicks.T + (clicks**2).sum(axis=1)
    return _select_separated_maxima(
        candidates, uncertainty_mm[subset] + 1e-5 * squares.min(axis=1, initial=1e4)
    )


def _select_separated_maxima(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
    spots: list[np.ndarray] = []
    while len(points) and len(spots) < SPOT_COUNT:
        spots.append(points[scores.argmax()])
        apart = np.linalg.norm(points - spots[-1], axis=1) >= SPOTS_APART_MM
        points, scores = points[apart], scores[apart]
    return np.array(spots)


def find_far_points(
    clicks: PointSet, gaps_mm: np.ndarray, far_mm: float | np.ndarray = FAR_MM
) -> tuple[str, ...]:
    """Return the names of the isolated `clicks` whose outward `gaps_mm` exceed `far_mm` in size, the farthest
    first.

    The points of a median lobe are also far from the surface, but they have neighbours.
    """
    names = []
    suspects = np.flatnonzero(np.abs(gaps_mm) > far_mm)
    for index in suspects[np.argsort(-np.abs(gaps_mm[suspects]), kind="stable")]:
        near = np.linalg.norm(clicks.positions - clicks.positions[index], axis=1) < NEIGHBOUR_RADIUS_MM
        if np.count_nonzero(near & (gaps_mm / gaps_mm[index] > 0.4)) == 1:
            names.append(clicks.labels[index])
    return tuple(names)


def find_sparse_ends(mesh: Mesh, frame: Frame, clicks: np.ndarray) -> tuple[str, ...]:
    """Return which of "apex" and "base" have too few `clicks` in their third of `mesh`, counting the
    landmark.
    """
    extent = frame.to_local(mesh.vertices)[:, 2]
    heights = (frame.to_local(clicks)[:, 2] - extent.min()) / np.ptp(extent)
    counts = {"apex": (heights < 1 / 3).sum(), "base": (heights > 2 / 3).sum()}
    return tuple(end for end, count in counts.items() if count < MIN_POINTS_AT_AN_END)
