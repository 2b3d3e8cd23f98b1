"""Training a perceptron with scikit-learn on an endless supply of fresh samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from prostate_ssm.appearance.network import Network
from prostate_ssm.learning.examples import Example
from prostate_ssm.progress import Progress

BatchSampler = Callable[[Example, int, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Gives features and labels of that many samples from one example."""

SAMPLES_PER_ROUND = 6_000
EXAMPLES_PER_ROUND = 24
LEARNING_RATE = 1.5e-3
WEIGHT_DECAY = 1e-4


@dataclass(frozen=True)
class TrainingSet:
    """An endless supply of samples, and the network that is to learn from them."""

    title: str
    draw: BatchSampler
    hidden: tuple[int, ...]
    outputs: int
    samples: int
    augment: Callable[[np.ndarray, np.random.Generator], None] | None = None
    """Changes shuffled features in place."""
    learning_rate_multiplier: float = 1.0
    """Multiplies the learning rate."""


class Trainer:
    """Trains a perceptron incrementally, so that later calls can use other examples."""

    def __init__(self, training_set: TrainingSet, rng: np.random.Generator) -> None:
        from sklearn.neural_network import MLPClassifier

        self._set, self._rng, self._rate = (
            training_set,
            rng,
            LEARNING_RATE * training_set.learning_rate_multiplier,
        )
        self._perceptron = MLPClassifier(
            training_set.hidden,
            learning_rate_init=self._rate,
            shuffle=False,
            random_state=int(rng.integers(2**31)),
        )

    def train(self, examples: Sequence[Example], fraction: float, progress: Progress) -> Network:
        """Train on `examples` for `fraction` of the sample budget, and return the network.

        The learning rate decays to zero.
        """
        perceptron = self._perceptron
        rounds = max(int(fraction * self._set.samples) // SAMPLES_PER_ROUND, 2)
        for index in range(rounds):
            done = index / rounds
            progress(done, self._set.title)
            features, labels = _sample_round(self._set, examples, self._rng)
            batch = 250 if done < 0.1 else 500 if done < 0.6 else 1000
            # scikit-learn divides the penalty by the batch size.
            perceptron.set_params(batch_size=batch, alpha=WEIGHT_DECAY * batch)
            if hasattr(perceptron, "coefs_"):
                # Its Adam has no public schedule, and a falling rate is worth more than any other setting.
                perceptron._optimizer.learning_rate_init = self._rate * min(1, 2 * (1 - done))
            perceptron.partial_fit(features, labels, classes=np.arange(self._set.outputs))
        # Rounded as in the model file, so that a model gives the same results before and after saving.
        trained = Network(tuple(perceptron.coefs_), tuple(perceptron.intercepts_))
        return Network.from_arrays(trained.to_arrays(), features.shape[1], self._set.outputs)


def train_perceptron(
    training_set: TrainingSet, examples: Sequence[Example], rng: np.random.Generator, progress: Progress
) -> Network:
    return Trainer(training_set, rng).train(examples, 1, progress)


def _sample_round(
    training_set: TrainingSet, examples: Sequence[Example], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return one round of shuffled features and labels, augmented in chunks that fit the processor's
    cache.
    """
    chosen = np.resize(rng.permutation(len(examples)), EXAMPLES_PER_ROUND).tolist()
    row_indices = rng.permutation(SAMPLES_PER_ROUND).reshape(EXAMPLES_PER_ROUND, -1)
    columns: list[np.ndarray] = []
    for which, rows in zip(chosen, row_indices, strict=True):
        drawn = training_set.draw(examples[which], len(rows), rng)
        columns = columns or [np.empty((row_indices.size, *part.shape[1:]), part.dtype) for part in drawn]
        for column, part in zip(columns, drawn, strict=True):
            column[rows] = part
    features, labels = columns
    if training_set.augment:
        for piece in np.array_split(features, 2 * EXAMPLES_PER_ROUND):
            training_set.augment(piece, rng)
    return features, labels
