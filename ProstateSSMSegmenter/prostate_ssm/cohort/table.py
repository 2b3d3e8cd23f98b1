"""cohort.csv: our columns are output, the user's are kept by row id, and the PSA is the one input."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prostate_ssm.cohort.psa import apply_table_psa
from prostate_ssm.cohort.record import SET_ASIDE
from prostate_ssm.cohort.store import CohortStore, find_unused_path
from prostate_ssm.cohort.table_format import (
    ID_COLUMN,
    OUTPUT_KEYS,
    Cells,
    Column,
    SavedTable,
    create_row,
    parse_saved_table,
)
from prostate_ssm.cohort.table_migration import migrate_table
from prostate_ssm.cohort.training import update_training_list
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.tables import UserText, encode_table, escape_cell, is_same_cell, load_table

TABLE_NAME = "cohort.csv"
WARNING_PREFIX = "Note: "
"""Starts each line that a command prints about the table or a PSA, which the panel shows too."""
_SNAPSHOT_PATH = Path("last-written", TABLE_NAME)
_MAX_LISTED_CELLS = 10


def update_table(store: CohortStore, last_ids: Sequence[str] = ()) -> None:
    """Read the PSAs from the table and rewrite it, with the rows of `last_ids` last and in that order.

    Raise `InputError` if it is invalid, or `PermissionError` if it is locked. It is then unchanged.
    """
    path, snapshot_path = store.output / TABLE_NAME, store.directory / _SNAPSHOT_PATH
    saved = snapshot = _load_saved_table(snapshot_path, store) or SavedTable()
    try:
        if path.exists() and path.read_bytes() != snapshot.content:
            saved = _load_saved_table(path, store, needs_migration=not snapshot.content) or snapshot
    finally:
        user_cells = _collect_user_cells(saved, snapshot)
        update_training_list(store, user_cells)
    records = list(store.records.values())
    for record in records:
        source = saved if record.id in saved.rows else snapshot
        is_kept = record.id in user_cells and (source is saved or saved.psa_column == snapshot.psa_column)
        row_case = source.rows.get(record.id, {}).get(("case", 0), "")
        store.commit(apply_table_psa(record, source.psas[record.id] if is_kept else "", row_case, records))
    content = _encode_rows(saved, user_cells, store, last_ids)
    backup_path = None if saved is snapshot else _back_up_table(path, saved.content)
    if not path.exists() or content != path.read_bytes():
        (store.staging / TABLE_NAME).write_bytes(content)
        (store.staging / TABLE_NAME).replace(path)
    if content != snapshot.content:
        with write_atomically(snapshot_path, overwrite=True) as temporary:
            temporary.write_bytes(content)
    if backup_path:
        store.add_warnings(_describe_changes(saved, snapshot, backup_path))
    if backup_path or not saved.psa_column:
        store.add_warnings(*saved.warnings)


def save_table(store: CohortStore, last_ids: Sequence[str] = ()) -> None:
    """Call `update_table`, and report its failure as an `InputError` that says that no result is lost."""
    try:
        update_table(store, last_ids)
    except PermissionError as error:
        raise InputError(
            f"The results are saved, but {error.filename2 or store.output / TABLE_NAME} is open in another "
            "program: close it, and the next run or saved review brings it up to date."
        ) from error
    except InputError as error:
        raise InputError(f"The results are saved, but the table was left as it is. {error}") from error


def update_if_possible(store: CohortStore) -> None:
    """Update an existing table during a run, which a locked or invalid table must not stop."""
    with suppress(PermissionError, InputError):
        if (store.output / TABLE_NAME).exists():
            update_table(store)


def _load_saved_table(path: Path, store: CohortStore, needs_migration: bool = False) -> SavedTable | None:
    if not path.exists() or not path.stat().st_size:
        return None
    table = load_table(path, [ID_COLUMN], ["case"])
    return parse_saved_table(migrate_table(table) if needs_migration else table, list(store.records.values()))


def _collect_user_cells(saved: SavedTable, snapshot: SavedTable) -> dict[str, Cells]:
    """Return the cells in the user's columns by record id. A deleted row keeps those of `snapshot`."""
    columns = [column for column in saved.columns if column not in OUTPUT_KEYS]
    return {
        record_id: {column: cells[column] for column in columns if cells.get(column)}
        for record_id, cells in (snapshot.rows | saved.rows).items()
    }


def _encode_rows(
    saved: SavedTable, user_cells: dict[str, Cells], store: CohortStore, last_ids: Sequence[str]
) -> bytes:
    """Return the bytes of cohort.csv: our columns from `store`, with the user's cells and rows unchanged."""
    order = {record_id: index for index, record_id in enumerate(last_ids)}
    cases = {record.case for record in store.records.values() if not record.is_set_aside}
    rows: list[dict[Column, object]] = [
        {(name, 0): value for name, value in create_row(record, store.output, cases).items()}
        | {column: UserText(cell) for column, cell in user_cells.get(record.id, {}).items()}
        for record in sorted(store.records.values(), key=lambda item: (order.get(item.id, -1), item.name))
        if not record.is_set_aside or user_cells.get(record.id)
    ]
    rows += [{column: UserText(cell) for column, cell in cells.items()} for cells in saved.unmatched_rows]
    columns = dict.fromkeys(saved.columns) | OUTPUT_KEYS
    top_lines = [list(map(UserText, cells)) for cells in (*saved.title_lines, [name for name, _ in columns])]
    return encode_table(map(escape_cell, line) for line in (*top_lines, *(map(r.get, columns) for r in rows)))


def _back_up_table(path: Path, content: bytes) -> Path:
    """Save `content` under the table's modification time, so that a retry makes no second copy."""
    timestamp = time.strftime("%Y-%m-%d-%H%M%S", time.localtime(path.stat().st_mtime))
    backup_path = path.parent / SET_ASIDE / f"{path.stem}-{timestamp}.csv"
    if not backup_path.exists() or backup_path.read_bytes() != content:
        with write_atomically(backup_path := find_unused_path(backup_path)) as temporary:
            temporary.write_bytes(content)
    return backup_path


def _describe_changes(saved: SavedTable, snapshot: SavedTable, backup_path: Path) -> str:
    """Return a message that names the table's backup and the output cells that the user overwrote."""
    edited_cells = [
        f"{column[0]} of case {written['case', 0]}"
        for record_id, written in snapshot.rows.items()
        for column, cell in saved.rows.get(record_id, {}).items()
        if column in OUTPUT_KEYS and cell and not is_same_cell(cell, written.get(column, cell))
    ]
    message = f"{TABLE_NAME} as you saved it is kept as {SET_ASIDE}/{backup_path.name}."
    if edited_cells:
        message += f" These output cells were typed over, and are reset ({len(edited_cells)}): "
        message += "; ".join(edited_cells[:_MAX_LISTED_CELLS])
        message += "; ..." if len(edited_cells) > _MAX_LISTED_CELLS else "."
    return message
