"""Changing one row of a list that others may have open, keeping its title, delimiter and other columns."""

import codecs
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import check_writable, write_atomically
from prostate_ssm.io.file_lock import acquire_file_lock
from prostate_ssm.io.tables import encode_table, escape_cell, load_table, normalize_column_name

LOCK_TIMEOUT_SECONDS = 60.0


@contextmanager
def lock_study_list(path: Path) -> Iterator[None]:
    """Hold the lock of the list `path` within the block. Raise `InputError` if the list cannot be changed."""
    path = path.resolve()
    check_writable(path, overwrite=True)
    if path.exists() and not path.stat().st_mode & 0o222:
        raise InputError(f"{path} is read-only. Make it writable, then save again.")
    # A spreadsheet would write its own copy back over the new row.
    for name in (f"~${path.name}", f".~lock.{path.name}#"):
        if path.with_name(name).exists():
            raise InputError(
                f"{path} is open in a spreadsheet. Close it there, then save again. "
                f"If nobody has it open, delete the hidden file {name} beside it."
            )
    try:
        if not (lock := acquire_file_lock(path.with_name(f".{path.name}.lock"), LOCK_TIMEOUT_SECONDS)):
            raise InputError(f"Another observer's save into {path} has not ended. Save again later.")
        with closing(lock):
            yield
    except OSError as error:
        raise InputError(
            f"Nothing was saved into {path}: {error.strerror or error}. "
            "Close it in any spreadsheet and check that its folder can be written to, then save again."
        ) from error


def write_row(
    path: Path, required: Sequence[str], cells: Mapping[str, object], line: int | None = None
) -> None:
    """Write `cells` into the row at `line`, or into a new last row, adding any missing columns."""
    table = load_table(path, required)
    header, row = table.header, table.lines.setdefault(line or max(table.lines) + 1, [])
    for name, value in cells.items():
        if value is None:
            continue
        if name not in map(normalize_column_name, header):
            header.append(name)
        row += [""] * (len(header) - len(row))
        row[[normalize_column_name(heading) for heading in header].index(name)] = str(escape_cell(value))
    has_bom = table.content.startswith(codecs.BOM_UTF8)
    with write_atomically(path.resolve(), overwrite=True) as temporary:
        temporary.write_bytes(encode_table(table.lines.values(), table.delimiter, force_bom=has_bom))
        with suppress(OSError):  # Some network drives have no modes.
            shutil.copymode(path, temporary)
