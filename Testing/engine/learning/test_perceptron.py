import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from prostate_ssm.learning import perceptron
from prostate_ssm.progress import ignore_progress


def draw(example, count, rng):
    return rng.normal(size=(count, 4)), rng.integers(3, size=count)


def test_the_falling_learning_rate_reaches_scikit_learns_private_optimizer(monkeypatch):
    """Adam's steps are in proportion to the rate."""
    moves, fit = [], MLPClassifier.partial_fit

    def record_weight_change(learner, *arguments, **options):
        before = getattr(learner, "coefs_", [0.0])[0] + 0.0
        fit(learner, *arguments, **options)
        moves.append(np.abs(learner.coefs_[0] - before).mean())

    monkeypatch.setattr(MLPClassifier, "partial_fit", record_weight_change)
    monkeypatch.setattr(perceptron, "SAMPLES_PER_ROUND", 1008)
    monkeypatch.setattr(perceptron, "LEARNING_RATE", 1e-5)  # So low that the gradient stays the same.
    training_set = perceptron.TrainingSet("", draw, hidden=(16,), outputs=3, samples=1008 * 40)
    perceptron.train_perceptron(training_set, [None], np.random.default_rng(0), ignore_progress)
    assert moves[39] / moves[25] == pytest.approx(1 / 15, rel=0.5)
