"""Reviewing a cohort case by case. It needs nothing that Slicer does not bundle."""

import os
import platform
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from prostate_ssm.cohort.case_io import OpenedCase, open_case
from prostate_ssm.cohort.record import Record
from prostate_ssm.cohort.results import ResultFiles, list_known_scan_paths
from prostate_ssm.cohort.saving import save_contour, save_points
from prostate_ssm.cohort.store import (
    LOCKS_DIRECTORY_NAME,
    STORE_DIRECTORY_NAME,
    CohortStore,
    acquire_case_lock,
    create_id,
    open_store,
)
from prostate_ssm.cohort.table import save_table
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Flag
from prostate_ssm.core.review import Signature
from prostate_ssm.core.segmentation import Segmentation
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.paths import AnyPath

LOCK_TIMEOUT_SECONDS = 5.0
"""For another reviewer's save to end."""


class OlderCohortError(InputError):
    """The directory must go through `update_cohort` first, which reads its scans."""


@dataclass
class _CheckedOutCase:
    index: int
    claim: sqlite3.Connection
    case: OpenedCase | None = None


class Worklist:
    """A cohort's cases, the least reliable first.

    One at a time is checked out, and locked against other reviewers.
    """

    def __init__(self, directory: AnyPath) -> None:
        self.directory = resolve_cohort_directory(directory)
        self._thread_lock = Lock()
        self._checked_out: _CheckedOutCase | None = None
        with self._open_store() as store:
            if store.older:
                raise OlderCohortError(
                    f"{self.directory} is from an earlier release: run `prostate-ssm review`."
                )
            self.records = sorted(filter(is_to_review, store.records.values()), key=_get_review_order)
            (store.directory / LOCKS_DIRECTORY_NAME).mkdir(exist_ok=True)
        if not self.records:
            raise InputError(f"{self.directory} has no cases to review yet: segment its scans.")
        self._bookmark = (
            store.directory / LOCKS_DIRECTORY_NAME / f"last-{create_id(platform.node(), Path.home())}"
        )

    @property
    def resume_index(self) -> int:
        """The index of the case last opened on this computer, or of the first unreviewed one after it."""
        last = self._bookmark.read_text(errors="replace") if self._bookmark.exists() else ""
        index = next((index for index, record in enumerate(self.records) if record.id == last), 0)
        return next(iter(self.get_unreviewed_indices(index)), index)

    def get_unreviewed_indices(self, start: int) -> list[int]:
        """Return the indices of unreviewed cases, beginning at `start` and wrapping around."""
        indices = [index % len(self.records) for index in range(start, start + len(self.records))]
        return [index for index in indices if not self.records[index].verdict]

    def check_out_case(self, index: int, reviewer: str) -> Record:
        """Lock the case at `index` and release the previous one.

        Raise `CaseLockedError` if another reviewer has it.
        """
        if self._checked_out and self._checked_out.index == index:
            return self.records[index]
        with ExitStack() as cleanup:
            lock = cleanup.enter_context(
                closing(acquire_case_lock(self.directory, self.records[index], reviewer))
            )
            with self._open_record(index) as (store, _, record):
                self.records[index] = store.commit(record)
            cleanup.pop_all()
        self.release()
        self._checked_out = _CheckedOutCase(index, lock)
        with suppress(OSError):
            self._bookmark.write_text(record.id)
        return record

    def read_case(self) -> OpenedCase:
        """Read the checked-out case. One that cannot be read can still be rejected."""
        assert self._checked_out
        self._checked_out.case = open_case(self.records[self._checked_out.index], self.directory)
        return self._checked_out.case

    def save(
        self,
        result: Segmentation | Contour | None = None,
        *,
        points: PointSet | None = None,
        note: str | None = None,
        psa: str | None = None,
        rejected_by: str | None = None,
    ) -> Record:
        """Save the arguments that are not None into the checked-out case. A signed `result` accepts the
        case.
        """
        assert self._checked_out
        index, case = self._checked_out.index, self._checked_out.case
        segmentation = Segmentation([result]) if isinstance(result, Contour) else result
        with self._open_record(index) as (store, files, record):
            record = replace(
                record,
                note=record.note if note is None else note.strip(),
                typed_psa=record.typed_psa if psa is None else psa.strip(),
                series_file=case.series_file if case else record.series_file,
            )
            if rejected_by is not None:
                signature = Signature.create(rejected_by)
                record = replace(
                    record, rejected_by=signature.name, rejected_on=signature.to_dict()["time"] or ""
                )
                if segmentation is None and record.signed_on:
                    case = open_case(record, self.directory)
                    segmentation = case.segmentation
                segmentation = segmentation and segmentation.map_structures(
                    lambda contour: contour.with_metadata(review=replace(contour.review, signed=None))
                )
            elif segmentation and segmentation.primary.review.signed:
                record = replace(record, rejected_by="", rejected_on="")
            if segmentation:
                case = case or open_case(record, self.directory)
                record = save_contour(store, files, record, case, segmentation)
            self.records[index] = (
                store.commit(record) if points is None else save_points(store, record, points)
            )
        return self.records[index]

    def release(self) -> None:
        if self._checked_out:
            self._checked_out.claim.close()
        self._checked_out = None

    def update_table(self) -> list[str]:
        """Return the table's warnings, and load what others have reviewed. It may run in a thread."""
        with self._open_store() as store:
            try:
                save_table(store)
            finally:
                self.records[:] = [store.records.get(record.id, record) for record in self.records]
        return store.warnings

    @contextmanager
    def _open_store(self, only: str = "") -> Iterator[CohortStore]:
        if not all(
            os.access(path, os.W_OK) for path in (self.directory, self.directory / STORE_DIRECTORY_NAME)
        ):
            raise InputError(
                f"{self.directory} is read-only or out of reach, so no review can be saved there. "
                "Get it back, or copy it to where you can write."
            )
        with self._thread_lock, open_store(self.directory, only, LOCK_TIMEOUT_SECONDS) as store:
            yield store

    @contextmanager
    def _open_record(self, index: int) -> Iterator[tuple[CohortStore, ResultFiles, Record]]:
        known = self.records[index]
        with self._open_store(known.id) as store:
            files = ResultFiles(store, list_known_scan_paths(store, []))
            yield store, files, files.sync_record(store.records.get(known.id, known))


def resolve_cohort_directory(path: AnyPath) -> Path:
    """Return the cohort's directory, given either that directory or its table as `path`."""
    path = Path(os.path.abspath(path))
    directory = path.parent if path.is_file() else path
    if not (directory / STORE_DIRECTORY_NAME).is_dir():
        raise InputError(f"{path} is not a cohort's folder of results: segment the scans into one first.")
    return directory


def is_to_review(record: Record) -> bool:
    return not (record.is_set_aside or record.same_scan_as)


def _get_review_order(record: Record) -> tuple[object, ...]:
    """Return a sort key from the automatic result, so that a review never changes the order.

    Unread scans come last.
    """
    flags, dice = record.automatic.get("flags", "").split(), record.automatic.get("expected_dice")
    is_unfinished = not record.content or record.status == "pending"
    return (
        is_unfinished,
        bool(record.automatic),
        Flag.DOUBTFUL not in flags,
        not flags,
        dice or 0,
        record.name,
    )
