"""Keeping a person's work, and leaving no stale sidecar file, when a result is written over another."""

import filecmp
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from prostate_ssm.core.contour import Contour
from prostate_ssm.io.atomic import WriteError, write_atomically
from prostate_ssm.io.contours import read_primary_only, read_sidecar_files
from prostate_ssm.io.paths import AnyPath, get_stem, get_suffix

BackupCallback = Callable[[Path, Path], None]
"""Receives the path of a replaced file and the path of its backup."""


@contextmanager
def back_up_replaced_files(
    paths: Sequence[Path], inputs: Sequence[AnyPath | None], on_backup: BackupCallback | None
) -> Iterator[None]:
    """Around the writing of `paths`, copy each that may hold a person's work to NAME-earlier.

    `paths[0]` is the main file. Sidecar files of the result that it replaces are removed, after the same
    backup, unless they are among `paths` or `inputs`: they would pass for structures of the new result.
    """
    protected = {Path(path).resolve() for path in (*paths, *inputs) if path}
    stale_paths = [path for path in read_sidecar_files(paths[0]) if path.resolve() not in protected]
    backups = {}
    try:
        for path in (*paths, *stale_paths):
            if path.is_file() and not _is_reproducible(path):
                backups[path] = _find_backup_path(path)
                _copy_file(path, backups[path])
        yield
        for path in stale_paths:
            path.unlink()
    finally:
        for path, backup in backups.items():
            if backup.exists() and path.exists() and filecmp.cmp(path, backup, shallow=False):
                backup.unlink()
            elif backup.exists() and on_backup:
                on_backup(path, backup)


def _copy_file(path: Path, backup_path: Path) -> None:
    try:
        with write_atomically(backup_path) as temporary:
            shutil.copyfile(path, temporary)
    except WriteError as error:
        raise WriteError(f"{path} could not be written, since its backup {error}") from error


def is_as_segmented(contour: Contour) -> bool:
    """Return whether a checksum on the scan's grid proves `contour` and its zones to be automatic."""
    parts = (contour, *contour.zones.values())
    is_automatic = all(part.provenance.is_automatic and part.provenance.is_verified for part in parts)
    return is_automatic and contour.grid is not None


def _is_reproducible(path: Path) -> bool:
    """Return whether the file holds only an unreviewed automatic result, which a rerun would give again."""
    segmentation = read_primary_only(path)
    if segmentation is None or segmentation.additional_structures or segmentation.omitted_names:
        return False
    return is_as_segmented(segmentation.primary) and not segmentation.primary.review


def _find_backup_path(path: Path) -> Path:
    suffixes = ("-earlier" if number == 1 else f"-earlier-{number}" for number in count(1))
    candidates = (path.with_name(f"{get_stem(path)}{suffix}{get_suffix(path)}") for suffix in suffixes)
    return next(candidate for candidate in candidates if not candidate.exists())
