"""Allotting cases to observers at random."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from prostate_ssm.datasets.names import assign_file_names
from prostate_ssm.datasets.scan_id import ScanId
from prostate_ssm.datasets.scans import CohortScan, find_scans, is_list
from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.tables import load_table, parse_rows
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.study.collecting.listing import (
    SCAN_COLUMNS,
    ContouringMethod,
    Entry,
    ScanFile,
    parse_scan_file,
)
from prostate_ssm.study.collecting.saving import check_replaceable, write_list


@dataclass(frozen=True)
class Design:
    """The size of a study. Each default shrinks to fit a study with fewer cases.

    Parameters
    ----------
    shared
        The number of cases that every observer draws with each method. The default is 11.
    manual
        The number that each observer draws by hand, including the shared ones. The default is 25.
    semi_automatic
        The number that each observer draws semi-automatically. The default is all.
    repeats
        The number that each observer draws again with each method. The default is 5.
    """

    shared: int | None = None
    manual: int | None = None
    semi_automatic: int | None = None
    repeats: int | None = None


def plan_study(
    cases: Sequence[str] = (),
    observers: Sequence[str] = (),
    design: Design | None = None,
    seed: int = 0,
    *,
    scans: AnyPath | Sequence[AnyPath] = (),
    output: AnyPath | None = None,
    overwrite: bool = False,
    modality: str = "mri",
    progress: Progress = ignore_progress,
) -> list[Entry]:
    """Allot cases to observers at random.

    Each observer draws by hand first, before seeing any fitted surface, and repeats cases last.

    Parameters
    ----------
    cases
        The names of the cases, if `scans` is not given.
    observers
        The names of the observers.
    design
        The numbers of cases for each kind of contour.
    seed
        The seed of the allotment.
    scans
        Scans, directories of scans, or CSV lists.
    output
        The study list to write, if any.
    overwrite
        Whether to replace an existing list.
    modality
        "mri" or "trus", which selects the series of a DICOM study.
    progress
        Called with the fraction done and the name of the step. It cancels the work by raising.

    Returns
    -------
    list of Entry
        The rows of the study list, in working order.

    Raises
    ------
    InputError
        If there are too few cases or observers for the design, or `output` cannot be written.
    """
    paths = [Path(scans)] if isinstance(scans, str | PathLike) else [Path(scan) for scan in scans]
    if len(cases) and paths:
        raise InputError("Give the cases' names or their scans. A list of scans can give both.")
    if output:
        check_replaceable(Path(output), overwrite, paths)
    named = name_scans(paths)
    entries = _allot_cases([*cases, *(named_scan.case for named_scan in named)], observers, design, seed)
    files, ids = (
        {named_scan.case: named_scan.scan for named_scan in named},
        compute_scan_ids(named, modality, progress),
    )
    entries = [replace(entry, scan=files.get(entry.case), scan_id=ids.get(entry.case)) for entry in entries]
    if output:
        write_list(Path(output), entries, overwrite)
    return entries


def _allot_cases(
    cases: Sequence[str], observers: Sequence[str], design: Design | None, seed: int
) -> list[Entry]:
    """Return each observer's assignments in random order: shared cases, their own, and repeats."""
    _check_names("case", cases, min_count=1)
    _check_names("observer", observers, min_count=2)
    if seed < 0:
        raise InputError(f"The seed cannot be negative, as {seed} is.")
    workload, shared_count, repeat_count = _resolve_design(design or Design(), len(cases))
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(sorted(cases)).tolist()
    shared, others = shuffled[:shared_count], shuffled[shared_count:]
    entries = []
    for index, observer in enumerate(observers):
        for method, total in workload.items():
            # Dealing round the shuffled cases spreads the work over them as evenly as can be.
            own = total - shared_count
            assigned = [others[(index * own + turn) % len(others)] for turn in range(own)]
            order = rng.permutation(shared + assigned).tolist()
            # Repeating the earliest cases leaves the longest time to forget them.
            entries += [Entry(case, observer, method) for case in order]
            entries += [Entry(case, observer, method, repeat=2) for case in order[:repeat_count]]
    return entries


