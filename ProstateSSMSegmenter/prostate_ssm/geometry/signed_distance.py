"""The signed distance to a closed mesh on a grid's nodes, negative inside, in a few milliseconds."""

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.field import Axes, Field, find_boundary_nodes
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.isosurface import rasterize
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import sample_surface_with_faces

CREASE_COSINE = 0.85


class SurfelCloud:
    """A mesh approximated by small tangent discs, which a k-d tree searches much faster than triangles."""

    def __init__(self, mesh: Mesh, count: int, area_mm2: float) -> None:
        self._mesh = mesh
        self._centres, faces = sample_surface_with_faces(mesh, count)
        self.corners = mesh.faces[faces]
        """The three vertices around each disc."""
        a, b, c = mesh.vertices[self.corners.T]
        self._normals = normalize_vectors(np.cross(b - a, c - a))
        self._radius_mm = np.sqrt(area_mm2 / count)
        self._tree = KDTree(self._centres, leafsize=32, balanced_tree=False, compact_nodes=False)

    def find_nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance from each of `points` to its nearest disc, and that disc's index."""
        distances, discs = self._tree.query(points)
        return self._compute_disc_distances(points, distances, discs), discs

    def compute_exact_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the distances of `points` near the mesh, using triangles at creases, where discs
        protrude.
        """
        to_centres, discs = self._tree.query(points, k=3)
        distances, normals = (
            self._compute_disc_distances(points, to_centres[:, 0], discs[:, 0]),
            self._normals[discs],
        )
        at_crease = np.einsum("ni,nki->nk", normals[:, 0], normals).min(axis=1) < CREASE_COSINE
        if at_crease.any():
            closest = SurfaceDistance(self._mesh).find_closest_points(points[at_crease])
            distances[at_crease] = np.linalg.norm(points[at_crease] - closest, axis=1)
        return distances

    def _compute_disc_distances(
        self, points: np.ndarray, distances: np.ndarray, discs: np.ndarray
    ) -> np.ndarray:
        heights = np.einsum("ij,ij->i", points - self._centres[discs], self._normals[discs])
        sideways = np.sqrt(np.maximum(distances**2 - heights**2, 0))
        return np.hypot(heights, np.maximum(sideways - self._radius_mm, 0))


def find_inside_nodes(mesh: Mesh, axes: Axes) -> np.ndarray:
    """Return a mask [k, j, i] of the nodes of the evenly spaced `axes` that `mesh` encloses."""
    grid = sitk.Image([len(axis) for axis in axes], sitk.sitkUInt8)
    grid.SetOrigin([float(axis[0]) for axis in axes])
    grid.SetSpacing([float(axis[1] - axis[0]) for axis in axes])
    return sitk.GetArrayFromImage(rasterize(mesh, grid)).astype(bool)


def compute_coarse_distance(mesh: Mesh, discs: SurfelCloud, axes: Axes) -> tuple[Field, np.ndarray]:
    """Return the signed distance to `mesh` on the coarse grid `axes`, and each node's nearest disc."""
    inside = find_inside_nodes(mesh, axes)
    distances, nearest = discs.find_nearest(_get_node_positions(axes, np.ones_like(inside)))
    signed = np.where(inside, -1, 1) * distances.reshape(inside.shape)
    return Field(axes, signed.astype(np.float32)), nearest.reshape(inside.shape)


def enforce_sign(coarse: Field, inside: np.ndarray, min_distance_mm: float) -> Field:
    """Return `coarse` clamped to at most -`min_distance_mm` where `inside`, and to at least that distance
    elsewhere.
    """
    values = np.maximum(coarse.values, np.float32(min_distance_mm))
    np.minimum(coarse.values, np.float32(-min_distance_mm), out=values, where=inside)
    return Field(coarse.axes, values)


def refine_near_surface(coarse: Field, mesh: Mesh, discs: SurfelCloud, has_creases: bool) -> Field:
    """Return `coarse` with exact distances to `mesh` at the nodes adjacent to its zero level."""
    inside = find_inside_nodes(mesh, coarse.axes)
    field = enforce_sign(coarse, inside, float(coarse.axes[0][1] - coarse.axes[0][0]) / 2)
    is_boundary = find_boundary_nodes(inside)
    points = _get_node_positions(coarse.axes, is_boundary)
    distances = np.maximum(
        (discs.compute_exact_distances(points) if has_creases else discs.find_nearest(points)[0]), 2e-3
    )
    field.values[is_boundary] = np.where(inside[is_boundary], -distances, distances)
    return field


def _get_node_positions(axes: Axes, is_selected: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [axis[index] for axis, index in zip(axes, np.nonzero(is_selected)[::-1], strict=True)]
    )
