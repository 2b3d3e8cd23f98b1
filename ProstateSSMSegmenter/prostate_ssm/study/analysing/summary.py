"""Distributions, tests and effect sizes over all the cases of a study."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from prostate_ssm.metrics.regions import THIRDS
from prostate_ssm.study.analysing import published, statistics
from prostate_ssm.study.analysing.records import DRAWN, SOFT, STRICT, Analysis, CaseResults, Pair
from prostate_ssm.study.analysing.statistics import Effect, Quartiles
from prostate_ssm.study.collecting.listing import ContouringMethod

WHOLE = "whole"
REGIONS = (WHOLE, *THIRDS)
MEASURES = ("asd_mm", "dice", "hausdorff_mm", "hd95_mm", "bias_mm", "volume_difference_ml")
MESHING_ANALYSES = (Analysis.MANUAL_INTER, Analysis.MANUAL_INTRA, Analysis.MESHING_ERROR)


@dataclass(frozen=True)
class Group:
    """The comparisons of one analysis under one meshing, or of one automatic method."""

    analysis: Analysis
    meshing: str
    automatic_method: str
    pairs: list[Pair]

    @property
    def label(self) -> str:
        detail = self.meshing or self.automatic_method
        return f"{self.analysis.label} ({detail})" if detail else self.analysis.label

    def get_values(self, measure: str = "asd_mm", region: str = WHOLE) -> np.ndarray:
        """Return `measure` in `region` for each pair in which it is defined."""
        values = (getattr(get_region_measures(pair, region), measure) for pair in self.pairs)
        return np.array([value for value in values if value is not None])


@dataclass(frozen=True)
class MeshingTest:
    """Strict against soft meshing on the same comparisons."""

    analysis: Analysis
    count: int
    shapiro_p: float | None
    """Of the paired differences."""
    wilcoxon_p: float
    bonferroni_p: float
    effect: Effect | None


@dataclass(frozen=True)
class Contrast:
    """Cohen's d between the ASDs of two groups of comparisons, unpaired."""

    first: Group
    second: Group
    from_means: Effect | None
    from_quartiles: Effect | None


def get_region_measures(pair: Pair, region: str) -> object:
    return pair.comparison if region == WHOLE else getattr(pair.comparison, region)


def group_pairs(records: CaseResults) -> list[Group]:
    found = defaultdict(list)
    for pair in records.pairs:
        method = pair.entry.observer if pair.entry.method is ContouringMethod.AUTOMATIC else ""
        found[pair.analysis, pair.meshing, method].append(pair)
    analyses, meshings = list(Analysis), ["", STRICT, SOFT, DRAWN]
    order = sorted(found, key=lambda key: (analyses.index(key[0]), meshings.index(key[1]), key[2]))
    return [Group(*key, found[key]) for key in order]


def run_meshing_tests(records: CaseResults) -> list[MeshingTest]:
    """Return the three tests of strict against soft meshing, Bonferroni-corrected for those that have
    data.
    """
    samples = {
        analysis: [
            np.array([pair.asd_mm for pair in records.select_pairs(analysis, meshing)])
            for meshing in (STRICT, SOFT)
        ]
        for analysis in MESHING_ANALYSES
        if len(records.select_pairs(analysis, SOFT)) >= 2
    }
    tests = []
    for analysis, (strict, soft) in samples.items():
        p = statistics.compute_wilcoxon_p(strict, soft)
        normality, effect = (
            statistics.compute_shapiro_p(strict - soft),
            statistics.compute_paired_effect(strict, soft),
        )
        tests.append(
            MeshingTest(
                analysis, len(soft), normality, p, statistics.apply_bonferroni(p, len(samples)), effect
            )
        )
    return tests


def compute_contrasts(groups: list[Group]) -> list[Contrast]:
    """Return the effect sizes of semi-automatic against manual variability, for each meshing."""
    return [
        Contrast(
            first,
            second,
            statistics.compute_unpaired_effect(first.get_values(), second.get_values()),
            statistics.compute_unpaired_effect(first.get_values(), second.get_values(), from_quartiles=True),
        )
        for first in groups
        if first.analysis in (Analysis.SEMI_PAIRWISE, Analysis.MANUAL_SEMI_PAIRWISE)
        for second in groups
        if second.analysis is Analysis.MANUAL_INTER
    ]


def compare_with_published(manual_against_semi: Quartiles) -> dict[str, float | None]:
    """Return Cohen's d of `manual_against_semi` against each earlier study in the paper's Table 1."""
    return {
        name: statistics.compute_cohens_d(manual_against_semi.to_normal(), theirs)
        for name, theirs in published.EARLIER_MANUAL_AGAINST_SEMI_MM.items()
    }
