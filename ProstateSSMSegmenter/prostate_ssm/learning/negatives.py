"""Negative examples: simulated images that a T2 model must refuse. The training data has no real ones."""

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.quantized_volume import Axes, resample
from prostate_ssm.geometry.grid import to_index
from prostate_ssm.geometry.isosurface import rasterize
from prostate_ssm.geometry.mesh import Mesh


def create_negative_example(image: sitk.Image, gland: Mesh, rng: np.random.Generator) -> sitk.Image:
    """Return the LPS-oriented T2 `image` as another sequence might show it, or with its anatomy replaced."""
    voxels = sitk.GetArrayFromImage(image).astype(np.float32)
    axes = [np.arange(count) * step for count, step in zip(image.GetSize(), image.GetSpacing(), strict=True)]
    inside = resample(sitk.GetArrayFromImage(rasterize(gland, image)), axes, axes, 1.0)
    voxels -= voxels.min()
    light = resample(voxels, axes, axes, 18) / resample(np.ones_like(voxels), axes, axes, 18) + 1e-6
    voxels /= light
    muscle, fat = np.percentile(voxels[::2, ::3, ::3], [25, 88])
    tissue = np.clip((voxels - muscle) / max(fat - muscle, 1e-6), -0.4, 1.5).astype(np.float32)
    kind = rng.choice(4, p=[0.3, 0.3, 0.1, 0.3])
    if kind == 0:
        simulated = _simulate_t1(
            tissue, np.maximum(inside, _create_bladder_mask(image, gland, axes, rng)), rng
        )
    elif kind == 1:
        simulated = _simulate_diffusion(
            tissue, inside, _create_bladder_mask(image, gland, axes, rng), axes, rng
        )
    elif kind == 2:
        simulated = 1.6 - tissue
    else:
        simulated = _simulate_clutter(inside, axes, rng)
    result = sitk.GetImageFromArray(np.abs(simulated).astype(np.float32))
    result.CopyInformation(image)
    return result


def _create_noise(like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(like.shape, np.float32)


def _create_smooth_noise(
    like: np.ndarray, axes: Axes, blur_mm: float, rng: np.random.Generator
) -> np.ndarray:
    noise = resample(_create_noise(like, rng), axes, axes, blur_mm)
    return noise / noise.std()


def _create_bladder_mask(image: sitk.Image, gland: Mesh, axes: Axes, rng: np.random.Generator) -> np.ndarray:
    """Return a soft sphere at the bladder's approximate position, since the masks do not label it."""
    radius = rng.uniform(15, 30)
    centre = gland.centroid + np.array([0, -15, np.ptp(gland.vertices[:, 2]) / 2 + 0.7 * radius])
    x, y, z = (a - c for a, c in zip(axes, to_index(image, centre) * image.GetSpacing(), strict=True))
    return np.clip((radius - np.sqrt(x**2 + y[:, None] ** 2 + z[:, None, None] ** 2)) / 3, 0, 1)


def _simulate_t1(tissue: np.ndarray, fluid_fraction: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate T1 contrast, in which fat stays bright and the gland and urine are as dark as muscle."""
    dull = rng.uniform(-0.05, 0.12) + rng.uniform(0, 0.12) * tissue
    return (
        rng.uniform(0.3, 0.7)
        + tissue * (1 - fluid_fraction)
        + dull * fluid_fraction
        + _create_noise(tissue, rng) * 0.03
    )


def _simulate_diffusion(
    tissue: np.ndarray, inside: np.ndarray, bladder: np.ndarray, axes: Axes, rng: np.random.Generator
) -> np.ndarray:
    """Simulate a fat-suppressed, low-resolution diffusion image or ADC map."""
    fat = np.clip(tissue * 1.6 - 0.3, 0, 1)
    around = rng.uniform(0.15, 0.8) * (1 - fat * rng.uniform(0.3, 1))
    around += _create_smooth_noise(tissue, axes, 0.8, rng) * rng.uniform(0.02, 0.35) * (0.4 + fat)
    around += bladder * (rng.uniform(0, 2.2) - around)
    simulated = np.maximum(around, 0) * (1 - inside) + (0.7 + rng.uniform(-0.2, 0.8) * tissue) * inside
    return resample(simulated, axes, axes, rng.uniform(0.6, 1.5))


def _simulate_clutter(inside: np.ndarray, axes: Axes, rng: np.random.Generator) -> np.ndarray:
    """Simulate ultrasound, CT or a phantom as random regions with speckle and a gland-shaped patch."""
    clouds = _create_smooth_noise(inside, axes, rng.uniform(2, 14), rng)
    if rng.random() < 0.5:
        clouds = rng.normal(0, 1, 4)[np.digitize(clouds, [-1, 0, 1])]
    clouds *= rng.uniform(0, 0.6) * (1 - rng.random() * inside)
    speckle = _create_smooth_noise(inside, axes, rng.uniform(0.4, 1.5), rng) * 0.3 * rng.random() ** 2
    return np.exp(clouds + speckle + inside * rng.uniform(-0.8, 0.6))
