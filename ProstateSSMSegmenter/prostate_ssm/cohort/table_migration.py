"""Migration of a cohort.csv that an earlier release wrote."""

import re
from dataclasses import replace

from prostate_ssm.cohort.record import DIAMETER_FIELDS
from prostate_ssm.cohort.table_format import ID_COLUMN, OUTPUT_COLUMNS
from prostate_ssm.io.tables import Table, encode_table, normalize_column_name

_ADDED_COLUMNS = (
    [name for name in OUTPUT_COLUMNS[OUTPUT_COLUMNS.index("origin") :] if name not in DIAMETER_FIELDS],
    DIAMETER_FIELDS,
)
"""The output columns that each release added."""


def migrate_table(table: Table) -> Table:
    """Return `table` without series descriptions, and with the user's columns renamed where they collide."""
    names = list(map(normalize_column_name, table.header))
    if ID_COLUMN not in names and "error" in names:
        index = names.index("error")
        for cells in (cells for _, cells in table.iter_body() if index < len(cells)):
            cells[index] = remove_series_descriptions(cells[index])
        table = replace(table, content=encode_table(table.lines.values(), table.delimiter))
    for added_names in _ADDED_COLUMNS:
        # A table that has the release's row ids, or most of its columns, was written by it.
        indices = [index for index, name in enumerate(names) if name in added_names]
        if not (ID_COLUMN in added_names and ID_COLUMN in names) and len(indices) <= 0.75 * len(added_names):
            for index in indices:
                table.header[index] += " (typed)"
    return table


def remove_series_descriptions(stored_message: str) -> str:
    """Return a message that format 1 or 2 stored, without the descriptions, which may name the patient."""
    message = re.sub("Choose one with --series.*", "Choose one with a list's series column.", stored_message)
    return re.sub(r""" match ['"].*['"]\. """, " match the one asked for. ", " ".join(message.split()))
