"""Identifying a file's format from its first bytes, for messages about a file with a misleading name."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

NIFTI, NRRD, METAIMAGE, DICOM = "a NIfTI image", "a NRRD image", "a MetaImage", "a DICOM file"

_SIGNATURES = {
    NIFTI: rb".{344}n\+1\0|.{4}n\+2\0",
    "the header of a NIfTI or Analyze pair (.hdr and .img)": rb"\x5c\x01\0\0|\0\0\x01\x5c|.{4}ni2\0",
    NRRD: rb"NRRD000\d",
    METAIMAGE: rb"(ObjectType|NDims) *=",
    DICOM: rb".{128}DICM",
    "a ZIP archive": rb"PK\x03\x04",
    "a tar archive": rb".{257}ustar",
    "a PNG picture": rb"\x89PNG",
    "a JPEG picture": rb"\xff\xd8\xff",
    "a TIFF picture": rb"II\*\0|MM\0\*",
    "a PDF document": rb"%PDF-",
    "an HDF5 or MINC 2 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a MATLAB file": rb"MATLAB \d",
    "a Git LFS pointer": rb"version \S+git-lfs",
    "a web page": rb"\s*(?i:<!doctype html|<html)",
}


def is_gzip(path: Path) -> bool:
    """Return whether the file `path` is gzip-compressed, whatever its name."""
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def open_decompressed(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Open `path` for reading, through gzip if it is compressed."""
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def identify_format(path: Path) -> str | None:
    """Return the format of the file `path` as a noun phrase, or None if it has no known signature."""
    with suppress(OSError, EOFError, zlib.error), open_decompressed(path) as stream:
        start = stream.read(348)
        return next(
            (name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None
        )
    return None
