from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from prostate_ssm.study.analysing.agreement import TwoWayAnova, compute_limits_of_agreement
from prostate_ssm.study.analysing.records import ContourRecord
from prostate_ssm.study.analysing.volumes import compute_volume_agreements
from prostate_ssm.study.collecting.listing import ContouringMethod, Entry

# Bland and Altman, Lancet 1986: peak flow by the large and the mini meter.
LARGE = np.array([494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427.0])
MINI = np.array([512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451.0])
# Bland and Altman, J Biopharm Stat 2007: each subject's differences in ejection fraction, in hundredths.
EJECTION = [
    [126, 180, 99, 55, 153],
    [210, 297, 245, 245],
    [4, -26, -22, -24, 4, -25],
    [7, -59, -89, -81, -112],
    [10, 12, 8, 71, 77, 69],
    [2, 61, 22, 51],
    [204, 199, 197, 184],
    [-18, 20, 75, 109, 103, 137],
    [131, 180, 101],
    [-13, 3, 158, 91, 97],
    [-42, -2, -48, -68, -99, -104],
    [56, 52, 110, 100, 70, 60],
]
# Shrout and Fleiss, Psychol Bull 1979: six targets by four judges.
JUDGES = np.array([[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7.0]]).T


def create_records(observer, volumes, method="manual", repeat=1):
    return [
        ContourRecord(Entry(str(case), observer, ContouringMethod(method), repeat), None, volume, ())
        for case, volume in enumerate(volumes)
        if not np.isnan(volume)
    ]


def test_the_peak_flow_example():
    [found] = compute_volume_agreements(create_records("A", LARGE) + create_records("B", MINI))
    limits = found.limits["ml"]
    assert (*astuple(limits.bias), limits.sd) == approx((-2.1, -22.0, 17.8, 38.8), abs=0.05)
    assert (limits.lower.value, limits.upper.value) == approx(
        (-2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8), abs=0.1
    )
    # The paper's own intervals for the limits are rough, so ours are held against the exact ones.
    exact = limits.bias.value + limits.sd * stats.nct.ppf([0.025, 0.975], 16, 1.96 * 17**0.5) / 17**0.5
    assert (limits.upper.low, limits.upper.high) == approx(exact, abs=0.05 * np.ptp(exact))
    assert (limits.lower.high, limits.lower.low) == approx(
        2 * limits.bias.value - exact, abs=0.05 * np.ptp(exact)
    )


def test_the_example_with_several_differences_from_each_subject():
    subjects = np.repeat(range(12), list(map(len, EJECTION)))
    limits = compute_limits_of_agreement(np.concatenate(EJECTION) / 100, subjects)
    assert (limits.bias.value, limits.sd, limits.lower.value, limits.upper.value) == approx(
        (0.6021667, 0.9906241, -1.3394565, 2.5437899), abs=1e-4
    )


def test_the_judges_example():
    pooled, *couples = compute_volume_agreements(
        [record for n in range(4) for record in create_records(f"J{n}", JUDGES[:, n])]
    )
    assert astuple(pooled.icc) == approx((0.290, 0.019, 0.761), abs=0.0005)
    assert (len(couples), len(pooled.pairs), pooled.limits["ml"].bias) == (6, 36, None)
    assert pooled.limits["ml"].sd ** 2 == approx(2 * JUDGES.var(axis=1, ddof=1).mean())


@given(st.integers(0, 999), st.integers(3, 20), st.integers(1, 4))
def test_pairs_are_a_table_of_two_and_copies_of_them_add_no_certainty(seed, count, copies):
    rng = np.random.default_rng(seed)
    table = rng.normal(50, 15, (count, 1)) + rng.normal([0, 2], 4, (count, 2))
    cases = np.repeat(range(count), copies)
    first, second = table[cases].T
    assert astuple(TwoWayAnova.from_pairs(first, second, cases).compute_icc()) == approx(
        astuple(TwoWayAnova.from_table(table).compute_icc())
    )
    once = compute_limits_of_agreement(table[:, 0] - table[:, 1], np.arange(count))
    assert astuple(compute_limits_of_agreement(first - second, cases).lower) == approx(astuple(once.lower))


def test_intervals_hold_the_truth_in_incomplete_studies():
    rng, hits = np.random.default_rng(0), []
    for _ in range(300):
        table = rng.normal(50, 12, (20, 1)) + rng.normal(0, 2, 5) + rng.normal(0, 4, (20, 5))
        table[rng.random((20, 5)).argsort() < rng.integers(0, 4, (20, 1))] = np.nan
        anova, cases = TwoWayAnova.from_table(table), np.nonzero(~np.isnan(table))[0]
        limits = compute_limits_of_agreement(
            rng.normal(1, 3, 20)[cases] + rng.normal(0, 4, len(cases)), cases
        )
        truths = (144 / 164, 1.96 * 40**0.5, 1, 1 + 1.96 * 5)
        found = (anova.compute_icc(), anova.compute_limits().upper, limits.bias, limits.upper)
        hits.append(
            [estimate.low <= truth <= estimate.high for estimate, truth in zip(found, truths, strict=True)]
        )
    assert np.mean(hits, axis=0) == approx([0.95] * 4, abs=0.035)


def test_who_drew_the_large_glands_is_no_bias():
    sizes, gap = np.array([20, 25, 30, 80, 90, 100.0]), [np.nan] * 3
    contours = (
        create_records("A", sizes)
        + create_records("B", [*sizes[:3], *gap])
        + create_records("C", [*gap, *sizes[3:]])
    )
    pooled = compute_volume_agreements(contours)[0]
    assert (pooled.limits["ml"].sd, *astuple(pooled.icc)) == approx((0, 1, 1, 1), abs=1e-5)


def test_repeats_and_methods_are_set_against_the_first_contour():
    sizes = np.array([30, 40, 60.0])
    contours = (
        create_records("A", sizes + 1, repeat=2)
        + create_records("A", sizes)
        + create_records("A", sizes + 3, "semi-automatic")
    )
    found = compute_volume_agreements(contours + create_records("net", sizes * 3, "automatic"))
    assert {
        (candidate.between, candidate.first, candidate.second): candidate.limits["ml"].bias.value
        for candidate in found
    } == approx(
        {
            ("repeats", "repeat", "first"): 1,
            ("methods", "semi-automatic", "manual"): 3,
            ("methods", "net", "manual"): 260 / 3,
            ("methods", "net", "semi-automatic"): 260 / 3 - 3,
        }
    )
    assert found[2].limits["percent"].bias.value == approx(100)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ([[30, 40], [31, 42]], "Too few cases"),
        ([[30, 30, 30], [31, 31, 31]], "do not differ"),
        (np.where(np.eye(4, 3) + np.eye(4, 3, -1), [30, 40, 50], np.nan), "share too few"),
    ],
)
def test_a_figure_that_cannot_be_given_has_a_reason(table, reason):
    found = compute_volume_agreements(
        [record for n, volumes in enumerate(table) for record in create_records(str(n), volumes)]
    )[0]
    assert (found.icc, reason in found.reason) == (None, True)
