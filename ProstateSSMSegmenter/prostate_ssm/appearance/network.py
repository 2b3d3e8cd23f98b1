"""A trained multi-layer perceptron, run with numpy alone."""

from dataclasses import dataclass

import numpy as np

from prostate_ssm.core.model import Arrays, get_validated_array


@dataclass(frozen=True)
class Network:
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            features = features @ weight
            features += bias
            np.maximum(features, 0, out=features)
        return features @ self.weights[-1] + self.biases[-1]

    def to_arrays(self) -> Arrays:
        """Return the weights and biases, rounded to float16."""
        layers = {"weight": self.weights, "bias": self.biases}
        return {
            f"{kind}{layer}": array.astype(np.float16)
            for kind, arrays in layers.items()
            for layer, array in enumerate(arrays)
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, inputs: int, outputs: int) -> "Network":
        weights, biases = [], []
        depth = max(len(arrays) // 2, 1)
        for layer in range(depth):
            weight = get_validated_array(
                arrays, f"weight{layer}", inputs, outputs if layer == depth - 1 else None
            )
            inputs = weight.shape[1]
            weights.append(weight.astype(np.float32))
            biases.append(get_validated_array(arrays, f"bias{layer}", inputs).astype(np.float32))
        return cls(tuple(weights), tuple(biases))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)
