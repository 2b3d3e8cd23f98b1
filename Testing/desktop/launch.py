"""Starting the desktop application that SLICER_EXECUTABLE names, with the module loaded."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

VARIABLE = "SLICER_EXECUTABLE"
_TIMEOUT_SECONDS = 900
TESTING = Path(__file__).resolve().parents[1]
# Slicer's Python gets these and no more, so that the module is tried with only what Slicer bundles.
_PYTEST = ("pytest", "_pytest", "pluggy", "iniconfig", "pygments", "py")


def run_in_slicer(code, directory, *options):
    """Runs Python code once Slicer has started, and then quits. `directory` takes its scratch files."""
    package_directory = directory / "pytest"
    package_directory.mkdir(exist_ok=True)
    for name in _PYTEST:
        source = Path(find_spec(name).origin)
        if source.name == "__init__.py":
            shutil.copytree(source.parent, package_directory / name, dirs_exist_ok=True)
        else:
            shutil.copy(source, package_directory)
    script = directory / "script.py"
    script.write_text(
        f"import sys\nsys.path += {[str(TESTING), str(package_directory)]!r}\n"
        f"from desktop.inside import run\nrun({code!r})\n",
        encoding="utf-8",
    )
    command = [os.environ[VARIABLE], "--no-splash", "--disable-settings", "--ignore-slicerrc", *options]
    command += ["--python-script", str(script)]
    command += ["--additional-module-paths", str(TESTING.parent / "ProstateSSMSegmenter")]
    environment = os.environ | {"SLICER_TESTS_PYTHON": sys.executable}
    return subprocess.run(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
