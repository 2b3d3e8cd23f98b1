import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prostate_ssm.fitting.calibration import Calibration, OutOfFoldScore


def simulate_scores(count, rng):
    """The first sign tells the loss, the second is noise, and volumes are 3% too small."""
    signs = rng.normal(0, 0.3, (count, 2))
    losses = 0.09 * np.exp(signs[:, 0])
    return [
        OutOfFoldScore(sign, 1 - loss * rng.lognormal(0, 0.15), np.exp(rng.normal(0.03, 0.8 * loss)))
        for sign, loss in zip(signs, losses, strict=True)
    ]


def test_intervals_hold_nine_new_volumes_in_ten_and_dice_is_unbiased():
    rng, held, errors, factors = np.random.default_rng(0), [], [], []
    for _ in range(20):
        calibration = Calibration.from_scores(simulate_scores(40, rng))
        factors.append(calibration.volume_factor)
        for new in simulate_scores(50, rng):
            quality = calibration.estimate_quality(new.signs)
            held.append(
                quality.volume_ratios[0]
                < new.volume_ratio / calibration.volume_factor
                < quality.volume_ratios[1]
            )
            errors.append(quality.expected_dice - new.dice)
    assert 0.87 < np.mean(held) < 0.94
    assert np.mean(factors) == pytest.approx(1.03, abs=0.008)
    assert abs(np.mean(errors)) < 0.003 and np.std(errors) < 0.02


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-50, 50), st.floats(0, 50))
def test_worse_signs_never_give_more_trust(seed, sign, rise):
    calibration = Calibration.from_scores(simulate_scores(12, np.random.default_rng(seed)))
    better, worse = (calibration.estimate_quality(np.full(2, value)) for value in (sign, sign + rise))
    assert 0 < worse.expected_dice <= better.expected_dice < 1
    assert 0 < worse.volume_ratios[0] <= better.volume_ratios[0] <= 1 <= better.volume_ratios[1]


def test_identical_perfect_trials_still_calibrate():
    quality = Calibration.from_scores([OutOfFoldScore(np.zeros(2), 1.0, 1.0)] * 12).estimate_quality(
        np.ones(2)
    )
    assert (quality.expected_dice, quality.volume_ratios) == (pytest.approx(0.995), (1, 1))
