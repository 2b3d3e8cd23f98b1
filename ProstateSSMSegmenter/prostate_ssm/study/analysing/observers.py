"""Each observer's workload, and their own bias and noise."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from prostate_ssm.study.analysing.records import DRAWN, SOFT, Analysis, CaseResults, ContourRecord, Pair
from prostate_ssm.study.analysing.statistics import Quartiles
from prostate_ssm.study.collecting.listing import ContouringMethod


@dataclass(frozen=True)
class ObserverSummary:
    """One observer with one method. A figure that the study cannot give is None."""

    observer: str
    method: ContouringMethod
    contours: int
    """First contours; later ones of the same case are `repeats`."""
    repeats: int
    points: Quartiles | None
    seconds: Quartiles | None
    bias_mm: float | None
    """How far outside the observers' average they draw."""
    noise_mm: float | None
    """The SD of their boundary about the true one."""
    consensus_weight: Quartiles | None


def summarise_observers(records: CaseResults) -> list[ObserverSummary]:
    contours: dict[tuple[ContouringMethod, str], list[ContourRecord]] = defaultdict(list)
    for record in records.contours:
        contours[record.entry.method, record.entry.observer].append(record)
    pairs = {
        ContouringMethod.MANUAL: records.select_pairs(Analysis.MANUAL_INTER, SOFT, DRAWN),
        ContouringMethod.SEMI_AUTOMATIC: records.select_pairs(Analysis.SEMI_PAIRWISE),
        ContouringMethod.AUTOMATIC: [],
    }
    summaries = []
    for method in ContouringMethod:
        biases, noises = _estimate_bias_and_noise(pairs[method])
        for observer in sorted(observer for contour_method, observer in contours if contour_method is method):
            own = contours[method, observer]
            cases = len({record.entry.case for record in own})
            summaries.append(
                ObserverSummary(
                    observer,
                    method,
                    cases,
                    len(own) - cases,
                    _compute_optional_quartiles(record.points for record in own),
                    _compute_optional_quartiles(record.entry.seconds for record in own),
                    biases.get(observer),
                    noises.get(observer),
                    _compute_optional_quartiles(record.consensus_weight for record in own),
                )
            )
    return summaries


def _compute_optional_quartiles(values: Iterable[float | None]) -> Quartiles | None:
    recorded = [value for value in values if value is not None]
    return Quartiles.from_values(recorded) if recorded else None


def _estimate_bias_and_noise(pairs: list[Pair]) -> tuple[dict[str, float], dict[str, float]]:
    """Return each observer's bias and noise, given that two differ by bias A − bias B with variance noise A²
    + noise B².

    Bias needs all observers to be linked by shared cases, and noise needs three who all share cases.
    """
    couples = [(pair.entry.observer, pair.reference.observer) for pair in pairs if pair.reference]
    if not couples:
        return {}, {}
    names, indices = np.unique(couples, return_inverse=True)
    first, second = np.eye(len(names))[indices.reshape(-1, 2).T]
    means, sds = np.array([(pair.comparison.bias_mm, pair.comparison.spread_mm) for pair in pairs]).T
    # Of all the solutions, least squares returns the one whose biases sum to zero.
    biases, _, rank, _ = np.linalg.lstsq(first - second, means, rcond=1e-9)
    variances = sds**2 + (means - (first - second) @ biases) ** 2
    noises = np.sqrt(nnls(first + second, variances)[0])
    is_known = (rank == len(names) - 1, np.linalg.matrix_rank(first + second) == len(names))
    bias_of, noise_of = (
        dict(zip(names.tolist(), values.tolist(), strict=True)) if known else {}
        for values, known in zip((biases, noises), is_known, strict=True)
    )
    return bias_of, noise_of
