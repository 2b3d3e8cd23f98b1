"""Simulated operators, who know the reference and click with a little noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.grid import create_grid_around, find_bounding_box, to_world
from prostate_ssm.geometry.isosurface import rasterize
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import cast_rays, compute_section

CLICK_NOISE_MM = 0.5
SPREAD_NOISE_MM = 1.0
AIM_SCATTER = np.radians(10)
"""Root mean square angle between a landmark's ray and where it was aimed."""


class SimulatedOperator:
    def __init__(self, reference: Mesh, rng: np.random.Generator) -> None:
        self.reference = reference
        self.rng = rng

    @cached_property
    def _aims(self) -> tuple[np.ndarray, np.ndarray]:
        """The centroid, and directions to the lowest 5% of the gland, the highest 5% and straight back."""
        mask = rasterize(self.reference, create_grid_around(self.reference.vertices, spacing_mm=1.0))
        inside = to_world(mask, np.argwhere(sitk.GetArrayViewFromImage(mask))[:, ::-1])
        centroid, height = inside.mean(axis=0), inside[:, 2]
        low, high = np.percentile(height, [5, 95])
        ends = np.array([inside[height <= low].mean(axis=0), inside[height >= high].mean(axis=0)])
        return centroid, np.vstack([normalize_vectors(ends - centroid), [0, 1, 0]])

    def place_landmarks(self) -> Landmarks:
        centroid, aims = self._aims
        directions = normalize_vectors(aims + self.rng.normal(0, AIM_SCATTER / np.sqrt(2), (3, 3)))
        exits = cast_rays(self.reference, centroid, directions)
        return Landmarks(*self._click(centroid + directions * exits[:, None]))

    def click_largest_error(self, surface: Mesh) -> np.ndarray:
        """Return a noisy click where the reference is farthest from `surface`."""
        # The nearest vertex is never nearer than the surface, so it rules out most candidates cheaply.
        upper = KDTree(surface.vertices).query(self.reference.vertices)[0]
        to_surface = SurfaceDistance(surface)
        known = to_surface.compute_unsigned(self.reference.vertices[upper.argmax()])[0]
        candidates = self.reference.vertices[upper >= known - 1e-4]
        return self._click(candidates[to_surface.compute_unsigned(candidates).argmax()])

    def click_largest_gap(self, clicks: np.ndarray) -> np.ndarray:
        """Return a noisy click where the reference is farthest from the earlier `clicks`."""
        distances = KDTree(clicks).query(self.reference.vertices)[0]
        return self._click(self.reference.vertices[distances.argmax()], SPREAD_NOISE_MM)

    def click_nearest(self, target: np.ndarray) -> np.ndarray:
        """Return a noisy click on the reference vertex nearest to `target`."""
        return self._click(
            self.reference.vertices[np.linalg.norm(self.reference.vertices - target, axis=1).argmin()]
        )

    def click_randomly(self) -> np.ndarray:
        areas = self.reference.vertex_areas
        return self._click(self.rng.choice(self.reference.vertices, p=areas / areas.sum()))

    def trace_manually(self, count: int, noise_mm: float = 0.3) -> np.ndarray:
        """Return `count` noisy points along the mid-sagittal and mid-coronal outlines, and then along axial
        ones.
        """
        centroid = self.reference.centroid
        low, high = np.percentile(self.reference.vertices[:, 2], [0, 100])
        slices = int(np.clip(round(np.sqrt(count) / 1.6), 4, 16))
        heights = low + (np.arange(slices) + 0.5) / slices * (high - low)
        planes = [(0, centroid[0]), (1, centroid[1]), *((2, height) for height in heights)]
        pieces = np.concatenate(
            [self._compute_ordered_section(axis, level, centroid) for axis, level in planes]
        )
        travelled = np.cumsum(np.linalg.norm(pieces[:, 1] - pieces[:, 0], axis=1))
        stops = (np.arange(count) + self.rng.random()) / count * travelled[-1]
        return self._click(pieces[np.searchsorted(travelled, stops)].mean(axis=1), noise_mm)

    def _compute_ordered_section(self, axis: int, level: float, centroid: np.ndarray) -> np.ndarray:
        """Return the line segments (n, 2, 3) where a plane cuts the reference, ordered by angle around
        `centroid`.
        """
        pieces = compute_section(self.reference, axis, level)
        u, v = np.delete(pieces.mean(axis=1) - centroid, axis, axis=1).T
        return pieces[np.argsort(np.arctan2(u, v))]

    def _click(self, positions: np.ndarray, noise_mm: float = CLICK_NOISE_MM) -> np.ndarray:
        return positions + self.rng.normal(0, noise_mm, positions.shape)


NOISE_MM = 0.7


@dataclass(frozen=True)
class Click:
    position: np.ndarray
    slice_index: int
    is_outside: bool
    """Otherwise it is on the edge."""


class SliceOperator:
    """A simulated operator who works on the slices along the reference's last index."""

    def __init__(self, reference: sitk.Image, rng: np.random.Generator) -> None:
        self._grid, self._rng = reference, rng
        self._gland = sitk.GetArrayFromImage(reference) != 0
        self._pixel_mm = np.array(reference.GetSpacing()[1::-1])

    def click(self, mask: sitk.Image) -> Click | None:
        """Return a click at the largest disagreement between `mask` and the reference, or None if they are
        equal.

        It is on the reference's nearest edge, or at the centre of the disagreement if the slice has no gland.
        """
        drawn = sitk.GetArrayViewFromImage(mask) != 0
        if np.array_equal(drawn, self._gland):
            return None
        index, position = self._find_largest_error(drawn)
        is_outside = not self._gland[index].any()
        if not is_outside:
            edge = _find_edge_midpoints(self._gland[index])
            position = edge[np.linalg.norm((edge - position) * self._pixel_mm, axis=1).argmin()]
            position = position + self._rng.normal(0, NOISE_MM, 2) / self._pixel_mm
        return Click(to_world(self._grid, np.array([*position[::-1], index])), index, is_outside)

    def _find_largest_error(self, drawn: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the slice index and the (row, column) centre of the largest circle within the
        disagreement.
        """
        slices, rows, columns = find_bounding_box(drawn != self._gland)
        circles = []
        for index in range(slices.start, slices.stop):
            ours, theirs = drawn[index, rows, columns], self._gland[index, rows, columns]
            for patches in (ours & ~theirs, theirs & ~ours):
                radii = distance_transform_edt(np.pad(patches, 1), self._pixel_mm)
                circles.append((radii.max(), index, np.unravel_index(radii.argmax(), radii.shape)))
        _, index, centre = max(circles, key=lambda circle: circle[0])
        return index, np.add(centre, [rows.start - 1, columns.start - 1])


def _find_edge_midpoints(inside: np.ndarray) -> np.ndarray:
    """Return the midpoints of the pixel sides that separate `inside` from outside."""
    padded = np.pad(inside, 1)
    return np.vstack([np.argwhere(np.diff(padded, axis=axis)) + np.eye(2)[axis] / 2 - 1 for axis in (0, 1)])
