"""Processing many scans in worker processes, so that one crash does not affect the others."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import TypeVar

from prostate_ssm.errors import LIST_OPTION, MissingPackageError, ModelError, ProstateSSMError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_DEFAULT_JOBS = 8
"""Each worker holds a scan, so a large server would run out of memory before it ran out of cores."""


def map_in_workers(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int | None
) -> Iterator[tuple[Item, Result | None, str]]:
    """Apply `work` to `items`, and yield each finished item with its result, or with None and an error
    message.
    """
    if workers == 1 or not items or not find_spec("joblib"):  # Slicer does not bundle it.
        yield from ((item, *_call_safely(work, item)) for item in items)
        return
    import joblib

    workers = max(2, min(workers or min(joblib.cpu_count(), _MAX_DEFAULT_JOBS), len(items)))
    waiting = dict(enumerate(items))

    def run_batch(batch: list[int], processes: int) -> Iterator[tuple[Item, Result | None, str]]:
        parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        calls = (joblib.delayed(_run_in_worker)(work, index, items[index], os.getpid()) for index in batch)
        for index, outcome, error in parallel(calls):
            yield waiting.pop(index), outcome, error

    while waiting:
        try:
            yield from run_batch(list(waiting), workers)
        except BrokenExecutor:  # Those that were under way are tried alone, to find which it was.
            for index in list(waiting)[: 2 * workers]:
                try:
                    yield from run_batch([index], 2)
                except BrokenExecutor:
                    yield waiting.pop(index), None, "Its worker crashed or ran out of memory."


def _call_safely(work: Callable[[Item], Result], item: Item) -> tuple[Result | None, str]:
    """Return the result of `work` and "", or None and a message if this item alone failed."""
    try:
        return work(item), ""
    except (ModelError, MissingPackageError):  # No scan's fault.
        raise
    except ProstateSSMError as error:  # Series descriptions and segment names may identify the patient.
        return None, " ".join(error.format_message(LIST_OPTION, include_choices=False).split())
    except OSError as error:
        return None, str(error)
    except Exception as error:  # A library's own words may quote a header.
        return None, f"Unexpected {type(error).__name__}: segment this scan alone to see more."


def _run_in_worker(
    work: Callable[[Item], Result], index: int, item: Item, run_process: int
) -> tuple[int, Result | None, str]:
    if os.getpid() != run_process:
        _exit_with_parent(run_process)
    return index, *_call_safely(work, item)


@cache
def _exit_with_parent(run_process: int) -> None:
    """Make this worker ignore Ctrl-C, which `run_process` handles, and exit if that process is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch_parent() -> None:
        _wait_for_parent(run_process)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


def _wait_for_parent(process_id: int) -> None:
    """Block until this worker's parent, `process_id`, has exited."""
    if sys.platform == "win32":  # Windows never changes a process's parent id.
        import _winapi

        with suppress(OSError):  # It has already exited.
            _winapi.WaitForSingleObject(
                _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process_id), _winapi.INFINITE
            )
    else:
        while os.getppid() == process_id:
            time.sleep(0.3)
