"""Training the network that places the boundary along a ray."""

from functools import partial

import numpy as np

from prostate_ssm.boundary.edge import EDGE_SETTINGS, Rays, compute_boundary_features
from prostate_ssm.learning.augment import augment_features, augment_intensities, sample_poses
from prostate_ssm.learning.examples import Example
from prostate_ssm.learning.perceptron import TrainingSet

HIDDEN = (256, 128)
SAMPLES = 1_400_000
NEAR_FRACTION = 0.65
NEAR_SD_MM = 2.5
OFFSETS, INTENSITY_COUNT = EDGE_SETTINGS.offsets, EDGE_SETTINGS.intensity_count
FEATURE_AUGMENTATION = (
    (0, INTENSITY_COUNT, 0.4, 0.3),
    (INTENSITY_COUNT, EDGE_SETTINGS.image_feature_count, 0.2, 0.1),
)


def create_edge_training_set() -> TrainingSet:
    augment = partial(augment_features, FEATURE_AUGMENTATION)
    return TrainingSet("Learning the gland's edge", _sample_batch, HIDDEN, len(OFFSETS), SAMPLES, augment)


def _sample_batch(example: Example, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of `count` randomly displaced rays, labelled with their offset from the
    boundary.
    """
    view = example.views[rng.integers(len(example.views))]
    assert view.roi_maps
    radius, zoom = example.radius_mm, EDGE_SETTINGS.compute_zoom(example.radius_mm)
    edge = example.sample_boundary_points(count, rng)
    outward = edge - example.centroid + rng.normal(0, 0.1 * radius, (count, 3))
    poses = sample_poses(count, rng) * zoom
    posed = np.linalg.solve(poses, outward[..., None])[..., 0]
    length = np.linalg.norm(posed, axis=1)
    max_offset = OFFSETS[-1] + 0.4 * EDGE_SETTINGS.offset_step_mm
    near = rng.normal(0, NEAR_SD_MM, count).clip(-max_offset, max_offset)
    offset = np.where(rng.random(count) < NEAR_FRACTION, near, rng.uniform(-max_offset, max_offset, count))
    rays = Rays(
        edge - outward * (offset / length)[:, None] + view.shift,
        posed / length[:, None],
        poses,
        (length - offset) * zoom / radius * np.exp(rng.normal(0, 0.08, count)),
        radius * np.exp(rng.normal(0, 0.15, count)),
    )
    features = compute_boundary_features(EDGE_SETTINGS, view.overview, view.roi_maps, rays)
    augment_intensities(features[:, :INTENSITY_COUNT], 0.12, 0.1, rng)
    return features, np.rint((offset - OFFSETS[0]) / EDGE_SETTINGS.offset_step_mm).astype(int)
