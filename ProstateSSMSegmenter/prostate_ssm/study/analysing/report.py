"""A study's report: the values and plots for its template, which holds the text and the tables."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from prostate_ssm.about import RESEARCH_NOTICE, VERSION
from prostate_ssm.metrics.compare import NOT_APPLICABLE, format_value
from prostate_ssm.reporting.figure import ignore_missing_glyphs
from prostate_ssm.study.analysing import published
from prostate_ssm.study.analysing.agreement import Estimate
from prostate_ssm.study.analysing.analysis import Study
from prostate_ssm.study.analysing.automatic import AutomaticCheck, Verdict
from prostate_ssm.study.analysing.plots import (
    Panel,
    create_bland_altman_plots,
    create_box_plots,
    create_map_figure,
)
from prostate_ssm.study.analysing.records import Analysis
from prostate_ssm.study.analysing.statistics import Effect, Quartiles, compute_shapiro_p
from prostate_ssm.study.analysing.summary import MESHING_ANALYSES, Group, compare_with_published
from prostate_ssm.study.analysing.volumes import ComparisonFactor
from prostate_ssm.study.collecting.listing import ContouringMethod

_ASD = "ASD (mm)"
_MAX_PLOTS = 15
# The analyses in each part of the report, with their names under a box plot.
_PARTS = {
    "manual": dict.fromkeys(MESHING_ANALYSES, ""),
    "semi": {
        Analysis.SEMI_PAIRWISE: "pairwise",
        Analysis.SEMI_CONSENSUS: "consensus",
        Analysis.SEMI_INTRA: "repeats",
    },
    "manual_semi": {
        Analysis.MANUAL_SEMI_PAIRWISE: "another observer",
        Analysis.MANUAL_SEMI_CONSENSUS: "consensus",
    },
}


def render_report(study: Study, name: str) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        shown=format_value,
        spread=_format_spread,
        quartiles=_format_quartiles,
        effect=_format_effect,
        p=_format_p_value,
    )
    pages.filters.update(verdict=format_verdict, shapiro=compute_shapiro_p, estimate=_format_estimate)
    groups = {
        kind: [group for group in study.groups if group.analysis in kinds] for kind, kinds in _PARTS.items()
    }
    pairwise = [group for group in study.groups if group.analysis is Analysis.MANUAL_SEMI_PAIRWISE]
    return pages.get_template("report.html").render(
        study=study,
        name=name,
        notice=RESEARCH_NOTICE,
        version=VERSION,
        overview=format_overview(study),
        published=published,
        groups=groups,
        plots={title: _encode_figure(figure) for title, figure in _iter_plots(study, groups)},
        own_effects=pairwise and compare_with_published(Quartiles.from_values(pairwise[0].get_values())),
        papers_effects=compare_with_published(published.ASD_MM[Analysis.MANUAL_SEMI_PAIRWISE, ""]),
    )


def format_overview(study: Study) -> str:
    entries = [record.entry for record in study.records.contours]
    methods = Counter(entry.method for entry in entries)
    cases = {entry.case for entry in entries}
    observers = {entry.observer for entry in entries if entry.method is not ContouringMethod.AUTOMATIC}
    counts = ", ".join(f"{methods[method]} {method}" for method in ContouringMethod)
    text = f"Cases: {len(cases)}. Observers: {len(observers)}. Contours: {len(entries)} ({counts})."
    gaps = sum(entry.file is None for entry in study.entries)
    if gaps:
        text += f" Rows without a file: {gaps}."
    firsts: dict[object, int] = {}
    lines = sorted((entry.line, (entry.file, entry.segment)) for entry in entries)
    if copies := [line for line, contour in lines if firsts.setdefault(contour, line) != line]:
        text += f" Rows with the same contour as an earlier one: {len(copies)}, starting at line {copies[0]}."
    return text


def format_verdict(check: AutomaticCheck) -> str:
    variability = f"the variability of the {check.observers_method} observers"
    finding = {
        Verdict.WITHIN: f"lies within {variability}",
        Verdict.OUTSIDE: f"lies outside {variability}",
        Verdict.UNDECIDED: f"cannot be placed within or outside {variability} on these cases",
        Verdict.TOO_FEW_CASES: f"has too few cases to be set against {variability} (six are needed)",
    }[check.verdict]
    text = f"{check.automatic_method} {finding}."
    if check.cases_beyond:
        proportion = f"{check.cases_beyond} of {len(check.automatic_asd_mm)}"
        text += f" In {proportion} cases it is worse than the worst pair of observers."
    return text


def _iter_plots(study: Study, groups: Mapping[str, list[Group]]) -> Iterator[tuple[str, Figure]]:
    if manual := groups["manual"]:
        samples = {
            kind: {item.meshing: item.get_values() for item in manual if item.analysis is kind}
            for kind in MESHING_ANALYSES
        }
        yield (
            "manual",
            create_box_plots(
                [
                    (kind.label, _ASD, values_by_meshing)
                    for kind, values_by_meshing in samples.items()
                    if values_by_meshing
                ]
            ),
        )
    measures = [(_ASD, "asd_mm"), ("Dice", "dice"), ("Hausdorff (mm)", "hausdorff_mm")]
    for part, count in (("semi", 3), ("manual_semi", 1)):
        panels: list[Panel] = [
            ("", quantity, {_PARTS[part][item.analysis]: item.get_values(measure) for item in groups[part]})
            for quantity, measure in measures[:count]
        ]
        if groups[part]:
            yield part, create_box_plots(panels)
    for between in ComparisonFactor:
        plotted = [item for item in study.volumes if item.between is between and item.limits]
        if between is ComparisonFactor.REPEATS or len(plotted) > _MAX_PLOTS:
            plotted = [item for item in plotted if not item.is_part][:_MAX_PLOTS]
        if plotted:
            yield f"volume {between}", create_bland_altman_plots(plotted)
    if study.maps:
        yield "maps", create_map_figure(study.maps)
    for name in {check.automatic_method for check in study.automatic}:
        panels = [
            (
                f"Against {check.observers_method} contours",
                _ASD,
                {"between observers": check.observers_asd_mm, f"{name} ": usable},
            )
            for check in study.automatic
            if check.automatic_method == name
            and len(usable := check.automatic_asd_mm[np.isfinite(check.automatic_asd_mm)])
        ]
        if panels:
            yield f"automatic {name}", create_box_plots(panels)


def _encode_figure(figure: Figure) -> str:
    """Return `figure` as an SVG data URL. Its text stays text, since the browser has fonts for every
    script.
    """
    drawing = io.BytesIO()
    with ignore_missing_glyphs(), rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"


def _format_spread(values: np.ndarray, decimals: int = 2) -> str:
    return _format_quartiles(Quartiles.from_values(values) if len(values) else None, decimals)


def _format_quartiles(quartiles: Quartiles | None, decimals: int) -> str:
    return quartiles.to_text(decimals) if quartiles else NOT_APPLICABLE


def _format_effect(effect: Effect | None) -> str:
    return f"{effect.d:z.2f} ({effect.lower:z.2f} to {effect.upper:z.2f})" if effect else NOT_APPLICABLE


def _format_estimate(estimate: Estimate | None, form: str = "+z.1f") -> str:
    return (
        f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"
        if estimate
        else NOT_APPLICABLE
    )


def _format_p_value(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else format_value(value, ".3f")
