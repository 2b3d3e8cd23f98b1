"""Saving one more contour into a study."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from prostate_ssm.core.contour import Contour, ContourLike, to_contour
from prostate_ssm.core.provenance import Method, Provenance
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.atomic import check_writable
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.points import write_points
from prostate_ssm.io.results import write_result
from prostate_ssm.io.sources import ContourSource, ImageSource, load_contour, load_image
from prostate_ssm.io.tables import Row, write_table
from prostate_ssm.study.collecting.list_editing import lock_study_list, write_row
from prostate_ssm.study.collecting.listing import (
    COLUMNS,
    FORMAT_VERSION,
    REQUIRED_COLUMNS,
    SCAN_COLUMNS,
    ContouringMethod,
    Entry,
    check_distinct,
    read_study_list,
    to_scan_cells,
)
from prostate_ssm.study.collecting.matching import CaseMatcher

CONTOUR_DIRECTORY = "contours"


def add_to_study(
    list_path: AnyPath,
    contour: ContourSource,
    case: str,
    observer: str,
    method: str,
    repeat: int | None = None,
    points: int | None = None,
    seconds: float | None = None,
    *,
    scan: ImageSource | None = None,
    name_is_default: bool = False,
) -> Entry:
    """Save a contour beside a study list, and fill its planned row or add one.

    Parameters
    ----------
    list_path
        The study list, which is created if it does not exist.
    contour
        A mask, a surface or manual points.
    case
        The name of the case.
    observer
        The name of the observer.
    method
        "manual", "semi-automatic" or "automatic".
    repeat
        The number of the repeat. The default is the next one.
    points
        The number of points that were placed.
    seconds
        The time that it took.
    scan
        The scan that it was drawn on. With it, the contour never joins the case of another scan.
    name_is_default
        Declares `case` to be only a suggestion, so that a scan that the list knows finds its own case.

    Returns
    -------
    Entry
        The row, with the case that was chosen.

    Raises
    ------
    InputError
        If the row already has a contour, which is never replaced, or the case is of another scan.
    """
    entry = Entry(
        _normalize_name(case),
        _normalize_name(observer),
        ContouringMethod.parse(method),
        points=points,
        seconds=seconds,
    )
    if name_is_default and scan is None:
        raise InputError("A case can only be found or named by its scan: give that too.")
    if not (entry.case or name_is_default) or not entry.observer:
        raise InputError("A contour needs a case and an observer to be saved into a study.")
    list_path, gland = Path(list_path), load_contour(contour)
    matcher = None
    if scan is not None:
        matcher = CaseMatcher(list_path, load_image(scan), gland, name_is_default)
    return save_entry(list_path, gland, entry, repeat, matcher)


def save_entry(
    list_path: Path,
    contour: Contour,
    entry: Entry,
    repeat: int | None,
    matcher: CaseMatcher | None,
    is_planned: bool = False,
) -> Entry:
    """Save `contour` and its row together or not at all. If `is_planned`, the list must still have the
    row.
    """
    if min(repeat or 0, entry.points or 0, entry.seconds or 0) < 0:
        raise InputError("The repeat, the number of points and the time cannot be negative.")
    if matcher:
        contour = matcher.contour
        # Reading scans takes time. The matcher remembers them, so other observers need not wait for that.
        matcher.assign_case(entry, _read_entries(list_path))
    with lock_study_list(list_path):
        entries = _read_entries(list_path)
        entry = matcher.assign_case(entry, entries) if matcher else entry
        check_distinct(list_path, [*entries, entry])
        entry = _assign_row(entry, repeat, entries)
        if is_planned and not entry.line:
            raise InputError(
                f"{list_path} no longer has a row for {entry.name}. Put it back, then save again."
            )
        entry = write_contour(list_path.parent, contour, entry)
        try:
            if not list_path.exists():
                write_table(list_path, COLUMNS, [])
            write_row(list_path, REQUIRED_COLUMNS, to_row(entry, list_path.parent), entry.line)
        except (OSError, InputError):
            assert entry.file
            entry.file.unlink()
            raise
    return entry


def _normalize_name(name: str) -> str:
    """Return `name` as it will be read back from the list."""
    return Row(Path(), 0, {"name": name.strip()})["name"]


def _read_entries(list_path: Path) -> list[Entry]:
    return read_study_list(list_path) if list_path.exists() else []


def _assign_row(entry: Entry, repeat: int | None, entries: list[Entry]) -> Entry:
    """Return `entry` with its repeat number, and with the line of its planned row if it has one."""
    drawn = {other.repeat for other in entries if other.task == entry.task and other.file}
    planned = {o.repeat: o.line for o in entries[::-1] if o.task == entry.task and o.repeat not in drawn}
    if repeat is None:
        repeat = min(planned, default=max(drawn, default=0) + 1)
    entry = replace(entry, repeat=repeat, line=planned.get(repeat, 0))
    if repeat in drawn:
        raise InputError(f"The study already has {entry.name}: save this one as repeat {max(drawn) + 1}.")
    return entry


def write_contour(directory: Path, contour: ContourLike, entry: Entry) -> Entry:
    """Save `contour` under a new name in the study's `directory`, and return `entry` with that file."""
    contour = to_contour(contour)
    if isinstance(contour.shape, PointSet):
        # Without sound landmarks the study could not mesh them, and now is the time to say so.
        contour.shape.split()[0].compute_frame()
        path = next(_iter_unused_paths(directory, entry, ".mrk.json"))
        write_points(path, contour.shape)
        return replace(entry, file=path, points=len(contour.points))
    if not contour.provenance.label and entry.method is ContouringMethod.MANUAL:
        contour = replace(contour, provenance=Provenance(Method.MANUAL))
    path = next(_iter_unused_paths(directory, entry, ".vtp" if contour.voxels is None else ".seg.nrrd"))
    write_result(contour, path)
    return replace(entry, file=path)


