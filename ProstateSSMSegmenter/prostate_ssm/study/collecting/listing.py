"""A study's list: a CSV file with one row for each contour, which also identifies each case's scan."""

import os
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.datasets.scan_id import ScanId
from prostate_ssm.errors import InputError
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import AnyPath, get_relative_path
from prostate_ssm.io.tables import Row, normalize_column_name, read_table

GAPS = ("", "na", "n/a", "-")
SCAN_COLUMNS = ("scan", "series", "scan_volume", "scan_id")


def require_same_position(expected: ScanId, actual: ScanId, case: str) -> None:
    """Raise `InputError` if `actual`, which has the voxel values of `expected`, has another geometry."""
    if not expected.is_same_scan(actual):
        raise InputError(
            f"This is the scan of case {case}, but {expected.compute_offset_mm(actual):.1f} mm from where "
            "the study has it, so the contours could not be compared. Take its transform off, or load the "
            "study's own copy."
        )


@dataclass(frozen=True)
class ScanFile:
    """An image file or DICOM directory, with what picks one scan from it."""

    path: Path
    series: str | None = None
    volume: int | None = None

    def read(self, case: str, modality: str = "mri") -> sitk.Image:
        if not os.path.exists(self.path):
            raise InputError(
                f"The scan of case {case} is not at {self.path}. "
                "Put it back, or correct the list's scan column."
            )
        return read_image(self.path, self.series, self.volume, modality)


def parse_scan_file(row: Row) -> ScanFile | None:
    if row["scan"].casefold() in GAPS or (path := row.resolve_path("scan")) is None:
        return None
    # A column with gaps is often saved as decimals.
    series, volume = (re.sub(r"^(\d+)[.,]0+$", r"\1", row[column]) for column in ("series", "scan_volume"))
    return ScanFile(Path(os.path.abspath(path)), series or None, int(volume) if volume.isdecimal() else None)


def parse_scan_id(row: Row) -> ScanId | None:
    """Return the scan id in `row`, or None for other text, which an older list may have in a column of that
    name.
    """
    if scan_id := ScanId.parse(row["scan_id"]):
        return scan_id
    if row["scan_id"].startswith("scan-") and row["scan_id"].count("_") in (3, 6):
        raise row.create_error("its scan_id is damaged. Copy it from another row of the case, or empty it.")
    return None


def to_scan_cells(scan: ScanFile | None, directory: Path) -> dict[str, object]:
    if scan is None:
        return {}
    path = get_relative_path(scan.path, directory) or scan.path.as_posix()
    return {"scan": path, "series": scan.series, "scan_volume": scan.volume}


FORMAT_VERSION = 1
REQUIRED_COLUMNS = ("case", "observer", "method", "file")
COLUMNS = ("case", "observer", "method", "repeat", "file", "points", "seconds", "format")


class ContouringMethod(StrEnum):
    """How a study's contour was made: the list's method column."""

    MANUAL = "manual"
    SEMI_AUTOMATIC = "semi-automatic"
    AUTOMATIC = "automatic"

    @classmethod
    def parse(cls, text: str) -> "ContouringMethod":
        """Return the method that `text` names, ignoring letter case, spaces and hyphens."""
        spellings = {
            cls.MANUAL: ("manual", "manualpoints"),
            cls.SEMI_AUTOMATIC: ("semiautomatic", "semiauto"),
            cls.AUTOMATIC: ("automatic", "auto"),
        }
        for method, words in spellings.items():
            if normalize_column_name(text).replace("_", "") in words:
                return method
        raise InputError(f"The method must be manual, semi-automatic or automatic, not {text!r}.")


@dataclass(frozen=True)
class Entry:
    """A row of a study list: a contour, or one that is still to be drawn.

    Attributes
    ----------
    case, observer, method, repeat
        What identifies it. For an automatic contour, `observer` is the name of the method.
    file
        The path of the contour, or None.
    points, seconds
        The number of points that were placed, and the time that it took.
    """

    case: str
    observer: str
    method: ContouringMethod
    repeat: int = 1
    file: Path | None = None
    points: int | None = None
    seconds: float | None = None
    segment: str = ""
    simulated: bool = False
    line: int = 0
    scan: ScanFile | None = None
    scan_id: ScanId | None = None

    @property
    def task(self) -> tuple[str, str, ContouringMethod]:
        """What its repeats have in common."""
        return self.case, self.observer, self.method

    @property
    def name(self) -> str:
        return f"case {self.case}, {self.observer}, {self.method}, repeat {self.repeat}"


