"""Scalar fields on the nodes of a rectilinear grid."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from prostate_ssm.geometry.isosurface import extract_unoriented_isosurface
from prostate_ssm.geometry.mesh import Mesh

Axes = tuple[np.ndarray, ...]
"""The nodes' rising x, y and z, in millimetres."""


@dataclass(frozen=True, eq=False)
class Field:
    axes: Axes
    values: np.ndarray
    """As float32, [k, j, i]."""

    def sample(self, points: np.ndarray) -> np.ndarray:
        """Return the field's values at `points`: trilinear between the nodes, and constant outside the
        grid.
        """
        indices = [_to_fractional_index(axis, along) for axis, along in zip(self.axes, points.T, strict=True)]
        return map_coordinates(self.values, indices[::-1], float, order=1, mode="nearest")

    def sample_gradient(self, points: np.ndarray, step_mm: float = 2.0) -> np.ndarray:
        differences = [
            self.sample(points + step) - self.sample(points - step) for step in step_mm * np.eye(3)
        ]
        return np.column_stack(differences) / (2 * step_mm)

    def resample(self, axes: Axes, cubic: bool = False) -> "Field":
        """Return the field resampled on `axes`. Cubic interpolation requires evenly spaced source nodes."""
        x, y, z = (
            None
            if np.array_equal(old, new)
            else (_compute_cubic_weights if cubic else compute_linear_weights)(old, new)
            for old, new in zip(self.axes, axes, strict=True)
        )
        values = self.values
        if z is not None:
            values = np.tensordot(z.astype(np.float32), values, 1)
        if y is not None:
            values = y.astype(np.float32) @ values
        if x is not None:
            values = (values.reshape(-1, x.shape[1]) @ x.T.astype(np.float32)).reshape(*values.shape[:2], -1)
        return Field(axes, values)

    def extract_surface(self) -> Mesh:
        """Return the closed isosurface around the negative values. It cannot self-intersect."""
        level = extract_unoriented_isosurface(self.values)
        columns = [
            np.interp(index, np.arange(-1, len(axis) + 1), np.pad(axis, 1, "reflect", reflect_type="odd"))
            for axis, index in zip(self.axes, level.vertices.T, strict=True)
        ]
        # VTK winds its triangles to face the lower values.
        return Mesh(np.column_stack(columns), level.faces[:, ::-1])


def compute_linear_weights(axis: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the matrix [position, node] that interpolates linearly from the nodes of `axis` to
    `positions`.
    """
    return np.maximum(1 - np.abs(_to_fractional_index(axis, positions)[:, None] - np.arange(len(axis))), 0)


def find_boundary_nodes(inside: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that have a neighbour with a different value of `inside`."""
    is_boundary = np.zeros_like(inside)
    for axis in range(inside.ndim):
        boundary_view, sides = np.moveaxis(is_boundary, axis, 0), np.moveaxis(inside, axis, 0)
        differs = sides[1:] != sides[:-1]
        boundary_view[1:] |= differs
        boundary_view[:-1] |= differs
    return is_boundary


def _to_fractional_index(axis: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.interp(positions, axis, np.arange(len(axis)))


def _compute_cubic_weights(axis: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the Catmull-Rom interpolation matrix from the nodes of `axis` to `positions`."""
    d = np.abs(_to_fractional_index(axis, positions)[:, None] - np.arange(len(axis)))
    weights = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, -0.5 * (d - 1) * (d - 2) ** 2 * (d < 2))
    return weights / weights.sum(axis=1, keepdims=True)
