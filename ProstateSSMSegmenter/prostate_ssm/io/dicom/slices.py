"""The frames of a scan's files, with what their headers say and their pixels."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.multival import MultiValue

from prostate_ssm.core.acquisition import ACQUISITION_TAGS
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.attributes import get_number, get_optional_number
from prostate_ssm.io.dicom.files import read_header, translate_dicom_errors
from prostate_ssm.io.dicom.frames import PlaneGeometry, iter_frames
from prostate_ssm.io.dicom.pixels import decode_frames
from prostate_ssm.io.read_errors import prefix_errors_with_path


@dataclass(frozen=True, eq=False)
class Slice(PlaneGeometry):
    """One frame of one file."""

    path: Path
    frame: int
    instance_order: tuple[float, float]
    """InstanceNumber, then ConcatenationFrameOffsetNumber: the files of a concatenation share the first."""
    shape: tuple[int, int, int]
    """Rows, columns and colour channels."""
    tags: dict[str, str]
    subject: Subject
    problem: str = ""
    """Why it has no position, if more is known than that."""

    @property
    def is_localizer(self) -> bool:
        return bool(
            re.search("LOCALIZER|SCOUT|SCREEN ?SAVE|PROJECTION IMAGE", self.tags["ImageType"].upper())
        )


def iter_slices(path: Path, header: pydicom.Dataset) -> Iterator[Slice]:
    """Yield a `Slice` for each frame of the file, with a `problem` if its geometry is invalid."""
    subject = Subject.from_headers(header.get)
    rows, columns = (int(get_number(header, keyword)) for keyword in ("Rows", "Columns"))
    shape = (rows, columns, int(get_number(header, "SamplesPerPixel", 1)) or 1)
    instance_order = (
        get_optional_number(header, "InstanceNumber"),
        get_optional_number(header, "ConcatenationFrameOffsetNumber"),
    )
    for frame in iter_frames(header, str(path)):
        tags = {keyword: _format_value(frame.get(keyword)) for keyword in ACQUISITION_TAGS}
        tags["EchoTime"] = _format_value(frame.get("EffectiveEchoTime")) or tags["EchoTime"]
        tags["SeriesDescription"] = _redact_patient_details(tags["SeriesDescription"], header)
        try:
            geometry, problem = frame.compute_geometry(), ""
        except InputError as error:  # It matters only if this series is the one chosen.
            geometry, problem = PlaneGeometry(*np.empty((3, 0))), str(error)
        where = geometry.position, geometry.orientation, geometry.pixel_spacing
        yield Slice(*where, path, frame.number, instance_order, shape, tags, subject, problem)


def iter_slice_pixels(slices: Sequence[Slice]) -> Iterator[np.ndarray]:
    """Yield the intensities of each of `slices`. Adjacent slices of one file are decoded together."""
    for path, same_file in groupby(slices, key=lambda image_slice: image_slice.path):
        with translate_dicom_errors(path), prefix_errors_with_path(path):
            planes = decode_frames(read_header(path), [image_slice.frame for image_slice in same_file])
        yield from planes


def compute_pixel_digests(slices: Sequence[Slice]) -> dict[Slice, bytes]:
    """Return a hash of each slice's intensities, which is independent of how they are stored."""
    slices = sorted(slices, key=lambda image_slice: image_slice.path)
    digests = (
        hashlib.sha256(plane.astype(np.float32).tobytes()).digest() for plane in iter_slice_pixels(slices)
    )
    return dict(zip(slices, digests, strict=True))


def _format_value(value: Any) -> str:
    """Return a DICOM attribute's `value` as printable text, with multiple values joined by backslashes."""
    parts = value if isinstance(value, MultiValue) else [] if value is None else [value]
    return "".join(filter(str.isprintable, "\\".join(map(str, parts))))


def _redact_patient_details(description: str, header: pydicom.Dataset) -> str:
    """Return `description` without the patient's name, ID and birth date, since messages show it."""
    details = " ".join(
        str(header.get(keyword) or "") for keyword in ("PatientName", "PatientID", "PatientBirthDate")
    )
    for word in re.findall(r"[^\W_]{3,}", details):
        description = re.sub(rf"(?<![^\W_]){word}(?![^\W_])", "*", description, flags=re.IGNORECASE)
    return description
