"""Agreement in volume between a study's observers, repeats and methods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import combinations

import numpy as np

from prostate_ssm.study.analysing.agreement import Estimate, Limits, TwoWayAnova, compute_limits_of_agreement
from prostate_ssm.study.analysing.records import ContourRecord
from prostate_ssm.study.collecting.listing import ContouringMethod

MIN_CASE_COUNT = 3
ML, PERCENT = "ml", "percent"
_BY_OBSERVERS = (ContouringMethod.MANUAL, ContouringMethod.SEMI_AUTOMATIC)

VolumePair = tuple[ContourRecord, ContourRecord]
_Readers = Mapping[str, Mapping[str, list[ContourRecord]]]
"""One method's contours by observer and case, in the order of their repeats."""


class ComparisonFactor(StrEnum):
    OBSERVERS = "observers"
    REPEATS = "repeats"
    METHODS = "methods"


@dataclass(frozen=True)
class VolumeAgreement:
    """Differences are `first` minus `second`."""

    between: ComparisonFactor
    scope: str
    """Whose or which contours are compared."""
    first: str
    second: str
    pairs: Sequence[VolumePair]
    is_part: bool = False
    """Whether another one pools it with the other observers."""
    limits: Mapping[str, Limits] = field(default_factory=dict)
    """In millilitres, and in percent of the mean volume."""
    icc: Estimate | None = None
    reason: str = ""
    """Why a figure is missing."""

    @property
    def volumes_ml(self) -> np.ndarray:
        """A row for each side."""
        return np.array([[item.volume_ml for item in pair] for pair in self.pairs]).T

    @property
    def case_count(self) -> int:
        return len({first.entry.case for first, _ in self.pairs})


def compute_volume_agreements(contours: Sequence[ContourRecord]) -> list[VolumeAgreement]:
    """Return every agreement between observers, repeats and methods for which `contours` have a pair."""
    readers: dict[ContouringMethod, dict[str, dict[str, list[ContourRecord]]]] = {
        method: {} for method in ContouringMethod
    }
    for item in sorted(contours, key=lambda item: (item.entry.observer, item.entry.case, item.entry.repeat)):
        readers[item.entry.method].setdefault(item.entry.observer, defaultdict(list))[item.entry.case].append(
            item
        )
    found = [
        *(item for method in _BY_OBSERVERS for item in _compare_observers(method, readers[method])),
        *(item for method in _BY_OBSERVERS for item in _compare_repeats(method, readers[method])),
        *_compare_methods(readers),
    ]
    return [item for item in found if item.pairs]


def _compare_observers(method: ContouringMethod, readers: _Readers) -> Iterator[VolumeAgreement]:
    """Yield the volume agreement of each pair of observers, after the pooled one if there are several."""
    couples = {
        (a, b): pairs
        for a, b in combinations(readers, 2)
        if (pairs := _pair_shared_cases(readers[a], readers[b]))
    }
    if is_pooled := len(couples) > 1:
        pairs = [pair for pair_list in couples.values() for pair in pair_list]
        yield _analyse_pooled(
            VolumeAgreement(ComparisonFactor.OBSERVERS, method, "any observer", "any other", pairs)
        )
    for (first, second), pairs in couples.items():
        yield _analyse_pairs(
            VolumeAgreement(ComparisonFactor.OBSERVERS, method, first, second, pairs, is_pooled)
        )


def _compare_repeats(method: ContouringMethod, readers: _Readers) -> Iterator[VolumeAgreement]:
    """Yield each observer's agreement with their own repeats, after the pooled one if there are several."""
    own = {
        observer: pairs
        for observer, cases in readers.items()
        if (pairs := [(later, drawn[0]) for drawn in cases.values() for later in drawn[1:]])
    }
    if is_pooled := len(own) > 1:
        pairs = [pair for pair_list in own.values() for pair in pair_list]
        yield _analyse_pairs(
            VolumeAgreement(ComparisonFactor.REPEATS, f"{method}, all observers", "repeat", "first", pairs)
        )
    for observer, pairs in own.items():
        scope = f"{method}, {observer}"
        yield _analyse_pairs(
            VolumeAgreement(ComparisonFactor.REPEATS, scope, "repeat", "first", pairs, is_pooled)
        )


