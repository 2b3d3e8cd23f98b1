"""The learned appearance of a slice: which pixels of a small patch are gland, or transition zone?

Readers outline slice by slice, and end the gland abruptly. A smooth surface around one centre does neither.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_ssm.appearance.network import Network
from prostate_ssm.appearance.patterns import create_lattice, create_square_pattern
from prostate_ssm.appearance.preprocessing import CoarseFeatureMaps, FeatureMaps, RoiFeatureMaps
from prostate_ssm.appearance.texture_maps import CHANNEL_COUNT, sample_texture
from prostate_ssm.boundary.edge import BEARING_COUNT, encode_directions, mirror_to_left
from prostate_ssm.boundary.slice_grid import SliceGrid
from prostate_ssm.core.settings import Pattern, Settings
from prostate_ssm.geometry.frame import normalize_vectors

BATCH = 512


@dataclass(frozen=True, eq=False)
class SliceSettings(Settings):
    """The patterns lie in the slices, with their first axis pointing away from the gland's centre.

    They are small on purpose: given a wider view, a network learns its patients by heart.
    """

    fine: Pattern
    medium: Pattern
    texture: Pattern
    cover: Pattern
    patch: Pattern
    """The pixels that a network speaks for."""
    next_slices: Pattern
    """Further pixels that it learns, only to steady its training."""
    typical_radius_mm: float = 22.0
    zoom_power: float = 0.7
    stride: int = 3
    band_mm: float = 7.0
    """How far from the shape model's surface the networks are asked."""
    weight: float = 0.7
    """Of their log-odds. The shape model's have the rest."""

    @property
    def intensity_count(self) -> int:
        return len(self.fine) + len(self.medium)

    @property
    def image_feature_count(self) -> int:
        return self.intensity_count + CHANNEL_COUNT * len(self.texture)

    @property
    def feature_count(self) -> int:
        return self.image_feature_count + len(self.cover) + BEARING_COUNT + 5

    @property
    def labelled(self) -> np.ndarray:
        """The offsets at which the network predicts a label: the patch and the adjacent slices."""
        return np.vstack([self.patch, self.next_slices])

    def compute_zoom(self, radius_mm: float) -> float:
        """Return the factor by which the sampling patterns are scaled for a gland of `radius_mm`."""
        return (radius_mm / self.typical_radius_mm) ** self.zoom_power


SLICE_SETTINGS = SliceSettings(
    fine=create_square_pattern((11, 1.3, [0]), (7, 2, [-3.3, 3.3]), (5, 3, [-6.6, 6.6])),
    medium=create_square_pattern((3, 8, [0]), (1, 1, [-14, -10, 10, 14])),
    texture=create_square_pattern((7, 2.6, [0]), (3, 4, [-3.5, 3.5]), (1, 1, [-8, 8])),
    cover=create_lattice([0], [0], [-12, -7, -3.5, 3.5, 7, 12]),
    patch=create_square_pattern((5, 1.5, [0])),
    next_slices=create_square_pattern((1, 1, [-3.3, 3.3])),
)


@dataclass(frozen=True)
class Patches:
    """n positions on slices, in a scan's frame."""

    centres: np.ndarray
    positions: np.ndarray
    """From the gland's centre, in its axes and in units of its radius."""
    poses: np.ndarray
    """The gland's axes in the scan's frame, times the zoom: (n, 3, 3)."""
    gland_radius_mm: np.ndarray


def compute_patch_features(
    settings: SliceSettings, overview: CoarseFeatureMaps, roi_maps: RoiFeatureMaps, patches: Patches
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of intensity, texture and geometry features for each of `patches`, and each patch's
    axes.
    """
    positions, poses = mirror_to_left(patches.positions, patches.poses)
    outward, up = (
        normalize_vectors(positions * [1, 1, 0] + [1e-6, 0, 0]),
        np.broadcast_to([0, 0, 1.0], positions.shape),
    )
    axes = poses @ np.stack([outward, np.cross(up, outward), up], axis=-1)
    size = np.log(patches.gland_radius_mm / settings.typical_radius_mm)
    columns = [
        roi_maps.detail.sample(patches.centres, axes, settings.fine),
        overview.medium.sample(patches.centres, axes, settings.medium),
        *sample_texture(roi_maps.texture, patches.centres, axes, settings.texture),
        overview.covered.sample(patches.centres, poses, settings.cover) - 1,
        encode_directions(normalize_vectors(positions)),
        2 * positions,
        3 * np.column_stack([np.linalg.norm(positions, axis=1) - 1, size]),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32), axes


def predict_slice_logits(
    networks: Sequence[Network],
    settings: SliceSettings,
    feature_maps: FeatureMaps,
    nodes: SliceGrid,
    is_selected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean logits [patch, output] of `networks` over the `is_selected` nodes, and the pixel
    positions [patch, pixel, 3].
    """
    sparse = np.s_[:, :: settings.stride, :: settings.stride]
    points, radius = nodes.positions[sparse][is_selected[sparse]], nodes.surface.radius_mm
    pose = settings.compute_zoom(radius) * np.eye(3)
    logits, pixels = [], []
    for batch in np.array_split(
        points if len(points) else nodes.positions[0, :1, 0], len(points) // BATCH + 1
    ):
        poses = np.broadcast_to(pose, (len(batch), 3, 3))
        patches = Patches(batch, (batch - nodes.centre) / radius, poses, np.full(len(batch), radius))
        features, axes = compute_patch_features(
            settings, feature_maps.overview, feature_maps.roi_maps, patches
        )
        logits.append(np.mean([network.compute_logits(features) for network in networks], axis=0))
        pixels.append(batch[:, None] + settings.patch @ axes.swapaxes(1, 2))
    return np.vstack(logits), np.vstack(pixels)
