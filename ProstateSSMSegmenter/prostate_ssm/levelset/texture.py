"""The 16 texture features of the level-set method, at the nodes of a ball around the gland."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.appearance.quantized_volume import resample
from prostate_ssm.core.settings import Settings
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.levelset.shape import create_node_cube

FEATURE_COUNT = 16
ODDS_LIMIT = 4.0


@dataclass(frozen=True, eq=False)
class TextureSettings(Settings):
    reach: float = 1.5
    size: int = 35
    """The region searched is a ball of `reach` gland radii, with `size` nodes across."""
    windows_mm: tuple[float, ...] = (3.0, 8.0, 17.0)
    lighting_mm: float = 14.0
    blur_mm: float = 0.8
    gradient_blur_mm: float = 2.0
    variance_offset: float = 0.1
    """Variances below this are mostly noise, which differs between copies of one scan."""

    @cached_property
    def nodes(self) -> np.ndarray:
        return create_node_cube(self.size, self.reach)

    @cached_property
    def ball(self) -> np.ndarray:
        """A mask of the `nodes` that lie within `reach` of the centre."""
        return np.linalg.norm(self.nodes, axis=-1) < self.reach + 1e-6


@dataclass(frozen=True)
class Region:
    """Features at the nodes that are `seen`: inside the ball and inside the field of view."""

    settings: TextureSettings
    frame: Frame
    radius_mm: float
    seen: np.ndarray
    features: np.ndarray

    @classmethod
    def from_scan(
        cls, scan: PreprocessedImage, centre: np.ndarray, radius_mm: float, settings: TextureSettings
    ) -> "Region":
        """Compute the features around a gland with the approximate LPS `centre` and `radius_mm`."""
        # The windows read a grid twice as fine as the nodes.
        fine = np.linspace(-settings.reach, settings.reach, 2 * settings.size - 1) * radius_mm
        brightness, covered = scan.resample(
            [fine + at for at in scan.frame.to_local(centre)], settings.blur_mm
        )
        seen = settings.ball & covered[::2, ::2, ::2]
        features = compute_texture_features(
            _normalize_locally(brightness, covered, fine, settings), fine[1] - fine[0], seen, settings
        )
        return cls(settings, Frame(centre, scan.frame.axes), radius_mm, seen, features)

    @property
    def nodes(self) -> np.ndarray:
        """The seen ones, in gland radii from the centre."""
        return self.settings.nodes[self.seen]

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return self.frame.to_world(points * self.radius_mm)

    def create_votes(self, foreground: np.ndarray) -> np.ndarray:
        """Return 1 for `foreground` and -1 for background at all nodes, and 0 where the scan has no data."""
        votes = np.where(self.settings.ball, 0, -1).astype(np.float32)
        votes[self.seen] = np.where(foreground, 1, -1)
        return votes

    def create_mask(self, log_odds: np.ndarray, grid: sitk.Image) -> sitk.Image:
        """Return a mask on `grid` that is 1 where the interpolated `log_odds` of the covered nodes are
        positive.
        """
        values = np.full(self.seen.shape, -ODDS_LIMIT, np.float32)
        values[self.seen] = np.clip(log_odds, -ODDS_LIMIT, ODDS_LIMIT)
        nodes = sitk.GetImageFromArray(values)
        nodes.SetOrigin(self.to_world(self.settings.nodes[0, 0, 0]).tolist())
        nodes.SetSpacing([2 * self.settings.reach * self.radius_mm / (self.settings.size - 1)] * 3)
        nodes.SetDirection(self.frame.axes.ravel().tolist())
        return sitk.Resample(nodes, grid, defaultPixelValue=-ODDS_LIMIT) > 0


def _normalize_locally(
    brightness: np.ndarray, covered: np.ndarray, axis: np.ndarray, settings: TextureSettings
) -> np.ndarray:
    """Remove the coil's bias field from `brightness`, using only the region, so that the rest of the scan has
    no effect.
    """

    def compute_local_mean(values: np.ndarray) -> np.ndarray:
        return resample(values * covered, [axis] * 3, [axis] * 3, settings.lighting_mm) / coverage

    coverage = np.maximum(resample(covered, [axis] * 3, [axis] * 3, settings.lighting_mm), 1e-6)
    centred = brightness - compute_local_mean(brightness)
    return centred * covered / np.sqrt(compute_local_mean(centred**2) + 1e-6)


def compute_texture_features(
    intensity: np.ndarray, step_mm: float, is_selected: np.ndarray, settings: TextureSettings
) -> np.ndarray:
    """Return the features in the published order, for every second voxel of `intensity` where
    `is_selected`.
    """
    axis = np.arange(len(intensity)) * step_mm

    def blur_intensity(sigma_mm: float) -> np.ndarray:
        return resample(intensity, [axis] * 3, [axis[::2]] * 3, sigma_mm)

    # Per 3 mm, which gives the gradients a spread like the other features'.
    gradients = np.gradient(blur_intensity(settings.gradient_blur_mm), 2 * step_mm / 3)[::-1]
    windows = [
        _sample_windows(intensity, window_mm / step_mm, is_selected) for window_mm in settings.windows_mm
    ]
    return np.column_stack(
        [
            settings.nodes[is_selected],
            *(gradient[is_selected] for gradient in gradients),
            *(blur_intensity(window_mm / 4)[is_selected] for window_mm in settings.windows_mm),
            *(np.sort(window, axis=1)[:, window.shape[1] // 2] for window in windows),
            # The logarithm gives a variance the kind of distribution that a few Gaussians can follow.
            *(np.log(window.var(axis=1) + settings.variance_offset) for window in windows),
            intensity[::2, ::2, ::2][is_selected],
        ]
    ).astype(np.float32)


def _sample_windows(intensity: np.ndarray, width: float, is_selected: np.ndarray) -> np.ndarray:
    """Return evenly spaced samples of `intensity` in a cube of `width` voxels around each selected node."""
    count = 3 if width < 5 else 5
    offsets = np.rint((np.arange(count) - count // 2) * max(width / count, 1)).astype(int)
    padded = np.pad(intensity, offsets[-1], mode="edge")
    pattern = np.ravel_multi_index(np.ix_(*[offsets + offsets[-1]] * 3), padded.shape).ravel()
    corners = np.ravel_multi_index(tuple(2 * np.argwhere(is_selected).T), padded.shape)
    return padded.take(np.add.outer(corners, pattern))
