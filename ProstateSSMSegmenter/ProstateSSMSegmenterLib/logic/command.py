"""Running one of the engine's commands in a process of its own, for work that takes minutes."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import prostate_ssm
from prostate_ssm.errors import MissingPackageError, ProstateSSMError
from prostate_ssm.progress import Progress

PROBLEM_PREFIX = "prostate-ssm: problem on "
"""Starts a line about an input that was left out of work that did finish."""
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class Command:
    def __init__(self, *arguments: str | Path) -> None:
        """Starts at once. Paths must be absolute."""
        self.arguments = arguments
        self._process = subprocess.Popen(
            [sys.executable, "-m", "prostate_ssm", *map(str, arguments), "--progress", "lines"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=Path(prostate_ssm.__file__).parents[1],
            # Both ends would otherwise use Windows' code page, which cannot spell every name.
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=_NO_WINDOW,
        )

    def follow(self, progress: Progress) -> list[str]:
        """Wait for the end, and return what was printed besides progress."""
        lines, failure = [], None
        with self._process as process:
            try:
                for line in process.stdout or ():
                    if step := re.match(r"progress ([\d.]+) ?(.*)", line):
                        progress(float(step[1]), step[2].strip())
                    elif line.startswith("error {"):
                        failure = json.loads(line.removeprefix("error "))
                    elif line.strip():
                        lines.append(line.strip())
            except BaseException:
                self.stop()
                raise
        if failure and failure["missing_package"]:
            raise MissingPackageError(failure["missing_package"])
        if failure:
            raise ProstateSSMError(failure["message"])
        if process.returncode and not any(line.startswith(PROBLEM_PREFIX) for line in lines):
            raise ProstateSSMError(lines[-1] if lines else f"exit code {process.returncode}")
        return lines

    def stop(self) -> None:
        """In Slicer the process is only a launcher, so all that it has started must end with it."""
        if self._process.poll() is not None:
            return
        if sys.platform == "win32":
            command = ["taskkill", "/T", "/F", "/PID", str(self._process.pid)]
            subprocess.run(command, capture_output=True, creationflags=_NO_WINDOW)
        else:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
