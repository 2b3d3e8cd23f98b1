"""Segmenting a cohort: in parallel, past bad cases, and on from where an earlier run stopped."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_ssm.cohort.jobs import Request, check_models, commit_job_output, plan_job, run_job
from prostate_ssm.cohort.matching import match_scans
from prostate_ssm.cohort.older_records import upgrade_records
from prostate_ssm.cohort.pool import map_in_workers
from prostate_ssm.cohort.probing import probe_scans
from prostate_ssm.cohort.psa import read_listed_psas
from prostate_ssm.cohort.record import Record
from prostate_ssm.cohort.renaming import check_names, rename_results
from prostate_ssm.cohort.results import (
    COHORT_RESULT_SUFFIXES,
    ResultFiles,
    create_output_filter,
    list_known_scan_paths,
)
from prostate_ssm.cohort.store import CohortStore, open_store
from prostate_ssm.cohort.table import TABLE_NAME, save_table, update_if_possible
from prostate_ssm.datasets.scans import CohortScan, find_scans, is_list
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import check_writable
from prostate_ssm.io.paths import AnyPath, get_suffix
from prostate_ssm.io.tables import SPREADSHEET_SUFFIXES
from prostate_ssm.methods import ModelSource, resolve_model
from prostate_ssm.progress import Progress, ignore_progress


@dataclass(frozen=True)
class CohortOutcome:
    """The outcome of `segment_cohort`.

    Attributes
    ----------
    records
        One for each scan, with its `case`, `status`, `volume_ml`, `flags`, `file` and `error`.
    table
        The path of cohort.csv.
    resumed
        The number of scans that an earlier run had finished.
    warnings
        What was not used of the table and the lists, and where an edited table was backed up.
    """

    records: list[Record]
    """One for each scan that was asked for, in that order."""
    resumed: int
    """How many of them an earlier run had finished."""
    table: Path
    masks: list[Path]
    """Files in the input directories that were passed over, because their names say that they are masks."""
    spreadsheets: list[Path]
    """Those in the input directories, which are not scans either."""
    set_aside: list[Path]
    """Where the files now are that had to make way."""
    older: list[Record]
    """Those whose automatic result another model made, which `overwrite` would do again."""
    warnings: list[str]
    """What was not used of the table and the lists, and where an edited table was backed up."""


def segment_cohort(
    inputs: AnyPath | Iterable[AnyPath],
    folder: AnyPath,
    model: ModelSource = None,
    *,
    file_ending: str = ".seg.nrrd",
    pictures: bool = True,
    zones: bool = False,
    series: str | int | None = None,
    volume: int | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> CohortOutcome:
    """Segment many scans into one directory, or resume an earlier run. A bad scan becomes a failed row.

    Parameters
    ----------
    inputs
        Scans, directories of scans, and CSV lists.
    folder
        The output directory, for a result and a preview image of each scan and the table cohort.csv.
    model
        A model, or the path of a model file. The default is the bundled one.
    file_ending
        The suffix of the results, such as ".nii.gz".
    pictures
        Whether to draw a preview image of each result.
    zones
        Whether to divide each gland into its zones.
    series
        The DICOM series to take from each study. The default is its axial T2.
    volume
        The volume to take from each 4D image, counted from 1.
    jobs
        The number of scans at a time. The default is one for each core.
    overwrite
        Whether to redo the automatic results of another model. Edited results are always kept.
    progress
        Called with the fraction done and the name of the step. It cancels the work by raising.

    Returns
    -------
    CohortOutcome
        A record for each scan, and the path of the table.

    Raises
    ------
    InputError
        If the directory is in use or holds another model's results, or if a list or the table is invalid.
    """
    series = None if series is None else str(series)
    if file_ending not in COHORT_RESULT_SUFFIXES:
        raise InputError(f"The format {file_ending} is not one of {', '.join(COHORT_RESULT_SUFFIXES)}.")
    if jobs is not None and jobs < 1:
        raise InputError("The number of jobs must be 1 or more.")
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    paths, output = [Path(os.path.abspath(path)) for path in given], Path(os.path.abspath(folder))
    request = Request(resolve_model(None, model), file_ending, pictures, zones, overwrite)
    check_writable(output / TABLE_NAME, overwrite=True, inputs=paths)
    # A faulty list must leave no directory behind.
    psas, list_warnings = read_listed_psas(list(filter(is_list, paths)), series, volume)
    with open_store(output) as store:
        store.add_warnings(*list_warnings)
        scans, skipped_paths = find_scans(paths, series, volume, create_output_filter(store, paths))
        if not scans:
            raise InputError("No scans were given.")
        files = ResultFiles(store, [*list_known_scan_paths(store, paths), *(scan.path for scan in scans)])
        probe = partial(probe_scans, store=store, modality=request.model.info.modality, jobs=jobs)
        upgrade_records(store, files, scans, request, probe)
        for record in list(store.records.values()):
            store.commit(files.sync_record(record))
        update_if_possible(store)  # Rows without an id get theirs while the old names still hold.
        probed = probe(scans, progress=progress)
        matching = match_scans(scans, probed, store.records.values(), output)
        check_models(matching.records, request)
        check_names(matching, store, files, request)
        ids = [record.id for record in matching.records]
        try:
            rename_results(matching, store, files, paths)
            for record_id, scan in zip(ids, scans, strict=True):
                record = store.records[record_id]
                if record.is_finished and not record.is_measured_on_scan:  # Its scan had moved.
                    record = files.sync_record(record)
                store.commit(replace(record, listed_psa=psas.get(scan, record.listed_psa)))
            resumed = _run_jobs(dict(zip(ids, scans, strict=True)), store, files, request, jobs, progress)
        finally:
            save_table(store, ids)
    records = [store.records[identifier] for identifier in ids]
    masks = [path for path in skipped_paths if get_suffix(path) not in SPREADSHEET_SUFFIXES]
    return CohortOutcome(
        records,
        resumed,
        output / TABLE_NAME,
        masks,
        spreadsheets=sorted(set(skipped_paths) - set(masks)),
        set_aside=store.set_aside,
        older=[record for record in records if request.is_outdated(record)],
        warnings=store.warnings,
    )


def _run_jobs(
    scans: dict[str, CohortScan],
    store: CohortStore,
    files: ResultFiles,
    request: Request,
    workers: int | None,
    progress: Progress,
) -> int:
    """Process `scans`, which are by record id, and return how many of them already had a result."""
    jobs = [
        job
        for record_id, scan in scans.items()
        if (job := plan_job(scan, store.records[record_id], files, request))
    ]
    redone = {job.record.id for job in jobs if not job.source}
    resumed = sum(store.records[record_id].is_finished for record_id in scans.keys() - redone)
    if jobs:  # A kill must not leave the table with the old names.
        update_if_possible(store)
    done = len(scans) - len(jobs)
    progress(done / len(scans), f"{done} of {len(scans)} scans")
    work = partial(run_job, model=request.model, staging=store.staging)
    for job, outcome, error in map_in_workers(work, jobs, workers):
        commit_job_output(job, outcome or replace(job.record, error=error), store, files, request)
        done += 1
        progress(done / len(scans), f"{done} of {len(scans)} scans")
    return resumed
