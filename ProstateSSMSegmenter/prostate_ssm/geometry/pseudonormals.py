"""Angle-weighted pseudonormals (Baerentzen and Aanaes), which give the side of a mesh that a point is on."""

import numpy as np
from scipy.sparse import csr_array

from prostate_ssm.geometry.mesh import Mesh

_MIN_BARYCENTRIC_WEIGHT = 1e-7


class Pseudonormals:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        face_indices, shape = np.arange(mesh.faces.size) // 3, (len(mesh.vertices), len(mesh.faces))
        self._incidence = csr_array((np.ones(mesh.faces.size), (mesh.faces.ravel(), face_indices)), shape)

    def evaluate(self, points: np.ndarray, face_indices: np.ndarray) -> np.ndarray:
        """Return an outward vector (n, 3) at each of `points`, which lie on the faces `face_indices`."""
        faces, vertices = self._mesh.faces, self._mesh.vertices
        offsets = vertices[faces[face_indices]] - points[:, None]
        weights = np.linalg.norm(np.cross(np.roll(offsets, 1, axis=1), np.roll(offsets, 2, axis=1)), axis=2)
        # One corner spans a vertex, two an edge and three a face. A degenerate face gets its nearest corner.
        is_spanning = weights > _MIN_BARYCENTRIC_WEIGHT * weights.sum(axis=1, keepdims=True)
        point_indices, nearest = np.arange(len(points)), np.linalg.norm(offsets, axis=2).argmin(axis=1)
        is_spanning[point_indices, nearest] |= ~is_spanning.any(axis=1)
        corner_counts, (rows, columns) = is_spanning.sum(axis=1), np.nonzero(is_spanning)
        spanning = (np.ones(len(rows)), (rows, faces[face_indices[rows], columns]))
        shared = (csr_array(spanning, (len(points), len(vertices))) @ self._incidence).tocoo()
        is_adjacent = shared.data >= corner_counts[shared.row]
        rows, adjacent = shared.row[is_adjacent], faces[shared.col[is_adjacent]]
        # Each adjacent face's two sides, from the nearest corner of the point's own face if it has that.
        start = (adjacent == faces[face_indices, nearest][rows, None]).argmax(axis=1)
        a, b, c = (vertices[adjacent[np.arange(len(rows)), (start + step) % 3]] for step in range(3))
        normals = np.cross(b - a, c - a)
        lengths = np.linalg.norm(normals, axis=1)
        angles = np.where(corner_counts[rows] == 1, np.arctan2(lengths, ((b - a) * (c - a)).sum(axis=1)), 1)
        normals *= (angles / np.maximum(lengths, np.finfo(float).eps))[:, None]
        return np.column_stack([np.bincount(rows, axis, len(points)) for axis in normals.T])
