"""Triangle meshes as arrays, and their exchange with VTK."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from prostate_ssm.errors import InputError
from prostate_ssm.geometry.frame import normalize_vectors


@dataclass(frozen=True)
class Mesh:
    """Vertices (n, 3) in millimetres, and triangles (m, 3) wound to face outwards."""

    vertices: np.ndarray
    faces: np.ndarray

    @classmethod
    def from_polydata(cls, surface: vtkPolyData) -> "Mesh":
        """Create a mesh from the triangles of `surface`, preserving the vertex order."""
        if surface.GetNumberOfPolys() + surface.GetNumberOfStrips() == 0:
            raise InputError("The contour is empty: its surface has no triangles.")
        if surface.GetNumberOfStrips() or surface.GetPolys().IsHomogeneous() != 3:
            from vtkmodules.vtkFiltersCore import vtkTriangleFilter

            triangles = vtkTriangleFilter()
            triangles.SetInputData(surface)
            triangles.Update()
            surface = triangles.GetOutput()
        vertices = vtk_to_numpy(surface.GetPoints().GetData()).astype(float)
        faces = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).astype(np.int64)
        return cls(vertices, faces.reshape(-1, 3))

    def to_polydata(self) -> vtkPolyData:
        points = vtkPoints()
        points.SetData(numpy_to_vtk(np.ascontiguousarray(self.vertices, dtype=float), deep=True))
        triangles = vtkCellArray()
        # Explicit offsets: VTK 9.6's ASCII writers crash on the implicit ones that a cell size gives.
        offsets, corners = np.arange(0, self.faces.size + 1, 3), self.faces.astype(np.int64).ravel()
        triangles.SetData(*(numpy_to_vtkIdTypeArray(ids, deep=True) for ids in (offsets, corners)))
        surface = vtkPolyData()
        surface.SetPoints(points)
        surface.SetPolys(triangles)
        return surface

    @property
    def corners(self) -> np.ndarray:
        """The triangles' vertices as [axis, corner, triangle], the fastest layout for numpy."""
        return np.ascontiguousarray(self.vertices.T).take(self.faces.T, axis=1)

    @cached_property
    def _area_vectors(self) -> np.ndarray:
        corners = self.corners
        return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], axis=0).T / 2

    def _sum_at_vertices(self, per_face: np.ndarray) -> np.ndarray:
        return np.bincount(self.faces.ravel(), np.repeat(per_face, 3), len(self.vertices))

    @property
    def face_areas(self) -> np.ndarray:
        return np.linalg.norm(self._area_vectors, axis=1)

    @property
    def vertex_areas(self) -> np.ndarray:
        return self._sum_at_vertices(self.face_areas) / 3

    @property
    def vertex_normals(self) -> np.ndarray:
        return normalize_vectors(
            np.column_stack([self._sum_at_vertices(part) for part in self._area_vectors.T])
        )

    def _compute_cone_volumes(self) -> np.ndarray:
        """Return the signed volume of the tetrahedron between each triangle and the mean vertex."""
        corners = self.vertices.take(self.faces[:, 0], axis=0) - self.vertices.mean(axis=0)
        return np.einsum("ij,ij->i", corners, self._area_vectors) / 3

    @property
    def volume_ml(self) -> float:
        return abs(float(self._compute_cone_volumes().sum())) / 1000

    @property
    def centroid(self) -> np.ndarray:
        """The centre of mass of the enclosed solid."""
        volumes = self._compute_cone_volumes()
        centres = (self.corners.sum(axis=1).T + self.vertices.mean(axis=0)) / 4
        return volumes @ centres / volumes.sum()

    def orient_outwards(self) -> "Mesh":
        """Return the mesh with its winding reversed if its triangles face inwards."""
        return self if self._compute_cone_volumes().sum() >= 0 else Mesh(self.vertices, self.faces[:, ::-1])
