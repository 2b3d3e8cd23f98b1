"""The binary layout of NIfTI headers, and the correction of what ITK would refuse or misread in them."""

import gzip
import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.image_validation import format_dimensions
from prostate_ssm.errors import InputError
from prostate_ssm.io.paths import get_stem, get_suffix
from prostate_ssm.io.read_errors import prefix_errors_with_path
from prostate_ssm.io.rounding import estimate_rounding_step, orthonormalize
from prostate_ssm.io.signatures import is_gzip, open_decompressed
from prostate_ssm.limits import MAX_VOXELS, check_limit

HEADER_SIZE = 348
_NIFTI2_HEADER_SIZE = 540
_EXTENSION_FLAG_SIZE = 4

# The format and offset of each field in NIfTI-1, then in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": ("i4", 0, "i4", 0),
    "dim": ("8i2", 40, "8i8", 16),
    "intent_code": ("i2", 68, "i4", 504),
    "datatype": ("i2", 70, "i2", 12),
    "bitpix": ("i2", 72, "i2", 14),
    "pixdim": ("8f4", 76, "8f8", 104),
    "vox_offset": ("f4", 108, "i8", 168),
    "scl_slope": ("f4", 112, "f8", 176),
    "scl_inter": ("f4", 116, "f8", 184),
    "xyzt_units": ("u1", 123, "i4", 500),
    "descrip": ("S80", 148, "S80", 240),
    "qform_code": ("i2", 252, "i4", 344),
    "sform_code": ("i2", 254, "i4", 348),
    "qform": ("6f4", 256, "6f8", 352),  # quatern_b to qoffset_z
    "sform": ("(3,4)f4", 280, "(3,4)f8", 400),
    "magic": ("S4", 344, "S4", 4),
}
_LAYOUT_1: Any = {name: field[:2] for name, field in _FIELDS.items()}
_LAYOUT_2: Any = {name: field[2:] for name, field in _FIELDS.items()}
_NIFTI1, _NIFTI2 = np.dtype(_LAYOUT_1), np.dtype(_LAYOUT_2)


def view_header(content: bytes | bytearray) -> Any:
    """Return the NIfTI-1 header at the start of `content` as a record, which writes through to it."""
    return _view_record(content, _NIFTI1, HEADER_SIZE)


def read_nifti1_header(stream: IO[bytes] | Any) -> bytes:
    """Read a header from `stream`, and return it as NIfTI-1. The rest of `stream` follows the result."""
    content = stream.read(HEADER_SIZE)
    if content[4:8] != b"n+2\0":
        return content
    content += stream.read(_NIFTI2_HEADER_SIZE - HEADER_SIZE)
    source = _view_record(content, _NIFTI2, _NIFTI2_HEADER_SIZE)
    if source["dim"].max() > np.iinfo(np.int16).max:
        raise InputError(
            "It is a NIfTI-2 file with more than 32,767 voxels along an axis, which is not a scan."
        )
    converted = bytearray(HEADER_SIZE)
    header = np.frombuffer(converted, _NIFTI1.newbyteorder(source.dtype["bitpix"].byteorder), 1)[0]
    for name in _FIELDS:
        header[name] = source[name].astype(header.dtype[name].base)
    header["sizeof_hdr"], header["magic"] = HEADER_SIZE, b"n+1"
    header["vox_offset"] = max(
        source["vox_offset"] - (_NIFTI2_HEADER_SIZE - HEADER_SIZE), HEADER_SIZE + _EXTENSION_FLAG_SIZE
    )
    return bytes(converted)


def _view_record(content: bytes | bytearray, layout: np.dtype, header_size: int) -> Any:
    """Use the byte order of `layout` if sizeof_hdr is `header_size` in it, and the opposite one if not."""
    record = np.frombuffer(content, layout, 1)[0]
    return (
        record if record["sizeof_hdr"] == header_size else np.frombuffer(content, layout.newbyteorder(), 1)[0]
    )


_SCANNER_XFORM_CODE = 1
_MAX_REGISTRATION_SCALE = 1.25
_UNSUPPORTED_DATATYPES = {1: "1-bit", 1536: "128-bit float", 2048: "256-bit complex"}


