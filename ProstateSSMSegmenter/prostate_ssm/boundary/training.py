"""Training the default method's whole model from labelled cases."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from prostate_ssm.appearance.network import Network
from prostate_ssm.boundary.edge_training import create_edge_training_set
from prostate_ssm.boundary.model import BoundaryModel, BoundarySettings
from prostate_ssm.boundary.out_of_fold import score_out_of_fold
from prostate_ssm.boundary.prior_training import (
    create_centred_surface,
    learn_centred_prior,
    learn_landmark_prior,
)
from prostate_ssm.boundary.slice_training import create_gland_training_set
from prostate_ssm.boundary.zone_training import learn_zones, sample_zone_layout
from prostate_ssm.core.model import DEFAULT_METHOD, ModelInfo
from prostate_ssm.core.provenance import Modality
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError
from prostate_ssm.fitting.calibration import Calibration, OutOfFoldScore, split_patients
from prostate_ssm.learning.examples import Example, ExampleCache, prepare_examples, read_gland
from prostate_ssm.learning.locator import learn_locator
from prostate_ssm.learning.perceptron import Trainer
from prostate_ssm.progress import Progress, ignore_progress, scale_progress
from prostate_ssm.shape.radial import RadialSurface

NETWORK_COUNT = 2
OUT_OF_FOLD_FRACTION = 0.4
"""Of a network's training, which it spends on half of the patients."""


def train_boundary_model(
    cases: Sequence[LabelledCase],
    modality: Modality = Modality.MRI,
    seed: int = 0,
    progress: Progress = ignore_progress,
    prepared: ExampleCache | None = None,
) -> BoundaryModel:
    """Train a model of the default method on `cases`.

    `prepared` caches augmented scans without changing the result.
    """
    rng = np.random.default_rng(seed)
    if not any(case.spacing_known for case in cases):
        raise InputError("Training needs at least one mask of known spacing, to learn the shape from.")
    progress(0, "Learning the gland's shape")
    surfaces = {case: create_centred_surface(*read_gland(case)) for case in cases if case.spacing_known}
    layouts = [
        sample_zone_layout(surface, zone)
        for case, surface in surfaces.items()
        if (zone := case.read_transition())
    ]
    priors = learn_centred_prior(list(surfaces.values())), learn_landmark_prior(list(surfaces.values()), rng)
    examples = prepare_examples(cases, modality, seed, scale_progress(progress, 0.05, 0.35), prepared)
    scans = list(examples.values())
    locator = learn_locator(scans, rng, scale_progress(progress, 0.35, 0.5))
    zones = learn_zones(scans, layouts, rng, scale_progress(progress, 0.5, 0.55))
    held_out = iter(split_patients(cases, rng))
    edges, slices, scores = zip(
        *(
            _train_network_pair(
                examples, surfaces, next(held_out, set()), rng, scale_progress(progress, start, end)
            )
            for start, end in pairwise(np.linspace(0.55, 1, NETWORK_COUNT + 1))
        ),
        strict=True,
    )
    all_scores = [score for half in scores for score in half]
    counts = {"scans": len(scans), "shapes": len(surfaces), "calibrated_on": len(all_scores), "seed": seed}
    counts["scans_with_zones"] = sum(example.has_zones for example in scans)
    info = ModelInfo(DEFAULT_METHOD, modality, "", counts)
    calibration = Calibration.from_scores(all_scores) if all_scores else None
    return BoundaryModel(info, BoundarySettings(), locator, edges, *priors, slices, zones, calibration)


def _train_network_pair(
    examples: dict[LabelledCase, Example],
    surfaces: dict[LabelledCase, RadialSurface],
    held_out: set[LabelledCase],
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Network, Network, list[OutOfFoldScore]]:
    """Train an edge and a slice network, scoring them on `held_out` before those cases join the training."""
    trainers = Trainer(create_edge_training_set(), rng), Trainer(create_gland_training_set(), rng)

    def train_networks(chosen: list[Example], start: float, end: float) -> list[Network]:
        stages = pairwise(np.linspace(start, end, len(trainers) + 1))
        return [
            trainer.train(chosen, end - start, scale_progress(progress, *stage))
            for trainer, stage in zip(trainers, stages, strict=True)
        ]

    shapes = [surface for case, surface in surfaces.items() if case not in held_out]
    scores, done = [], 0.0
    if held_out and shapes:
        done, prior = OUT_OF_FOLD_FRACTION, learn_centred_prior(shapes)
        edge, slices = train_networks(
            [example for case, example in examples.items() if case not in held_out], 0, done
        )
        for case in filter(held_out.__contains__, examples):
            progress(done, "Trying the model on unseen scans")
            scores.append(score_out_of_fold(examples[case], prior, edge, slices, rng))
    edge, slices = train_networks(list(examples.values()), done, 1)
    return edge, slices, scores
