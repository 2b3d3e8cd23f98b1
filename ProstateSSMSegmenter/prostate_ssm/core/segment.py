"""A label, segment or ROI as a file stores it, and how a caller selects one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError, OptionRequiredError

SegmentSelector = str | int | Sequence[str | int] | None
"""Segments by name, terminology or label value; several in a list or between commas."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A label, segment or ROI. Its voxels are computed only when they are needed."""

    label: int
    voxels: Callable[[], np.ndarray]
    """Booleans [k, j, i], on the grid that `SegmentSource.select_grid` last returned."""
    name: str = ""
    code: str = ""
    meaning: str = ""
    """The wording of the terminology code."""
    tags: Mapping[str, str] = field(default_factory=dict)
    is_outlined: bool | None = None
    """Whether it holds anything, for a format that tells without computing the voxels."""

    def __str__(self) -> str:
        return f"{self.label} {self.name!r}" if self.name else str(self.label)

    @property
    def is_empty(self) -> bool:
        return not (self.voxels().any() if self.is_outlined is None else self.is_outlined)


@dataclass(frozen=True)
class SegmentSource:
    """The segments of one file or scene node, before they have roles."""

    segments: Sequence[Segment]
    select_grid: Callable[[Sequence[Segment]], sitk.Image]
    """Returns an image whose origin, spacing and direction locate the voxels of the given segments.

    An RTSTRUCT has no grid of its own, and rasterizes these segments alone. Other formats return a constant.
    """
    subject: Subject = field(default_factory=Subject)


def create_selection_error(cause: str, segments: Sequence[Segment], remedy: str = "") -> OptionRequiredError:
    """Return the error that lists `segments` as the choices for the `segment` parameter."""
    remedy = remedy or "Select the gland, as in 1 or 1,2, or give roles, as in 1=gland,2=lesion, with"
    return OptionRequiredError(cause, remedy, "segment", [str(segment) for segment in segments])


def find_segment(segments: Sequence[Segment], key: str) -> Segment:
    """Return the one segment whose name, label, code or code meaning equals `key`."""
    matches = match_segments(segments, key)
    if len(matches) != 1:
        cause = "More than one segment matches" if matches else "No segment matches"
        raise create_selection_error(f"{cause} {key!r}.", segments, "Choose by name or number with")
    return matches[0]


def match_segments(segments: Sequence[Segment], key: str) -> list[Segment]:
    """Return the segments that match `key` in the first attribute in which any does."""
    key = key.strip().casefold()
    for attribute in ("name", "label", "code", "meaning") if key else ():
        matches = [s for s in segments if str(getattr(s, attribute)).strip().casefold() == key]
        if matches:
            return matches
    return []


def compute_union(segments: Sequence[Segment]) -> np.ndarray:
    """Return the voxels of any of `segments`, or raise `InputError` if there are none."""
    union = segments[0].voxels()
    for segment in segments[1:]:
        union = union | segment.voxels()
    if not union.any():
        raise InputError("The contour is empty: nothing is drawn in the selected segments.")
    return union
