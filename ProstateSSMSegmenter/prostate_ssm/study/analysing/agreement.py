"""Limits of agreement and the intraclass correlation, where cases have unequal numbers of readings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from prostate_ssm.study.analysing.statistics import NO_SPREAD, Z_95


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Limits:
    """Of agreement: 95% of differences are expected between `lower` and `upper`."""

    bias: Estimate | None
    """None among many observers, whose differences have no direction."""
    sd: float
    lower: Estimate
    upper: Estimate


@dataclass(frozen=True)
class _MeanSquare:
    value: float
    freedom: float

    def scale(self, factor: float) -> "_MeanSquare":
        return _MeanSquare(self.value * factor, self.freedom)


@dataclass(frozen=True)
class TwoWayAnova:
    """The analysis of variance of cases by raters. In a complete table the last two are its sides."""

    cases: _MeanSquare
    raters: _MeanSquare
    error: _MeanSquare
    raters_per_case: float
    cases_per_rater: float

    @classmethod
    def from_table(cls, table: np.ndarray) -> "TwoWayAnova | None":
        """Return the ANOVA of `table` [case, rater], with NaN for gaps, or None if the error has no degrees
        of freedom.

        Each factor is adjusted for the other, so who drew the large glands does not count as a bias.
        """
        rows, columns = np.nonzero(~np.isnan(table))
        values, case_count, rater_count = table[rows, columns], len(set(rows)), len(set(columns))
        within_cases = values - _compute_group_means(values, rows)
        within_raters = values - _compute_group_means(values, columns)
        marks = np.eye(table.shape[1])[columns]
        design = np.column_stack([mark - _compute_group_means(mark, rows) for mark in marks.T])
        effects, _, rank, _ = np.linalg.lstsq(design, within_cases, rcond=1e-9)
        case_freedom, error_freedom = case_count + rank - rater_count, len(values) - case_count - rank
        if min(rank, case_freedom, error_freedom) < 1:
            return None
        error = float(((within_cases - design @ effects) ** 2).sum())
        return cls(
            _MeanSquare(max(within_raters @ within_raters - error, 0) / case_freedom, case_freedom),
            _MeanSquare(max(within_cases @ within_cases - error, 0) / rank, rank),
            _MeanSquare(error / error_freedom, error_freedom),
            (len(values) - rater_count) / case_freedom,
            (len(values) - case_count) / rank,
        )

    @classmethod
    def from_pairs(cls, first: np.ndarray, second: np.ndarray, cases: np.ndarray) -> "TwoWayAnova":
        """Several pairs from one case count as one case, which widens the interval more than is needed."""
        count, differences = len(set(cases)), first - second
        return cls(
            _MeanSquare(
                _sum_mean_squares(_compute_variance_components(first + second, cases)) / 2, count - 1
            ),
            _MeanSquare(count * differences.mean() ** 2 / 2, 1),
            _MeanSquare(_sum_mean_squares(_compute_variance_components(differences, cases)) / 2, count - 1),
            2,
            count,
        )

    @property
    def _disagreement(self) -> list[_MeanSquare]:
        """Adds up to the variance among raters' readings of one case."""
        return [self.raters.scale(1 / self.cases_per_rater), self.error.scale(1 - 1 / self.cases_per_rater)]

    def compute_icc(self) -> Estimate | None:
        """Return ICC(A,1), also called ICC(2,1), or None if the cases do not differ."""
        within = _sum_mean_squares(self._disagreement)
        if self.cases.value <= NO_SPREAD:
            return None
        if within <= NO_SPREAD:
            return Estimate(1, 1, 1)

        def compute_scaled_icc(factor: float) -> float:
            between = (self.cases.value * factor - self.error.value) / self.raters_per_case
            return float(max(between / (between + within), -1))

        # Satterthwaite's freedom for what the cases' mean square is expected to be at this correlation.
        icc = compute_scaled_icc(1)
        odds = self.raters_per_case * max(icc, 0) / (1 - icc)
        raters, error = (part.scale(odds) for part in self._disagreement)
        parts = [raters, _MeanSquare(error.value + self.error.value, error.freedom)]
        freedom = _sum_mean_squares(parts) ** 2 / sum(part.value**2 / part.freedom for part in parts)
        low, high = (compute_scaled_icc(f) for f in stats.f.ppf([0.025, 0.975], freedom, self.cases.freedom))
        return Estimate(icc, low, high)

    def compute_limits(self) -> Limits:
        """Return the limits of agreement for the difference between any two raters."""
        return _compute_mover_limits(None, 0, [part.scale(2) for part in self._disagreement])


def compute_limits_of_agreement(differences: np.ndarray, cases: np.ndarray) -> Limits:
    """Return Bland and Altman's limits of `differences`.

    `cases` gives the case index of each, and needs two or more cases.
    """
    count, bias = len(set(cases)), float(differences.mean())
    # The error is summed within cases, since one case's differences are not independent.
    sums = np.bincount(cases, differences - bias)
    error = float(np.sqrt(sums @ sums * count / (count - 1)) / len(differences))
    margin = float(stats.t.ppf(0.975, count - 1)) * error
    return _compute_mover_limits(
        Estimate(bias, bias - margin, bias + margin), error, _compute_variance_components(differences, cases)
    )


def _compute_mover_limits(bias: Estimate | None, bias_error: float, parts: Sequence[_MeanSquare]) -> Limits:
    """Return the limits, with asymmetric MOVER intervals that combine those of the mean and of each
    variance.
    """
    centre, variance = bias.value if bias else 0.0, _sum_mean_squares(parts)
    less, more = np.linalg.norm(
        [part.value * (part.freedom / stats.chi2.ppf([0.975, 0.025], part.freedom) - 1) for part in parts],
        axis=0,
    )
    sd = variance**0.5
    inward, outward = (Z_95 * np.hypot(bias_error, np.sqrt([variance - less, variance + more]) - sd)).tolist()
    lower, upper = centre - Z_95 * sd, centre + Z_95 * sd
    return Limits(
        bias,
        sd,
        Estimate(lower, lower - outward, lower + inward),
        Estimate(upper, upper - inward, upper + outward),
    )


def _compute_variance_components(values: np.ndarray, cases: np.ndarray) -> list[_MeanSquare]:
    """Return the mean squares between and within `cases`, weighted to sum to the variance of one of
    `values`.
    """
    sizes, means = np.unique(cases, return_counts=True)[1], _compute_group_means(values, cases)
    between_freedom, within_freedom = len(sizes) - 1, len(values) - len(sizes)
    size = (len(values) - sizes @ sizes / len(values)) / between_freedom
    between = _MeanSquare(((means - values.mean()) ** 2).sum() / between_freedom, between_freedom)
    if not within_freedom:
        return [between]
    within = _MeanSquare(((values - means) ** 2).sum() / within_freedom, within_freedom)
    return [between.scale(1 / size), within.scale(1 - 1 / size)]


def _compute_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each of `values`, the mean of its group."""
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def _sum_mean_squares(parts: Sequence[_MeanSquare]) -> float:
    return float(sum(part.value for part in parts))
