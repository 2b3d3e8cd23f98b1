"""Fitting the shape model to an appearance model's predictions, steered by clicked points."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.sphere import compute_matern_kernel
from prostate_ssm.shape.prior import ShapePrior
from prostate_ssm.shape.radial import Observations, RadialSurface, ShapeDistribution

RadiusPredictor = Callable[[RadialSurface], tuple[np.ndarray, np.ndarray]]
"""Gives the boundary's radius along each of a radial surface's rays, and its standard deviation, in mm."""

ROUNDS = 5
RECENTRED_ROUNDS = 3
CLICK_SD_MM = 2.0
"""How far a good click may be from the smooth shape: outlines are rough, and people click where the fit is
worst. The surface is brought through the click afterwards, locally."""
MIN_RADIUS_MM = 3.0
ERROR_LENGTH = 0.4
SPREAD_LENGTH = 0.2
NO_POINTS = np.empty((0, 3))


def fit_to_image(
    start: RadialSurface, prior: ShapePrior, predict: RadiusPredictor, clicks: np.ndarray = NO_POINTS
) -> ShapeDistribution:
    """Return the shape distribution given the image. `clicks` steer the sampling, but are not conditioned
    on.
    """
    surface = start
    for done in range(ROUNDS):
        if 0 < done <= RECENTRED_ROUNDS:
            surface = surface.to_frame(Frame(surface.centroid, surface.frame.axes))
        distribution = _fit_one_round(surface, prior, predict)
        surface = _condition_on_clicks(distribution, clicks)
    return distribution


def refit_to_image(
    previous: ShapeDistribution, prior: ShapePrior, predict: RadiusPredictor, clicks: np.ndarray
) -> ShapeDistribution:
    """Run one more round of the finished fit `previous`, steered by `clicks`. It is as accurate as a new
    fit.
    """
    return _fit_one_round(_condition_on_clicks(previous, clicks), prior, predict)


def _condition_on_clicks(distribution: ShapeDistribution, clicks: np.ndarray) -> RadialSurface:
    if not len(clicks):
        return distribution.mean
    return distribution.compute_posterior_mean(
        Observations.from_points(distribution.mean.frame, clicks, CLICK_SD_MM)
    )


def _fit_one_round(surface: RadialSurface, prior: ShapePrior, predict: RadiusPredictor) -> ShapeDistribution:
    """Predict the boundary along the rays of `surface`, and return the prior conditioned on it."""
    radii, sd_mm = predict(surface)
    radii = np.maximum(radii, MIN_RADIUS_MM)
    surface = prior.create_distribution(surface.frame).compute_posterior_mean_from_rays(
        np.log(radii), (sd_mm / radii) ** 2
    )
    return _create_correlated_distribution(surface, np.hypot(sd_mm, radii - surface.radii))


def _create_correlated_distribution(surface: RadialSurface, sd_mm: np.ndarray) -> ShapeDistribution:
    """Return a distribution around `surface` with the errors `sd_mm`, correlated between neighbouring rays.

    With independent rays the posterior would be overconfident, and a click would barely move it.
    """
    spread = compute_matern_kernel(SPREAD_LENGTH)
    relative = spread @ sd_mm / spread.sum(axis=1) / surface.radii
    return ShapeDistribution(surface, compute_matern_kernel(ERROR_LENGTH) * np.outer(relative, relative))


def clip_to_box(surface: RadialSurface, box: Frame, half_size_mm: np.ndarray) -> RadialSurface:
    """Return `surface` with its radii shortened to fit in `box`, which must contain its centre."""
    centre = box.to_local(surface.frame.origin)
    outward = box.to_local(surface.points) - centre
    room = (half_size_mm - np.sign(outward) * centre) / np.maximum(np.abs(outward), 1e-9)
    return replace(surface, log_radii=surface.log_radii + np.log(np.clip(room.min(axis=1), 0.05, 1)))


def compute_relative_uncertainty(distribution: ShapeDistribution) -> float:
    """Return the boundary's standard deviation as a fraction of the radius, averaged with volume weights."""
    return float(np.average(distribution.sd_mm / distribution.mean.radii, weights=distribution.mean.radii**3))
