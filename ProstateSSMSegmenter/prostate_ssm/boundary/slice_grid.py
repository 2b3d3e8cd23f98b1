"""The grid of about 1 mm pixels, on the scan's own slices, on which the surface is refined beyond its
rays.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from prostate_ssm.appearance.patterns import create_lattice
from prostate_ssm.appearance.preprocessing import FeatureMaps
from prostate_ssm.appearance.quantized_volume import Axes, resample
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.isosurface import extract_isosurface, extract_largest_component
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import compute_barycentric_weights
from prostate_ssm.shape.radial import RadialSurface

MARGIN_PIXELS = 10
MIN_SLICE_SPACING_MM = 1.5
"""Of thinner slices, only every second or third gets nodes."""
_PARALLELS, _MERIDIANS = 37, 73
_DEFAULT_WEIGHT = 0.02
"""The weight of a default value, where each node within a patch has about three votes."""
_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


@dataclass(frozen=True)
class SliceGrid:
    """A grid indexed [z, y, x], with positions in the scan's frame, to which that of `surface` is
    parallel.
    """

    frame: Frame
    axes: Axes
    surface: RadialSurface

    @classmethod
    def from_surface(cls, star: RadialSurface, feature_maps: FeatureMaps, pixel_mm: float) -> "SliceGrid":
        """Return a grid on the scan's slices that covers `star` with a margin."""
        centre, surface = (
            feature_maps.frame.to_local(star.frame.origin),
            feature_maps.frame.to_local(star.points),
        )
        low, high = surface.min(axis=0), surface.max(axis=0)
        axes = []
        for at, first, last, half in zip(centre[:2], low, high, feature_maps.half_size_mm, strict=False):
            reach = np.array([first - at, last - at]) / pixel_mm + [-MARGIN_PIXELS, MARGIN_PIXELS]
            pixels = at + pixel_mm * np.arange(int(reach[0]), int(reach[1]) + 1)
            axes.append(_crop_axis(pixels, -half, half))
        stride = min(
            int(np.ceil(MIN_SLICE_SPACING_MM / np.diff(feature_maps.slices[:2])[0])),
            len(feature_maps.slices) // 2,
        )
        margin_mm = MARGIN_PIXELS * pixel_mm
        axes.append(_crop_axis(feature_maps.slices[::stride], low[2] - margin_mm, high[2] + margin_mm))
        return cls(feature_maps.frame, axes, star)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes[::-1])

    @cached_property
    def corner(self) -> np.ndarray:
        return np.array([axis[0] for axis in self.axes])

    @cached_property
    def spacing(self) -> np.ndarray:
        return np.array([axis[1] - axis[0] for axis in self.axes])

    @cached_property
    def centre(self) -> np.ndarray:
        """The origin of `surface`, in the coordinates of `frame`. It need not be the grid's midpoint."""
        return self.frame.to_local(self.surface.frame.origin)

    @cached_property
    def positions(self) -> np.ndarray:
        return create_lattice(*self.axes).reshape(*self.shape, 3)

    @cached_property
    def centre_distance_mm(self) -> np.ndarray:
        """The distance from the radial surface's centre."""
        x, y, z = self._offsets
        return np.sqrt(x**2 + y**2 + z**2)

    @cached_property
    def depth_mm(self) -> np.ndarray:
        """How far inside the star each node lies, along its ray."""
        return self.interpolate_rays(self.surface.radii) - self.centre_distance_mm

    def interpolate_rays(self, values: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Interpolate per-ray `values` at each node.

        If each ray has a row, `columns` selects each node's column.
        """
        corners, weights = _create_spherical_table()
        table = np.einsum("nk,nk...->n...", weights, values[corners]).astype(np.float32)
        return np.add.reduce(
            [
                weight * (table[cell] if columns is None else table[cell, columns])
                for cell, weight in self._spherical_weights
            ]
        )

    @property
    def _offsets(self) -> list[np.ndarray]:
        x, y, z = ((axis - at).astype(np.float32) for axis, at in zip(self.axes, self.centre, strict=True))
        return [x, y[:, None], z[:, None, None]]

    @cached_property
    def _spherical_weights(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each node's bilinear weights in a latitude-longitude table, which is 20 times faster than a
        triangle search.
        """
        x, y, z = self._offsets
        row = np.arctan2(np.hypot(x, y), z) * np.float32((_PARALLELS - 1.001) / np.pi)
        column = (np.arctan2(y, x) + np.float32(np.pi)) * np.float32((_MERIDIANS - 1.001) / (2 * np.pi))
        return _compute_bilinear_weights(row, column, _MERIDIANS)

    def average_samples(
        self, points: np.ndarray, values: np.ndarray, default: np.ndarray | float
    ) -> np.ndarray:
        """Return the local mean of `values` at the scattered `points`, which tends to `default` away from
        them.
        """
        depth, height, width = self.shape
        column, row, plane = ((points - self.corner) / self.spacing).T
        within = (column >= 0) & (column < width - 1) & (row >= 0) & (row < height - 1)
        first = np.rint(plane[within]).astype(int) * height * width
        sums = np.zeros((2, depth * height * width))
        for cell, weight in _compute_bilinear_weights(row[within], column[within], width):
            for total, weights in zip(sums, (weight * values[within], weight), strict=True):
                total += np.bincount(first + cell, weights, len(total))
        apart = [np.arange(width), np.arange(height), 1e3 * np.arange(2 * depth)]
        total, count = np.split(resample(sums.reshape(-1, height, width), apart, apart, 0.9), 2)
        return (total + _DEFAULT_WEIGHT * default) / (count + _DEFAULT_WEIGHT)

    def sample_nearest(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        index = np.rint((points - self.corner) / self.spacing).astype(int)
        return values.take(np.ravel_multi_index(np.moveaxis(index, -1, 0)[::-1], self.shape, mode="clip"))

    def extract_surface(self, log_odds: np.ndarray) -> Mesh:
        """Return the LPS surface around the positive `log_odds`, closed half a step beyond the grid's
        border.
        """
        field = -np.abs(np.pad(log_odds, 1, mode="edge"))
        field[1:-1, 1:-1, 1:-1] = log_odds
        level = extract_isosurface(-field)
        return Mesh(self.frame.to_world(self.corner + (level.vertices - 1) * self.spacing), level.faces)

    def extract_main_surface(self, log_odds: np.ndarray) -> Mesh:
        """Return the surface around the positive `log_odds`, without islands and cavities."""
        return extract_largest_component(self.extract_surface(log_odds)).orient_outwards()


def _crop_axis(axis: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return the part of `axis` between `low` and `high`, with at least two nodes."""
    first = min(int(np.searchsorted(axis, low)), len(axis) - 2)
    return axis[first : max(int(np.searchsorted(axis, high)), first + 2)]


def _compute_bilinear_weights(
    row: np.ndarray, column: np.ndarray, width: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the flat index and the weight of each of the four cells around each (`row`, `column`)."""
    top, left = np.floor(row), np.floor(column)
    down, across, cell = row - top, column - left, top.astype(int) * width + left.astype(int)
    return [
        (cell + j * width + i, (down if j else 1 - down) * (across if i else 1 - across)) for j, i in _CORNERS
    ]


@cache
def _create_spherical_table() -> tuple[np.ndarray, np.ndarray]:
    """Return the surrounding rays and their weights for each node of a latitude-longitude grid."""
    polar, around = np.meshgrid(
        np.linspace(0, np.pi, _PARALLELS), np.linspace(-np.pi, np.pi, _MERIDIANS), indexing="ij"
    )
    directions = [np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)]
    return compute_barycentric_weights(np.stack(directions, axis=-1).reshape(-1, 3))
