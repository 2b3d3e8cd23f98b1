"""Whether an automatic method lies within the observers' own variability."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from prostate_ssm.study.analysing.records import DRAWN, SOFT, Analysis, CaseResults, Pair
from prostate_ssm.study.analysing.statistics import Quartiles, compute_median_interval
from prostate_ssm.study.collecting.listing import ContouringMethod


class Verdict(StrEnum):
    WITHIN = "within"
    OUTSIDE = "outside"
    UNDECIDED = "undecided"
    TOO_FEW_CASES = "too few cases"


@dataclass(frozen=True)
class AutomaticCheck:
    """An automatic method beside the observers of one method, on the cases that two or more of them drew."""

    automatic_method: str
    observers_method: ContouringMethod
    automatic_asd_mm: np.ndarray
    """For each case, the mean ASD to the observers. A contour that could not be used counts as infinite."""
    observers_asd_mm: np.ndarray
    """The ASD of every pair of observers on those cases."""

    @property
    def median_mm(self) -> float:
        return float(np.median(self.automatic_asd_mm))

    @property
    def median_interval_mm(self) -> tuple[float, float] | None:
        return compute_median_interval(self.automatic_asd_mm)

    @property
    def observers(self) -> Quartiles:
        """The quartiles of the distance between observers."""
        return Quartiles.from_values(self.observers_asd_mm)

    @property
    def cases_beyond(self) -> int:
        """How many cases are worse than the worst pair of observers, which a median would hide."""
        return int((self.automatic_asd_mm > self.observers_asd_mm.max()).sum())

    @property
    def verdict(self) -> Verdict:
        """Where the 95% interval of the method's median lies against the observers' upper quartile."""
        if self.median_interval_mm is None:
            return Verdict.TOO_FEW_CASES
        low, high = self.median_interval_mm
        if high <= self.observers.upper:
            return Verdict.WITHIN
        return Verdict.OUTSIDE if low > self.observers.upper else Verdict.UNDECIDED


def check_automatic_methods(records: CaseResults) -> list[AutomaticCheck]:
    """Compare each automatic method's distance to the observers with theirs to one another."""
    tried = defaultdict(set)
    for entry in (
        record.entry for collection in (records.contours, records.problems) for record in collection
    ):
        if entry.method is ContouringMethod.AUTOMATIC:
            tried[entry.observer].add(entry.case)
    checks = []
    for method, analysis, among_observers in (
        (
            ContouringMethod.SEMI_AUTOMATIC,
            Analysis.AUTOMATIC_SEMI,
            records.select_pairs(Analysis.SEMI_PAIRWISE),
        ),
        (
            ContouringMethod.MANUAL,
            Analysis.AUTOMATIC_MANUAL,
            records.select_pairs(Analysis.MANUAL_INTER, SOFT, DRAWN),
        ),
    ):
        observers = _group_distances_by_case(among_observers)
        for name in sorted(tried):
            own = _group_distances_by_case(
                [pair for pair in records.select_pairs(analysis) if pair.entry.observer == name]
            )
            if cases := sorted(tried[name] & observers.keys()):
                errors = np.array([np.mean(own.get(case, np.inf)) for case in cases])
                checks.append(
                    AutomaticCheck(name, method, errors, np.concatenate([observers[c] for c in cases]))
                )
    return checks


def _group_distances_by_case(pairs: list[Pair]) -> dict[str, list[float]]:
    distances = defaultdict(list)
    for pair in pairs:
        distances[pair.entry.case].append(pair.asd_mm)
    return distances
