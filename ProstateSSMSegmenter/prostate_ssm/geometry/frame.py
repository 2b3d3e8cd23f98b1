"""Rigid coordinate frames."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Frame:
    """An origin and three orthonormal axes (the columns of `axes`): left, posterior and superior."""

    origin: np.ndarray
    axes: np.ndarray

    def to_local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes.T + self.origin


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` scaled to unit length along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
