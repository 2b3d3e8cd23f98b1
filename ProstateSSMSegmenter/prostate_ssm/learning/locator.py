"""Training the network that finds the gland, and the standard deviations of its errors on new scans."""

from collections.abc import Sequence

import numpy as np

from prostate_ssm.appearance.locator import LOCATOR_SETTINGS, NEIGHBOUR_COUNT, Locator
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.learning.augment import sample_poses
from prostate_ssm.learning.examples import Example, prepare_examples
from prostate_ssm.learning.perceptron import TrainingSet, train_perceptron
from prostate_ssm.progress import Progress, ignore_progress, scale_progress

CENTRE_ERROR_MM = (1.0, 1.5, 2.0)
RADIUS_ERROR = 0.06
"""Of the radius's logarithm."""


HIDDEN = (256, 128)
SAMPLES = 2_400_000
NEGATIVE_FRACTION = 0.1


def learn_locator(examples: Sequence[Example], rng: np.random.Generator, progress: Progress) -> Locator:
    training_set = TrainingSet("Learning to find the gland", _sample_batch, HIDDEN, NEIGHBOUR_COUNT, SAMPLES)
    return Locator(train_perceptron(training_set, examples, rng, progress), LOCATOR_SETTINGS)


def _sample_batch(example: Example, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and labels of `count` points, half near the gland and half anywhere in the scan."""
    is_negative = bool(example.negatives) and rng.random() < NEGATIVE_FRACTION
    views = example.negatives if is_negative else example.views
    view = views[rng.integers(len(views))]
    outward = example.sample_boundary_points(count // 2, rng) - example.centroid
    near = (
        example.centroid
        + outward * rng.uniform(0.1, 1.4, (len(outward), 1))
        + rng.normal(0, 3, outward.shape)
    )
    anywhere = rng.uniform(-1, 1, (count - len(near), 3)) * view.half_size_mm - view.shift
    points = np.vstack([near, anywhere])
    poses = sample_poses(count, rng) * rng.lognormal(0, 0.16, (count, 1, 1))
    features = LOCATOR_SETTINGS.compute_features(view.overview, points + view.shift, poses)
    inside = example.inside.sample(points, poses, LOCATOR_SETTINGS.neighbours) > 0.5
    return features, (inside & (not is_negative)).astype(np.int8)


def train_locator(
    cases: Sequence[LabelledCase], seed: int = 0, progress: Progress = ignore_progress, modality: str = "mri"
) -> Locator:
    examples = prepare_examples(cases, modality, seed, scale_progress(progress, 0, 0.5))
    return learn_locator(
        list(examples.values()), np.random.default_rng(seed), scale_progress(progress, 0.5, 1)
    )
