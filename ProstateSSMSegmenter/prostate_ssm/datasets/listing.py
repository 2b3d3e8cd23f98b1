"""Finding scans and their masks, from a list or a directory."""

import re
from collections import Counter
from pathlib import Path

from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.datasets.layouts import get_label_tag, remove_layout_parts, select_training_files
from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import (
    SURFACE_SUFFIXES,
    VOLUME_SUFFIXES,
    AnyPath,
    get_stem,
    get_suffix,
    list_files_recursively,
    require_path,
)
from prostate_ssm.io.tables import Row, read_table

_MASK_WORDS = r"masks?|segs?|segmentations?|labels?(tr|ts)?|labelmaps?|gt|contours?"
_ANSWERS = {"yes": True, "no": False, "": None}
_SCAN_WORDS = r"t2w?|images?(tr|ts)?|img|scans?|mri?|t?rus|us|volumes?"


def read_cases(source: AnyPath) -> list[LabelledCase]:
    """List labelled cases for training or evaluation. No image is read.

    Parameters
    ----------
    source
        A CSV list with the columns mask and image; or a directory, with a cases.csv or with files paired by
        name.

    Returns
    -------
    list of LabelledCase
        The cases, in the order of the list.

    Raises
    ------
    InputError
        If there are none, or a row is invalid. The message names its line.
    """
    source = require_path(source)
    if (source / "cases.csv").is_file():
        source = source / "cases.csv"
    cases = _find_cases_in_directory(source) if source.is_dir() else _read_case_list(source)
    if not cases:
        raise InputError(f"{source} has no cases. Each needs a mask, as in 01_t2.nii.gz with 01_mask.nii.gz.")
    return cases


def is_named_as_mask(relative: Path) -> bool:
    """Return whether the name of the file `relative`, or of its directory, marks it as a contour."""
    return (
        get_suffix(relative) in (".seg.nrrd", *SURFACE_SUFFIXES)
        or any(re.fullmatch(_MASK_WORDS, word) for word in _split_words(get_stem(relative)))
        or bool(re.fullmatch(_MASK_WORDS, relative.parent.name.casefold()))
        or get_label_tag(relative) is not None
    )


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _read_case_list(path: Path) -> list[LabelledCase]:
    """Return the cases of a CSV list. Raise if a name, mask or image occurs twice."""
    rows = read_table(
        path,
        ["mask"],
        ["case", "image", "site", "slice_spacing", "segment", "patient", "zones", "series", "volume"],
    )
    sites: dict[str, str] = {}
    cases = [_parse_case_row(row, sites.setdefault(row["site"].casefold(), row["site"])) for row in rows]
    # The same case twice would be tested on by a model that had learned from it.
    lines: dict[object, int] = {}
    for row, case in zip(rows, cases, strict=True):
        keys = {
            "case": case.name,
            "mask": (case.mask_path.resolve(), case.segment),
            "image": case.image_path and case.image_path.resolve(),
        }
        for column, key in keys.items():
            if key and lines.setdefault(key, row.line) != row.line:
                raise row.create_error(
                    f"the {column} {row[column] or case.name!r} is already on line {lines[key]}."
                )
    return cases


def _parse_case_row(row: Row, site: str) -> LabelledCase:
    mask, image = row.resolve_path("mask"), row.resolve_path("image")
    if mask is None:
        raise row.create_error("it names no mask.")
    for path in (mask, image):
        try:
            if path is not None:
                require_path(path)
        except InputError as error:
            raise row.create_error(str(error)) from error
    spacing = row["slice_spacing"].casefold()
    if spacing not in ("", "known", "assumed") and row.parse_number("slice_spacing") is None:
        raise row.create_error("slice_spacing must be known or assumed.")
    if row["zones"].casefold() not in _ANSWERS:
        raise row.create_error("zones must be yes or no.")
    name, zones = row["case"] or row["image"] or row["mask"], _ANSWERS[row["zones"].casefold()]
    segment, patient = row["segment"] or None, row["patient"].casefold()
    return LabelledCase(
        name,
        mask,
        image,
        site,
        spacing != "assumed",
        segment,
        patient,
        zones,
        int(row.parse_number("volume") or 0) or None,
        row["series"] or None,
    )


def _find_cases_in_directory(directory: Path) -> list[LabelledCase]:
    """Pair each mask under `directory` with its scan by file name. Raise if that is ambiguous."""
    files = [
        path.relative_to(directory)
        for path in list_files_recursively(directory)
        if get_suffix(path) in (*VOLUME_SUFFIXES, *SURFACE_SUFFIXES)
    ]
    files = select_training_files(directory, files)
    masks = [path for path in files if is_named_as_mask(path)]
    scans: dict[str, list[Path]] = {}
    for path in sorted(set(files) - set(masks)):
        scans.setdefault(_derive_case_name(directory, path).casefold(), []).append(path)
    masks_per_case = Counter(_derive_case_name(directory, mask).casefold() for mask in masks)
    has_spare_scans = bool(scans.keys() - masks_per_case.keys())
    cases = []
    for mask in masks:
        name = _derive_case_name(directory, mask)
        found = scans.get(name.casefold(), [])
        # Beside a scan without a mask, a mask without a scan is more likely misnamed than meant for shape.
        is_orphan = not found and has_spare_scans
        if len(found) > 1 or masks_per_case[name.casefold()] > 1 or is_orphan:
            raise InputError(
                f"It is not clear which scan goes with {directory / mask}. "
                "List the cases in a CSV file with the columns case, image and mask."
            )
        cases.append(LabelledCase(name, directory / mask, directory / found[0] if found else None))
    return cases


def _derive_case_name(directory: Path, relative: Path) -> str:
    """Return the path `relative` without the words that distinguish a scan from its mask."""
    relative = remove_layout_parts(directory, relative)
    role = re.compile(rf"(?<![^\W_])({_MASK_WORDS}|{_SCAN_WORDS})(?![^\W_])[\W_]?", re.IGNORECASE)
    parts = [role.sub("", part).strip("_-. ") for part in (*relative.parent.parts, get_stem(relative))]
    return "/".join(filter(None, parts)) or "case"
