"""NIfTI, NRRD and MetaImage files, through SimpleITK, with checks for what it would misread in silence."""

import math
import os
import re
import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prostate_ssm.errors import InputError
from prostate_ssm.io.native_path import use_native_path
from prostate_ssm.io.nifti import check_nifti_data, prepare_nifti_for_itk
from prostate_ssm.io.nifti_geometry import GEOMETRY_KEY, store_nifti_geometry
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.read_errors import translate_read_errors
from prostate_ssm.io.signatures import METAIMAGE, NIFTI, NRRD, identify_format, is_gzip
from prostate_ssm.limits import MAX_VOXELS, check_limit

_NIFTI, _NRRD, _META = "NiftiImageIO", "NrrdImageIO", "MetaImageIO"
_FORMATS = {
    **dict.fromkeys((".nii", ".nii.gz"), (_NIFTI, NIFTI)),
    **dict.fromkeys((".nrrd", ".seg.nrrd", ".nhdr"), (_NRRD, NRRD)),
    **dict.fromkeys((".mha", ".mhd"), (_META, METAIMAGE)),
}

_MAX_HEADER_BYTES = 100_000
# ITK crashes on a wild number of dimensions, and never finishes inverting a matrix with huge numbers.
_INVALID_GEOMETRY = re.compile(
    rb"^[ \t]*NDims(?![ \t]*=[ \t]*[2-5]\s)"
    rb"|^(TransformMatrix|Orientation|Rotation|ElementS\w+|space directions|spacings)\W.*(\de\+?\d{3}|inf)",
    re.MULTILINE | re.IGNORECASE,
)


def read_volume_file(path: Path) -> sitk.Image:
    """Return the image in `path` as stored, with its header as metadata.

    Its size is checked before it is read.
    """
    image_io, kind = _FORMATS[get_suffix(path)]
    if (actual_kind := identify_format(path)) not in (None, kind):
        raise InputError(f"{path} is named as {kind}, but its format differs: it is {actual_kind}.")
    if actual_kind and image_io != _NIFTI and is_gzip(path):
        raise InputError(f"{path} is compressed with gzip as a whole: extract it first.")
    with translate_read_errors(path, kind), ExitStack() as stack:
        source, nifti_header = (
            stack.enter_context(prepare_nifti_for_itk(path)) if image_io == _NIFTI else (path, b"")
        )
        if image_io == _NRRD:
            _check_nrrd_header(path)
        with source.open("rb") as stream:
            if image_io != _NIFTI and _INVALID_GEOMETRY.search(stream.read(_MAX_HEADER_BYTES)):
                raise OverflowError
        reader = sitk.ImageFileReader()
        reader.SetImageIO(image_io)
        reader.SetFileName(stack.enter_context(use_native_path(source)))
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            if "orthonormal" in str(error):
                raise InputError(
                    f"{path} has a sheared affine: resample it to a regular grid first."
                ) from error
            raise
        values = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
        check_limit(str(path), values, MAX_VOXELS, "voxels")
        if image_io == _META:
            _check_metaimage_data(path)
        if not values or not all(key.isprintable() for key in reader.GetMetaDataKeys()):
            raise ValueError
        image = reader.Execute()
        if image_io == _NIFTI:
            check_nifti_data(source, image)
            store_nifti_geometry(image, nifti_header)
        else:  # A file that was converted from NIfTI may carry the key, of any content.
            image.EraseMetaData(GEOMETRY_KEY)
        return image


def write_volume_file(path: Path, image: sitk.Image) -> None:
    """Write `image` to `path`, not atomically, and read it back to detect a short write."""
    axes = np.reshape(image.GetDirection(), (3, 3))
    is_nifti = _FORMATS[get_suffix(path)][0] == _NIFTI
    if is_nifti and not np.allclose(axes.T @ axes, np.eye(3), atol=1e-3):
        raise InputError("The scan's axes are sheared, which NIfTI readers do not keep: write a .seg.nrrd.")
    try:
        with use_native_path(path) as native_path:
            sitk.WriteImage(image, native_path, useCompression=True)
        # ITK does not report every short write, and a mask is quick to read back.
        is_whole = np.array_equal(
            sitk.GetArrayFromImage(read_volume_file(path)), sitk.GetArrayViewFromImage(image)
        )
        if (
            _FORMATS[get_suffix(path)][0] == _NRRD
        ):  # Its reader does not miss gzip's last bytes, the data's length.
            length = sitk.GetArrayViewFromImage(image).nbytes % 2**32
            is_whole &= path.read_bytes()[-4:] == length.to_bytes(4, "little")
    except (RuntimeError, InputError):
        is_whole = False
    if not is_whole:
        raise OSError("is the disk full?")


def _require_data_file(header_path: Path, data_path: Path) -> None:
    if not data_path.is_file():
        raise InputError(f"{header_path} keeps its voxels in {data_path.name!r}, which is not beside it.")


def _check_nrrd_header(path: Path) -> None:
    """Raise a specific error for an intact header whose voxels ITK cannot read."""
    with path.open("rb") as stream:
        header = re.split(rb"\r?\n\r?\n", stream.read(_MAX_HEADER_BYTES), maxsplit=1)[0]
    if re.search(rb"^encoding: *bz", header, re.MULTILINE | re.IGNORECASE):
        raise InputError(f"{path} has the NRRD encoding bzip2, which cannot be read: save it as gzip or raw.")
    # A list or a pattern of several data files is left to ITK.
    if data_file := re.search(rb"^data ?file: *(?!LIST)([^%\r\n]+)\r?$", header, re.MULTILINE):
        _require_data_file(path, path.parent / os.fsdecode(data_file[1].strip()))


def _check_metaimage_data(path: Path) -> None:
    """Raise an error if the data of the MetaImage `path` is missing or damaged, which ITK would ignore."""
    with path.open("rb") as stream:
        header = stream.read(_MAX_HEADER_BYTES)
    data = re.search(rb"^ElementDataFile\s*=\s*(.*?)\s*?\n", header, re.MULTILINE)
    if data is None:
        return
    is_local = data[1].upper() == b"LOCAL"
    source = path if is_local else path.parent / os.fsdecode(data[1])
    _require_data_file(path, source)
    if not re.search(rb"^CompressedData\s*=\s*T", header[: data.start()], re.MULTILINE | re.IGNORECASE):
        return
    unpacker = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS)
    with source.open("rb") as stream:
        stream.seek(data.end() if is_local else 0)
        while not unpacker.eof and (block := stream.read(65_536)):
            unpacker.decompress(block)
    if not unpacker.eof:
        raise EOFError