@contextmanager
def prepare_nifti_for_itk(path: Path) -> Iterator[tuple[Path, bytes]]:
    """Yield `path` or a corrected NIfTI-1 copy for ITK to read, and the header whose geometry masks get.

    ITK goes by the suffix, and takes the voxels of a.nii.gz from a.nii if that lies beside it.
    """
    is_compressed = is_gzip(path)
    with open_decompressed(path) as stream:
        with prefix_errors_with_path(path):
            stored = read_nifti1_header(stream)
        is_nifti2 = stream.tell() > len(stored)
        header = _orthogonalize_sform(path, stored)
        # With a rounded sform and no qform, ITK would refuse the mask too.
        mask_header = stored if view_header(stored)["qform_code"] > 0 else header
        has_uncompressed_sibling = is_compressed and path.with_name(f"{get_stem(path)}.nii").exists()
        has_exact_suffix = path.name.endswith(".nii.gz" if is_compressed else ".nii")
        if header == stored and has_exact_suffix and not has_uncompressed_sibling and not is_nifti2:
            yield path, mask_header
            return
        with tempfile.TemporaryDirectory() as directory:
            with (copy := Path(directory, "image.nii")).open("wb") as corrected:
                corrected.write(header)
                shutil.copyfileobj(stream, corrected)
            yield copy, mask_header


def _orthogonalize_sform(path: Path, stored: bytes) -> bytes:
    """Return the header `stored` without the rounding errors in its sform, which ITK rejects as shear."""
    content = bytearray(stored)
    header = view_header(content)
    if header["sizeof_hdr"] != HEADER_SIZE or header["dim"][0] < 3:
        return stored
    if datatype := _UNSUPPORTED_DATATYPES.get(int(header["datatype"])):
        raise InputError(f"{path} has the NIfTI datatype {datatype}: save it as 32-bit float or as integers.")
    check_limit(str(path), math.prod(header["dim"][1:4].tolist()), MAX_VOXELS, "voxels")
    if header["sform_code"] <= 0:
        return stored
    affine, stated = header["sform"][:, :3].astype(float), np.abs(header["pixdim"][1:4])
    lengths, rounding = np.linalg.norm(affine, axis=0), estimate_rounding_step(affine)
    # Programs differ in which of the two they trust, so either choice would be wrong in some.
    if not np.allclose(lengths, stated, rtol=2e-3, atol=max(rounding, estimate_rounding_step(stated) / 2)):
        # An sform into another space may be an affine registration. pixdim then belongs to the qform.
        is_registered = header["qform_code"] > 0 and header["sform_code"] > _SCANNER_XFORM_CODE
        if is_registered and (np.abs(np.log(lengths / stated)) < np.log(_MAX_REGISTRATION_SCALE)).all():
            return stored
        raise InputError(
            f"{path} contradicts itself: its spacing (pixdim) is {format_dimensions(stated)}, but its "
            "affine (sform) gives "
            f"{format_dimensions(lengths)}. Correct the header, or convert the scan again."
        )
    spacing = stated if np.allclose(lengths, stated, rtol=1e-5, atol=rounding) else lengths
    square = orthonormalize(affine * lengths) * spacing  # Rounding turns the longest step least.
    error = np.abs(square - affine).max(axis=0)
    is_exact = (error < 1e-5 * spacing).all() and np.allclose(spacing, stated, rtol=1e-5)
    if is_exact or (error > 1.5 * rounding + 2e-3 * spacing).any():
        return stored
    header["sform"][:, :3], header["pixdim"][1:4] = square, spacing
    return bytes(content)


def check_nifti_data(path: Path, image: sitk.Image) -> None:
    """Raise `EOFError` if the file `path` is truncated.

    ITK would fill it with zeros and ignore gzip's checksum.
    """
    sizes = [int(image.GetMetaData(f"dim[{axis}]")) for axis in range(8)]
    start = int(float(image.GetMetaData("vox_offset")))
    needed = start + math.prod(sizes[1 : sizes[0] + 1]) * int(image.GetMetaData("bitpix")) // 8
    length = path.stat().st_size
    if get_suffix(path) == ".nii.gz":
        with gzip.open(path) as unpacked, path.open("rb") as packed:
            # Voxels are mostly read as stored, and then the checksum holds without unpacking them again.
            checksum = zlib.crc32(sitk.GetArrayViewFromImage(image).data, zlib.crc32(unpacked.read(start)))
            packed.seek(-8, os.SEEK_END)
            if checksum == int.from_bytes(packed.read(4), "little"):
                return
            length = unpacked.seek(needed) + len(unpacked.read(1 << 20))
    if length < needed:
        raise EOFError
