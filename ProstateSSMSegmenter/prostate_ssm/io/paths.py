"""File name suffixes, checks of input paths, and relative paths for shared tables and reports."""

import os
import re
from pathlib import Path, PureWindowsPath

from prostate_ssm.errors import InputError

AnyPath = str | os.PathLike[str]

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
SURFACE_SUFFIXES = (".stl", ".ply", ".vtk", ".vtp")
POINT_SUFFIXES = (".mrk.json", ".json", ".fcsv", ".csv", ".tsv")
LIST_SUFFIXES = (".csv", ".tsv", ".txt")
_ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".iso", ".mrb")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


def get_suffix(path: AnyPath) -> str:
    """Return the suffix of `path` in lower case, including both parts of a compound one such as .nii.gz."""
    name = Path(path).name.lower()
    return next(
        (end for end in (".nii.gz", ".seg.nrrd", ".mrk.json") if name.endswith(end)), Path(name).suffix
    )


def get_stem(path: AnyPath) -> str:
    name = Path(path).name
    return name[: len(name) - len(get_suffix(path))]


def require_path(path: AnyPath) -> Path:
    """Return `path` as a `Path`, or raise `InputError` unless it is a readable directory or non-empty
    file.
    """
    path = Path(path)
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read: permission denied.")
    if not path.is_dir() and path.stat().st_size == 0:
        raise InputError(f"{path} is an empty file.")
    return path


def require_file(path: AnyPath) -> Path:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder, where a file is needed.")
    return require_path(path)


def reject_container_file(path: Path) -> None:
    """Raise an `InputError` with advice if `path` is a spreadsheet, a list or an archive."""
    if get_suffix(path) in (*_SPREADSHEET_SUFFIXES, *LIST_SUFFIXES):
        raise InputError(
            f"{path} is a spreadsheet or a list: give a file that it names. A table of points, or a list of "
            "scans for the segment command, is read once it is saved as CSV."
        )
    if get_suffix(path) in _ARCHIVE_SUFFIXES:
        raise InputError(f"{path} is an archive: unzip or extract it, and give the folder or file within.")


def list_files_recursively(directory: Path) -> list[Path]:
    """Return the sorted files below `directory`, without hidden ones such as the ._ files of macOS."""
    found = []
    visited = set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        visited.add(os.path.realpath(parent))
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def get_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory` with forward slashes, or "" if it is on another drive."""
    try:
        return Path(os.path.relpath(path, directory)).as_posix()
    except ValueError:
        return ""


def remove_parent_directories(message: str, *paths: Path | str) -> str:
    """Return `message` with the parent directory of each of `paths` removed wherever it starts a path."""
    # A Windows path splits at either separator, so it parses a path that any system stored.
    parents = {PureWindowsPath(path).parent.parts for path in paths} if message else set()
    for parts in sorted(parents, key=len, reverse=True):
        if len(parts) > 1:
            # An OSError doubles each backslash.
            names = re.split(r"\\+", str(PureWindowsPath(*parts)))
            pattern = "".join(rf"{re.escape(name)}[\\/]+" for name in names)
            message = re.sub(rf"(?<![\w.\\/]){pattern}", "", message)
    return message
