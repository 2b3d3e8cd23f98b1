"""Detection of DICOM files, and reading and encoding of their headers."""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pydicom
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement

from prostate_ssm.io.dicom.attributes import get_number
from prostate_ssm.io.paths import get_stem, get_suffix
from prostate_ssm.io.read_errors import prefix_errors_with_path, translate_read_errors
from prostate_ssm.limits import MAX_VOXELS, check_limit

_UNDEFINED_LENGTH = 0xFFFFFFFF


def is_dicom(path: Path) -> bool:
    """Return whether `path` is DICOM, by its suffix, its DICM prefix or, in older files, its first
    element.
    """
    if not path.is_file():
        return False
    if get_suffix(path) in (".dcm", ".ima"):
        return True
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (
        len(start) == 132 and start[:2] in (b"\2\0", b"\x08\0") and not start[3]
    )


def resolve_dicomdir(path: Path) -> Path:
    """Return the directory of `path` if it is a DICOMDIR file, and otherwise `path`."""
    return path.parent if get_stem(path).upper() == "DICOMDIR" and path.is_file() else path


def translate_dicom_errors(path: Path, kind: str = "DICOM") -> AbstractContextManager[None]:
    # A damaged element comes out as None, as text or as a list, where a number should be.
    return translate_read_errors(path, kind, (TypeError,))


def read_header(path: Path) -> pydicom.Dataset:
    """Return the dataset in `path` with its pixels deferred. Call it within `translate_dicom_errors`."""
    header = pydicom.dcmread(path, force=True, defer_size=4096)
    _resolve_unknown_sequences(header)
    return header


def _resolve_unknown_sequences(header: pydicom.Dataset) -> None:
    """Parse UN sequences as implicit VR (PS3.5 6.2.2). pydicom leaves those over 64 KiB as bytes."""
    for tag, element in list(header.items()):
        if element.VR == "UN" and dictionary_has_tag(tag) and dictionary_VR(tag) == "SQ":
            content = header[tag].value
            if isinstance(element, RawDataElement) and isinstance(content, bytes):
                header[tag] = element._replace(
                    VR="SQ", value=content, is_implicit_VR=True, is_little_endian=True
                )


def encode_dataset(dataset: pydicom.Dataset) -> bytes:
    """Return `dataset` as a DICOM file, in the transfer syntax of its `file_meta`."""
    content = io.BytesIO()
    if pydicom.__version__ < "3":  # Slicer 5.10 bundles 2.4.
        syntax = dataset.file_meta.TransferSyntaxUID
        dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax.is_implicit_VR
        pydicom.dcmwrite(content, dataset, write_like_original=False)
    else:
        dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def get_frame_count(header: pydicom.Dataset) -> int:
    """Return NumberOfFrames, which a single-frame image may omit or give as 0."""
    return int(get_number(header, "NumberOfFrames", 1)) or 1


def get_first_item(holders: Sequence[pydicom.Dataset], sequence: str) -> pydicom.Dataset:
    """Return the first item of `sequence` in the first of `holders` that has one, or an empty dataset."""
    return next((holder.get(sequence)[0] for holder in holders if holder.get(sequence)), pydicom.Dataset())


def is_element_complete(path: Path, header: pydicom.Dataset, keyword: str) -> bool:
    """Return whether the file `path` holds all of the element `keyword`. pydicom accepts a truncated one."""
    element = _get_raw_element(header, keyword)
    if not isinstance(element, RawDataElement) or element.length == _UNDEFINED_LENGTH:
        return element is not None
    is_deflated = header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian
    return is_deflated or element.value_tell + element.length <= path.stat().st_size


def _get_raw_element(header: pydicom.Dataset, keyword: str) -> Any:
    """Return the element `keyword`, or None, without reading its value from the disk."""
    return dict(header.items()).get(pydicom.tag.Tag(keyword))


def has_all_pixels(path: Path, header: pydicom.Dataset) -> bool:
    """Return whether the Pixel Data in `path` is complete. The decoder would fill a missing part with
    zeros.
    """
    if not is_element_complete(path, header, "PixelData"):
        return False
    with prefix_errors_with_path(path):
        rows, columns, bit_count = (
            int(get_number(header, key)) for key in ("Rows", "Columns", "BitsAllocated")
        )
        voxels = rows * columns * get_frame_count(header)
    check_limit(str(path), voxels, MAX_VOXELS, "voxels")
    pixels = _get_raw_element(header, "PixelData")
    return pixels.length == _UNDEFINED_LENGTH or pixels.length >= voxels * bit_count // 8
