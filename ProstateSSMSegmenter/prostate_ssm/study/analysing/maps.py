"""Point density and distance on the mean gland. Positions correspond by their direction from its centre."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from prostate_ssm.core.contour import Contour
from prostate_ssm.geometry.frame import Frame, normalize_vectors
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import DIRECTIONS, compute_barycentric_weights, create_icosphere

SAMPLES_TO_A_POINT = 7
SMOOTHING_RADIANS = 0.12
# Farther than about two smoothing widths from every point, a mean distance would be a guess.
MIN_SUPPORT = 0.1


class MapKind(StrEnum):
    DENSITY = "manual-point-density"
    MANUAL_SEMI = "manual-semi-asd"
    MANUAL_INTER = "manual-inter-asd"
    SEMI_INTER = "semi-inter-asd"

    @property
    def label(self) -> str:
        return {
            MapKind.DENSITY: "Density: manual points",
            MapKind.MANUAL_SEMI: "ASD: manual to semi-automatic",
            MapKind.MANUAL_INTER: "ASD: manual observers",
            MapKind.SEMI_INTER: "ASD: semi-automatic observers",
        }[self]

    @property
    def unit(self) -> str:
        return "points per cm² per contour" if self is MapKind.DENSITY else "mm"


@dataclass(frozen=True)
class GlandMap:
    """A value at each vertex of the mean gland; NaN where no point came near."""

    kind: MapKind
    gland: Mesh
    values: np.ndarray


def _create_zero_sums() -> np.ndarray:
    return np.zeros((2, len(DIRECTIONS)))


@dataclass
class MapSums:
    """Running counts and sums along the fixed directions, whose size does not grow with the study."""

    contours: int = 0
    radii: np.ndarray = field(default_factory=_create_zero_sums)
    distances: np.ndarray = field(default_factory=_create_zero_sums)

    @classmethod
    def from_contours(
        cls, gland: Contour, landmarks: Landmarks | None, contour: Contour, target: Contour
    ) -> "MapSums":
        """Return the sums of the distances from `contour` to `target`, binned on `gland` in the frame of
        `landmarks`.
        """
        frame = Frame(gland.samples.mean(axis=0), landmarks.compute_frame().axes if landmarks else np.eye(3))
        surface, points = frame.to_local(_subsample_points(gland)), _subsample_points(contour)
        radii = _bin_by_direction(surface, np.linalg.norm(surface, axis=1))
        return cls(
            1, radii, _bin_by_direction(frame.to_local(points), target.distance.compute_unsigned(points))
        )

    def add(self, other: "MapSums") -> None:
        self.contours += other.contours
        self.radii += other.radii
        self.distances += other.distances

    def to_map(self, kind: MapKind) -> GlandMap:
        sphere = create_icosphere(4)
        kernel = np.exp((DIRECTIONS @ sphere.vertices.T - 1) / SMOOTHING_RADIANS**2)
        (samples, radii), (points, distances) = self.radii @ kernel, self.distances @ kernel
        gland = Mesh(sphere.vertices * (radii / samples)[:, None], sphere.faces)
        if kind is MapKind.DENSITY:
            areas_cm2 = _bin_by_direction(sphere.vertices, gland.vertex_areas)[1] @ kernel / 100
            return GlandMap(kind, gland, points / areas_cm2 / self.contours)
        return GlandMap(kind, gland, distances / np.where(points >= MIN_SUPPORT, points, np.nan))


def _subsample_points(outline: Contour) -> np.ndarray:
    return outline.samples[:: 1 if outline.is_points else SAMPLES_TO_A_POINT]


def _bin_by_direction(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each fixed direction, the weighted count of `points` in that direction and the sum of their
    `values`.
    """
    corners, barycentric = compute_barycentric_weights(normalize_vectors(points))
    weights = (barycentric, barycentric * values[:, None])
    return np.array([np.bincount(corners.ravel(), row.ravel(), len(DIRECTIONS)) for row in weights])
