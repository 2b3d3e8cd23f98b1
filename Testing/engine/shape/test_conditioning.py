"""The Gaussian conditioning that every fit rests on, held to its mathematical properties."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.sphere import DIRECTIONS, compute_matern_kernel
from prostate_ssm.shape.radial import Observations, RadialSurface, ShapeDistribution
from prostate_ssm.threads import limit_blas_threads

FRAME = Frame(np.zeros(3), np.eye(3))
PRIOR = ShapeDistribution(
    RadialSurface(FRAME, np.full(len(DIRECTIONS), np.log(20))), 0.04 * compute_matern_kernel(0.5) + 0.01
)
few = settings(max_examples=8)


@pytest.fixture(autouse=True, scope="module")
def without_thread_pools():
    with limit_blas_threads():
        yield


@st.composite
def generate_observations(draw, sd_mm=None):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    count = draw(st.integers(2, 12))
    directions = rng.normal(size=(count, 3))
    points = directions / np.linalg.norm(directions, axis=1)[:, None] * rng.uniform(14, 28, (count, 1))
    return Observations.from_points(FRAME, points, sd_mm or rng.uniform(0.3, 3, count))


def select_observations(seen, which):
    return Observations(
        seen.corners[which], seen.weights[which], seen.log_radii[which], seen.variances[which]
    )


def assert_same(found, expected):
    assert np.allclose(found.mean.log_radii, expected.mean.log_radii, atol=1e-7)
    assert np.allclose(found.covariance, expected.covariance, atol=1e-7)


@few
@given(generate_observations())
def test_it_solves_the_normal_equations(seen):
    """The posterior mean is where the pull of the prior balances that of the observations."""
    mean = PRIOR.compute_posterior_mean(seen).log_radii
    design = seen.interpolate(np.eye(len(DIRECTIONS)))
    pull = design.T @ ((seen.log_radii - design @ mean) / seen.variances)
    assert np.allclose(mean - PRIOR.mean.log_radii, PRIOR.covariance @ pull, atol=1e-7)
    assert np.allclose(mean, PRIOR.compute_posterior(seen).mean.log_radii)


@few
@given(generate_observations())
def test_neither_order_nor_batching_matters(seen):
    whole = PRIOR.compute_posterior(seen)
    assert_same(PRIOR.compute_posterior(select_observations(seen, slice(None, None, -1))), whole)
    assert_same(
        PRIOR.compute_posterior(select_observations(seen, slice(1))).compute_posterior(
            select_observations(seen, slice(1, None))
        ),
        whole,
    )


@few
@given(generate_observations())
def test_the_covariance_stays_one_and_never_grows(seen):
    after = PRIOR.compute_posterior(seen).covariance
    assert np.allclose(after, after.T)
    assert np.linalg.eigvalsh(after).min() > -1e-9
    assert np.linalg.eigvalsh(PRIOR.covariance - after).min() > -1e-9
    assert (np.diag(seen.interpolate(seen.interpolate(after).T)) < seen.variances).all()


@few
@given(generate_observations(sd_mm=1e-3))
def test_exact_observations_are_met_and_worthless_ones_change_nothing(seen):
    assert np.abs(seen.compute_radial_offsets_mm(PRIOR.compute_posterior_mean(seen))).max() < 0.01
    assert_same(PRIOR.compute_posterior(replace(seen, variances=np.full(len(seen.variances), 1e12))), PRIOR)


@few
@given(generate_observations())
def test_a_left_out_error_is_that_of_a_fit_without_the_observation(seen):
    errors, sds = PRIOR.compute_leave_one_out_errors(seen)
    first, others = (
        select_observations(seen, slice(1)),
        PRIOR.compute_posterior(select_observations(seen, slice(1, None))),
    )
    assert errors[0] == pytest.approx((first.log_radii - first.interpolate(others.mean.log_radii))[0])
    assert sds[0] ** 2 == pytest.approx(
        first.interpolate(first.interpolate(others.covariance).T)[0, 0] + first.variances[0]
    )


def test_one_observation_along_each_ray_is_a_case_of_the_same():
    rng = np.random.default_rng(0)
    seen = Observations.from_points(FRAME, DIRECTIONS * rng.uniform(15, 25, (len(DIRECTIONS), 1)), 2.0)
    along = PRIOR.compute_posterior_mean_from_rays(seen.log_radii, seen.variances)
    assert np.allclose(along.log_radii, PRIOR.compute_posterior_mean(seen).log_radii, atol=1e-3)
