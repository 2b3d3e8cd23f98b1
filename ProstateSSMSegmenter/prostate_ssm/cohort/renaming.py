"""Moving result files, so that each lies under the name that its scan has now."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prostate_ssm.cohort.jobs import Request
from prostate_ssm.cohort.matching import Matching, has_scan_on_disk
from prostate_ssm.cohort.record import SET_ASIDE, UNKNOWN_LIST, Record
from prostate_ssm.cohort.results import ResultFiles, is_result_missing
from prostate_ssm.cohort.store import STORE_DIRECTORY_NAME, CohortStore
from prostate_ssm.datasets.names import fold_name
from prostate_ssm.errors import OptionRequiredError
from prostate_ssm.io.atomic import check_writable


def check_names(matching: Matching, store: CohortStore, files: ResultFiles, request: Request) -> None:
    """Raise an error, before any move, if a result would replace a scan or, without overwrite, an unknown
    file.
    """
    owned = {path for record in store.records.values() for path in files.find_for_record(record).values()}
    lists = {fold_name(record.case): record.listed_in for record in matching.records}
    for record in matching.records:
        for suffix in {request.file_ending, *record.written, *record.edits}:
            path = store.output / f"{record.name}{suffix}"
            check_writable(path, overwrite=True, inputs=files.scans & {os.path.realpath(path)})
            existing_path = files.find_by_name(record.name, [suffix]).get(suffix)
            is_allowed = request.overwrite or is_result_missing(record)
            if (
                existing_path
                and existing_path not in owned
                and not (is_allowed or store.is_generated(existing_path))
            ):
                raise OptionRequiredError(
                    f"{existing_path} already exists, and {STORE_DIRECTORY_NAME} has no record of it.",
                    f"Move it, or have it moved into {SET_ASIDE} with",
                    "overwrite",
                )
    for record in () if request.overwrite else matching.displaced:
        names = {record.listed_in, lists.get(fold_name(record.case), "")} - {"", UNKNOWN_LIST}
        if len(names) > 1 and has_scan_on_disk(record, store.output):
            raise OptionRequiredError(
                f"Case {record.case} is one scan in {record.listed_in} and another in this list.",
                f"Give it a new id or, if this is a correction, move the old result into {SET_ASIDE} with",
                "overwrite",
            )


def rename_results(
    matching: Matching, store: CohortStore, files: ResultFiles, inputs: Sequence[Path]
) -> None:
    """Move the result files to the names in `matching`.

    All names are vacated first, so that two scans can swap theirs.
    """
    requested = {record.id: record for record in matching.records}
    names = {fold_name(record.name) for record in matching.records}
    given = {path.name for path in inputs}

    def is_obsolete(record: Record) -> bool:
        """Return whether `record`, which has no result, can no longer belong to another batch."""
        is_covered = record.listed_in in given or any(map(Path(record.scan).is_relative_to, inputs))
        return is_covered or fold_name(record.name) in names or not has_scan_on_disk(record, store.output)

    for record in [record for record in store.records.values() if not record.is_set_aside]:
        if record.id in requested:
            must_move = requested[record.id].name != record.name
        else:
            must_move = record in matching.displaced if record.file else is_obsolete(record)
        if must_move:
            record = files.rename(record, f"{SET_ASIDE}/{record.name}-{record.id}")
            if record.file and record.id not in requested:
                store.set_aside.append(store.output / record.file)
    for record in matching.records:
        earlier = store.records.get(record.id)
        if earlier is None:
            record = replace(record, foreign=list(files.find_by_name(record.name)))
        elif earlier.name != record.name:
            where = {name: getattr(earlier, name) for name in ("name", "file", "picture", "foreign")}
            record = files.sync_record(files.rename(replace(record, **where), record.name))
        store.commit(record)
