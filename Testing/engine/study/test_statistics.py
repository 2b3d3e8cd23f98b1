import numpy as np
import pytest
from pytest import approx

from prostate_ssm.study.analysing import statistics
from prostate_ssm.study.analysing.automatic import AutomaticCheck, Verdict
from prostate_ssm.study.analysing.published import ASD_MM
from prostate_ssm.study.analysing.summary import compare_with_published
from prostate_ssm.study.collecting.listing import ContouringMethod


def test_the_papers_effect_sizes_come_from_its_medians_and_iqrs():
    semi = ASD_MM["manual-semi-pairwise", ""]
    manual = [ASD_MM["manual-inter", meshing].to_normal() for meshing in ("strict", "soft")]
    effects = [statistics.compute_cohens_d(semi.to_normal(), summary) for summary in manual]
    effects += compare_with_published(semi).values()
    assert [round(d, 2) for d in effects] == [-2.26, -0.14, 0.36, 0.13, -2.47, -2.29]


def test_a_paired_effect_has_the_papers_interval():
    spread = np.random.default_rng(0).normal(size=132)
    differences = 3.01 + (spread - spread.mean()) / spread.std(ddof=1)
    effect = statistics.compute_paired_effect(differences + spread, spread)
    assert (effect.d, effect.lower, effect.upper) == approx((3.01, 2.60, 3.40), abs=0.015)


def test_an_unpaired_interval_covers_the_true_effect_95_times_in_100():
    rng, truth = np.random.default_rng(0), -2 / np.sqrt(2.5)
    effects = [
        statistics.compute_unpaired_effect(rng.normal(0, 1, 60), rng.normal(2, 2, 25)) for _ in range(1500)
    ]
    assert np.mean([effect.lower < truth < effect.upper for effect in effects]) == approx(0.95, abs=0.015)


def test_the_tests_match_values_worked_out_by_hand():
    values = np.arange(1.0, 7.0)
    assert statistics.compute_wilcoxon_p(2 * values, values) == approx(2 / 2**6)
    assert (statistics.apply_bonferroni(0.02, 3), statistics.apply_bonferroni(0.5, 3)) == approx((0.06, 1))
    assert statistics.compute_median_interval(values) == (1, 6)
    assert statistics.compute_median_interval(np.arange(1.0, 21.0)) == (6, 15)
    assert (
        statistics.compute_shapiro_p(np.exp(np.arange(20.0)))
        < 0.001
        < 0.5
        < statistics.compute_shapiro_p(values)
    )


def test_too_few_or_constant_values_give_no_statistic():
    same = np.ones(5)
    assert statistics.compute_wilcoxon_p(same, same) == 1
    assert statistics.compute_shapiro_p(same) is statistics.compute_paired_effect(same, same) is None
    assert statistics.compute_unpaired_effect(same, same) is statistics.compute_median_interval(same) is None


@pytest.mark.parametrize(
    ("errors", "verdict", "beyond"),
    [
        ([1.0] * 19 + [np.inf], Verdict.WITHIN, 1),
        ([2.1] * 20, Verdict.OUTSIDE, 20),
        ([1.5, 1.9] * 10, Verdict.UNDECIDED, 0),
        ([1.0] * 5, Verdict.TOO_FEW_CASES, 0),
    ],
)
def test_an_automatic_method_is_set_against_the_observers_upper_quartile(errors, verdict, beyond):
    check = AutomaticCheck("net", ContouringMethod.MANUAL, np.array(errors), np.linspace(1, 2, 41))
    assert (check.verdict, check.cases_beyond) == (verdict, beyond)
