"""Temporary changes to process-wide state, such as silencing libraries whose messages can quote headers."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr, suppress


def share_between_threads(change: Callable[[ExitStack], None]) -> Callable[[], AbstractContextManager[None]]:
    """Return a context manager that calls `change` on the first entry, and undoes it on the last exit."""
    lock, undo, callers = threading.Lock(), ExitStack(), 0

    @contextmanager
    def apply_change() -> Iterator[None]:
        nonlocal callers
        with lock:
            if not callers:
                change(undo)
            callers += 1
        try:
            yield
        finally:
            with lock:
                callers -= 1
                if not callers:
                    undo.close()

    return apply_change


_STANDARD_ERROR = 2
_LOGGERS = ("pydicom", "highdicom", "pylibjpeg")


@share_between_threads
def suppress_library_warnings(undo: ExitStack) -> None:
    """Suppress Python's warnings and the DICOM libraries' log records."""
    undo.enter_context(warnings.catch_warnings(action="ignore"))
    for logger in map(logging.getLogger, _LOGGERS):
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)


@share_between_threads
def suppress_native_output(undo: ExitStack) -> None:
    """Suppress what C and C++ libraries print to standard error. Python's `sys.stderr` is not affected."""
    with suppress(OSError), open(os.devnull, "w") as null_device:  # A windowed program has none.
        encoding = getattr(sys.stderr, "encoding", None)
        terminal = undo.enter_context(
            os.fdopen(os.dup(_STANDARD_ERROR), "w", 1, encoding, "backslashreplace")
        )
        undo.callback(os.dup2, terminal.fileno(), _STANDARD_ERROR)
        os.dup2(null_device.fileno(), _STANDARD_ERROR)
        if sys.stderr is sys.__stderr__:
            undo.enter_context(redirect_stderr(terminal))
