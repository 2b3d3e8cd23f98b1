"""The distances from one contour to the surface of another."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from prostate_ssm.core.contour import Contour
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import sample_surface
from prostate_ssm.metrics.regions import THIRDS, Thirds

VERTICES_TRIED = 120
PEAKS_SEARCHED = 8
POINTS_AROUND_PEAKS = 120


@dataclass(frozen=True)
class DirectedDistances:
    """Signed distances of the source's samples, positive outside the target."""

    positions: np.ndarray
    signed_mm: np.ndarray
    weight: float
    """The area that each sample stands for; 1 for a manual point."""
    third: np.ndarray
    """The third in which each sample lies."""
    largest_mm: np.ndarray
    """The greatest distance in each third, which on a surface can lie between the samples."""
    farthest: np.ndarray
    """The position of the greatest distance of all."""


def compute_directed_distances(source: Contour, target: Contour, thirds: Thirds) -> DirectedDistances:
    signed = target.distance.compute_signed(source.samples)
    points, distances = source.samples, np.abs(signed)
    if not source.is_points:
        for search in (_find_candidate_vertices, _sample_around_peaks):
            more = search(source.mesh, points, distances, thirds)
            points, distances = (
                np.vstack([points, more]),
                np.r_[distances, target.distance.compute_unsigned(more)],
            )
    largest = np.zeros(len(THIRDS))
    np.maximum.at(largest, thirds.assign_points(points), distances)
    weight = 1.0 if source.is_points else source.area_mm2 / len(signed)
    return DirectedDistances(
        source.samples,
        signed,
        weight,
        thirds.assign_points(source.samples),
        largest,
        points[distances.argmax()],
    )


def _find_candidate_vertices(
    mesh: Mesh, points: np.ndarray, distances: np.ndarray, thirds: Thirds
) -> np.ndarray:
    """Return the vertices with the largest upper bound on their distance, which include any unsampled
    spike.
    """
    steps, nearest = KDTree(points, balanced_tree=False).query(mesh.vertices)
    return mesh.vertices[
        _find_top_indices(distances[nearest] + steps, thirds.assign_points(mesh.vertices), VERTICES_TRIED)
    ]


def _sample_around_peaks(mesh: Mesh, points: np.ndarray, distances: np.ndarray, thirds: Thirds) -> np.ndarray:
    """Return dense samples around the largest `distances`, to find a maximum inside a triangle."""
    peaks = points[_find_top_indices(distances, thirds.assign_points(points), PEAKS_SEARCHED)]
    corners = mesh.corners
    middles = corners.mean(axis=1, keepdims=True)
    centres, radii = middles[:, 0].T, np.sqrt(((corners - middles) ** 2).sum(axis=0).max(axis=0))
    near = KDTree(peaks).query(centres, distance_upper_bound=radii.max() + 1e-6)[0] <= radii + 1e-6
    # Large triangles are sampled many times over, and only the positions beside a peak are kept.
    candidates = sample_surface(Mesh(mesh.vertices, mesh.faces[near]), 10 * len(THIRDS) * POINTS_AROUND_PEAKS)
    peak_distances = KDTree(peaks).query(candidates)[0]
    nearby = candidates[peak_distances <= max(1.0, np.quantile(peak_distances, 0.1))]
    return nearby[:: max(1, len(nearby) // (len(THIRDS) * POINTS_AROUND_PEAKS))]


def _find_top_indices(scores: np.ndarray, third: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest `scores` in each third."""
    order = np.argsort(-scores)
    return np.concatenate([order[third[order] == index][:count] for index in range(len(THIRDS))])
