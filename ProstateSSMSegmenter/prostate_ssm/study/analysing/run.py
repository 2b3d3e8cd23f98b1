"""From a study's list to its tables and report."""

import os
from collections.abc import Iterable
from pathlib import Path

from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import check_writable, write_atomically
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.tables import write_table
from prostate_ssm.progress import Progress, ignore_progress, scale_progress
from prostate_ssm.study.analysing.analysis import Study, analyse_study
from prostate_ssm.study.analysing.report import render_report
from prostate_ssm.study.analysing.tables import TABLES
from prostate_ssm.study.collecting.listing import propagate_case_scans, read_study_list

REPORT_NAME = "report.html"


def run_study(
    list_path: AnyPath,
    folder: AnyPath,
    overwrite: bool = False,
    jobs: int = 1,
    progress: Progress = ignore_progress,
) -> Study:
    """Analyse an observer study, and write report.html and the CSV tables.

    Parameters
    ----------
    list_path
        The study list.
    folder
        The output directory.
    overwrite
        Whether to replace an earlier report.
    jobs
        The number of cases at a time, or -1 for one on each core.
    progress
        Called with the fraction done and the name of the step. It cancels the work by raising.

    Returns
    -------
    Study
        The analysis. A contour that cannot be used is left out, and named in `records.problems`.

    Raises
    ------
    InputError
        If the list is invalid or has no usable contour, or the output exists.
    MissingPackageError
        If a package that the report needs is not installed.
    """
    list_path, folder = Path(list_path), Path(folder)
    if jobs == 0:
        raise InputError("The number of jobs must be 1 or more, or -1 for one on each core.")
    entries = read_study_list(list_path)
    # The analysis needs no scan, so a cell that names nothing on this computer is held against none.
    propagate_case_scans(
        list_path, [entry for entry in entries if not entry.scan or os.path.exists(entry.scan.path)]
    )
    if not any(entry.file for entry in entries):
        raise InputError(f"{list_path} names no contour yet: fill in its file column.")
    check_outputs(folder, overwrite, [list_path, *(entry.file for entry in entries if entry.file)])

    study = analyse_study(entries, jobs, scale_progress(progress, 0, 0.95))
    if not study.records.contours:
        raise InputError(
            f"No contour in {list_path} can be used. The first is on {study.records.problems[0]}"
        )
    progress(0.95, "Writing the report")
    page = render_report(study, list_path.name)
    mark = ["simulated"] * study.is_simulated
    for name, (columns, rows_of) in TABLES.items():
        rows = ([*map(_round_cell, row), *["yes"] * study.is_simulated] for row in rows_of(study))
        write_table(folder / name, columns.split() + mark, rows, overwrite)
    with write_atomically(folder / REPORT_NAME, overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8")
    progress(1, "Done")
    return study


def check_outputs(directory: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    for name in (REPORT_NAME, *TABLES):
        check_writable(directory / name, overwrite, inputs)


def _round_cell(cell: object) -> object:
    return float(f"{cell:.6g}") if isinstance(cell, float) else cell
