"""A contour's error as a Gaussian process on its signed distance, and the posterior mean given clicks.

Every term of the kernel is a product of Gaussians along the axes, so that its sum over all clicks, on all
nodes, is one matrix product.
"""

from dataclasses import dataclass

import numpy as np

from prostate_ssm.fitting.distance_field import UNKNOWN_SD_MM, DistanceFieldGrid
from prostate_ssm.geometry.field import Axes, Field, compute_linear_weights


@dataclass(frozen=True)
class KernelTerm:
    """One separable Gaussian term of the kernel, which models one kind of contouring error."""

    sd_mm: float
    in_slice_mm: float
    across_mm: float
    """The Gaussian's widths."""
    at_poles: float = 1.0
    """How much larger `sd_mm` is where the surface lies along the slices."""

    @property
    def widths_mm(self) -> tuple[float, float, float]:
        return self.in_slice_mm, self.in_slice_mm, self.across_mm


@dataclass(frozen=True)
class Kernel:
    terms: tuple[KernelTerm, ...]
    uncertainty_power: float = 0.0
    """The error's size goes with the start's stated uncertainty, to this power."""
    between_slices: KernelTerm | None = None
    """The bump of a click that lies between two slices, as one in a sagittal view may. It tells less of
    either slice's whole outline than a click on that slice does."""

    def compute_scale(self, sd_mm: np.ndarray) -> np.ndarray:
        return np.clip(sd_mm / UNKNOWN_SD_MM, 0.5, 3) ** self.uncertainty_power


SLICE_KERNEL = Kernel(
    (
        KernelTerm(0.65, 11.0, 10.0),  # A side of the gland is off.
        KernelTerm(0.9, 13.0, 1.8, 1.6),  # A whole slice is, above all the first or the last.
        KernelTerm(1.05, 7.0, 2.2, 0.7),  # A stretch of one outline is.
        KernelTerm(0.62, 2.0, 1.35, 0.7),  # The hand is unsteady.
    ),
    uncertainty_power=0.75,
    between_slices=KernelTerm(1.5, 4.0, 3.0),
)
"""Chosen on out-of-fold errors. Thick slices are outlined one by one, so errors hardly cross them."""
RESIDUAL_KERNEL = Kernel(SLICE_KERNEL.terms[1:], between_slices=KernelTerm(1.5, 3.5, 2.5))
"""For what is left on thick slices once the shape model has moved whole sides to the clicks."""
ROUND_KERNEL = Kernel((KernelTerm(1.0, 5.5, 5.5), KernelTerm(1.0, 2.2, 2.2)))
"""Where slices are thin, or a fit has none."""

USUAL_GAP_MM = 8.0
USUAL_GAP_ACROSS_MM = 4.0
"""A point farther off than these is no error of outlining, but a part that was missed, such as a lobe."""
LOBE_WIDTH = 0.6
"""Of the round bump that such a point adds, over its gap. Below 0.45 it would come away from the gland."""


@dataclass(frozen=True)
class Constraints:
    """The required change of signed distance at some points."""

    positions: np.ndarray
    changes: np.ndarray
    sides: np.ndarray
    """0 for just that change, 1 for that or more, and -1 for that or less."""
    noise_mm: np.ndarray
    freedom: np.ndarray
    """The fraction of the process that each position gets, from 0 to 1."""