def read_study_list(path: AnyPath) -> list[Entry]:
    """Return the rows of the list `path`. Raise `InputError` for rows that would be counted twice."""
    rows = read_table(path, REQUIRED_COLUMNS, (*COLUMNS, *SCAN_COLUMNS, "segment", "simulated"))
    entries = [_parse_entry(row) for row in rows]
    check_distinct(path, entries)
    return entries


def propagate_case_scans(path: AnyPath, entries: list[Entry]) -> list[Entry]:
    """Return `entries`, each with the scan that any row of its case names.

    Raise `InputError` if a case has two.
    """
    firsts: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        for column, cells in (("scan", "scan or series"), ("scan_id", "scan_id")):
            if value := getattr(entry, column):
                first = firsts.setdefault((entry.case, column), entry)
                if getattr(first, column) != value:
                    raise InputError(
                        f"{path}: lines {first.line} and {entry.line} give case {entry.case} a different "
                        f"{cells}. Make them alike, or give each scan a case name of its own."
                    )
    return [
        replace(
            entry,
            scan=firsts.get((entry.case, "scan"), entry).scan,
            scan_id=firsts.get((entry.case, "scan_id"), entry).scan_id,
        )
        for entry in entries
    ]


def check_distinct(path: AnyPath, entries: list[Entry]) -> None:
    """Raise if two names differ only in letter case, or two files are the same assignment and repeat."""
    first_entries: dict[object, Entry] = {}
    for entry in entries:
        for role in ("case", "observer"):
            name = getattr(entry, role)
            first = first_entries.setdefault((role, name.casefold()), entry)
            if getattr(first, role) != name:
                raise InputError(
                    f"{path}: {role} {name!r} differs only in letter case from {getattr(first, role)!r} "
                    f"on line {first.line}. Spell them alike, or tell them apart."
                )
        if entry.file and (first := first_entries.setdefault((entry.task, entry.repeat), entry)) is not entry:
            lines = f"lines {first.line} and {entry.line}"
            raise InputError(f"{path}: {lines} are both {entry.name}. Number the repeats.")


def _parse_entry(row: Row) -> Entry:
    if (_parse_count(row, "format") or FORMAT_VERSION) > FORMAT_VERSION:
        raise row.create_error("it was written by a newer release. Update ProstateSSMSegmenter to read it.")
    try:
        method = ContouringMethod.parse(row["method"])
    except InputError as error:
        raise row.create_error(str(error)) from error
    observer = row["observer"] or ("automatic" if method is ContouringMethod.AUTOMATIC else "")
    if not row["case"] or not observer:
        raise row.create_error(f"the {'observer' if row['case'] else 'case'} is missing.")
    repeat = _parse_count(row, "repeat")
    return Entry(
        row["case"],
        observer,
        method,
        1 if repeat is None else repeat,
        None if _is_missing(row, "file") else row.resolve_path("file"),
        _parse_count(row, "points"),
        _parse_amount(row, "seconds"),
        row["segment"],
        row["simulated"].casefold() in ("yes", "true", "1"),
        row.line,
        parse_scan_file(row),
        parse_scan_id(row),
    )


def _is_missing(row: Row, column: str) -> bool:
    return row[column].casefold() in GAPS


def _parse_amount(row: Row, column: str) -> float | None:
    value = None if _is_missing(row, column) else row.parse_number(column)
    if value is not None and value < 0:
        raise row.create_error(f"{column} cannot be negative.")
    return value


def _parse_count(row: Row, column: str) -> int | None:
    value = _parse_amount(row, column)
    if value is not None and not value.is_integer():
        raise row.create_error(f"{column} must be a whole number, not {row[column]}.")
    return None if value is None else int(value)
