"""The one reader and writer of CSV tables.

Text is UTF-8. Other bytes are never decoded: they are refused in a cell that is used, and written back
unchanged in any other.
"""

import codecs
import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product
from pathlib import Path

from prostate_ssm.core.numbers import has_ambiguous_comma, parse_number
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.paths import AnyPath, get_suffix, require_file
from prostate_ssm.limits import MAX_TEXT_BYTES, check_limit

DELIMITERS = ",;\t|"
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_LINES_ABOVE_HEADER = 100
# A spreadsheet runs text that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NO_VALUE = ("", "-", "–", "na", "n/a", "#n/a", "nan")
_UNDECODED = re.compile("[\udc80-\udcff]")
"""The code points that the surrogateescape error handler produces."""


@dataclass(frozen=True)
class Row:
    """One line of a list. `row["case"]` is the cell as typed, or "" if there is none."""

    source: Path
    line: int
    cells: Mapping[str, str]
    """Every column of the list, by its name in lower case with underscores."""
    is_ragged: bool = False
    """Whether the line and the header differ in their number of cells."""

    def __getitem__(self, column: str) -> str:
        # Ids that look alike must be alike, whatever kind of space or accent was pasted into them.
        return unicodedata.normalize("NFC", self._get_raw_cell(column)).replace("\N{NO-BREAK SPACE}", " ")

    def _get_raw_cell(self, column: str) -> str:
        cell = self.cells.get(column, "")
        if _UNDECODED.search(cell):
            raise self.create_error(f"the {column} '{cell}' is not UTF-8 text. Save the file as CSV UTF-8.")
        return cell

    def create_error(self, problem: str) -> InputError:
        return InputError(f"{self.source}, line {self.line}: {replace_undecoded(problem)}")

    def resolve_path(self, column: str) -> Path | None:
        """Return the path in `column` relative to the table's directory, or None if it is empty.

        Either slash works.
        """
        if not self[column]:
            return None
        return self.source.parent / os.path.expanduser(
            self._get_raw_cell(column).strip('"').replace("\\", "/")
        )

    def parse_number(self, column: str) -> float | None:
        if self[column].casefold() in _NO_VALUE:
            return None
        if has_ambiguous_comma(self[column]):
            raise self.create_error(
                f"the comma in {column} {self[column]} is ambiguous. Write it without one."
            )
        value = parse_number(self[column])
        if value is None:
            raise self.create_error(f"{column} must be a number, not {self[column]!r}.")
        return value


