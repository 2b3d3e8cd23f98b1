"""The output columns of cohort.csv, and parsing that table as a spreadsheet saved it."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.cohort.psa import compute_psa_cells, find_psa_column, parse_cohort_psa, read_psa_cell
from prostate_ssm.cohort.record import DIAMETER_FIELDS, REJECTED, Record, ResultMetrics
from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import remove_parent_directories
from prostate_ssm.io.tables import Row, Table, is_same_cell, normalize_column_name, unescape_cell

ID_COLUMN = "row_id"
OUTPUT_COLUMNS = (
    *("case", "status", "volume_ml", "flags", "error"),
    *("scan", "file", "picture", "method", "model", "version", "notice"),
    *("origin", "volume_low_ml", "volume_high_ml", "expected_dice", "transition_ml", "peripheral_ml"),
    *DIAMETER_FIELDS,
    *("review", "reviewed_by", "reviewed_on", "review_note", "automatic_volume_ml"),
    *("psa_used", "psa_density", "same_scan_as", ID_COLUMN),
)


def create_row(record: Record, output_directory: Path, cases: Container[str]) -> dict[str, object]:
    """Return the value of each output column for `record`. `cases` are the case ids in use."""
    cells = vars(record) | {
        ID_COLUMN: record.id,
        "case": f"{record.case} (set aside)" if record.is_set_aside and record.case in cases else record.case,
        "scan": record.relative_scan or PureWindowsPath(record.scan).name,
        "error": remove_parent_directories(record.error, record.scan, output_directory),
        "notice": RESEARCH_NOTICE,
        "picture": record.picture if record.pictured == record.thumbnail_key else "",
        "status": REJECTED if record.verdict == REJECTED and not record.is_set_aside else record.status,
        "review": record.verdict,
        "reviewed_by": record.signed_by or record.rejected_by,
        "reviewed_on": record.signed_on or record.rejected_on,
        "review_note": record.note,
        "automatic_volume_ml": record.automatic.get("volume_ml"),
        **compute_psa_cells(record),
    }
    if not record.is_finished or record.verdict == REJECTED:  # It must not be counted.
        cells |= vars(ResultMetrics()) | {"automatic_volume_ml": None, "psa_density": None}
    return {column: cells[column] for column in OUTPUT_COLUMNS}


Column = tuple[str, int]
"""A heading, and the number of earlier columns with the same heading."""
Cells = dict[Column, str]
OUTPUT_KEYS = dict.fromkeys((name, 0) for name in OUTPUT_COLUMNS)


@dataclass
class SavedTable:
    content: bytes = b""
    title_lines: list[list[str]] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    rows: dict[str, Cells] = field(default_factory=dict)
    """By record id."""
    unmatched_rows: list[Cells] = field(default_factory=list)
    psa_column: str = ""
    psas: dict[str, str] = field(default_factory=dict)
    """The PSA cell of each of `rows`."""
    warnings: list[str] = field(default_factory=list)


def parse_saved_table(table: Table, records: Sequence[Record]) -> SavedTable:
    """Assign the rows of `table` to `records`. Raise `InputError` if any cell could be misread."""
    headings = list(table.header)
    for index, name in enumerate(map(normalize_column_name, table.header)):
        if name in OUTPUT_COLUMNS and name not in headings:
            headings[index] = name
    saved = SavedTable(
        table.content,
        [cells for line, cells in table.lines.items() if line < table.header_line and _is_title(cells)],
        [(heading, headings[:index].count(heading)) for index, heading in enumerate(headings)],
    )
    saved.psa_column, saved.warnings = find_psa_column(table, ignored_columns=OUTPUT_COLUMNS)
    rows = {line: dict(zip(saved.columns, cells, strict=False)) for line, cells in table.iter_body()}
    record_ids = _match_rows(rows, records)
    for line, cells in rows.items():
        row, record_id = table.create_row(line), record_ids.get(line)
        # A line that ends before the user's columns is unambiguous, however short it is.
        if row.is_ragged and (len(cells) == len(headings) or not cells.keys() <= OUTPUT_KEYS.keys()):
            raise row.create_error(
                f"it has {len(table.lines[line])} cells, and the header has {len(headings)}. "
                "Put quotes around a cell with a comma, such as a PSA of 6,9."
            )
        if record_id in saved.rows:
            raise row.create_error(f"its {ID_COLUMN} is also on an earlier line. Empty it in one of them.")
        if record_id:
            saved.rows[record_id], saved.psas[record_id] = cells, _read_valid_psa(row, saved.psa_column)
        else:
            saved.unmatched_rows.append(cells)
            if row.cells.get(saved.psa_column) and row.cells.get("case"):
                saved.warnings.append(
                    str(row.create_error("its PSA is not used, as the row belongs to no scan."))
                )
    return saved


def _is_title(cells: list[str]) -> bool:
    return any(cells) and not cells[0].startswith("sep=")


def _read_valid_psa(row: Row, psa_column: str) -> str:
    text = read_psa_cell(row, psa_column)
    try:
        parse_cohort_psa(text)
    except InputError as error:
        raise row.create_error(f"{text!r} is not a possible PSA. {error}") from error
    return text


def _match_rows(rows: dict[int, Cells], records: Sequence[Record]) -> dict[int, str]:
    """Return record ids by line. A row with no id matches by its file or case, if that is unique."""
    known_ids = {record.id for record in records}
    cell_ids = {line: cells.get((ID_COLUMN, 0), "").strip() for line, cells in rows.items()}
    record_ids = {line: record_id for line, record_id in cell_ids.items() if record_id in known_ids}
    for column in ("file", "case"):
        matched_ids = set(record_ids.values())
        candidates = [record for record in records if not (record.is_set_aside or record.id in matched_ids)]
        pairs = [
            (line, record.id)
            for line, cells in rows.items()
            if not (cell_ids[line] or line in record_ids) and unescape_cell(cells.get((column, 0), ""))
            for record in candidates
            if is_same_cell(cells[column, 0], getattr(record, column))
        ]
        counts = Counter(key for pair in pairs for key in pair)
        record_ids |= {line: record_id for line, record_id in pairs if counts[line] == counts[record_id] == 1}
    return record_ids