def _resolve_design(design: Design, case_count: int) -> tuple[dict[ContouringMethod, int], int, int]:
    """Return the cases per observer by method, the shared case count and the repeat count."""
    manual = min(max(25, design.shared or 0), case_count) if design.manual is None else design.manual
    semi = case_count if design.semi_automatic is None else design.semi_automatic
    workload = {
        method: n
        for method, n in ((ContouringMethod.MANUAL, manual), (ContouringMethod.SEMI_AUTOMATIC, semi))
        if n
    }
    if not workload:
        raise InputError("There is nothing to plan: no case is to be drawn with either method.")
    for method, total in workload.items():
        if not 0 < total <= case_count:
            raise InputError(f"The number of {method} cases must be from 0 to {case_count}, not {total}.")
    min_count = min(workload.values())
    shared = min(11, min_count) if design.shared is None else design.shared
    repeats = min(5, min_count) if design.repeats is None else design.repeats
    for name, number in (("shared cases", shared), ("repeats", repeats)):
        if not 0 <= number <= min_count:
            raise InputError(
                f"The number of {name} must be from 0 to an observer's {min_count} cases, not {number}."
            )
    return workload, shared, repeats


def _check_names(role: str, names: Sequence[str], min_count: int) -> None:
    if len(names) < min_count or not all(name.strip() for name in names):
        raise InputError(
            f"A study needs at least {min_count} named {role}{'s' * (min_count > 1)}, and no blank name."
        )
    name, times = Counter(name.strip().casefold() for name in names).most_common(1)[0]
    if times > 1:
        raise InputError(f"The {role} {name!r} is listed {times} times: keep one.")


@dataclass(frozen=True)
class NamedScan:
    case: str
    scan: ScanFile | None
    is_listed: bool = False
    """Whether a list gave it its name."""


def name_scans(paths: Sequence[Path]) -> list[NamedScan]:
    """Return the scans in `paths` with case names.

    An unlisted scan is named after its file and, if needed, its directories.
    """
    given = [scan for path in paths if is_list(path) for scan in _read_named_scans(path)]
    others = [path for path in paths if not is_list(path)]
    listed = [path for path in given if path.is_listed]
    files = [path.scan for path in given if path.scan and not path.is_listed]
    files += [ScanFile(scan.path) for scan in find_scans(others)[0]]
    names = assign_file_names(
        [CohortScan(file.path) for file in files],
        [""] * len(files),
        [named_scan.case for named_scan in listed],
    )
    return listed + [NamedScan(name, file) for name, file in zip(names, files, strict=True)]


def compute_scan_ids(scans: Sequence[NamedScan], modality: str, progress: Progress) -> dict[str, ScanId]:
    """Return the id of each of `scans` by case. A listed scan may be unreadable here, or listed twice."""
    ids: dict[str, ScanId] = {}
    firsts: dict[ScanId, ScanFile] = {}
    for done, scan in enumerate(scans):
        if scan.scan is None:
            continue
        progress(done / len(scans), f"Reading {scan.case}")
        try:
            ids[scan.case] = ScanId.from_image(scan.scan.read(scan.case, modality))
            if (first := firsts.setdefault(ids[scan.case], scan.scan)) is not scan.scan:
                raise InputError(f"{first.path} and {scan.scan.path} are the same scan: keep one.")
        except InputError:
            if not scan.is_listed:
                raise
    return ids


def _read_named_scans(path: Path) -> Iterator[NamedScan]:
    for row in parse_rows(load_table(path, ["case"], ["scan"], ["image"]), ("case", "image", *SCAN_COLUMNS)):
        # Lists for cohorts and training call the scan its image.
        if "scan" not in row.cells:
            cells = {"scan": row.cells.get("image", ""), "scan_volume": row.cells.get("volume", "")}
            row = replace(row, cells={**cells, **row.cells})
        scan = parse_scan_file(row)
        if not row["case"] and not scan:
            raise row.create_error("it names no case and no scan.")
        yield NamedScan(row["case"], scan, bool(row["case"]))
