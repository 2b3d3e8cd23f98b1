"""The tags in which a contour's metadata is stored, and their serialization as one line of text.

The tag names are in users' files and scenes, so they never change.
"""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote

from prostate_ssm.core.structure import Code, Structure

PREFIX = "ProstateSSM."
VERSION, METHOD, FLAGS, MODEL = _POSITIONAL_TAGS = tuple(
    PREFIX + name for name in ("Version", "Method", "Flags", "Model")
)
_NAMED_TAGS = tuple(
    PREFIX + name
    for name in (
        *("Seal", "Role", "Source", "Unverified", "Modality", "Reviewed", "Overruled"),
        *("Gland", "Other", "Zones", "Trust", "Landmarks", "Grid"),
    )
)
CHECKSUM, ROLE, SOURCE, UNVERIFIED, MODALITY, REVIEWED, OVERRULED = _NAMED_TAGS[:7]
GLAND, OTHER, ZONES, QUALITY, LANDMARKS, GRID = _NAMED_TAGS[7:]
GEOMETRY = PREFIX + "Geometry"
"""A checksum of a mask's grid, in a short metadata header that has no room for the grid itself."""
METADATA_TAGS = (*_POSITIONAL_TAGS, *_NAMED_TAGS)

# Slicer's own. Its DICOM SEG export reads the algorithm's, and Segment Editor sets the status.
TERMINOLOGY, COLOUR = "TerminologyEntry", "Color"
ALGORITHM_TYPE, ALGORITHM_NAME = "DICOM.SegmentAlgorithmType", "DICOM.SegmentAlgorithmName"
STATUS = "Segmentation.Status"

_HEADER_PATTERN = re.compile(r"prostate-ssm ((?:[^|\n]*\|){2}[^\n\0\"<]*)")


def escape_text(text: str) -> str:
    return quote(text, safe=" ()+,@", errors="replace")


def get_structure_name(tags: Mapping[str, str]) -> str:
    """Return the stored name of a structure that is not the gland, or "" if there is none."""
    return unquote(tags.get(OTHER, ""))


def is_painted(tags: Mapping[str, str]) -> bool:
    """Whether Segment Editor has marked a segment as worked on."""
    return tags.get(STATUS, "notstarted") != "notstarted"


def format_terminology(structure: Structure) -> str:
    codes = "~".join("^".join(code) for code in (structure.category, structure.type))
    return (
        "Segmentation category and type - 3D Slicer General Anatomy list"
        f"~{codes}~^^~Anatomic codes - DICOM master list~^^~^^"
    )


def parse_terminology(tags: Mapping[str, str]) -> tuple[Code, Code]:
    """Return the category and type codes in `tags`. Missing parts are empty strings."""
    _, category, kind, *_ = [*tags.get(TERMINOLOGY, "").split("~"), "", ""]
    first, second = ([*code.split("^"), "", ""] for code in (category, kind))
    return (first[0], first[1], first[2]), (second[0], second[1], second[2])


def format_metadata_header(tags: Mapping[str, str], max_length: int | None = None) -> str:
    """Return `tags` as one ASCII line for a file's comment field, omitting the tags that exceed
    `max_length`.
    """
    line = "prostate-ssm " + "|".join(tags[name] for name in _POSITIONAL_TAGS)
    for name in filter(tags.get, _NAMED_TAGS):
        longer = f"{line}|{name.removeprefix(PREFIX)}={tags[name]}"
        line = longer if max_length is None or len(longer) <= max_length else line
    return line[:max_length]


def format_short_header(tags: Mapping[str, str], max_length: int, tag_names: Sequence[str]) -> str:
    """Return a header for a field of about 80 characters, with the tags in `tag_names` abbreviated among the
    flags.
    """
    overruled = [entry.partition(" ")[0] for entry in tags.get(OVERRULED, "").split(";")] * (
        OVERRULED in tag_names
    )
    words = ["no-" * (flag in overruled) + flag for flag in tags[FLAGS].split(",")]
    short = {
        MODALITY: "trus" * (tags.get(MODALITY) == "trus"),
        REVIEWED: "signed" * (REVIEWED in tags),
        OTHER: ("lesion" if tags.get(ROLE) == "lesion" else "other") if OTHER in tags else "",
        GEOMETRY: f"@{tags.get(GEOMETRY, '')[:4]}",
        UNVERIFIED: "unverified" if UNVERIFIED in tags else "",
        CHECKSUM: f"#{tags.get(CHECKSUM, '')[:4]}",
    }
    words += [short.get(name, "") for name in tag_names]
    words = list(filter(None, words))
    while (
        words
        and len(
            format_metadata_header(
                {name: tags[name] for name in (VERSION, METHOD)} | {FLAGS: ",".join(words), MODEL: ""}
            )
        )
        > max_length + 1
    ):
        words.pop()
    return format_metadata_header(
        {name: tags[name] for name in _POSITIONAL_TAGS} | {FLAGS: ",".join(words)}, max_length
    )


def parse_metadata_header(text: str) -> dict[str, str]:
    """Return the tags of the longest metadata header in `text`, or an empty dictionary."""
    line = max(_HEADER_PATTERN.findall(text), key=len, default="")
    if not line:
        return {}
    values = [part.strip() for part in line.split("|")]
    tags = dict(zip(_POSITIONAL_TAGS, [*values, ""], strict=False))
    words = tags[FLAGS].split(",")
    for word in words:
        if word.startswith("#"):
            tags[CHECKSUM] = word[1:]
        elif word.startswith("@"):
            tags[GEOMETRY] = word[1:]
    if "trus" in words:
        tags[MODALITY] = "trus"
    if "other" in words:
        tags[OTHER] = "Other"
    if "lesion" in words:
        tags[OTHER], tags[ROLE] = "Lesion", "lesion"
    if "unverified" in words:
        tags[UNVERIFIED] = "1"
    if "signed" in words:
        tags[REVIEWED] = " "
    if overruled := [word.removeprefix("no-") for word in words if word.startswith("no-")]:
        tags[OVERRULED], tags[FLAGS] = ";".join(overruled), ",".join([*words, *overruled])
    named_values = (value.partition("=") for value in values[len(_POSITIONAL_TAGS) :])
    return tags | {PREFIX + name: value for name, _, value in named_values}
