"""Distances from points to the triangles of a mesh."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

from prostate_ssm.geometry.mesh import Mesh

if TYPE_CHECKING:
    from prostate_ssm.geometry.pseudonormals import Pseudonormals


class SurfaceDistance:
    """A spatial index of a mesh, for distance queries with points (n, 3) in millimetres."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        # Not vtkImplicitPolyDataDistance, which in VTK 9.6 leaks 8 bytes a vertex.
        self._locator = vtkStaticCellLocator()
        self._locator.SetDataSet(mesh.to_polydata())
        self._locator.BuildLocator()

    @cached_property
    def _pseudonormals(self) -> "Pseudonormals":
        from prostate_ssm.geometry.pseudonormals import Pseudonormals  # SciPy slows every command's start.

        return Pseudonormals(self._mesh)

    def compute_signed(self, points: np.ndarray) -> np.ndarray:
        """Return the distance from each of `points` to the closed mesh, negative inside it."""
        closest, face_indices = self._find_closest(points)
        offsets = _to_point_array(points) - closest
        is_inside = (offsets * self._pseudonormals.evaluate(closest, face_indices)).sum(axis=1) < 0
        return np.linalg.norm(offsets, axis=1) * np.where(is_inside, -1, 1)

    def compute_unsigned(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(_to_point_array(points) - self.find_closest_points(points), axis=1)

    def find_closest_points(self, points: np.ndarray) -> np.ndarray:
        """Return the closest point on the mesh to each of `points`."""
        return self._find_closest(points)[0]

    def _find_closest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the closest point on the mesh to each of `points`, and the index of its face."""
        rows, face_indices = _to_point_array(points), []
        closest, face_index, unused = np.empty_like(rows), reference(0), (reference(0), reference(0.0))
        for point, result in zip(rows, closest, strict=True):
            self._locator.FindClosestPoint(point, result, face_index, *unused)
            face_indices.append(face_index.get())
        return closest, np.array(face_indices, int)


def _to_point_array(points: np.ndarray) -> np.ndarray:
    return np.array(points, dtype=float, order="C").reshape(-1, 3)
