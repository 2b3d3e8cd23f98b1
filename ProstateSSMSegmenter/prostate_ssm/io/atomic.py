"""Atomic file writes that never overwrite by accident."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from prostate_ssm.errors import InputError, OptionRequiredError
from prostate_ssm.io.paths import AnyPath, get_suffix


class WriteError(OSError):
    """A failed write, whose message names the requested path rather than the temporary one."""


def check_writable(path: AnyPath, overwrite: bool = False, inputs: Iterable[AnyPath | None] = ()) -> None:
    """Refuse a path that cannot or must not be written. Call it before long work, to fail early."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder: give the name of a file to write.")
    if path.exists():
        if any(source and os.path.exists(source) and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input and is never overwritten: choose another name.")
        if not overwrite:
            raise OptionRequiredError(
                f"{path} already exists.", "Choose another name, or replace it with", "overwrite"
            )
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"{path} cannot be written: {directory} is not a folder that you can write to.")


@contextmanager
def write_atomically(
    path: AnyPath, overwrite: bool = False, inputs: Iterable[AnyPath | None] = ()
) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path, inputs = Path(path), tuple(inputs)
    check_writable(path, overwrite, inputs)
    new_directories = list(takewhile(lambda directory: not directory.exists(), path.absolute().parents))
    temporary = path.with_name(f".partial-{os.urandom(6).hex()}{get_suffix(path)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        # Another program may have made the file in the meantime.
        check_writable(path, overwrite, inputs)
        temporary.replace(path)
    except BaseException as error:
        with suppress(OSError):  # A directory stays if another program has put something in it.
            temporary.unlink(missing_ok=True)
            for directory in filter(Path.exists, new_directories):
                directory.rmdir()
        if isinstance(error, OSError) and not isinstance(error, WriteError):
            raise WriteError(f"{path} could not be written: {error.strerror or error}") from error
        raise
