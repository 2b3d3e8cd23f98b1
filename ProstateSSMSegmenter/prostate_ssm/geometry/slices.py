"""The parallel planes on which a gland is outlined."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.mesh import Mesh

THICK_MM = 2.0
"""Readers outline slices this thick one by one."""


@dataclass(frozen=True, eq=False)
class Slices:
    """Local millimetres: x and y lie in a slice, and z is the height across slices."""

    origin: np.ndarray
    axes: np.ndarray
    """Unit columns. A scan's may be sheared or left-handed."""
    spacing: np.ndarray | None = None
    """Of a grid that has a voxel at the origin. Without one, every height is a slice."""

    @classmethod
    def from_image(cls, grid: sitk.Image, normal: np.ndarray | None = None) -> "Slices":
        """Return the slices of `grid`, stacked along the axis nearest `normal`.

        Without `normal`, the coarsest axis is used, and among similar spacings the most nearly axial one.
        """
        axes, spacing = np.reshape(grid.GetDirection(), (3, 3)), np.array(grid.GetSpacing())
        if normal is None:
            stack = np.where(spacing > 0.8 * spacing.max(), np.abs(axes[2]), -1).argmax()
        else:
            stack = np.abs(normal @ axes).argmax()
        order = np.roll(np.arange(3), 2 - stack)
        return cls(np.array(grid.GetOrigin()), axes[:, order], spacing[order])

    @classmethod
    def create_axial(cls) -> "Slices":
        return cls(np.zeros(3), np.eye(3))

    @classmethod
    def from_outline(cls, outline: np.ndarray) -> "Slices":
        normal = np.linalg.eigh(np.cov(outline.T))[1][:, 0]
        if abs(normal[2]) > 1 - 1e-6:
            return cls.create_axial()
        normal = normal * np.sign(normal[np.abs(normal).argmax()])
        first = normalize_vectors(np.cross(np.eye(3)[np.abs(normal).argmin()], normal))
        return cls(np.zeros(3), np.column_stack([first, np.cross(normal, first), normal]))

    @property
    def normal(self) -> np.ndarray:
        return normalize_vectors(np.linalg.inv(self.axes)[2])

    @property
    def thickness_mm(self) -> float | None:
        return None if self.spacing is None else float(self.spacing[2])

    def to_local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ np.linalg.inv(self.axes).T

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes.T + self.origin

    def mesh_to_world(self, mesh: Mesh) -> Mesh:
        """Transform `mesh` to world coordinates, reversing its winding if the axes are left-handed."""
        return Mesh(self.to_world(mesh.vertices), mesh.faces[:, :: 1 if np.linalg.det(self.axes) > 0 else -1])

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinate of each point across the slices, in mm."""
        return self.to_local(points)[..., 2]

    def compute_slice_heights(self, points: np.ndarray) -> np.ndarray:
        """Return the height of the centre of the slice that contains each of `points`."""
        heights, thickness = self.compute_heights(points), self.thickness_mm
        return heights if thickness is None else np.rint(heights / thickness) * thickness

    @property
    def are_thin(self) -> bool:
        return self.spacing is not None and bool(self.spacing[2] < THICK_MM)
