"""The statistical shape model: a mean gland and its principal modes, in log-radii."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from prostate_ssm.core.model import Arrays, get_validated_array
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.sphere import DIRECTIONS, compute_matern_kernel
from prostate_ssm.shape.radial import Observations, RadialSurface, ShapeDistribution

MODE_LIMIT_SD = 3.0
SOFT_SD = 0.05
SOFT_LENGTH = 0.4
SIZE_SD = 0.1
"""Freedom in overall size beyond the training glands', so that a small set still fits any volume."""
MIRRORED = (DIRECTIONS * [-1, 1, 1] @ DIRECTIONS.T).argmax(axis=1)
"""For each ray, the one across the midline from it."""


@dataclass(frozen=True, eq=False)
class ShapePrior:
    mean: np.ndarray
    modes: np.ndarray
    """One row per mode, scaled to one standard deviation."""
    per_lean: np.ndarray
    """How the mean changes with `Landmarks.lean`; zero in a prior that is not in the landmarks' frame."""

    @classmethod
    def from_samples(cls, log_radii: np.ndarray, tilts: np.ndarray, mode_count: int) -> "ShapePrior":
        """Fit the mean, its dependence on `tilts` and `mode_count` principal modes to the rows of
        `log_radii`.
        """
        known = np.column_stack([np.ones(len(tilts)), tilts])
        mean, per_lean = trend = np.linalg.lstsq(known, log_radii)[0]
        variances, modes = np.linalg.eigh(np.cov((log_radii - known @ trend).T))
        modes = (modes * np.sqrt(np.maximum(variances, 0))).T[::-1][:mode_count]
        return cls(mean, modes * np.where(modes.sum(axis=1, keepdims=True) < 0, -1, 1), per_lean)

    def instance(self, frame: Frame, weights: ArrayLike) -> RadialSurface:
        """Return the shape in `frame` for `weights` of the leading modes, in standard deviations."""
        clipped = np.clip(np.ravel(weights)[: len(self.modes)], -MODE_LIMIT_SD, MODE_LIMIT_SD)
        return RadialSurface(frame, self.mean + clipped @ self.modes[: len(clipped)])

    @cached_property
    def _soft_covariance(self) -> np.ndarray:
        return self.modes.T @ self.modes + SOFT_SD**2 * compute_matern_kernel(SOFT_LENGTH) + SIZE_SD**2

    def create_distribution(self, frame: Frame, tilt_radians: float = 0.0) -> ShapeDistribution:
        """Return the Gaussian over shapes in `frame`: the modes plus a small, smooth residual process."""
        return ShapeDistribution(
            RadialSurface(frame, self.mean + tilt_radians * self.per_lean), self._soft_covariance
        )

    def fit_modes(self, frame: Frame, tilt_radians: float, observations: Observations) -> RadialSurface:
        """Return the most probable shape for `observations` that uses only the bounded modes and an overall
        scale.
        """
        from scipy.optimize import lsq_linear

        mean = self.mean + tilt_radians * self.per_lean
        basis = np.vstack([self.modes, np.full(len(self.mean), SIZE_SD)])
        inverse_sd = observations.variances**-0.5
        design = observations.interpolate(basis.T) * inverse_sd[:, None]
        residual = (observations.log_radii - observations.interpolate(mean)) * inverse_sd
        root = np.linalg.cholesky(design.T @ design + np.eye(len(basis)))
        limits = np.append(np.full(len(self.modes), MODE_LIMIT_SD), np.inf)
        fit = lsq_linear(root.T, np.linalg.solve(root, residual @ design), (-limits, limits), method="bvls")
        return RadialSurface(frame, mean + fit.x @ basis)

    def to_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name).astype(np.float32) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ShapePrior":
        count = len(DIRECTIONS)
        shapes = {"mean": (count,), "modes": (None, count), "per_lean": (count,)}
        return cls(
            **{
                name: get_validated_array(arrays, name, *shape).astype(float)
                for name, shape in shapes.items()
            }
        )