@dataclass(frozen=True)
class Table:
    """A CSV file whose cells are exactly as they were saved."""

    path: Path
    content: bytes
    delimiter: str
    header_line: int
    lines: dict[int, list[str]]
    """The cells of every record, title and header included, by the number of the record's last line."""

    @property
    def header(self) -> list[str]:
        return self.lines[self.header_line]

    def iter_body(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and cells of each record below the header, except blanks and its repeats."""
        columns = list(map(normalize_column_name, self.header))
        for line, cells in self.lines.items():
            is_header = normalize_column_name(cells[0] if cells else "") == columns[0] and (
                list(map(normalize_column_name, cells)) == columns
            )
            if line > self.header_line and any(map(str.strip, cells)) and not is_header:
                yield line, cells

    def create_row(self, line: int) -> Row:
        """Return the record at `line` with trimmed cells. Raise `InputError` if it overflows the header."""
        cells, columns = list(map(unescape_cell, self.lines[line])), map(normalize_column_name, self.header)
        named_cells = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
        row = Row(self.path, line, named_cells, is_ragged=len(cells) != len(self.header))
        if any(cells[len(self.header) :]):
            raise row.create_error("it has more cells than the header. Put quotes around text with a comma.")
        # A second stray quote closes the first, and the rows between them would be dropped silently.
        if any(_looks_like_rows(cell, len(self.header)) for cell in cells):
            raise row.create_error("a quote that opens on an earlier line is not closed.")
        return row


def read_text(path: Path) -> str:
    return _decode(path, _read_bytes(path))


def _read_bytes(path: Path) -> bytes:
    if get_suffix(path) in SPREADSHEET_SUFFIXES:
        raise InputError(f"{path} is a spreadsheet: save it as CSV UTF-8, and give that file.")
    check_limit(str(path), path.stat().st_size, MAX_TEXT_BYTES, "bytes")
    return path.read_bytes()


def _decode(path: Path, content: bytes) -> str:
    if b"\0" in content:
        raise InputError(f"{path} is not UTF-8 text. If it comes from a spreadsheet, save it as CSV UTF-8.")
    return content.decode("utf-8-sig", "surrogateescape")


def replace_undecoded(text: str) -> str:
    """Return `text` with U+FFFD for each byte that was not UTF-8, so that it can be displayed."""
    return _UNDECODED.sub("\N{REPLACEMENT CHARACTER}", text)


def split_lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the trimmed cells of each non-blank line of `text`."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: a cell is too long, or a quote is open."
        ) from error


def _parse_records(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    """Return the untrimmed cells of every record, by the number of its last line."""
    source_lines = list(io.StringIO(text, newline=""))
    reader = csv.reader(source_lines, delimiter=delimiter, skipinitialspace=True)
    records, start_index = {}, 0
    try:
        for cells in reader:
            source = source_lines[start_index : reader.line_num]
            # A quote after a space opens a quoted cell. Without one, leading spaces are part of the cell.
            has_padded_quote = any(re.search(rf'(^|[{delimiter}]) +"', line) for line in source)
            # A cell may span lines only if its quotes are well formed.
            is_multiline = any("\n" in cell or "\r" in cell for cell in cells)
            options = {"skipinitialspace": has_padded_quote, "strict": is_multiline}
            records[reader.line_num] = next(csv.reader(source, delimiter=delimiter, **options))  # type: ignore[arg-type]
            start_index = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start_index + 1}: a quote is not closed, or a cell is too long."
        ) from error
    return records


def is_total(cells: Sequence[str]) -> bool:
    """Return whether `cells` are a spreadsheet's row of totals."""
    label, *numbers = filter(None, cells)
    return normalize_column_name(label) in ("total", "totals", "sum") and None not in map(
        parse_number, numbers
    )


@lru_cache(maxsize=1024)
def normalize_column_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", heading).casefold()).strip("_")


def load_table(path: AnyPath, *required_columns: Sequence[str]) -> Table:
    """Parse `path`. Its header is the first line that has all the columns of one of `required_columns`."""
    path = require_file(path)
    text = _decode(path, content := _read_bytes(path))
    delimiter, header_line = _find_header(path, text, required_columns)
    return Table(path, content, delimiter, header_line, _parse_records(path, text, delimiter))


def read_table(path: AnyPath, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """Return the rows of `path` below the first line that names all `required` columns. Cells may be
    empty.
    """
    return parse_rows(load_table(path, required), (*required, *optional))


def parse_rows(table: Table, unique_columns: Sequence[str]) -> list[Row]:
    """Return the rows of `table` without comments and totals. Refuse a repeat of any of `unique_columns`."""
    for column in unique_columns:
        if list(map(normalize_column_name, table.header)).count(column) > 1:
            raise InputError(f"{table.path} has more than one column named {column}: keep one.")
    rows = []
    for line, cells in table.iter_body():
        cells = [cell.strip() for cell in cells]
        is_comment = cells[0].startswith("# ") and not any(cells[1:])
        if not (is_comment or is_total(cells)):
            rows.append(table.create_row(line))
    return rows


def _looks_like_rows(cell: str, width: int) -> bool:
    """Return whether `cell` seems to have swallowed further rows, through an unclosed quote."""
    return "\n" in cell and any(cell.rpartition("\n")[2].count(mark) >= width - 1 for mark in DELIMITERS)


def _find_header(path: Path, text: str, alternatives: Sequence[Sequence[str]]) -> tuple[str, int]:
    """Return the delimiter and the header's line number, for the first of `alternatives` that is found."""
    fewest_missing = list(alternatives[0])
    for required, delimiter in product(alternatives, DELIMITERS):
        for line, cells in islice(split_lines(path, text, delimiter), _LINES_ABOVE_HEADER):
            columns = [normalize_column_name(cell) for cell in cells]
            if not (missing := [column for column in required if column not in columns]):
                return delimiter, line
            fewest_missing = min(fewest_missing, missing, key=len)
    needs = f"its header line needs {', '.join(alternatives[0])}"
    raise InputError(f"{path} has no column named {' or '.join(fewest_missing)}: {needs}.")


def encode_table(records: Iterable[Iterable[object]], delimiter: str = ",", force_bom: bool = False) -> bytes:
    """Return `records` as CSV. The cells are not escaped: see `escape_cell`."""
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(records)
    text = re.sub("[\ud800-\udc7f\udd00-\udfff]", "?", stream.getvalue())  # Invalid in any encoding.
    # Excel needs the byte-order mark to read UTF-8. It trips scripts, and would garble undecoded bytes.
    needs_bom = force_bom or not (text.isascii() or _UNDECODED.search(text))
    return (codecs.BOM_UTF8 if needs_bom else b"") + text.encode("utf-8", "surrogateescape")


def write_table(
    path: AnyPath,
    columns: Sequence[str],
    rows: Iterable[Sequence[object] | Mapping[str, object]],
    overwrite: bool = False,
) -> None:
    """Write `rows`, each a sequence or a mapping by column, as CSV. None and NaN give an empty cell."""
    records = (map(row.get, columns) if isinstance(row, Mapping) else row for row in (columns, *rows))
    with write_atomically(path, overwrite) as temporary:
        temporary.write_bytes(encode_table(map(escape_cell, record) for record in records))


class UserText(str):
    """A cell that a person typed, which goes back as it came unless it could run as a formula."""


def escape_cell(value: object) -> object:
    """Return `value` as a cell that a spreadsheet will not run as a formula."""
    if isinstance(value, UserText) and (value[:1] == "'" or re.fullmatch(r"[-+\d\s.,%]*", value)):
        return value
    if isinstance(value, str | Path):
        # A file name that is not UTF-8 must not make our own cells undecodable.
        text = value if isinstance(value, UserText) else replace_undecoded(str(value))
        return f"'{text}" if _FORMULA.match(text) else text
    return None if isinstance(value, float) and math.isnan(value) else value


def is_same_cell(saved: str, written: str) -> bool:
    """Return whether a spreadsheet may have saved `written` as `saved`, as it saves 007 as 7."""
    if saved == written:
        return True
    texts = [unicodedata.normalize("NFC", unescape_cell(cell)) for cell in (saved, written)]
    if _UNDECODED.search(saved):
        texts = [re.sub(r"[^\0-\x7f]+", "?", text) for text in texts]
    number = parse_number(texts[0])
    return texts[0] == texts[1] or (number is not None and number == parse_number(texts[1]))


def unescape_cell(cell: str) -> str:
    """Return `cell` trimmed, and without the apostrophe that `escape_cell` adds."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
