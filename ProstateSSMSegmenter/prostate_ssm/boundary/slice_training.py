"""Training the networks that label a patch of a slice."""

from functools import partial

import numpy as np

from prostate_ssm.boundary.slices import SLICE_SETTINGS, Patches, compute_patch_features
from prostate_ssm.learning.augment import augment_features, augment_intensities, sample_poses
from prostate_ssm.learning.examples import PERIPHERAL, TRANSITION, Example
from prostate_ssm.learning.perceptron import TrainingSet

HIDDEN = (256, 128)
SAMPLES = 1_800_000
ZONE_SAMPLES = 1_000_000
LEARNING_RATE_MULTIPLIER = 2.0
NEAR_SD_MM = 2.7
CENTRE_ERROR = (0.045, 0.09, 0.09)
"""As a fraction of the gland's radius. It is more than the shape model's, so that the image decides."""
INTENSITY_COUNT = SLICE_SETTINGS.intensity_count
FEATURE_AUGMENTATION = (
    (0, INTENSITY_COUNT, 0.55, 0.3),
    (INTENSITY_COUNT, SLICE_SETTINGS.image_feature_count, 0.4, 0.2),
)


def create_gland_training_set() -> TrainingSet:
    outputs, augment = len(SLICE_SETTINGS.labelled), partial(augment_features, FEATURE_AUGMENTATION)
    return TrainingSet(
        "Learning the gland's slices",
        _sample_gland_batch,
        HIDDEN,
        outputs,
        SAMPLES,
        augment,
        LEARNING_RATE_MULTIPLIER,
    )


def create_zone_training_set() -> TrainingSet:
    outputs, augment = 2 * len(SLICE_SETTINGS.labelled), partial(augment_features, FEATURE_AUGMENTATION)
    return TrainingSet(
        "Learning the zones",
        _sample_zone_batch,
        HIDDEN,
        outputs,
        ZONE_SAMPLES,
        augment,
        LEARNING_RATE_MULTIPLIER,
    )


def _sample_gland_batch(
    example: Example, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    near = example.sample_boundary_points(count, rng) + rng.normal(0, NEAR_SD_MM, (count, 3))
    features, labels = _sample_patches(example, near, rng)
    return features, (labels > 0).astype(np.int8)


def _sample_zone_batch(
    example: Example, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    outward = (example.sample_boundary_points(count, rng) - example.centroid) * rng.uniform(
        0.02, 1, (count, 1)
    ) ** 0.4
    features, labels = _sample_patches(
        example, example.centroid + outward + rng.normal(0, 1, (count, 3)), rng
    )
    return features, np.hstack([labels == TRANSITION, labels == PERIPHERAL]).astype(np.int8)


def _sample_patches(
    example: Example, near: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and labels of patches on the slices nearest the points `near`."""
    view, count = example.views[rng.integers(len(example.views))], len(near)
    assert view.roi_maps
    radius, points = example.radius_mm, example.labels.snap_to_slices(near)
    poses = sample_poses(count, rng)
    poses[:, 2, :2] = 0  # A tilted patch would mix the outlines of several slices.
    outward = points - example.centroid + radius * rng.normal(0, CENTRE_ERROR, (count, 3))
    patches = Patches(
        points + view.shift,
        np.linalg.solve(poses, outward[..., None])[..., 0] / radius * rng.lognormal(0, 0.08, (count, 1)),
        poses * SLICE_SETTINGS.compute_zoom(radius),
        radius * rng.lognormal(0, 0.15, count),
    )
    features, axes = compute_patch_features(SLICE_SETTINGS, view.overview, view.roi_maps, patches)
    augment_intensities(features[:, :INTENSITY_COUNT], 0.28, 0.3, rng)
    size = len(SLICE_SETTINGS.texture)
    energies = rng.normal(0, 0.3, (count, 3)) + rng.normal(0, 0.3, (count, 1))
    features[:, INTENSITY_COUNT : INTENSITY_COUNT + 3 * size] += np.repeat(
        energies.astype(np.float32), size, 1
    )
    return features, example.labels.sample(points[:, None] + SLICE_SETTINGS.labelled @ axes.swapaxes(1, 2))
