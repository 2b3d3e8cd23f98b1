"""Synchronizing a cohort's records and tables with its files, without segmenting."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from prostate_ssm.cohort.jobs import Request
from prostate_ssm.cohort.older_records import upgrade_records
from prostate_ssm.cohort.probing import probe_scans
from prostate_ssm.cohort.record import FULL_SUFFIX, Record
from prostate_ssm.cohort.results import ResultFiles, list_known_scan_paths
from prostate_ssm.cohort.store import open_store
from prostate_ssm.cohort.table import update_table
from prostate_ssm.cohort.worklist import LOCK_TIMEOUT_SECONDS, is_to_review
from prostate_ssm.datasets.scans import CohortScan
from prostate_ssm.methods import ModelSource, resolve_model
from prostate_ssm.progress import Progress, ignore_progress


def update_cohort(
    directory: Path, model: ModelSource = None, progress: Progress = ignore_progress
) -> tuple[list[Record], list[str]]:
    """Return the records to review, by name, and the table's warnings. Formats 1 and 2 need their `model`."""
    with open_store(directory, timeout_seconds=LOCK_TIMEOUT_SECONDS) as store:
        paths = list_known_scan_paths(store, [])
        files = ResultFiles(store, paths)
        if store.older:
            request = Request(resolve_model(None, model), FULL_SUFFIX, False, False, False)
            probe = partial(
                probe_scans, store=store, modality=request.model.info.modality, jobs=1, progress=progress
            )
            upgrade_records(store, files, [CohortScan(path) for path in paths], request, probe)
        for record in list(store.records.values()):
            store.commit(files.sync_record(record))
        with suppress(PermissionError):  # The table is open in a spreadsheet, and nothing here needs it.
            update_table(store)
    return sorted(filter(is_to_review, store.records.values()), key=lambda r: r.name), store.warnings
