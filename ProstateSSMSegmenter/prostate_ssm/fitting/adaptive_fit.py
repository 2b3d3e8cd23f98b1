"""Image guidance without a trained model: the boundary's appearance is learned from the scan and its
clicks.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from prostate_ssm.appearance.network import softmax
from prostate_ssm.appearance.profiles import (
    SEARCH,
    WINDOW,
    ProfileSampler,
    compute_capsule_scores,
    compute_region_scores,
)
from prostate_ssm.fitting.image_fit import CLICK_SD_MM
from prostate_ssm.geometry.sphere import DIRECTIONS, compute_matern_kernel, create_icosphere
from prostate_ssm.shape.prior import MIRRORED
from prostate_ssm.shape.radial import Observations, ShapeDistribution

ROUNDS = 4
LOCALITY = 0.4
"""The angle over which the edge keeps its look: it differs at the probe, the bladder and the sides."""
RIDGE = 0.3
SHARPNESS = 3.0
REDUNDANCY = 20.0
"""About this many neighbouring rays count as one opinion."""
EDGE_LIMIT = 3.0
"""The most log-odds that any edge gets, so that speckle or another organ's edge does little harm."""


def adapt_to_scan(
    prior: ShapeDistribution, reader: ProfileSampler, clicks: np.ndarray, is_ultrasound: bool
) -> ShapeDistribution:
    """Return `prior` with its mean moved towards positions that resemble the boundary near `clicks`.

    Each round learns a linear discriminant between profiles at the boundary and profiles beside it, trusting
    most the rays where clicks make the boundary sure, and refits the shape to its scores. The scan is read
    once: read again about the new surface, the discriminant would confirm its own errors.
    """
    posterior = prior.compute_posterior(Observations.from_points(prior.mean.frame, clicks, CLICK_SD_MM))
    start, radii, sd_mm = posterior.mean, posterior.mean.radii, posterior.sd_mm
    profiles = reader.sample(start.points, DIRECTIONS @ start.frame.axes.T)
    windows, precision = profiles.windows, profiles.is_covered / sd_mm**2
    flat = windows.reshape(-1, len(WINDOW))
    whitening = np.linalg.inv(np.cov(flat.T) + (RIDGE * flat.var() + 1e-6) * np.eye(len(WINDOW)))
    ray_weights = _compute_ray_similarity() * precision
    ray_weights /= ray_weights.sum(axis=1, keepdims=True) + 1e-9
    capsule = compute_capsule_scores(profiles, precision) if is_ultrasound else 0.0
    region = compute_region_scores(profiles, radii) if is_ultrasound else 0.0
    modes, change = _compute_nystrom_modes(posterior.covariance), np.zeros(len(radii))
    scores = region + _saturate(capsule)
    for _ in range(ROUNDS):
        expected = -0.5 * ((SEARCH - (radii * np.expm1(change))[:, None]) / sd_mm[:, None]) ** 2
        templates = np.einsum("ds,dsw->dw", softmax(expected + scores) - 1 / len(SEARCH), windows)
        learned = (
            np.einsum("dw,dsw->ds", ray_weights @ templates @ whitening, windows)
            * profiles.is_covered[:, None]
        )
        scores = region + _saturate(capsule + SHARPNESS * learned)
        probabilities = softmax(expected + scores)
        shift = probabilities @ SEARCH
        weighted = modes * radii**2 / (REDUNDANCY * (probabilities @ SEARCH**2 - shift**2 + 1))
        target_change = np.log(np.maximum(radii + shift, 2) / radii)
        change = np.linalg.solve(np.eye(len(modes)) + weighted @ modes.T, weighted @ target_change) @ modes
    return replace(prior, mean=replace(prior.mean, log_radii=prior.mean.log_radii + change))


def _saturate(scores: np.ndarray | float) -> np.ndarray:
    return EDGE_LIMIT * np.tanh(np.asarray(scores) / EDGE_LIMIT)


@cache
def _compute_ray_similarity() -> np.ndarray:
    """Return the weight with which each ray learns from each other ray, including its mirror image."""
    return compute_matern_kernel(LOCALITY) + compute_matern_kernel(LOCALITY)[MIRRORED]


def _compute_nystrom_modes(covariance: np.ndarray) -> np.ndarray:
    """Return a low-rank Nyström factor of `covariance`, from every fourth ray, as rows."""
    count = len(create_icosphere(2).vertices)
    root = np.linalg.cholesky(covariance[:count, :count] + 1e-5 * np.eye(count))
    return np.linalg.inv(root) @ covariance[:count]
