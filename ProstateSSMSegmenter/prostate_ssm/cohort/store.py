"""The hidden directory that stores a cohort's records, with journalled changes and a lock for each case."""

import hashlib
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from prostate_ssm.cohort.record import FORMAT_VERSION, SET_ASIDE, Record, hash_values
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.file_lock import acquire_file_lock
from prostate_ssm.io.paths import get_stem, get_suffix
from prostate_ssm.io.read_errors import JSON_ERRORS, translate_read_errors
from prostate_ssm.io.tables import replace_undecoded

STORE_DIRECTORY_NAME = ".prostate-ssm"
_FIRST_FORMAT_WITH_IDS = 3

Move = tuple[Path, Path | None]
"""A file and where it goes. None discards it, which only sets it aside if a person has changed it."""


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def find_unused_path(path: Path) -> Path:
    """Return `path` if it does not exist, and otherwise its first numbered variant that does not."""
    numbered = (path.with_name(f"{get_stem(path)}-{number}{get_suffix(path)}") for number in count(2))
    return (
        next(candidate for candidate in numbered if not os.path.lexists(candidate))
        if os.path.lexists(path)
        else path
    )


class CohortStore:
    """The records of one cohort and the operations on their files. Get one from `open_store`."""

    def __init__(self, output: Path, only: str = "") -> None:
        self.output = output
        self.directory = output / STORE_DIRECTORY_NAME
        self.staging = self.directory / f"staging-{os.urandom(6).hex()}"
        """The directory for unfinished files."""
        # On Windows `mkdtemp` gives files an owner-only ACL, and retries for ever without write permission.
        self.staging.mkdir()
        self.records: dict[str, Record] = {}
        self.older: dict[str, dict[str, Any]] = {}
        """Records in earlier formats, by the id that each is to have."""
        self.set_aside: list[Path] = []
        """The files of people's own that made way since it was opened."""
        self.warnings: list[str] = []
        self._journal = self.directory / "journal.json"
        if self._journal.exists():
            self._replay_journal(read_json(self._journal))
        for path in sorted(self.directory.glob(f"records/{only or '[!.]*'}.json"), key=str):
            try:
                self._load_record(path)
            except Exception:  # A guard around every one would double the time that a long list takes.
                with translate_read_errors(path, "a cohort's record, which you may delete", JSON_ERRORS):
                    raise

    def _load_record(self, path: Path) -> None:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.output} was written by a newer release: update prostate-ssm.")
        if fields["format_version"] < _FIRST_FORMAT_WITH_IDS:
            self.older[create_id(fields["key"], fields["name"])] = fields
        else:
            self.records[fields["id"]] = Record(**fields | {"format_version": FORMAT_VERSION})

    def add_warnings(self, *messages: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *map(replace_undecoded, messages)]))

    def is_generated(self, path: Path) -> bool:
        """Return whether a run wrote the file `path`, and nobody has changed it since."""
        return path.is_file() and (self.directory / "written" / compute_file_digest(path)).exists()

    def register_generated(self, path: Path) -> None:
        """Record that a run wrote the file `path`."""
        (self.directory / "written").mkdir(exist_ok=True)
        (self.directory / "written" / compute_file_digest(path)).touch()

    def commit(self, record: Record, moves: Iterable[Move] = ()) -> Record:
        """Save `record` and perform `moves` as one transaction. A file at a move's target is discarded
        first.
        """
        steps = []
        for source, target in moves:
            if os.path.lexists(obsolete_path := target or source):
                steps.append((obsolete_path, self.choose_discard_path(obsolete_path)))
            if target:
                steps.append((source, target))
        if steps:
            relative = [[path.relative_to(self.output).as_posix() for path in step] for step in steps]
            write_json(self._journal, journal := {"moves": relative, "record": asdict(record)})
            self._replay_journal(journal)
        elif record != self.records.get(record.id):
            self._save_record(asdict(record))
        self.records[record.id] = record
        return record

    def choose_discard_path(self, path: Path) -> Path:
        """Return where to move the obsolete file `path`: into staging if it is generated, and otherwise set
        aside.
        """
        if self.is_generated(path):
            return self.staging / f"discarded-{os.urandom(6).hex()}"
        self.set_aside.append(find_unused_path(self.output / SET_ASIDE / path.name))
        return self.set_aside[-1]

    def _replay_journal(self, journal: dict[str, Any]) -> None:
        """Perform the moves in `journal` and save its record.

        Moves that were completed before a crash are skipped.
        """
        done: list[list[Path]] = []
        try:
            for source, target in ([self.output / name for name in move] for move in journal["moves"]):
                if os.path.lexists(source) and not os.path.lexists(target):
                    target.parent.mkdir(exist_ok=True)
                    source.rename(target)
                    done.append([source, target])
        except PermissionError as error:
            for source, target in reversed(done):
                target.rename(source)
            self._journal.unlink()
            raise InputError(
                f"{error.filename} cannot be moved: close it, or allow writing to its folder, and run again."
            ) from error
        self._save_record(journal["record"])
        self._journal.unlink()

    def _save_record(self, fields: dict[str, Any]) -> None:
        write_json(self.directory / "records" / f"{fields['id']}.json", fields)


@contextmanager
def open_store(output: Path, only: str = "", timeout_seconds: float = 0) -> Iterator[CohortStore]:
    """Lock and yield the store of `output`. With `only`, just the record with that id is loaded."""
    if not (lock := acquire_file_lock(output / STORE_DIRECTORY_NAME / "lock", timeout_seconds)):
        raise InputError(f"Another run is using {output}: try again when it has ended.")
    with closing(lock):
        store = CohortStore(output, only)
        try:
            yield store
        finally:
            if not (store.directory / "journal.json").exists():
                for leftover in store.directory.glob("staging-*"):
                    shutil.rmtree(leftover, ignore_errors=True)


def create_id(*values: object) -> str:
    """Return a hash of `values` that starts with a letter, so that no spreadsheet reads it as a number."""
    return f"id{hash_values(*values)[:12]}"


def read_json(path: Path) -> Any:
    with translate_read_errors(path, "the record of an earlier run, which you may delete", JSON_ERRORS):
        return json.loads(path.read_bytes())


def write_json(path: Path, content: object) -> None:
    with write_atomically(path, overwrite=True) as temporary:
        temporary.write_text(json.dumps(content), "utf-8")


LOCKS_DIRECTORY_NAME = "claims"


class CaseLockedError(InputError):
    """Another reviewer has the case open."""


def acquire_case_lock(output: Path, record: Record, reviewer: str) -> sqlite3.Connection:
    """Lock `record` until the result is closed, or raise `CaseLockedError`."""
    path = output / STORE_DIRECTORY_NAME / LOCKS_DIRECTORY_NAME / record.id
    name = path.with_suffix(".txt")
    if not (lock := acquire_file_lock(path)):
        holder = ""
        with suppress(OSError):
            holder = name.read_text("utf-8", "replace")
        raise CaseLockedError(f"Case {record.case} is being reviewed by {holder or 'someone else'}.")
    with suppress(OSError):  # It only serves that message.
        name.unlink(missing_ok=True)
        name.write_text(reviewer.strip(), "utf-8", "replace")
    return lock
