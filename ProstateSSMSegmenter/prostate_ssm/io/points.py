"""Slicer's point files: .mrk.json, .fcsv and the control point table as .csv."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from prostate_ssm.core.numbers import parse_number
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.paths import POINT_SUFFIXES, AnyPath, get_suffix, reject_container_file, require_file
from prostate_ssm.io.read_errors import JSON_ERRORS, translate_read_errors
from prostate_ssm.io.tables import (
    DELIMITERS,
    is_total,
    normalize_column_name,
    read_text,
    replace_undecoded,
    split_lines,
)
from prostate_ssm.limits import MAX_POINTS, MAX_TEXT_BYTES, check_limit

TO_LPS = {"LPS": np.array([1.0, 1.0, 1.0]), "RAS": np.array([-1.0, -1.0, 1.0])}
MAX_COORDINATE_MM = 10_000
"""No scanner's coordinates reach this far."""

# Slicer looks at the end of this address for the version, and never opens it.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_HEADER_LINES = 100
_MM_PER_UNIT = {"mm": 1.0, "um": 0.001}
_FCSV_COLUMNS = ["id", "x", "y", "z", "ow", "ox", "oy", "oz", "vis", "sel", "lock", "label", "desc", "node"]
_SLICER_3_COLUMNS = ["label", "x", "y", "z", "sel", "vis"]
_FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}
_FCSV_UNPLACED = (0, 1, 3)

Point = tuple[str, np.ndarray]


def read_points(path: AnyPath) -> PointSet:
    """Read the placed points of a point file. One without a label gets its number.

    Parameters
    ----------
    path
        A .mrk.json or .fcsv file, or Slicer's control point table as .csv or .tsv.

    Returns
    -------
    PointSet
        The points in LPS, whatever the coordinate system of the file.

    Raises
    ------
    InputError
        If the file cannot be read, or has no placed point.
    """
    path = require_file(path)
    if get_suffix(path) not in POINT_SUFFIXES:
        if get_suffix(path) != ".txt":
            reject_container_file(path)
        raise InputError(f"{path} is not a point file: save the points from Slicer as .mrk.json or .fcsv.")
    check_limit(str(path), path.stat().st_size, MAX_TEXT_BYTES, "bytes")
    reader, errors = (
        (_iter_json_points, JSON_ERRORS) if get_suffix(path).endswith(".json") else (_iter_table_points, ())
    )
    with translate_read_errors(path, "a point file", errors):
        points = list(islice(reader(path), MAX_POINTS + 1))
    if len(points) > MAX_POINTS:
        raise InputError(f"{path} is too large: the limit is {MAX_POINTS:,} points.")
    if not points:
        raise InputError(f"{path} has no placed points.")
    for label, position in points:
        if not (np.abs(position) < MAX_COORDINATE_MM).all():
            raise InputError(
                f"{path}: point {label!r} at {position.tolist()} cannot be in millimetres. "
                "A spreadsheet may have dropped its decimal points."
            )
    return PointSet(np.array([position for _, position in points]), [label for label, _ in points])


