"""Cross-validation scores as Markdown tables, and as one row for each scan."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.core.structure import ZONES
from prostate_ssm.metrics.compare import NOT_APPLICABLE
from prostate_ssm.validation.cross_validation import Score

REGIONS = {"Whole gland": None, "Base": "base", "Mid-gland": "mid_gland", "Apex": "apex"}
_HEADINGS = ["Scans", "Mean Dice", "Median", "SD", "Worst", "ASD (mm)", "HD95 (mm)", "Seconds"]


def format_accuracy_report(scores: Sequence[Score]) -> str:
    """Return Markdown tables of `scores` by region, site and zone, with notes."""
    tables = [format_region_table(scores)]
    if len({score.case.site for score in scores}) > 1:
        tables.append(format_site_table(scores))
    if any(score.zone_dice and score.comparison for score in scores):
        tables.append(format_zone_table(scores))
    return "\n\n".join([*tables, "\n".join(f"- {note}" for note in collect_notes(scores)), RESEARCH_NOTICE])


def format_region_table(scores: Sequence[Score]) -> str:
    rows = [[title, *_summarize_scores(scores, third)] for title, third in REGIONS.items()]
    return format_markdown_table(["Region", *_HEADINGS], rows)


def format_site_table(scores: Sequence[Score]) -> str:
    sites = sorted({score.case.site for score in scores})
    groups = {site or "(none)": [score for score in scores if score.case.site == site] for site in sites}
    return format_group_table("Site", groups)


def format_zone_table(scores: Sequence[Score]) -> str:
    rows = [
        [zone.name, *_summarize_dice([score.zone_dice[name] for score in scores if score.zone_dice])]
        for name, zone in ZONES.items()
    ]
    return format_markdown_table(["Zone", *_HEADINGS[:5]], rows)


def format_group_table(heading: str, groups: Mapping[str, Sequence[Score]]) -> str:
    """Return a Markdown table with one row of whole-gland figures for each of `groups`."""
    return format_markdown_table(
        [heading, *_HEADINGS], [[name, *_summarize_scores(part)] for name, part in groups.items()]
    )


def collect_notes(scores: Sequence[Score]) -> list[str]:
    worst = min(scores, key=Score.get_dice)
    lines = [f"Worst case: {_escape_markdown(worst.case.name)}, Dice {worst.get_dice():.3f}."]
    lines += [
        f"{_escape_markdown(score.case.name)} scores 0 and has no distances. {score.refusal}"
        for score in scores
        if score.comparison is None
    ]
    lines += [*collect_volume_notes(scores), *collect_calibration_notes(scores)]
    if flagged := sum(bool(score.flags) for score in scores):
        lines.append(f"Flagged as doubtful or cut off, and scored like the rest: {flagged} of {len(scores)}.")
    if assumed := sum(not score.case.spacing_known for score in scores):
        lines.append(f"Left out of ASD and HD95 for an assumed spacing: {assumed} of {len(scores)}.")
    return [*lines, "ASD and HD95 are means over the scans; seconds are the median for one segmentation."]


def collect_volume_notes(scores: Sequence[Score]) -> list[str]:
    errors = np.array([score.volume_ratio - 1 for score in scores if score.volume_ratio])
    if not len(errors):
        return []
    return [
        f"Volumes are off by {np.abs(errors).mean():.1%} on average, with a bias of {errors.mean():+.1%}."
    ]


def collect_calibration_notes(scores: Sequence[Score]) -> list[str]:
    """Return notes on how well the volume intervals and the expected Dice of `scores` held."""
    from scipy.stats import spearmanr

    stated = [(score, score.quality) for score in scores if score.quality]
    if not stated:
        return []
    covered_count = sum(score.is_within_interval for score, _ in stated)
    width = np.median([np.ptp(quality.volume_ratios) / 2 for _, quality in stated])
    expected, true = np.transpose([(quality.expected_dice, score.get_dice()) for score, quality in stated])
    can_rank = len(stated) > 2 and np.ptp(expected) and np.ptp(true)
    rank = f", with a rank correlation of {spearmanr(expected, true).statistic:.2f}" if can_rank else ""
    return [
        f"The 90% interval holds {covered_count} of {len(stated)} volumes "
        f"({covered_count / len(stated):.0%}), "
        f"at a median width of ±{width:.1%}.",
        f"Expected Dice averages {expected.mean():.3f} against a true {true.mean():.3f}{rank}.",
    ]


def create_case_row(score: Score) -> dict[str, object]:
    return {
        "case": score.case.name,
        "site": score.case.site,
        **{
            f"{third}_dice" if third else "dice": round(score.get_dice(third), 4)
            for third in REGIONS.values()
        },
        **{name: _round_optional(score.get_distance_mm(name)) for name in ("asd_mm", "hd95_mm")},
        **{f"{name}_dice": _round_optional(score.zone_dice.get(name)) for name in ZONES},
        "volume_ratio": _round_optional(score.volume_ratio),
        "expected_dice": _round_optional(score.quality.expected_dice) if score.quality else None,
        "within_interval": ("yes" if score.is_within_interval else "no") if score.quality else None,
        "seconds": round(score.seconds, 2),
        "flags": " ".join(score.flags),
        "refusal": score.refusal,
        "notice": RESEARCH_NOTICE,
    }


def format_markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, padded so that it also reads well in a terminal."""
    cells = [[_escape_markdown(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def _summarize_scores(scores: Sequence[Score], third: str | None = None) -> list[str]:
    return [
        *_summarize_dice([score.get_dice(third) for score in scores]),
        *(
            _format_mean([score.get_distance_mm(name, third) for score in scores])
            for name in ("asd_mm", "hd95_mm")
        ),
        f"{np.median([score.seconds for score in scores]):.2f}",
    ]


def _summarize_dice(dice: Sequence[float]) -> list[str]:
    return [
        str(len(dice)),
        f"{np.mean(dice):.3f}",
        f"{np.median(dice):.3f}",
        f"{np.std(dice, ddof=1):.3f}" if len(dice) > 1 else NOT_APPLICABLE,
        f"{min(dice):.3f}",
    ]


def _format_mean(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{np.mean(known):.2f}" if known else NOT_APPLICABLE


def _round_optional(value: float | None) -> float | None:
    return None if value is None else round(value, 3)


def _escape_markdown(text: str) -> str:
    """A user's text, kept from breaking a table or becoming markup."""
    return re.sub(r"([\\|<*\[`])", r"\\\1", " ".join(text.split()))
