"""Quantized isotropic volumes, and fast separable resampling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

Axes = Sequence[np.ndarray]
"""The positions of a grid's planes along x, y and z, in millimetres."""

_LEVELS_PER_UNIT = 28
_BAND_ROWS = 24


def create_centred_axes(centre: np.ndarray, half_size_mm: np.ndarray, spacing_mm: float) -> Axes:
    counts = np.ceil(half_size_mm / spacing_mm - 1e-6).astype(int)
    return [c + np.arange(-n, n + 1) * spacing_mm for c, n in zip(centre, counts, strict=True)]


def resample(values: np.ndarray, source: Axes, target: Axes, blur_mm: float = 0.0) -> np.ndarray:
    """Return `values` [z, y, x] interpolated from the `source` axes to `target` and blurred, with zeros
    outside.

    One matrix product per axis is many times faster than a filter followed by an interpolator.
    """
    x, y, z = (_compute_weights(old, new, blur_mm) for old, new in zip(source, target, strict=True))
    used_x, used_y, used_z = (_find_nonzero_columns(matrix) for matrix in (x, y, z))
    values = values[used_z, used_y, used_x].astype(np.float32, copy=False)
    rows = np.empty((len(values), len(y), values.shape[2]), np.float32)
    for new, old, weights in _iter_bands(y[:, used_y]):
        np.matmul(weights, values[:, old], out=rows[:, new])
    lines = rows.reshape(-1, values.shape[2])
    planes = np.empty((len(lines), len(x)), np.float32)
    for new, old, weights in _iter_bands(x[:, used_x]):
        np.matmul(lines[:, old], weights.T, out=planes[:, new])
    stacked = z[:, used_z] @ planes.reshape(len(values), -1)
    return stacked.reshape(len(z), len(y), len(x))


def _iter_bands(matrix: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yield blocks of rows of the banded `matrix`, each without its all-zero columns."""
    for start in range(0, len(matrix), _BAND_ROWS):
        rows = slice(start, start + _BAND_ROWS)
        columns = _find_nonzero_columns(matrix[rows])
        yield rows, columns, np.ascontiguousarray(matrix[rows, columns])


def _compute_weights(source: np.ndarray, target: np.ndarray, blur_mm: float) -> np.ndarray:
    """Return the matrix that resamples an axis from `source` to `target`, with a Gaussian blur."""
    step = source[1] - source[0]
    distances = np.abs(target[:, None] - source) / step
    width = blur_mm / step
    if width < 0.5:
        return np.maximum(1 - distances, 0).astype(np.float32)
    kernel = np.exp(-0.5 * (distances / width) ** 2) / (width * np.sqrt(2 * np.pi))
    return np.where(distances < 4 * width, kernel, 0).astype(np.float32)


def _find_nonzero_columns(matrix: np.ndarray) -> slice:
    used = np.flatnonzero(matrix.any(axis=0))
    return slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)


@dataclass(frozen=True)
class QuantizedVolume:
    """Values within about ±4.5, kept in bytes so that scattered reads stay in the processor's cache.

    The array is [z, y, x], or [z, y, x, channel].
    """

    levels: np.ndarray
    corner: np.ndarray
    spacing_mm: float

    @classmethod
    def from_values(cls, values: np.ndarray, axes: Axes) -> "QuantizedVolume":
        scaled = values * np.float32(_LEVELS_PER_UNIT)
        levels = np.rint(np.clip(scaled, -127, 127, out=scaled), out=scaled).astype(np.int8)
        levels = np.pad(levels, [(1, 1)] * 3 + [(0, 0)] * (levels.ndim - 3))
        spacing = float(axes[0][1] - axes[0][0])
        return cls(levels, np.array([axis[0] for axis in axes]) - spacing, spacing)

    def sample(self, origins: np.ndarray, axes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the nearest value at each of m `offsets` from each of n `origins`, as (n, m, ...), and zero
        outside.

        `axes` is (n, 3, 3) or (3, 3): its columns are the directions in which the offsets are given.
        """
        placements = np.empty((3, len(origins), 4), np.float32)
        placements[..., :3] = np.broadcast_to(axes, (len(origins), 3, 3)).swapaxes(0, 1) / self.spacing_mm
        placements[..., 3] = ((origins - self.corner) / self.spacing_mm + 0.5).T
        pattern = np.vstack([offsets.T, np.ones(len(offsets))]).astype(np.float32)
        flat = np.zeros((len(origins), len(offsets)), np.int32)
        for placement, length in zip(placements[::-1], self.levels.shape[:3], strict=True):
            index = placement @ pattern
            flat *= length
            flat += np.clip(index, 0, length - 1, out=index).astype(np.int32)
        voxels = self.levels.reshape(-1, *self.levels.shape[3:])
        return voxels.take(flat, axis=0, mode="wrap") * np.float32(1 / _LEVELS_PER_UNIT)
