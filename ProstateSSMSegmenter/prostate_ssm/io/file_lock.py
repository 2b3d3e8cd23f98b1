"""An exclusive lock between threads, processes and computers, which ends with its holder's process."""

import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import check_writable


def acquire_file_lock(path: Path, timeout_seconds: float = 0) -> sqlite3.Connection | None:
    """Lock the empty file `path` until the result is closed. Return None after `timeout_seconds`.

    SQLite implements the lock for every operating system. The file stays, since deleting it would race.
    """
    check_writable(path, overwrite=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        try:
            lock = cleanup.enter_context(closing(sqlite3.connect(path, timeout=timeout_seconds)))
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN IMMEDIATE")
            # On a read-only file SQLite grants the lock too, and fails only at a write. It is not committed.
            lock.execute("PRAGMA user_version = 0")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return None
            raise InputError(f"{path} cannot be locked ({error}): is its folder read-only?") from error
        cleanup.pop_all()
    with suppress(OSError):  # Other accounts need write access to lock it. Only the owner can grant that.
        path.chmod(0o666)
    return lock
