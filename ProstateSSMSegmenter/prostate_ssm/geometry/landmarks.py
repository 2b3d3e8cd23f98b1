"""The three landmarks, and the named points that an operator places."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from prostate_ssm.errors import PointError
from prostate_ssm.geometry.frame import Frame, normalize_vectors

LANDMARK_NAMES = ("apex", "base", "posterior")
MIN_LANDMARK_GAP_MM = 3.0


class Landmarks:
    """The three landmarks on the gland's surface.

    Parameters
    ----------
    apex
        The most inferior point, near the urethra.
    base
        The most superior point, at the bladder neck.
    posterior
        A point on the back of the gland, at the midline.
    """

    def __init__(self, apex: ArrayLike, base: ArrayLike, posterior: ArrayLike) -> None:
        self.apex, self.base, self.posterior = (
            _validate_position(name, point)
            for name, point in zip(LANDMARK_NAMES, (apex, base, posterior), strict=True)
        )

    def __repr__(self) -> str:
        return f"Landmarks{tuple(self.positions.tolist())}"

    @property
    def positions(self) -> np.ndarray:
        return np.array([self.apex, self.base, self.posterior])

    def compute_frame(self) -> Frame:
        """Return the gland's anatomical frame, centred midway between apex and base."""
        for (first, a), (second, b) in combinations(zip(LANDMARK_NAMES, self.positions, strict=True), 2):
            if np.linalg.norm(a - b) < MIN_LANDMARK_GAP_MM:
                raise PointError(f"The {first} and {second} landmarks coincide: move one of them.")
        centre = (self.apex + self.base) / 2
        superior = normalize_vectors(self.base - self.apex)
        backwards = self.posterior - centre
        backwards -= superior * (backwards @ superior)
        if np.linalg.norm(backwards) < MIN_LANDMARK_GAP_MM:
            raise PointError(
                "The posterior landmark is collinear with apex and base: put it on the back of the gland."
            )
        posterior = normalize_vectors(backwards)
        return Frame(centre, np.column_stack([np.cross(posterior, superior), posterior, superior]))

    @property
    def tilt_radians(self) -> float:
        """The elevation of the posterior landmark towards the base, clipped to 0.8 radians either way."""
        _, depth, height = self.compute_frame().to_local(self.posterior)
        return float(np.clip(np.arctan2(height, depth), -0.8, 0.8))


def _validate_position(name: str, point: ArrayLike) -> np.ndarray:
    position = np.array(point, dtype=float)
    if position.shape != (3,) or not np.isfinite(position).all():
        raise PointError(f"The {name} landmark is missing: it needs three finite coordinates.")
    return position


@dataclass(frozen=True)
class PointSet:
    """Labelled points. `split()` returns the `Landmarks` among them, and the other points.

    Parameters
    ----------
    positions
        An array of shape (n, 3).
    labels
        A label for each point.
    """

    positions: np.ndarray
    labels: Sequence[str]

    @cached_property
    def _plain_labels(self) -> list[str]:
        return [label.strip().casefold() for label in self.labels]

    @property
    def missing_landmarks(self) -> list[str]:
        labels = self._plain_labels
        return [name for name in LANDMARK_NAMES if name not in labels]

    def split(self) -> tuple[Landmarks, "PointSet"]:
        """Return the landmarks, found by label, and the remaining points."""
        labels = self._plain_labels
        if missing := self.missing_landmarks:
            raise PointError(f"Missing landmark: no placed point is labelled {' or '.join(missing)}.")
        for name in LANDMARK_NAMES:
            same = self.positions[[label == name for label in labels]]
            if np.ptp(same, axis=0).max() > 1e-3:
                raise PointError(f"{len(same)} different points are labelled {name}: keep one.")
        others = [index for index, label in enumerate(labels) if label not in LANDMARK_NAMES]
        landmarks = Landmarks(*(self.positions[labels.index(name)] for name in LANDMARK_NAMES))
        return landmarks, PointSet(self.positions[others], [self.labels[index] for index in others])

    @property
    def landmarks(self) -> Landmarks | None:
        """The landmarks if all three are labelled."""
        return None if self.missing_landmarks else self.split()[0]
