"""Slow work in another thread, with a progress bar and a Cancel button."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Event, Thread
from typing import Any

import qt

from prostate_ssm.errors import MissingPackageError
from prostate_ssm.progress import Progress
from ProstateSSMSegmenterLib.logic.command import Command
from ProstateSSMSegmenterLib.panel import packages
from ProstateSSMSegmenterLib.panel.form import Form

# While Slicer's event loop idles it holds the interpreter lock, so a thread runs only while a timer waits
# for it. Each pace is the timer's interval in ms and its wait in seconds.
_COMPUTING_POLL = (1, 0.02)
_WATCHING_POLL = (100, 0.002)


class _Cancelled(Exception):
    pass


class _Run:
    """One run of the work in its own thread, which must not touch the scene or Qt."""

    def __init__(self, work: Callable[[Progress], Any]) -> None:
        self.outcome: Future = Future()
        self.cancelled = Event()
        self.step = (0.0, "")
        self.thread = Thread(target=self._runWork, args=[work], daemon=True)
        self.thread.start()

    def _runWork(self, work: Callable[[Progress], Any]) -> None:
        try:
            self.outcome.set_result(work(self._report))
        except Exception as error:
            self.outcome.set_exception(error)

    def _report(self, fraction: float, step: str) -> None:
        """Record the progress, or raise in the worker thread if the task was cancelled."""
        if self.cancelled.is_set():
            raise _Cancelled
        self.step = (fraction, step)


class Task(Form):
    def __init__(self, act: Callable[..., None]) -> None:
        """`act` carries out what follows the work, and shows any error."""
        super().__init__("Progress")
        self._act = act
        self._threads: list[Thread] = []
        self._run: _Run | None = None
        self._command: Command | None = None
        self._done: Callable[[Any], None] | None = None
        self._joinTimeoutSeconds = 0.0
        self._timer = qt.QTimer(self.widget)
        self._timer.connect("timeout()", self._pollThreads)

    @property
    def isRunning(self) -> bool:
        return self._run is not None

    def start(self, work: Callable[[Progress], Any], done: Callable[[Any], None]) -> None:
        """Run `work` in a thread, and call `done` with its result on the main thread unless it fails or is
        cancelled.
        """
        self.cancel()
        self._run, self._done = _Run(work), done
        self._threads.append(self._run.thread)
        self._showStep(0, "")
        self.widget.visible = True
        self._startPolling(*_COMPUTING_POLL)

    def follow(self, command: Command, done: Callable[[list[str]], None]) -> None:
        """Run the subprocess `command` as this task, and call `done` with its output lines."""
        self.start(command.follow, done)
        self._command = command
        self._startPolling(*_WATCHING_POLL)

    def cancel(self) -> None:
        if self._run:
            self._run.cancelled.set()
        if self._command:
            self._command.stop()
        self._run = self._command = self._done = None
        self.widget.visible = False

    def _startPolling(self, intervalMs: int, joinTimeoutSeconds: float) -> None:
        self._joinTimeoutSeconds = joinTimeoutSeconds
        self._timer.start(intervalMs)

    def _pollThreads(self) -> None:
        """Join finished threads, then deliver the task's result or update its progress."""
        # A cancelled thread also needs processor time, to reach its next cancellation check.
        self._threads[-1].join(self._joinTimeoutSeconds)
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if not self._threads:
            self._timer.stop()
        run, done = self._run, self._done
        if run and done and run.outcome.done():
            command = self._command
            self.cancel()
            self._act(self._finish, run, done, command)
        elif run:
            self._showStep(*run.step)

    def _finish(self, run: _Run, done: Callable[[Any], None], command: Command | None) -> None:
        """Pass the result to `done`, or install the package that `command` lacked and run it again."""
        error = run.outcome.exception()
        if command and isinstance(error, MissingPackageError):
            # Which packages a list needs shows only when its files are read.
            packages.install([error.package])
            self.follow(Command(*command.arguments), done)
        else:
            done(run.outcome.result())

    def _showStep(self, fraction: float, step: str) -> None:
        self.ui.bar.value = round(100 * float(fraction))
        self.ui.bar.format = f"{step} %p%"
