"""Data augmentation: simulated variations in scanner, coil and protocol."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.preprocessing import MIN_SLICES
from prostate_ssm.appearance.quantized_volume import resample
from prostate_ssm.geometry.grid import to_index
from prostate_ssm.geometry.mesh import Mesh


def augment_scan(image: sitk.Image, gland: Mesh, rng: np.random.Generator) -> sitk.Image:
    """Return the LPS-oriented `image` with random contrast, bias field, sharpness, noise and field of
    view.
    """
    if rng.random() < 0.5:
        image = _crop_randomly(image, gland, rng)
    voxels = sitk.GetArrayFromImage(image).astype(np.float32)
    axes = [np.arange(count) * step for count, step in zip(image.GetSize(), image.GetSpacing(), strict=True)]
    middle = to_index(image, gland.centroid) * image.GetSpacing()
    voxels -= voxels.min()
    voxels /= max(np.percentile(voxels[::2, ::3, ::3], 95), 1e-6)
    voxels **= np.float32(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.5:
        voxels = _remap_intensities(voxels, rng)
    if rng.random() < 0.5:
        voxels = _change_sharpness(voxels, axes, rng)
    if rng.random() < 0.4:
        voxels = np.abs(voxels + rng.standard_normal(voxels.shape, np.float32) * rng.uniform(0.01, 0.07))
    voxels *= _create_bias_field(axes, rng)
    if rng.random() < 0.4:
        voxels *= _create_coil_sensitivity(axes, middle, np.ptp(gland.vertices[:, 1]) / 2, rng)
    if rng.random() < 0.12:
        voxels = np.floor(voxels * rng.uniform(12, 40))
    varied = sitk.GetImageFromArray(voxels.astype(np.float32))
    varied.CopyInformation(image)
    return varied


def _crop_randomly(image: sitk.Image, gland: Mesh, rng: np.random.Generator) -> sitk.Image:
    indices = to_index(image, gland.vertices)
    widest = rng.choice([25.0, 60.0])
    margins = rng.uniform([3, 3, 0], widest, (2, 3))
    if rng.random() < 0.25:
        # Through the gland, so that the edge of the image is not learned as the edge of the gland.
        axis = rng.choice(3, p=[0.1, 0.1, 0.8])
        margins[rng.integers(2), axis] = -rng.uniform(0, 0.3) * np.ptp(gland.vertices[:, axis])
    margins /= image.GetSpacing()
    low = np.maximum(np.floor(indices.min(axis=0) - margins[0]), 0).astype(int)
    high = np.minimum(np.ceil(indices.max(axis=0) + margins[1]) + 1, image.GetSize()).astype(int)
    if (high - low).min() <= MIN_SLICES:
        return image
    return sitk.RegionOfInterest(image, (high - low).tolist(), low.tolist())


def _remap_intensities(voxels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random monotonic curve to `voxels`, as a change of echo time would."""
    return voxels + np.float32(rng.uniform(0, 0.7) / (rate := rng.uniform(4, 10))) * (
        np.sin(np.float32(rate) * voxels + np.float32(phase := rng.uniform(0, 2 * np.pi)))
        - np.float32(np.sin(phase))
    )


def _change_sharpness(voxels: np.ndarray, axes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    blurred = resample(voxels, axes, axes, rng.uniform(0.4, 1.1))
    return blurred if rng.random() < 0.7 else np.abs(voxels + rng.uniform(0.3, 1.2) * (voxels - blurred))


def _create_bias_field(axes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    step = rng.uniform(20, 50)
    knots = [np.arange(-2, axis[-1] / step + 3) * step for axis in axes]
    field = rng.normal(0, rng.uniform(0.1, 0.6), [len(axis) for axis in knots[::-1]])
    return np.exp(resample(field, knots, axes, 0.6 * step))


def _create_coil_sensitivity(
    axes: list[np.ndarray], middle: np.ndarray, depth_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the gain of a simulated endorectal coil behind the gland, which falls steeply with distance."""
    coil = middle + rng.normal([0, depth_mm + rng.uniform(4, 15), 0], [4, 0, 10])
    x, y, z = ((axis - at).astype(np.float32) for axis, at in zip(axes, coil, strict=True))
    squared = x**2 + y[:, None] ** 2 + (z[:, None, None] / 2) ** 2
    return 1 + np.float32(rng.uniform(1, 7)) / (1 + squared / np.float32(rng.uniform(12, 25) ** 2))


def sample_poses(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` random 3 x 3 matrices of small rotations, scalings and shears, half of them mirrored."""
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_rotvec(rng.normal(0, np.radians([10, 4, 6]), (count, 3))).as_matrix()
    stretches = np.eye(3) + rng.normal(0, 0.05, (count, 3, 3))
    stretches[:, :, 2] *= np.exp(rng.normal(0, 0.08, (count, 1)))
    poses = turns @ stretches * np.exp(rng.normal(0, 0.1, (count, 1, 1)))
    poses[:, :, 0] *= rng.choice([-1, 1], (count, 1))
    return poses


def augment_intensities(
    intensities: np.ndarray, gain_sd: float, offset_sd: float, rng: np.random.Generator
) -> None:
    """Apply a random gain and offset to each row of `intensities`, in place."""
    intensities *= rng.lognormal(0, gain_sd, (len(intensities), 1)).astype(np.float32)
    intensities += rng.normal(0, offset_sd, (len(intensities), 1)).astype(np.float32)


def augment_features(
    parts: Sequence[tuple[int, int, float, float]], features: np.ndarray, rng: np.random.Generator
) -> None:
    """Apply mixup and input dropout to `features`, in place, to keep a network from memorizing patients.

    Each of `parts` is a start column, a stop column, the standard deviation of the mixup weight, and the
    dropout rate.
    """
    for start, stop, mixup_sd, dropout_rate in parts:
        intensities = features[:, start:stop]
        mixup_weight = rng.normal(0, mixup_sd, (len(intensities), 1)).astype(np.float32)
        intensities += mixup_weight * np.roll(intensities, 1, axis=0)
        intensities *= rng.integers(0, 256, intensities.shape, np.uint8) >= int(256 * dropout_rate)
        intensities *= 1 / np.sqrt((1 + mixup_weight**2) * np.float32(1 - dropout_rate))