class ErrorProcess:
    def __init__(
        self, nodes: DistanceFieldGrid, kernel: Kernel, points: np.ndarray, displacements: np.ndarray
    ) -> None:
        """`displacements` holds the distance from the initial surface to each of `points`."""
        self._nodes, self._kernel, self._axes = nodes, kernel, nodes.smooth_axes
        displacements = np.abs(displacements)
        across = displacements * np.sqrt(nodes.polarity.sample(points))
        excess = np.maximum(displacements - USUAL_GAP_MM, 1.5 * (across - USUAL_GAP_ACROSS_MM))
        far = excess > 0
        # Bumps that belong to single clicks, each with its own size and widths.
        centres, sd_mm, widths = (
            points[far],
            excess[far],
            np.outer(LOBE_WIDTH * displacements[far], np.ones(3)),
        )
        if (term := kernel.between_slices) and nodes.thickness_mm:
            off_slice = np.abs(np.sin(np.pi * points[:, 2] / nodes.thickness_mm))
            between = off_slice > 0.01
            centres = np.vstack([centres, points[between]])
            sd_mm = np.r_[sd_mm, term.sd_mm * off_slice[between]]
            widths = np.vstack([widths, np.outer(np.ones(between.sum()), term.widths_mm)])
        self._own_sd_mm = sd_mm
        self._own = [
            _evaluate_gaussians(*arguments) for arguments in zip(self._axes, centres.T, widths.T, strict=True)
        ]

    def compute_posterior_mean(self, constraints: Constraints) -> Field:
        """Return the Gaussian process's mean change to the distance field, given `constraints`."""
        points = constraints.positions
        # The process lives on the nodes and is read between them, so that it meets a click wherever that is.
        interpolation_weights = [
            compute_linear_weights(axis, along) for axis, along in zip(self._axes, points.T, strict=True)
        ]
        size, polarity = (
            self._kernel.compute_scale(self._nodes.sd_mm.sample(points)) * constraints.freedom,
            self._nodes.polarity.sample(points),
        )
        own = np.prod(
            [weight @ bump for weight, bump in zip(interpolation_weights, self._own, strict=True)], axis=0
        )
        own *= self._own_sd_mm * constraints.freedom[:, None]
        covariance = own @ own.T + np.diag(constraints.noise_mm**2)
        factors, scales = [], []
        for term in self._kernel.terms:
            x, y, z = (
                _evaluate_gaussians(axis, axis, width) @ weight.T
                for axis, width, weight in zip(self._axes, term.widths_mm, interpolation_weights, strict=True)
            )
            scale = term.sd_mm * size * (1 + (term.at_poles - 1) * polarity)
            product = (interpolation_weights[0] * scale[:, None]) @ (x * scale)
            product *= interpolation_weights[1] @ y
            product *= interpolation_weights[2] @ z
            covariance += product
            factors.append((x, y, z))
            scales.append(scale)
        weights = _solve_constraints(covariance, constraints.changes, constraints.sides)

        change = np.zeros_like(self._nodes.sd_mm.values)
        for term, factor, scale in zip(self._kernel.terms, factors, scales, strict=True):
            part = _sum_separable_terms(factor, term.sd_mm * scale * weights)
            if term.at_poles != 1:
                part *= 1 + np.float32(term.at_poles - 1) * self._nodes.polarity.values
            change += part
        change *= self._kernel.compute_scale(self._nodes.sd_mm.values)
        if len(self._own_sd_mm):
            change += _sum_separable_terms(tuple(self._own), self._own_sd_mm * (weights @ own))
        return Field(self._axes, change)


def _evaluate_gaussians(axis: np.ndarray, centres: np.ndarray, width_mm: float | np.ndarray) -> np.ndarray:
    """Return a column of Gaussian values on `axis` for each of `centres`.

    Tails are cut, since denormal floats are slow.
    """
    exponents = 0.5 * ((axis[:, None] - centres) / width_mm) ** 2
    return np.exp(-np.minimum(exponents, 20)) * (exponents < 20)


def _sum_separable_terms(factors: Axes, heights: np.ndarray) -> np.ndarray:
    """Return the sum [k, j, i] of the separable functions in `factors`, weighted by `heights`."""
    x, y, z = (factor.astype(np.float32) for factor in factors)
    x = np.ascontiguousarray((x * heights.astype(np.float32)).T)
    total = np.empty((len(z), len(y), x.shape[1]), np.float32)
    for layer, across in zip(total, z, strict=True):
        near = np.flatnonzero(across > 1e-4)
        np.matmul(y[:, near] * across[near], x[near], out=layer)
    return total


def _solve_constraints(covariance: np.ndarray, changes: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the kernel weights that satisfy the equality constraints and every violated inequality
    constraint.
    """
    exact, bound = np.flatnonzero(sides == 0), np.flatnonzero(sides)
    cross = covariance[np.ix_(exact, bound)]
    exact_covariance = covariance[np.ix_(exact, exact)] if len(bound) else covariance
    solved = np.linalg.solve(exact_covariance, np.column_stack([changes[exact], cross]))
    weights = np.zeros(len(sides))
    if len(bound):
        from scipy.optimize import nnls

        side = sides[bound]
        left = covariance[np.ix_(bound, bound)] - cross.T @ solved[:, 1:]
        root = np.linalg.cholesky(left * np.outer(side, side))
        requested = side * (changes[bound] - cross.T @ solved[:, 0])
        weights[bound] = side * nnls(root.T, np.linalg.solve(root, requested), maxiter=30 * len(bound))[0]
    weights[exact] = solved[:, 0] - solved[:, 1:] @ weights[bound]
    return weights
