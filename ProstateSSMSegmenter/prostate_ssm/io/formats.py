"""Which format a result's file name asks for."""

import re
from pathlib import Path

from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import SURFACE_SUFFIXES, AnyPath, get_stem, get_suffix

SEG, RTSTRUCT, PDF = "seg", "rtstruct", "pdf"
DICOM_FORMATS = (SEG, RTSTRUCT)
RESULT_SUFFIXES = (".seg.nrrd", ".nrrd", ".nii.gz", ".nii", ".mha", *SURFACE_SUFFIXES, ".dcm")
SUFFIX_BY_FORMAT = {**{suffix[1:]: suffix for suffix in RESULT_SUFFIXES[:-1]}, SEG: ".dcm", RTSTRUCT: ".dcm"}
"""By format."""

_NAME_PATTERN_BY_FORMAT = {
    RTSTRUCT: r"rt[ _-]?struct(ure)?s?|rtss|structure[ _-]?set",
    SEG: r"\.seg$",
    **{name: rf"\.{re.escape(name)}$" for name in (PDF, *SUFFIX_BY_FORMAT) if name not in DICOM_FORMATS},
}
# As planning systems name structure sets. It could be someone's initials, so a stated format outranks it.
_RTSTRUCT_NAME_HINT = re.compile(r"(?!.*(?<![a-z])seg)(.*[^a-z])?rs(?![a-z])", re.IGNORECASE)


def parse_format_name(text: str) -> str:
    name = text.lower().lstrip(".")
    name = SEG if name == "dcm" else name
    if name not in SUFFIX_BY_FORMAT:
        raise InputError(f"Unknown format {text!r}: choose one of {', '.join(SUFFIX_BY_FORMAT)}.")
    return name


def resolve_format(path: AnyPath, stated: str | None = None) -> str:
    """Return the format for `path`, from its name and `stated`. Raise `InputError` if the two disagree."""
    if get_suffix(path) not in RESULT_SUFFIXES:
        raise InputError(f"{path} has no known ending: use one of {', '.join(RESULT_SUFFIXES)}.")
    stated = stated and parse_format_name(stated)
    named_format = find_format_in_name(path) if get_suffix(path) == ".dcm" else get_suffix(path)[1:]
    found = named_format or stated or (RTSTRUCT if _RTSTRUCT_NAME_HINT.match(Path(path).name) else SEG)
    if stated and found != stated:
        raise InputError(
            f"The name {Path(path).name} asks for {found}, and the format for {stated}: change one."
        )
    if SUFFIX_BY_FORMAT.get(found) != get_suffix(path):
        raise InputError(f"{Path(path).name} names {found}, but ends in {get_suffix(path)}: change the name.")
    return found


def find_format_in_name(path: AnyPath) -> str:
    """Return the format that the stem of the .dcm file `path` names, or ""."""
    return next(
        (kind for kind, words in _NAME_PATTERN_BY_FORMAT.items() if re.search(words, get_stem(path).lower())),
        "",
    )


def get_sidecar_path(path: Path, structure_name: str) -> Path:
    """Return the file for another structure, where the format of `path` holds only one."""
    return path.with_name(f"{get_stem(path)}_{sanitize_name(structure_name)}{get_suffix(path)}")


def sanitize_name(name: str) -> str:
    return re.sub(r"[^\w+-]+", "-", name)
