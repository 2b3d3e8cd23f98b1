"""Unique result file names for a cohort's scans, valid on any file system."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import PurePath

from prostate_ssm.datasets.scans import CohortScan
from prostate_ssm.io.paths import VOLUME_SUFFIXES, get_stem, get_suffix

_MAX_NAME_BYTES = 150
# Windows' devices, which stay so before any suffix, and names that would read as part of a suffix.
_RESERVED = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))|\.(seg|rtstruct)$", re.IGNORECASE)


def fold_name(name: str) -> str:
    """Return a key that is equal for any two names that some file system treats as one."""
    return unicodedata.normalize("NFC", name).casefold()


def assign_file_names(scans: Sequence[CohortScan], kept: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Return the name in `kept` for each of `scans` or, where that is empty, a new name that is not in
    `taken`.
    """
    used = set(map(fold_name, [*kept, *taken]))
    names = []
    for name, plain in zip(kept, _derive_base_names(scans), strict=True):
        numbered = chain([plain], (f"{plain}-{number}" for number in count(2)))
        names.append(name or next(candidate for candidate in numbered if fold_name(candidate) not in used))
        used.add(fold_name(names[-1]))
    return names


def list_possible_names(path: PurePath) -> list[str]:
    """Return every name that the scan at `path` can be given."""
    parts = _split_path(path)
    return [_sanitize_name("_".join(parts[first:])) for first in range(len(parts))]


def _derive_base_names(scans: Sequence[CohortScan]) -> list[str]:
    """Return each scan's case id or file name, prefixed with as many parent directories as make it unique."""
    paths = [(scan.case,) if scan.case else _split_path(scan.path) for scan in scans]
    depths = dict.fromkeys(paths, 1)
    while True:
        names = {path: _sanitize_name("_".join(path[-depth:])) for path, depth in depths.items()}
        uses = Counter(map(fold_name, names.values()))
        colliding_paths = [
            path for path, name in names.items() if uses[fold_name(name)] > 1 and depths[path] < len(path)
        ]
        if not colliding_paths:
            return [names[path] for path in paths]
        for path in colliding_paths:
            depths[path] += 1


def _split_path(path: PurePath) -> tuple[str, ...]:
    return (
        *path.parent.parts[1:],
        get_stem(path) if get_suffix(path) in (*VOLUME_SUFFIXES, ".zip") else path.name,
    )


def _sanitize_name(name: str) -> str:
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff]', "_", name)
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(". ") or "scan"
    return _RESERVED.sub(r"\g<0>_", name)
