"""The page that sums up a review: what was accepted, corrected and rejected, and how much changed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

import numpy as np

from prostate_ssm.about import RESEARCH_NOTICE, VERSION
from prostate_ssm.cohort.record import ACCEPTED, CORRECTED, REJECTED, Record
from prostate_ssm.cohort.saving import KEPT_AUTOMATIC
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.contours import read_contour
from prostate_ssm.metrics.compare import Comparison, compare, format_value
from prostate_ssm.progress import Progress, ignore_progress

PAGE_NAME = "review.html"
_GENERATOR = '<meta name="generator" content="prostate-ssm review">'
_DRAWN = "drawn"
_TITLES = {
    ACCEPTED: "Accepted unchanged",
    CORRECTED: "Corrected and accepted",
    _DRAWN: "Drawn, with no automatic result",
    REJECTED: "Rejected",
    "": "Not reviewed",
}
_MEASURES = {
    "dice": ("Dice", ".3f"),
    "asd_mm": ("ASD (mm)", ".2f"),
    "hausdorff_mm": ("Hausdorff (mm)", ".1f"),
    "volume_difference_ml": ("Volume change (mL)", "+z.1f"),
    "volume_difference_percent": ("Volume change (%)", "+z.1f"),
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff; max-width: 960px;
       margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 1.6em; border-bottom: 2px solid #1f4e79 }
table { border-collapse: collapse; width: 100%; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .3em .6em; border-bottom: 1px solid #d9dee4; text-align: left }
th { background: #eef3f8 }
"""


def count_outcomes(records: Iterable[Record]) -> dict[str, int]:
    """Return the number of `records` with each review outcome, by its title."""
    counts = Counter(_DRAWN if r.verdict == CORRECTED and not r.automatic else r.verdict for r in records)
    return {title: counts[outcome] for outcome, title in _TITLES.items()}


def write_summary(records: Sequence[Record], directory: Path, progress: Progress = ignore_progress) -> Path:
    """Write the summary page into the cohort's `directory`. It replaces only an earlier summary."""
    path = directory / PAGE_NAME
    if path.exists() and _GENERATOR.encode() not in path.read_bytes():
        raise InputError(f"{path} is not the page of an earlier review: move it.")
    corrected = [record for record in records if record.verdict == CORRECTED and record.automatic]
    changes = {}
    for done, record in enumerate(corrected):
        progress(done / len(corrected), f"Compared {done} of {len(corrected)}")
        if change := _compare_with_automatic(record, directory):
            changes[record.case] = change
    counts = [
        (title, count, f"{count / len(records):.0%}") for title, count in count_outcomes(records).items()
    ]
    parts = [
        f"<h1>Review of {escape(directory.name)}</h1>",
        f"<p>{RESEARCH_NOTICE} Made by ProstateSSMSegmenter {VERSION}.</p>",
        _format_table(["Outcome", "Cases", "Share"], [*counts, ("All", len(records), "100%")]),
        "<h2>How much the corrections changed</h2>",
        *_format_corrections(changes, len(corrected)),
        "<h2>Rejections and notes</h2>",
        _format_table(
            ["Case", "Review", "By", "Note"],
            [
                (record.case, record.verdict, record.signed_by or record.rejected_by, record.note)
                for record in records
                if record.note or record.verdict == REJECTED
            ],
        ),
    ]
    head = f'<meta charset="utf-8">{_GENERATOR}<title>Cohort review</title><style>{_STYLE}</style>'
    body = "\n".join(parts)
    with write_atomically(path, overwrite=True) as temporary:
        page = f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'
        temporary.write_text(page, "utf-8", "replace")
    return path


def _compare_with_automatic(record: Record, directory: Path) -> Comparison | None:
    for kept in (suffix for suffix in record.beside if suffix.startswith(KEPT_AUTOMATIC)):
        with suppress(InputError):
            contours = read_contour(directory / record.file), read_contour(directory / f"{record.name}{kept}")
            return compare(*contours, allow_apart=True)
    return None


def _format_corrections(changes: dict[str, Comparison], corrected: int) -> list[str]:
    """Return the HTML that compares each corrected case with its automatic result."""
    missing = corrected - len(changes)
    parts = [f"<p>Corrected cases whose automatic result is gone, left out: {missing}.</p>"] * bool(missing)
    if not changes:
        return parts or ["<p>No case was corrected.</p>"]
    spreads = []
    for name, (title, style) in _MEASURES.items():
        if values := [value for change in changes.values() if (value := getattr(change, name)) is not None]:
            low, q1, median, q3, high = (
                format(v, style) for v in np.percentile(values, [0, 25, 50, 75, 100])
            )
            spreads.append((title, median, f"{q1} to {q3}", f"{low} to {high}"))
    cases = [
        (case, *(format_value(getattr(change, name), style) for name, (_, style) in _MEASURES.items()))
        for case, change in sorted(changes.items(), key=lambda item: item[1].dice or 0)
    ]
    return [
        "<p>Each correction against its automatic result. The reviewer saw that result first, and left "
        "other cases unchanged, so this is no measure of the model's accuracy.</p>",
        *parts,
        _format_table(["Measure", "Median", "Quartiles", "Range"], spreads),
        _format_table(["Case", *(title for title, _ in _MEASURES.values())], cases),
    ]


def _format_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def format_row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = "\n".join([format_row("th", headings), *(format_row("td", row) for row in rows)])
    return f"<table>\n{lines}\n</table>" if rows else "<p>None.</p>"
