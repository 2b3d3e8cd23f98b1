"""Runs VTK's PLY, VTK and VTP readers in a helper process, because a truncated file can crash them."""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from vtkmodules.vtkCommonCore import vtkStringArray

from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.io.native_path import use_native_path
from prostate_ssm.io.paths import get_suffix

_READERS = {
    ".stl": ("vtkIOGeometry", "vtkSTLReader"),
    ".ply": ("vtkIOPLY", "vtkPLYReader"),
    ".vtk": ("vtkIOLegacy", "vtkPolyDataReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
}
_request_lock = threading.Lock()
# A file that takes longer than this has sent its reader into a loop.
_TIMEOUT_SECONDS, _SECONDS_PER_MEGABYTE = 10, 1


def load_mesh(path: Path) -> tuple[Mesh | None, str]:
    """Return the stored triangles of the file `path`, or None if it has none, and its header's free text."""
    if get_suffix(path) == ".stl":
        return _read_with_vtk(path)
    with _request_lock:
        helper: Any = _start_reader_process(os.getpid())
        try:
            pickle.dump(path.absolute(), helper.stdin)
            helper.stdin.flush()
            return pickle.load(helper.stdout)
        except BaseException:
            with suppress(OSError), helper:
                helper.kill()
            _start_reader_process.cache_clear()
            raise


@cache
def _start_reader_process(parent_process: int) -> subprocess.Popen[bytes]:
    """Start the process that reads all files for `parent_process`. It is replaced after a failure."""
    directories = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(directories), "OPENBLAS_NUM_THREADS": "1"},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _serve_requests() -> None:
    """Read the paths that arrive on standard input, until the first error or the parent's exit."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The readers print to standard output.
    while True:
        path = pickle.load(sys.stdin.buffer)
        seconds = _TIMEOUT_SECONDS + _SECONDS_PER_MEGABYTE * path.stat().st_size / 1e6
        faulthandler.dump_traceback_later(seconds, exit=True)
        loaded = _read_with_vtk(path)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(loaded, replies)
        replies.flush()


def _read_with_vtk(path: Path) -> tuple[Mesh | None, str]:
    module, name = _READERS[get_suffix(path)]
    reader = getattr(import_module(f"vtkmodules.{module}"), name)()
    if get_suffix(path) == ".stl":
        reader.MergingOff()
    errors: list[str] = []
    reader.AddObserver("ErrorEvent", lambda _, event: errors.append(event))
    with use_native_path(path) as native_path:
        reader.SetFileName(native_path)
        reader.Update()
    surface = reader.GetOutput()
    is_valid = surface.GetPolys().IsValid() and surface.GetStrips().IsValid()
    if errors or reader.GetErrorCode() or not surface.GetNumberOfPoints() or not is_valid:
        raise ValueError(f"VTK cannot read {path}")
    has_faces = surface.GetNumberOfPolys() + surface.GetNumberOfStrips() > 0
    return Mesh.from_polydata(surface) if has_faces else None, _get_header_text(reader, get_suffix(path))


def _get_header_text(reader: Any, suffix: str) -> str:
    """Return the free text of the file that `reader` has read, from wherever its format stores it."""
    if suffix == ".ply":
        comments = reader.GetComments()
        lines = [comments.GetValue(index) for index in range(comments.GetNumberOfValues())]
    else:
        lines = [] if suffix == ".vtp" else [reader.GetHeader() or ""]
    for name in ("SPACE", "ProstateSSM"):
        array = reader.GetOutput().GetFieldData().GetAbstractArray(name)
        if isinstance(array, vtkStringArray) and array.GetNumberOfValues():
            lines.append(f"{name}={array.GetValue(0)}")
    return "\n".join(map(str, lines))


if __name__ == "__main__":
    _serve_requests()
