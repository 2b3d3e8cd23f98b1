"""The summaries, tests and effect sizes of an observer study."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

IQR_IN_SDS = 1.35
Z_95 = 1.959964
# Values that differ by less than this differ only by rounding.
NO_SPREAD = 1e-9


@dataclass(frozen=True)
class Quartiles:
    median: float
    lower: float
    upper: float

    @classmethod
    def from_values(cls, values: ArrayLike) -> "Quartiles":
        return cls(*np.percentile(np.asarray(values, dtype=float), [50, 25, 75]).tolist())

    def to_normal(self) -> "Normal":
        """Return the normal distribution with this median and interquartile range."""
        return Normal(self.median, (self.upper - self.lower) / IQR_IN_SDS)

    def to_text(self, decimals: int = 2) -> str:
        return f"{self.median:.{decimals}f} ({self.lower:.{decimals}f}–{self.upper:.{decimals}f})"


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> "Normal":
        return cls(float(values.mean()), float(values.std(ddof=1)))


@dataclass(frozen=True)
class Effect:
    """Cohen's d with its 95% interval. Negative means that the first group is lower."""

    d: float
    lower: float
    upper: float


def compute_cohens_d(first: Normal, second: Normal) -> float | None:
    """Return the difference of the means over the equally weighted pooled SD, or None if neither group
    varies.
    """
    pooled = np.sqrt((first.sd**2 + second.sd**2) / 2)
    return float((first.mean - second.mean) / pooled) if pooled > NO_SPREAD else None


def compute_unpaired_effect(
    first: np.ndarray, second: np.ndarray, from_quartiles: bool = False
) -> Effect | None:
    """Return Cohen's d from means and SDs, or from medians and IQRs.

    It is None if a group is too small or constant.
    """
    if min(len(first), len(second)) < 2:
        return None
    a, b = (
        Quartiles.from_values(sample).to_normal() if from_quartiles else Normal.from_values(sample)
        for sample in (first, second)
    )
    d = compute_cohens_d(a, b)
    if d is None:
        return None
    # Bonett's variance, which like the pooling does not assume that the two SDs are equal.
    variance_ratios = np.array([a.sd, b.sd]) ** 2 / ((a.sd**2 + b.sd**2) / 2)
    freedom = np.array([len(first), len(second)]) - 1
    return _with_interval(
        d, float((d**2 * variance_ratios**2 / (8 * freedom) + variance_ratios / freedom).sum())
    )


def compute_paired_effect(first: np.ndarray, second: np.ndarray) -> Effect | None:
    """Return the mean of the paired differences over their SD, or None if they are too few or constant."""
    if len(first) < 2 or (differences := Normal.from_values(first - second)).sd <= NO_SPREAD:
        return None
    d = differences.mean / differences.sd
    return _with_interval(d, (1 + d**2 / 2) / len(first))


def _with_interval(d: float, variance: float) -> Effect:
    margin = Z_95 * variance**0.5
    return Effect(d, d - margin, d + margin)


def compute_shapiro_p(values: np.ndarray) -> float | None:
    """Return the Shapiro–Wilk p-value of `values`, or None outside the 3 to 5,000 values for which it
    holds.
    """
    if not 3 <= len(values) <= 5000 or np.ptp(values) <= NO_SPREAD:
        return None
    return float(stats.shapiro(values).pvalue)


def compute_wilcoxon_p(first: np.ndarray, second: np.ndarray) -> float:
    """Return the two-sided p-value of the signed-rank test of the paired values."""
    return float(stats.wilcoxon(first, second).pvalue) if (first != second).any() else 1.0


def apply_bonferroni(p: float, test_count: int) -> float:
    return min(1.0, p * test_count)


def compute_median_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Return the distribution-free 95% interval of the median of `values`, or None for fewer than six."""
    rank = int(stats.binom.ppf(0.025, len(values), 0.5))
    ordered = np.sort(values)
    return (float(ordered[rank - 1]), float(ordered[-rank])) if rank >= 1 else None