def _compare_methods(readers: Mapping[ContouringMethod, _Readers]) -> Iterator[VolumeAgreement]:
    """Yield the volume agreement between manual, semi-automatic and automatic contours."""

    def create_agreement(scope: str, first: str, second: str, pairs: list[VolumePair]) -> VolumeAgreement:
        return _analyse_pairs(VolumeAgreement(ComparisonFactor.METHODS, scope, first, second, pairs))

    manual, semi, automatic = (readers[method] for method in ContouringMethod)
    crossed = [
        pair
        for item in semi.values()
        for other in manual.values()
        for pair in _pair_shared_cases(item, other)
    ]
    own = [(item, other) for item, other in crossed if item.entry.observer == other.entry.observer]
    scope = "the same observer" if own else "different observers"
    yield create_agreement(scope, ContouringMethod.SEMI_AUTOMATIC, ContouringMethod.MANUAL, own or crossed)
    for name, cases in automatic.items():
        for method in _BY_OBSERVERS:
            pairs = [pair for drawn in readers[method].values() for pair in _pair_shared_cases(cases, drawn)]
            yield create_agreement("each observer", name, method, pairs)
    for first, second in combinations(automatic, 2):
        yield create_agreement(
            ContouringMethod.AUTOMATIC, first, second, _pair_shared_cases(automatic[first], automatic[second])
        )


def _pair_shared_cases(
    first: Mapping[str, list[ContourRecord]], second: Mapping[str, list[ContourRecord]]
) -> list[VolumePair]:
    """Return the earliest contours of `first` and `second` for the cases that both have."""
    return [(drawn[0], second[case][0]) for case, drawn in first.items() if case in second]


def _analyse_pairs(agreement: VolumeAgreement) -> VolumeAgreement:
    if agreement.case_count < MIN_CASE_COUNT:
        return _with_too_few_cases(agreement)
    first, second = agreement.volumes_ml
    cases = np.unique([item.entry.case for item, _ in agreement.pairs], return_inverse=True)[1]
    differences = {ML: first - second, PERCENT: 200 * (first - second) / (first + second)}
    limits = {unit: compute_limits_of_agreement(values, cases) for unit, values in differences.items()}
    return _with_estimates(agreement, limits, TwoWayAnova.from_pairs(first, second, cases))


def _analyse_pooled(agreement: VolumeAgreement) -> VolumeAgreement:
    """Return `agreement` analysed from each contour once, since the pairs of one case share contours."""
    if agreement.case_count < MIN_CASE_COUNT:
        return _with_too_few_cases(agreement)
    contours = [item for pair in agreement.pairs for item in pair]
    rows = np.unique([item.entry.case for item in contours], return_inverse=True)[1]
    columns = np.unique([item.entry.observer for item in contours], return_inverse=True)[1]
    table = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    table[rows, columns] = [item.volume_ml for item in contours]
    absolute = TwoWayAnova.from_table(table)
    relative = TwoWayAnova.from_table(100 * table / np.nanmean(table, axis=1, keepdims=True))
    if not (absolute and relative):
        return replace(agreement, reason="The observers share too few cases to tell their bias from noise.")
    return _with_estimates(
        agreement, {ML: absolute.compute_limits(), PERCENT: relative.compute_limits()}, absolute
    )


def _with_estimates(
    agreement: VolumeAgreement, limits: Mapping[str, Limits], anova: TwoWayAnova
) -> VolumeAgreement:
    icc = anova.compute_icc()
    return replace(
        agreement, limits=limits, icc=icc, reason="" if icc else "The cases do not differ in volume."
    )


def _with_too_few_cases(agreement: VolumeAgreement) -> VolumeAgreement:
    return replace(agreement, reason=f"Too few cases: {MIN_CASE_COUNT} are needed.")
