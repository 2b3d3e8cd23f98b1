"""Choosing a SpecificCharacterSet under which copied bytes keep their meaning and our own text fits."""

import re
import unicodedata
from collections.abc import Sequence

import pydicom
from pydicom.charset import (
    STAND_ALONE_ENCODINGS,
    convert_encodings,
    decode_bytes,
    default_encoding,
    encode_string,
    python_encoding,
)
from pydicom.dataelem import DataElement
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, TEXT_VR_DELIMS

from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.attributes import format_attribute

_CODE_EXTENSIONS = tuple(
    f"ISO 2022 IR {number}" for number in (100, 101, 109, 110, 148, 144, 126, 127, 138, 166, 87, 149, 159)
)
_STRUCTURE_NAME_KEYWORDS = ("SegmentLabel", "ROIName")
# pydicom writes Latin-1 where the standard's default repertoire is ASCII.
_NON_ASCII_IN_DEFAULT_REPERTOIRE = re.compile(rb"(^|\x1b\(B)[^\x1b]*[\x80-\xff]")


def get_text_elements(dataset: pydicom.Dataset) -> list[DataElement]:
    """Return the non-empty elements of `dataset`, at any depth, that SpecificCharacterSet applies to."""
    return [
        element
        for element in dataset.iterall()
        if element.VR in CUSTOMIZABLE_CHARSET_VR and not element.is_empty
    ]


def set_character_set(
    dataset: pydicom.Dataset, source: pydicom.Dataset, own_elements: Sequence[DataElement]
) -> None:
    """Set SpecificCharacterSet in `dataset`, whose text is bytes from `source` except for `own_elements`.

    The source's character set is kept if it can encode `own_elements`. If none that agrees with it can, their
    text is reduced to ASCII, and a structure's name that would change raises `InputError`.
    """
    own_ids = set(map(id, own_elements))
    copied = b"".join(
        part
        for element in get_text_elements(dataset)
        if id(element) not in own_ids
        for part in _get_bytes(element)
    )
    terms = (
        [str(term) for term in _get_values(source["SpecificCharacterSet"])]
        if source.get("SpecificCharacterSet")
        else [""]
    )
    texts = [str(value) for element in own_elements for value in _get_values(element)]
    is_defined = all(term in python_encoding for term in terms)
    if copied.isascii() and b"\x1b" not in copied:  # These bytes mean the same in every character set.
        candidates = [*([terms] if is_defined else []), ["ISO_IR 100"], ["ISO_IR 192"]]
    else:
        candidates = [terms, *([_add_code_extensions(terms, texts)] if is_defined else [])]
    chosen = next(
        (candidate for candidate in candidates if all(_can_encode(text, candidate) for text in texts)), None
    )
    if chosen is None:
        chosen = terms
        for element in own_elements:
            if not _can_encode(str(element.value), terms):
                _reduce_to_ascii(element)
    if chosen != [""]:
        dataset.SpecificCharacterSet = chosen


def _get_values(element: DataElement) -> list:
    return list(element.value) if element.VM > 1 else [element.value]


def _get_bytes(element: DataElement) -> list[bytes]:
    return [getattr(value, "original_string", value) for value in _get_values(element)]


def _can_encode(text: str, terms: list[str]) -> bool:
    if text.isascii():
        return True
    encodings = convert_encodings(terms)
    try:
        encoded = encode_string(text, encodings)
    except UnicodeError:
        return False
    if _NON_ASCII_IN_DEFAULT_REPERTOIRE.search(encoded if encodings[0] == default_encoding else b""):
        return False
    return decode_bytes(encoded, encodings, TEXT_VR_DELIMS) == text


def _add_code_extensions(terms: list[str], texts: Sequence[str]) -> list[str]:
    """Return `terms` with the ISO 2022 repertoires that `texts` need. Existing bytes decode as before."""
    # Without a declared repertoire, the meaning of non-ASCII bytes is unknown, and must stay so.
    if terms in ([""], ["ISO_IR 6"]) or terms[0] in STAND_ALONE_ENCODINGS:
        return terms
    extended = [term.replace("ISO_IR", "ISO 2022 IR") for term in terms]
    for character in dict.fromkeys("".join(texts)):
        if not _can_encode(character, extended):
            extended += [term for term in _CODE_EXTENSIONS if _can_encode(character, [*extended, term])][:1]
    return extended


def _reduce_to_ascii(element: DataElement) -> None:
    if element.keyword in _STRUCTURE_NAME_KEYWORDS:
        raise InputError(
            f"The name {element.value} cannot be written in the {format_attribute('SpecificCharacterSet')} "
            "that the scan's patient details need. Rename the structure with ASCII letters."
        )
    letters = (
        character
        for character in unicodedata.normalize("NFKD", str(element.value))
        if not unicodedata.combining(character)
    )
    element.value = "".join(letters).encode("ascii", "replace").decode()
