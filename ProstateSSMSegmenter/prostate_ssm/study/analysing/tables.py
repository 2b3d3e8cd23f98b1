"""A study's results as tidy tables: one row for each observation, one column for each variable."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, fields

from prostate_ssm.metrics.compare import Measures
from prostate_ssm.study.analysing.agreement import Estimate
from prostate_ssm.study.analysing.analysis import Study
from prostate_ssm.study.analysing.statistics import Effect, Normal, Quartiles, compute_shapiro_p
from prostate_ssm.study.analysing.summary import MEASURES, REGIONS, get_region_measures
from prostate_ssm.study.analysing.volumes import ML, PERCENT

Rows = Iterator[tuple[object, ...]]
_CONTOUR = "case observer method repeat"
_MEASURES = [field.name for field in fields(Measures) if field.name != "hd_percentile_mm"]


def _name_quartile_columns(*names: str) -> str:
    return " ".join(f"{name}_{part}" for name in names for part in ("median", "q1", "q3"))


def _name_estimate_columns(*names: str) -> str:
    return " ".join(f"{name} {name}_low {name}_high" for name in names)


def _to_quartile_cells(values: Quartiles | None) -> tuple[float | None, ...]:
    return (values.median, values.lower, values.upper) if values else (None,) * 3


def _to_effect_cells(effect: Effect | None) -> tuple[float | None, ...]:
    return (effect.d, effect.lower, effect.upper) if effect else (None,) * 3


def _iter_contour_rows(study: Study) -> Rows:
    for record in study.records.contours:
        entry = record.entry
        figures = (record.points, entry.seconds, record.volume_ml, record.consensus_weight)
        yield *entry.task, entry.repeat, *figures, " ".join(record.flags)


def _iter_comparison_rows(study: Study) -> Rows:
    for pair in study.records.pairs:
        other = pair.reference
        reference = (other.observer, other.method, other.repeat) if other else (None, "consensus", None)
        for region in REGIONS:
            values = [getattr(get_region_measures(pair, region), name) for name in _MEASURES]
            yield (
                pair.analysis,
                *pair.entry.task,
                pair.entry.repeat,
                *reference,
                pair.meshing,
                region,
                *values,
            )


def _iter_summary_rows(study: Study) -> Rows:
    for group in study.groups:
        for region in REGIONS:
            for measure in MEASURES:
                if len(values := group.get_values(measure, region)):
                    sd = Normal.from_values(values).sd if len(values) > 1 else None
                    figures = (
                        len(values),
                        *_to_quartile_cells(Quartiles.from_values(values)),
                        values.mean(),
                        sd,
                        compute_shapiro_p(values),
                    )
                    yield group.analysis, group.meshing, group.automatic_method, region, measure, *figures


def _iter_observer_rows(study: Study) -> Rows:
    for summary in study.observers:
        spreads = (
            *_to_quartile_cells(summary.points),
            *_to_quartile_cells(summary.seconds),
            *_to_quartile_cells(summary.consensus_weight),
        )
        yield (
            summary.observer,
            summary.method,
            summary.contours,
            summary.repeats,
            summary.bias_mm,
            summary.noise_mm,
            *spreads,
        )


def _iter_test_rows(study: Study) -> Rows:
    for test in study.meshing_tests:
        yield test.analysis, test.count, test.shapiro_p, test.wilcoxon_p, test.bonferroni_p


def _iter_effect_rows(study: Study) -> Rows:
    for test in study.meshing_tests:
        yield (
            test.analysis,
            "strict",
            test.analysis,
            "soft",
            "paired",
            test.count,
            test.count,
            *_to_effect_cells(test.effect),
        )
    for contrast in study.contrasts:
        first, second = contrast.first, contrast.second
        names = (first.analysis, first.meshing, second.analysis, second.meshing)
        for basis, effect in (("means", contrast.from_means), ("quartiles", contrast.from_quartiles)):
            yield *names, f"unpaired-{basis}", len(first.pairs), len(second.pairs), *_to_effect_cells(effect)


def _iter_automatic_rows(study: Study) -> Rows:
    for check in study.automatic:
        own = (check.median_mm, *(check.median_interval_mm or (None, None)))
        counts = (len(check.automatic_asd_mm), check.cases_beyond)
        yield (
            check.automatic_method,
            check.observers_method,
            check.verdict,
            *counts,
            *own,
            *_to_quartile_cells(check.observers),
        )


def _to_estimate_cells(estimate: Estimate | None) -> tuple[float | None, ...]:
    return astuple(estimate) if estimate else (None,) * 3


def _iter_agreement_rows(study: Study) -> Rows:
    for agreement in study.volumes:
        figures = [*_to_estimate_cells(agreement.icc)]
        for limits in map(agreement.limits.get, (ML, PERCENT)):
            figures.append(limits.sd if limits else None)
            for estimate in (limits.bias, limits.lower, limits.upper) if limits else (None,) * 3:
                figures += _to_estimate_cells(estimate)
        yield (
            agreement.between,
            agreement.scope,
            agreement.first,
            agreement.second,
            agreement.case_count,
            len(agreement.pairs),
            *figures,
            agreement.reason,
        )


def _iter_volume_pair_rows(study: Study) -> Rows:
    """Yield each pair once, from the pooled agreements."""
    for agreement in study.volumes:
        for pair in () if agreement.is_part else agreement.pairs:
            first, second = (
                (record.entry.observer, record.entry.method, record.entry.repeat, record.volume_ml)
                for record in pair
            )
            yield agreement.between, pair[0].entry.case, *first, *second


def _iter_map_rows(study: Study) -> Rows:
    for gland_map in study.maps:
        for position, value in zip(gland_map.gland.vertices.tolist(), gland_map.values.tolist(), strict=True):
            yield gland_map.kind, *position, value, gland_map.kind.unit


def _iter_problem_rows(study: Study) -> Rows:
    for problem in study.records.problems:
        yield problem.entry.line, *problem.entry.task, problem.entry.repeat, problem.message


TABLES: dict[str, tuple[str, Callable[[Study], Rows]]] = {
    "contours.csv": (f"{_CONTOUR} points seconds volume_ml consensus_weight flags", _iter_contour_rows),
    "comparisons.csv": (
        f"analysis {_CONTOUR} reference_observer reference_method reference_repeat meshing region "
        + " ".join(_MEASURES),
        _iter_comparison_rows,
    ),
    "summary.csv": (
        "analysis meshing automatic_method region measure n median q1 q3 mean sd shapiro_p",
        _iter_summary_rows,
    ),
    "observers.csv": (
        "observer method contours repeats bias_mm noise_mm "
        + _name_quartile_columns("points", "seconds", "consensus_weight"),
        _iter_observer_rows,
    ),
    "tests.csv": ("analysis n shapiro_p wilcoxon_p bonferroni_p", _iter_test_rows),
    "effects.csv": (
        "first first_meshing second second_meshing kind first_n second_n d d_low d_high",
        _iter_effect_rows,
    ),
    "automatic.csv": (
        "automatic_method observers_method verdict cases cases_beyond_worst_pair "
        "asd_mm_median asd_mm_median_low asd_mm_median_high " + _name_quartile_columns("observers_asd_mm"),
        _iter_automatic_rows,
    ),
    "volume_agreement.csv": (
        f"between scope first second cases pairs {_name_estimate_columns('icc')} "
        + "".join(
            f"sd_{unit} {_name_estimate_columns(f'bias_{unit}', f'lower_{unit}', f'upper_{unit}')} "
            for unit in (ML, PERCENT)
        )
        + "reason",
        _iter_agreement_rows,
    ),
    "volume_pairs.csv": (
        "between case first_observer first_method first_repeat first_ml "
        "second_observer second_method second_repeat second_ml",
        _iter_volume_pair_rows,
    ),
    "maps.csv": ("map left_mm posterior_mm superior_mm value unit", _iter_map_rows),
    "problems.csv": (f"line {_CONTOUR} problem", _iter_problem_rows),
}
"""Each file's columns, between spaces, and what makes its rows."""
