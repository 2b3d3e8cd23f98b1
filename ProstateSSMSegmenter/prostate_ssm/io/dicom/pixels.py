"""Decoding DICOM Pixel Data, and mapping stored values to intensities.

The decoders get the Image Pixel module alone. Given the whole file, GDCM applies the first frame's rescale
to every frame, and fails on geometry attributes that decoding does not need.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.attributes import InvalidAttributeError, get_number
from prostate_ssm.io.dicom.files import encode_dataset, get_frame_count
from prostate_ssm.io.dicom.frames import Frame, iter_frames
from prostate_ssm.io.native_path import use_native_path
from prostate_ssm.io.process_state import suppress_native_output

_GDCM_TRANSFER_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEG2000Lossless, uid.JPEG2000, uid.RLELossless),
)
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601


def decode_frames(dataset: pydicom.Dataset, frame_indices: Iterable[int]) -> list[np.ndarray]:
    """Return the intensities of the frames of `dataset` at `frame_indices`.

    Each array is indexed [row, column], with a last axis for RGB if SamplesPerPixel is 3. Call it within
    `reading_dicom`.
    """
    pixel_module = _extract_pixel_module(dataset)
    stored = _decode_pixel_module(pixel_module)
    if pixel_module.SamplesPerPixel > 1:
        return [stored[index] for index in frame_indices]
    interpretation = dataset.get("PhotometricInterpretation")
    if interpretation == "PALETTE COLOR":
        minimum = int(stored.min())
        table = _compute_palette_luminance(dataset, np.arange(minimum, int(stored.max()) + 1))
        return [table[stored[index].astype(np.int32) - minimum] for index in frame_indices]
    if interpretation == "MONOCHROME1":  # The minimum is white.
        stored = ~stored if pixel_module.PixelRepresentation else 2**pixel_module.BitsStored - 1 - stored
    frames = list(iter_frames(dataset, "The image"))
    return [_apply_rescale(stored[index], frames[index]) for index in frame_indices]


def decode_stored_values(dataset: pydicom.Dataset) -> np.ndarray:
    """Return the stored values of `dataset`, indexed [frame, row, column]."""
    return _decode_pixel_module(_extract_pixel_module(dataset))


def compute_luminance(rgb: np.ndarray) -> np.ndarray:
    """Return the luminance of `rgb`, whose last axis is red, green and blue, in the same data type."""
    return np.rint(rgb[..., :3] @ _LUMA_WEIGHTS).astype(rgb.dtype)


def _apply_rescale(stored: np.ndarray, frame: Frame) -> np.ndarray:
    slope, intercept = get_number(frame, "RescaleSlope", 1) or 1, get_number(frame, "RescaleIntercept", 0)
    return stored if (slope, intercept) == (1, 0) else (stored * float(slope) + intercept).astype(np.float32)


def _compute_palette_luminance(dataset: pydicom.Dataset, stored_values: np.ndarray) -> np.ndarray:
    from pydicom.pixel_data_handlers import apply_color_lut  # The path that pydicom 2 and 3 share.

    try:
        return compute_luminance(apply_color_lut(stored_values, dataset))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InvalidAttributeError(
            "PhotometricInterpretation",
            "is PALETTE COLOR, but the palette's lookup tables are missing or invalid",
        ) from None


def _extract_pixel_module(dataset: pydicom.Dataset) -> pydicom.Dataset:
    """Return a dataset with only the validated attributes that decoding the pixel data needs."""
    module = pydicom.Dataset()
    module.file_meta = pydicom.dataset.FileMetaDataset()
    module.file_meta.TransferSyntaxUID = (
        dataset.file_meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
    )
    # ITK needs no geometry from this SOP class.
    module.SOPClassUID, module.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, "2.25.0"
    defaults = {
        **dict.fromkeys(("Rows", "Columns", "BitsAllocated")),
        "BitsStored": get_number(dataset, "BitsAllocated"),
        "SamplesPerPixel": 1,
        "PixelRepresentation": 0,
        "PlanarConfiguration": 0,
    }
    for keyword, default in defaults.items():
        setattr(module, keyword, int(get_number(dataset, keyword, default)))
    if module.BitsAllocated not in (1, 8, 16, 32):
        raise InvalidAttributeError("BitsAllocated", "is not 1, 8, 16 or 32")
    if module.SamplesPerPixel not in (1, 3):
        raise InvalidAttributeError("SamplesPerPixel", "is neither 1 nor 3")
    if not 0 < module.BitsStored <= module.BitsAllocated:
        raise InvalidAttributeError("BitsStored", "is not between 1 and BitsAllocated")
    module.HighBit, module.NumberOfFrames = module.BitsStored - 1, get_frame_count(dataset)
    module.PhotometricInterpretation = (
        "MONOCHROME2" if module.SamplesPerPixel == 1 else dataset.get("PhotometricInterpretation") or "RGB"
    )
    module.add(dataset["PixelData"])
    return module


def _decode_pixel_module(module: pydicom.Dataset) -> np.ndarray:
    syntax = module.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes and module.SamplesPerPixel == 1:
        # The shifts clear the unused high bits, or extend the sign into them, which pydicom 2 omits.
        unused_bit_count = module.BitsAllocated - module.BitsStored
        values = module.pixel_array << unused_bit_count >> unused_bit_count
    else:
        try:
            values = _decode_with_gdcm(module)
        except (RuntimeError, ValueError):
            if syntax in _GDCM_TRANSFER_SYNTAXES:
                raise
            name = syntax.name if syntax.is_valid else "unknown"
            raise InputError(
                f"Its transfer syntax ({name}) cannot be decoded. Export the series uncompressed."
            ) from None
    return values.reshape(-1, module.Rows, module.Columns, *([3] if module.SamplesPerPixel == 3 else []))


def _decode_with_gdcm(module: pydicom.Dataset) -> np.ndarray:
    with tempfile.TemporaryDirectory() as directory, suppress_native_output():
        (path := Path(directory, "pixels.dcm")).write_bytes(encode_dataset(module))
        with use_native_path(path) as native_path:
            return sitk.GetArrayFromImage(sitk.ReadImage(native_path, imageIO="GDCMImageIO"))
