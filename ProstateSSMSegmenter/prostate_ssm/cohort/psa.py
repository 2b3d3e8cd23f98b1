"""A case's PSA, from the list of scans, from a column added to the table, or as a reviewer typed it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prostate_ssm.cohort.record import Record
from prostate_ssm.core.numbers import has_ambiguous_comma, parse_psa
from prostate_ssm.core.quality import normalize_flags
from prostate_ssm.datasets.scans import CohortScan, find_scans
from prostate_ssm.errors import InputError
from prostate_ssm.io.tables import Row, Table, is_same_cell, load_table, normalize_column_name, parse_rows
from prostate_ssm.metrics.measurements import Measurements

MAX_PSA_NG_ML = 30_000
"""A larger value is likely the serial number of a date, into which a spreadsheet converted the cell."""
_PSA_COLUMN = re.compile(
    r"(t|t_|total_|serum_)?psa(_total|_level|_value)?(_(in_)?(ng_?ml|[uμ]?g_?l))?|psa_used_typed"
)
_MISSING_VALUE = re.compile(r"[-–]|#?n/?a|nan|null|none", re.IGNORECASE)


def find_psa_column(table: Table, ignored_columns: Sequence[str] = ()) -> tuple[str, list[str]]:
    """Return the name of the PSA column or "", and a warning for each other column that resembles one."""
    names = [name for name in map(normalize_column_name, table.header) if name not in ignored_columns]
    psa_names = list(filter(_PSA_COLUMN.fullmatch, names))
    if len(psa_names) > 1:
        raise InputError(
            f"{table.path}, line {table.header_line}: it has more than one PSA column "
            f"({', '.join(psa_names)}). Keep one, and rename the others."
        )
    return "".join(psa_names), [
        f"The column {name} of {table.path.name} is not used for the density. Only one named psa is."
        for name in names
        if re.search("psa|пса|antigen", name) and name not in psa_names
    ]


def read_psa_cell(row: Row, psa_column: str) -> str:
    """Return the cell as typed, or "" for a missing value."""
    text = row[psa_column]
    next_cell = dict(zip(row.cells, list(row.cells.values())[1:], strict=False)).get(psa_column, "")
    if row.is_ragged and text.isdecimal() and next_cell.isdecimal():
        raise row.create_error(
            f"its cells do not match the header. If the PSA is {text},{next_cell}, quote it."
        )
    return "" if _MISSING_VALUE.fullmatch(text) else text


def parse_cohort_psa(text: str) -> float | None:
    """Return the PSA in ng/mL, or None if `text` is empty, a bound such as <0.1, or ambiguous like 1,200."""
    if has_ambiguous_comma(text):
        return None
    psa = parse_psa(number := text.lstrip("<>≤≥="))
    if psa and psa > MAX_PSA_NG_ML:
        raise InputError(f"The PSA must be at most {MAX_PSA_NG_ML} ng/mL. Was it converted to a date?")
    return psa if number == text else None


def read_listed_psas(
    lists: Sequence[Path], series: str | None, volume: int | None
) -> tuple[dict[CohortScan, str], list[str]]:
    """Return the PSA of each scan of those `lists` that have a PSA column, and warnings."""
    psas, warnings = {}, []
    for path in lists:
        scans, table = find_scans([path], series, volume)[0], load_table(path, ["image"])
        psa_column, column_warnings = find_psa_column(table)
        warnings += column_warnings
        values: dict[tuple[str, Path], set[str]] = {}
        for row in parse_rows(table, ()):
            if image := row.resolve_path("image"):
                scan_path = (image.parent if image.name.upper() == "DICOMDIR" else image).resolve()
                values.setdefault((row["case"], scan_path), set()).add(read_psa_cell(row, psa_column))
        for scan in scans if psa_column else ():  # Two values for one scan are reported as unparsable.
            psas[scan] = " | ".join(sorted(values.get((scan.case, scan.path.resolve()), set()) - {""}))
    return psas, warnings


def apply_table_psa(record: Record, text: str, row_case: str, records: Sequence[Record]) -> Record:
    """Return `record` with the PSA cell `text` of its row, whose case cell is `row_case`."""
    is_confirmed = record.is_table_psa_confirmed
    if not row_case or is_same_cell(row_case, record.case):
        is_confirmed = is_confirmed or not is_same_cell(text, record.table_psa)
    elif text and any(
        is_same_cell(row_case, case) for r in records if r is not record for case in r.case_ids
    ):
        is_confirmed = False
    return replace(record, table_psa=text, is_table_psa_confirmed=is_confirmed)


def suspend_psa(record: Record) -> Record:
    """Return `record` without a usable PSA, since its PSAs may have been entered for another patient."""
    suspended = record.typed_psa or record.listed_psa or record.suspended_psa
    return replace(
        record, typed_psa=None, listed_psa="", suspended_psa=suspended, is_table_psa_confirmed=False
    )


def get_psa(record: Record) -> tuple[float | None, str]:
    """Return the PSA in ng/mL or None, and a warning if an entered value is not used."""
    text = record.psa_text
    if not text and record.typed_psa is None and (suspended := record.table_psa or record.suspended_psa):
        return None, (
            f"No density from the PSA {suspended!r}, which was entered under another case id. Check it. Then "
            "correct it in the table, or enter it in the worklist or the list of scans."
        )
    try:
        psa = parse_cohort_psa(text)
    except InputError as error:
        return None, f"No density from the PSA {text!r}. {error}"
    if text and psa is None:
        return None, f"No density from the PSA {text!r}, which is not one exact number."
    if record.typed_psa is not None and record.table_psa and not is_same_cell(record.table_psa, text):
        return psa, f"The worklist's PSA {text!r} is used, and not the table's {record.table_psa!r}."
    return psa, ""


def compute_psa_cells(record: Record) -> dict[str, object]:
    psa, flags = get_psa(record)[0], normalize_flags(record.flags.split())
    density = psa and Measurements(record.volume_ml or 0.0, {}, psa, flags).psa_density
    return {"psa_used": record.psa_text if psa is None else psa, "psa_density": density and round(density, 4)}
