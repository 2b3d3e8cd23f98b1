import numpy as np
import pytest
from scipy import stats

from prostate_ssm.levelset.mixture import Appearance
from prostate_ssm.levelset.texture import FEATURE_COUNT, TextureSettings, compute_texture_features

SETTINGS = TextureSettings()
SIZE = SETTINGS.size
FINE = 2 * SIZE - 1


def compute_centre_features(intensity):
    chosen = np.zeros(SETTINGS.nodes.shape[:3], bool)
    chosen[SIZE // 2, SIZE // 2, SIZE // 2] = True
    return compute_texture_features(intensity.astype(np.float32), 1.0, chosen, SETTINGS)[0]


def test_the_sixteen_features_of_a_ramp_are_as_worked_out_by_hand():
    z, y, x = np.indices((FINE,) * 3) - FINE // 2
    position, gradient, smooth, median, variance, intensity = np.split(
        compute_centre_features(2 + 0.1 * x - 0.2 * y + 0.3 * z), [3, 6, 9, 12, 15]
    )
    assert position == pytest.approx([0, 0, 0], abs=1e-6)
    assert gradient == pytest.approx([0.3, -0.6, 0.9], abs=0.01)
    assert [*smooth, *median, *intensity] == pytest.approx([2] * 7, abs=0.01)
    # Along each axis, a cube's variance is the squared slope times its squared width over 12.
    assert np.exp(variance) - SETTINGS.variance_offset == pytest.approx(
        0.14 * np.array([3, 8, 17]) ** 2 / 12, rel=0.12
    )


def test_a_bright_speck_moves_the_gaussians_but_not_the_medians():
    intensity = np.zeros((FINE,) * 3)
    intensity[(FINE // 2,) * 3] = 100
    features = compute_centre_features(intensity)
    assert features[6] > features[7] > features[8] > 0
    assert not features[9:12].any()


def create_samples(count, brightness, seed):
    """A quarter of them are foreground, which differs in the last feature alone."""
    samples = np.random.default_rng(seed).normal(size=(count, FEATURE_COUNT))
    inside = np.arange(count) % 4 == 0
    samples[:, -1] = 0.5 * samples[:, -1] + np.where(inside, *brightness)
    return samples, inside


@pytest.fixture(scope="module")
def appearance():
    return Appearance.from_samples(*create_samples(4000, (2, 0), seed=0), seed=0)


def test_the_log_odds_are_those_of_bayes_rule(appearance):
    def compute_density(mixture, points):
        covariances = np.linalg.inv(mixture.whiteners @ mixture.whiteners.transpose(0, 2, 1))
        assert len(covariances) == 5
        parts = zip(mixture.weights, mixture.means, covariances, strict=True)
        return sum(weight * stats.multivariate_normal(mean, cov).pdf(points) for weight, mean, cov in parts)

    points, inside = create_samples(200, (2, 0), seed=1)
    odds = 0.25 * compute_density(appearance.foreground.mixture, points)
    odds /= 0.75 * compute_density(appearance.background.mixture, points)
    assert appearance.compute_log_odds(points) == pytest.approx(np.log(odds))
    assert np.mean((appearance.compute_log_odds(points) > 0) == inside) > 0.93


def test_adaptation_learns_a_scan_that_is_brighter_than_the_training_scans(appearance):
    points, inside = create_samples(8000, (3.5, 1.5), seed=2)
    adapted = appearance.adapt(points, inside)
    before, after = (
        np.mean((model.compute_log_odds(points) > 0) == inside) for model in (appearance, adapted)
    )
    assert before < 0.6 and after > 0.9