def write_points(
    path: AnyPath, points: PointSet, overwrite: bool = False, inputs: Iterable[AnyPath | None] = ()
) -> None:
    """Write points as a Slicer point list.

    Parameters
    ----------
    path
        A .mrk.json file.
    points
        The points and their labels.
    overwrite
        Whether to replace an existing file.
    inputs
        Files that are never replaced.

    Raises
    ------
    InputError
        If the path cannot be written.
    """
    if not get_suffix(path).endswith(".json"):
        raise InputError(f"{path} must end in .mrk.json.")
    control_points = [
        {"id": str(number), "label": label, "position": position, "positionStatus": "defined"}
        for number, (label, position) in enumerate(
            zip(points.labels, points.positions.tolist(), strict=True), 1
        )
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm"}
    document = {"@schema": _SCHEMA, "markups": [markup | {"controlPoints": control_points}]}
    with write_atomically(path, overwrite, inputs) as temporary:
        temporary.write_text(json.dumps(document, indent=1), encoding="utf-8")


def _get_lps_signs(path: Path, system: str) -> np.ndarray:
    if system.strip().upper() not in TO_LPS:
        raise InputError(f"{path} has the coordinate system {system!r}, where RAS or LPS is needed.")
    return TO_LPS[system.strip().upper()]


def _iter_json_points(path: Path) -> Iterator[Point]:
    try:
        markups = json.loads(path.read_bytes())["markups"]
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: it is truncated or not valid JSON.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.") from error
    outlines = [markup for markup in markups if markup.get("type") not in ("ROI", "Plane")]
    if markups and not outlines:
        raise InputError(f"{path} holds a region of interest or a plane, not points on the gland.")
    for markup in outlines:
        units = markup.get("coordinateUnits") or "mm"
        unit = units if isinstance(units, str) else units[0]
        if unit not in _MM_PER_UNIT:
            raise InputError(f"{path} has coordinates in {unit!r}, where millimetres are needed.")
        scale = _get_lps_signs(path, markup.get("coordinateSystem", "LPS")) * _MM_PER_UNIT[unit]
        for number, point in enumerate(markup.get("controlPoints") or (), 1):
            status = (point.get("positionStatus") or "defined").strip().casefold()
            if status in ("undefined", "preview", "missing") or not point.get("position"):
                continue
            label = str(point.get("label") or f"point {number}").strip()
            position = [parse_number(str(value)) for value in point["position"]]
            if len(position) != 3 or None in position or isinstance(point["position"], str):
                raise InputError(f"{path}: the position of point {label!r} is not three numbers.")
            yield label, np.array(position) * scale


def _iter_table_points(path: Path) -> Iterator[Point]:
    # Slicer leaves a carriage return inside each row when it saves a file that came from Windows.
    text = re.sub(r"\r(?=,\d,\d\s*$)", "", replace_undecoded(read_text(path)), flags=re.MULTILINE)
    top = re.split(r"\r\n?|\n", text, maxsplit=_HEADER_LINES)[:_HEADER_LINES]
    columns, system, header_line = _parse_table_layout(path, "\n".join(top))
    # A spreadsheet may leave the comment that names the columns as it was, and change the rows' delimiter.
    rows = "".join(top[header_line:])
    delimiter = next((mark for mark in "\t;" if rows.count(mark) > rows.count(",") / 2), ",")
    to_lps = _get_lps_signs(path, system)
    max_cell_count = 0
    for number, (line, cells) in enumerate(_iter_data_lines(path, text, delimiter, header_line), 1):
        row = dict(zip(columns, cells, strict=False))
        max_cell_count = max(max_cell_count, len(cells))
        # A row that ends at z, below longer ones, may have been cut off in the middle of that number.
        if len(cells) < max(columns.index("z") + 1, min(max_cell_count, columns.index("z") + 3)):
            raise InputError(f"{path}, line {line}: it has too few cells. Is the file truncated?")
        coordinates = [row.get(axis, "") for axis in "xyz"]
        if _is_unplaced(row) or not any(coordinates):
            continue
        position = [parse_number(cell) for cell in coordinates]
        if None in position:
            raise InputError(f"{path}, line {line}: the position {coordinates} is not three numbers.")
        if delimiter == "," and _is_split_at_decimal_commas(cells, columns):
            raise InputError(f"{path}, line {line}: the cells are out of place. Are there decimal commas?")
        yield row.get("label") or f"point {number}", np.array(position) * to_lps


def _is_unplaced(row: dict[str, str]) -> bool:
    defined = row.get("defined", "").casefold().replace("false", "0")
    return parse_number(row.get("status", "")) in _FCSV_UNPLACED or parse_number(defined) == 0


def _is_split_at_decimal_commas(cells: list[str], columns: list[str]) -> bool:
    """Return whether the row `cells` has extra integer cells, as when decimal commas were read as
    delimiters.
    """
    is_whole = all(re.fullmatch(r"-?\d+", cells[columns.index(axis)]) for axis in "xyz")
    if columns[-1] != "status":
        return is_whole and any(cells[len(columns) :])
    # Slicer's rows have 14 cells, or 16 with the point's status in the fifteenth.
    is_one_too_long = len(cells) == 15 and not cells[14].isdigit() and cells[11] in ("0", "1")
    return is_whole and (is_one_too_long or any(cells[16:]))


def _iter_data_lines(
    path: Path, text: str, delimiter: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    for line, cells in split_lines(path, text, delimiter):
        is_comment = cells[0].startswith("#") and all(parse_number(cell) is None for cell in cells[1:4])
        if line > header_line and not is_comment and not is_total(cells):
            yield line, cells


def _parse_table_layout(path: Path, top: str) -> tuple[list[str], str, int]:
    """Return the columns, the coordinate system and the header's line number, from the file's first lines
    `top`.
    """
    for delimiter in DELIMITERS:
        for line, cells in split_lines(path, top, delimiter):
            columns = [normalize_column_name(cell).removeprefix("columns_") for cell in cells]
            for system in TO_LPS:
                renamed = dict(zip(system.lower(), "xyz", strict=True))
                if set(renamed) <= set(columns):
                    return [renamed.get(column, column) for column in columns], system, line
            if set("xyz") <= set(columns):
                if columns[:13] == _FCSV_COLUMNS[:13] and not any(columns[14:15]):
                    # Slicer writes whether a point is placed in a column that its header does not name.
                    columns = [*_FCSV_COLUMNS, "status"]
                return columns, _get_coordinate_system(path, top, columns), line
    if get_suffix(path) == ".fcsv" and "markups fiducial file" in top.casefold():
        return [*_FCSV_COLUMNS, "status"], _get_coordinate_system(path, top, _FCSV_COLUMNS), 0
    raise InputError(f"{path} is not a point file: no line names the columns x, y, z or r, a, s or l, p, s.")


def _get_coordinate_system(path: Path, header: str, columns: list[str]) -> str:
    if stated := re.search(r"#\s*CoordinateSystem\s*=\s*(\w+)", header, re.IGNORECASE):
        return _FCSV_SYSTEMS.get(stated[1], stated[1])
    if columns[:6] == _SLICER_3_COLUMNS:
        return "RAS"
    raise InputError(
        f"{path} does not say whether it is RAS or LPS: add a first line such as '# CoordinateSystem = LPS'."
    )
