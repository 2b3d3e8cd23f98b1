"""Calibration of an expected Dice and a conformal volume interval from a method's uncertainty features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_ssm.core.model import Arrays, get_validated_array
from prostate_ssm.core.quality import Position, QualityEstimate
from prostate_ssm.datasets.case import LabelledCase

COVERAGE = 0.9
MIN_PATIENTS = 12
"""With fewer, the ninth error in ten is the largest one seen, or is not seen at all."""
RIDGE = 0.3
"""The signs tell much the same story, so their weights are held together."""
LOSS_LIMITS = (0.005, 0.6)
FACTOR_LIMITS = (0.95, 1.05)
"""A larger bias comes from a few failures, which scaling would not mend."""


@dataclass(frozen=True)
class OutOfFoldScore:
    """The result for one scan that was held out from the model's training."""

    signs: np.ndarray
    """Each rises with the error."""
    dice: float
    volume_ratio: float
    """The reader's over ours."""


@dataclass(frozen=True)
class Calibration:
    """A model in which the loss, 1 - Dice, is log-linear in the features, and the volume error is
    proportional to the loss.
    """

    weights: np.ndarray
    """The intercept, and then one for each sign."""
    error_per_loss: float
    volume_factor: float
    """Takes out the trials' mean bias. The interval holds for a result whose volume was scaled by it."""

    @classmethod
    def from_scores(cls, scores: Sequence[OutOfFoldScore]) -> "Calibration":
        """Fit the Dice predictor, the conformal width of the volume interval and the volume factor."""
        from scipy.optimize import nnls

        features = np.array([score.signs for score in scores])
        losses = np.clip([1 - score.dice for score in scores], *LOSS_LIMITS)
        ratios = np.array([score.volume_ratio for score in scores])
        factor = float(np.clip(1 / np.mean(1 / ratios), *FACTOR_LIMITS))
        errors = np.abs(np.log(ratios / factor))

        def fit_weights(kept: np.ndarray) -> np.ndarray:
            known, loss = features[kept], losses[kept]
            penalty = np.diag(np.sqrt(RIDGE * len(known)) * known.std(axis=0) + 1e-6)
            targets = np.append(np.log(loss) - np.log(loss).mean(), np.zeros(len(penalty)))
            slopes = nnls(np.vstack([known - known.mean(axis=0), penalty]), targets)[0]
            return np.append(np.log(loss.sum() / np.exp(known @ slopes).sum()), slopes)

        # Each error is scaled by a fit that left it out, and ranked as in conformal prediction.
        indices = np.arange(len(scores))
        scaled = np.sort([errors[n] / _predict_loss(fit_weights(indices != n), features[n]) for n in indices])
        rank = min(int(np.ceil(COVERAGE * (len(scores) + 1))), len(scores))
        return cls(fit_weights(indices), float(scaled[rank - 1]), factor)

    def estimate_quality(
        self, features: np.ndarray, uncertain_positions: tuple[Position, ...] = ()
    ) -> QualityEstimate:
        loss = _predict_loss(self.weights, features)
        ratio = float(np.exp(np.clip(self.error_per_loss * loss, 0, 3)))
        return QualityEstimate((1 / ratio, ratio), 1 - loss, uncertain_positions)

    def to_arrays(self) -> Arrays:
        return {"weights": self.weights, "volume": np.array([self.error_per_loss, self.volume_factor])}

    @classmethod
    def from_arrays(cls, arrays: Arrays, feature_count: int) -> "Calibration":
        return cls(
            get_validated_array(arrays, "weights", feature_count + 1),
            *get_validated_array(arrays, "volume", 2).tolist(),
        )


def _predict_loss(weights: np.ndarray, features: np.ndarray) -> float:
    """Return the predicted value of 1 - Dice."""
    return float(np.exp(np.clip(weights[0] + features @ weights[1:], *np.log(LOSS_LIMITS))))


def split_patients(cases: Sequence[LabelledCase], rng: np.random.Generator) -> list[set[LabelledCase]]:
    """Split `cases` into two halves by patient, stratified by site.

    Return no halves if there are too few patients.
    """
    sites = {case.patient or case: case.site for case in cases if case.image_path}
    if len(sites) < MIN_PATIENTS:
        return []
    patients = list(sites)
    shuffled = sorted((patients[index] for index in rng.permutation(len(patients))), key=sites.__getitem__)
    return [{case for case in cases if (case.patient or case) in shuffled[half::2]} for half in range(2)]
