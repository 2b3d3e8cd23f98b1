"""Numeric DICOM attributes, whichever VR they are stored with, and errors that name an attribute."""

from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from prostate_ssm.errors import InputError


class AttributeSource(Protocol):
    """A dataset, or one frame of it."""

    def get(self, keyword: str, /) -> Any: ...


class InvalidAttributeError(InputError):
    """An attribute is missing or unusable. The message never quotes its value, which may be free text."""

    def __init__(self, keyword: str, problem: str = "is missing or empty") -> None:
        super().__init__(keyword, problem)
        self.keyword, self.problem = keyword, problem

    def format_message(self, option_template: str = "", include_choices: bool = True) -> str:
        return f"{self.context}{format_attribute(self.keyword)} {self.problem}."


def format_attribute(keyword: str) -> str:
    """Return `keyword` with its tag, as in "PixelSpacing (0028,0030)"."""
    tag = Tag(keyword)
    return f"{keyword} ({tag.group:04X},{tag.element:04X})"


def parse_numbers(value: Any) -> np.ndarray:
    """Return the values of an element as a float array, which is empty for None or an empty element.

    `value` is bytes if the VR is UN (PS3.5 6.2.2), and a string if it is a text VR. A decimal string has
    no thousands separator, so a comma in it is a decimal comma.
    """
    if isinstance(value, bytes):
        value = value.decode("ascii")
    if isinstance(value, str):
        value = value.split("\\") if value.strip("\0 ") else None
    if value is None:
        return np.empty(0)
    values = value if isinstance(value, list | MultiValue) else [value]
    return np.array(
        [value.strip("\0 ").replace(",", ".") if isinstance(value, str) else value for value in values], float
    )


def get_numbers(source: AttributeSource, keyword: str) -> np.ndarray:
    """Return the finite values of the attribute `keyword`, or an empty array if it is absent or empty."""
    with suppress(ValueError, TypeError, OverflowError):
        if np.isfinite(values := parse_numbers(source.get(keyword))).all():
            return values
    raise InvalidAttributeError(keyword, "is not numeric")


def get_number(source: AttributeSource, keyword: str, default: float | None = None) -> float:
    """Return the one value of the attribute `keyword`. Without a `default`, the attribute is required."""
    values = get_numbers(source, keyword)
    if values.size > 1:
        raise InvalidAttributeError(keyword, "holds several numbers, and one is expected")
    if values.size:
        return float(values[0])
    if default is None:
        raise InvalidAttributeError(keyword)
    return default


def get_optional_number(source: AttributeSource, keyword: str) -> float:
    """Return the one value of an attribute that no result depends on, or 0 if it is absent or invalid."""
    values = get_optional_numbers(source, keyword)
    return float(values[0]) if values.size == 1 else 0.0


def get_optional_numbers(source: AttributeSource, keyword: str) -> np.ndarray:
    """Return the values of an attribute that no result depends on, or none if it is invalid."""
    with suppress(InvalidAttributeError):
        return get_numbers(source, keyword)
    return np.empty(0)


def get_required(source: AttributeSource, keyword: str) -> Any:
    """Return the value of the attribute `keyword`, or raise `InvalidAttributeError` if it has none."""
    if not (value := source.get(keyword)):
        raise InvalidAttributeError(keyword)
    return value
