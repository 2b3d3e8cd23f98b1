"""Maps of the fine structure in each slice, which a perceptron is poor at drawing from raw samples."""

import numpy as np

from prostate_ssm.appearance.quantized_volume import Axes, QuantizedVolume, resample

CHANNEL_COUNT = 5


def compute_texture_maps(slices: np.ndarray, axes: Axes) -> QuantizedVolume:
    """Return maps of edges, dark ridges, bright ridges and two components of the local orientation.

    The slices are two pixels apart, and so are the maps' voxels. The capsule is a dark ridge, fat is
    streaked, the gland is mottled and urine is smooth.
    """
    source = [axes[0][1:-1], axes[1][1:-1], axes[2]]
    target = [axes[0][::2], axes[1][::2], axes[2]]
    pooling_mm = axes[2][1] - axes[2][0]
    left, middle, right = (slices[:, 1:-1, part] for part in (slice(-2), slice(1, -1), slice(2, None)))
    across = slices[:, :, 2:] - slices[:, :, :-2]
    above, below = slices[:, :-2, 1:-1], slices[:, 2:, 1:-1]
    dx, dy, dxy = across[:, 1:-1], below - above, (across[:, 2:] - across[:, :-2]) / 2
    slope = np.sqrt(dx * dx + dy * dy + np.float32(1e-8))
    sideways, vertical = left + right, above + below
    curvature, anisotropy = sideways + vertical - 4 * middle, np.sqrt((sideways - vertical) ** 2 + dxy**2)

    def pool_values(values: np.ndarray) -> np.ndarray:
        return resample(values, source, target, pooling_mm)

    edges, dark, bright = map(
        pool_values, (slope, *(np.maximum(anisotropy + s * curvature, 0) for s in (1, -1)))
    )
    covered = edges > 1e-3
    typical = [energy[covered].mean() if covered.any() else 1.0 for energy in (edges, dark, bright)]
    energies = [
        2 * np.log(energy / usual + 0.2) * covered
        for energy, usual in zip((edges, dark, bright), typical, strict=True)
    ]
    grain = [
        3 * pool_values(part / slope) / (edges + 0.3 * typical[0])
        for part in (dx * dx - dy * dy, 2 * dx * dy)
    ]
    return QuantizedVolume.from_values(np.stack([*energies, *grain], axis=-1), target)


def sample_texture(
    maps: QuantizedVolume, points: np.ndarray, axes: np.ndarray, pattern: np.ndarray
) -> list[np.ndarray]:
    """Return each channel of `maps` at `pattern` around each of `points`, with orientations relative to
    `axes`.
    """
    *energies, grain_x, grain_y = np.moveaxis(maps.sample(points, axes, pattern), -1, 0)
    # The grain has no sense, so its components turn by twice the angle from the scan's axes.
    angle = 2 * np.arctan2(axes[:, 1, 1:2], axes[:, 0, 1:2]).astype(np.float32)
    cos, sin = np.cos(angle), np.sin(angle)
    handedness = np.sign(np.linalg.det(axes))[:, None].astype(np.float32)
    return [*energies, grain_x * cos + grain_y * sin, (grain_y * cos - grain_x * sin) * handedness]