def check_replaceable(list_path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise `InputError` unless `list_path` may be written.

    A list of real observers' contours is never replaced.
    """
    check_writable(list_path, overwrite, inputs)
    if list_path.exists() and any(entry.file and not entry.simulated for entry in read_study_list(list_path)):
        raise InputError(f"{list_path} already lists drawn contours, so it is kept: choose another name.")


def to_row(entry: Entry, directory: Path) -> dict[str, object]:
    """Return `entry` as a row of the list in `directory`."""
    return {
        "case": entry.case,
        "observer": entry.observer,
        "method": entry.method,
        "repeat": entry.repeat,
        "file": entry.file.relative_to(directory).as_posix() if entry.file else None,
        "points": entry.points,
        "seconds": None if entry.seconds is None else round(entry.seconds, 1),
        "format": FORMAT_VERSION,
        "scan_id": entry.scan_id and str(entry.scan_id),
        **to_scan_cells(entry.scan, directory),
    }


def write_list(list_path: Path, entries: Iterable[Entry], overwrite: bool) -> None:
    """Write `entries` as a new list, with only those scan columns that are used."""
    rows = [to_row(entry, list_path.parent) for entry in entries]
    used = [column for column in SCAN_COLUMNS if any(row.get(column) for row in rows)]
    with lock_study_list(list_path):
        check_replaceable(list_path, overwrite)
        write_table(list_path, (*COLUMNS, *used), rows, overwrite)


def _iter_unused_paths(directory: Path, entry: Entry, suffix: str) -> Iterator[Path]:
    parts = [re.sub(r"[^\w-]+", "-", part)[:30] for part in entry.task]
    for copy in count(1):
        name = "_".join([*parts, str(entry.repeat)]) + (f"_{copy}" if copy > 1 else "") + suffix
        if not (directory / CONTOUR_DIRECTORY / name).exists():
            yield directory / CONTOUR_DIRECTORY / name
