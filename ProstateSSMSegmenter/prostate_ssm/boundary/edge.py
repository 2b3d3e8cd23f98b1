"""The learned appearance of the gland's edge: along each ray, where does the boundary lie?"""

from dataclasses import dataclass

import numpy as np

from prostate_ssm.appearance.network import Network, softmax
from prostate_ssm.appearance.patterns import create_lattice, create_offsets, create_tube_pattern
from prostate_ssm.appearance.preprocessing import CoarseFeatureMaps, FeatureMaps, RoiFeatureMaps
from prostate_ssm.appearance.texture_maps import CHANNEL_COUNT, sample_texture
from prostate_ssm.core.settings import Pattern, Settings
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.sphere import DIRECTIONS, create_icosphere
from prostate_ssm.shape.radial import RadialSurface

_ANCHORS = create_icosphere(1).vertices
BEARING_COUNT = len(_ANCHORS)


@dataclass(frozen=True, eq=False)
class EdgeSettings(Settings):
    """The patterns lie along a ray, except `broad`, which lies in the scan's slices."""

    fine: Pattern
    medium: Pattern
    broad: Pattern
    texture: Pattern
    cover: Pattern
    offset_count: int = 25
    offset_step_mm: float = 1.0
    typical_radius_mm: float = 22.0
    stride: float = 1.3
    """Most training rays start near the boundary, so the network's steps fall short."""

    @property
    def offsets(self) -> np.ndarray:
        """The network's classes: distances from the current surface to the boundary, outwards."""
        return create_offsets(self.offset_count, self.offset_step_mm)

    @property
    def intensity_count(self) -> int:
        return len(self.fine) + len(self.medium) + len(self.broad)

    @property
    def image_feature_count(self) -> int:
        return self.intensity_count + CHANNEL_COUNT * len(self.texture)

    @property
    def feature_count(self) -> int:
        return self.image_feature_count + len(self.cover) + BEARING_COUNT + 5

    def compute_zoom(self, radius_mm: float) -> float:
        """Return the scale of the sampling patterns for a gland of `radius_mm`, which grows with the
        gland.
        """
        return (radius_mm / self.typical_radius_mm) ** 0.5


_CLOSE = [-13, -11, -9, -7.5, -6, *range(-5, 6), 6, 7.5, 9, 11, 13]
_SPACED = [-12, -9, -6.5, -4.5, -3, -1.5, 0, 1.5, 3, 4.5, 6.5, 9, 12]
EDGE_SETTINGS = EdgeSettings(
    fine=np.vstack(
        [create_tube_pattern(_CLOSE), create_tube_pattern(_CLOSE, 2.2, 4), create_tube_pattern(_SPACED, 5, 8)]
    ),
    medium=np.vstack(
        [
            create_tube_pattern([-15, -11, -7.5, -4.5, -2, 1, 4, 8, 13], 9.5, 8, 0.5),
            create_tube_pattern([-24, -20, -16, 16, 20]),
        ]
    ),
    broad=create_lattice(create_offsets(5, 12), create_offsets(5, 12), create_offsets(3, 14)),
    texture=np.vstack(
        [
            create_tube_pattern(create_offsets(15, 2)),
            create_tube_pattern(create_offsets(7, 3.5), 4, 6),
            create_tube_pattern(create_offsets(5, 6), 9, 6, 0.5),
            create_tube_pattern([-14, -4, 6], 15, 8),
        ]
    ),
    cover=create_tube_pattern([-9, -6, -4, -2, 0, 2, 4, 6, 9, 14]),
)


@dataclass(frozen=True)
class Rays:
    """n positions near a boundary, in a scan's frame."""

    positions: np.ndarray
    directions: np.ndarray
    """From the gland's centre, in the gland's axes."""
    poses: np.ndarray
    """The gland's axes in the scan's frame, times the zoom: (n, 3, 3)."""
    reach: np.ndarray
    """Distance from the centre, over the gland's radius."""
    gland_radius_mm: np.ndarray


def mirror_to_left(outward: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mirror the right-sided `outward` vectors and their `poses` to the left, which halves what a network
    must learn.
    """
    mirror = np.where(outward < [0, -np.inf, -np.inf], -1.0, 1.0)
    return outward * mirror, poses * mirror[:, None, :]


def encode_directions(directions: np.ndarray) -> np.ndarray:
    """Return the similarity of each of `directions` to a fixed set, as a positional encoding."""
    return 2 * np.exp(6 * (directions @ _ANCHORS.T - 1))


def compute_boundary_features(
    settings: EdgeSettings, overview: CoarseFeatureMaps, roi_maps: RoiFeatureMaps, rays: Rays
) -> np.ndarray:
    """Return a row of intensity, texture and geometry features for each of `rays`."""
    directions, poses = mirror_to_left(rays.directions, rays.poses)
    sideways = normalize_vectors(np.cross([1e-3, 2e-3, 1], directions))
    along = poses @ np.stack([directions, sideways, np.cross(directions, sideways)], axis=-1)
    columns = [
        roi_maps.detail.sample(rays.positions, along, settings.fine),
        overview.medium.sample(rays.positions, along, settings.medium),
        overview.broad.sample(rays.positions, poses, settings.broad),
        *sample_texture(roi_maps.texture, rays.positions, along, settings.texture),
        overview.covered.sample(rays.positions, along, settings.cover) - 1,
        encode_directions(directions),
        2 * directions,
        3 * np.column_stack([rays.reach - 1, np.log(rays.gland_radius_mm / settings.typical_radius_mm)]),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32)


@dataclass(frozen=True)
class BoundaryPredictor:
    """Applies the trained edge networks to one scan's feature maps."""

    networks: tuple[Network, ...]
    settings: EdgeSettings
    feature_maps: FeatureMaps

    def __call__(self, surface: RadialSurface) -> tuple[np.ndarray, np.ndarray]:
        """Return the predicted boundary radius along each ray of `surface`, and its standard deviation, in
        mm.
        """
        radius, count = surface.radius_mm, len(DIRECTIONS)
        zoom, offsets = self.settings.compute_zoom(radius), self.settings.offsets
        pose = self.feature_maps.frame.axes.T @ surface.frame.axes * zoom
        rays = Rays(
            self.feature_maps.frame.to_local(surface.points),
            DIRECTIONS,
            np.broadcast_to(pose, (count, 3, 3)),
            surface.radii / radius,
            np.full(count, radius),
        )
        features = compute_boundary_features(
            self.settings, self.feature_maps.overview, self.feature_maps.roi_maps, rays
        )
        probabilities = np.mean(
            [softmax(network.compute_logits(features)) for network in self.networks], axis=0
        )
        offset = probabilities @ offsets
        return surface.radii + self.settings.stride * zoom * offset, zoom * np.sqrt(
            probabilities @ offsets**2 - offset**2 + 0.1
        )
