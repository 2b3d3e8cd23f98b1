"""From the slices of a DICOM series to one image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.acquisition import ACQUISITION_TAGS
from prostate_ssm.core.image_validation import is_grey_as_colour, split_volumes
from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.attributes import InvalidAttributeError
from prostate_ssm.io.dicom.pixels import compute_luminance
from prostate_ssm.io.dicom.planes import compute_pixel_spacing, compute_stack_axes
from prostate_ssm.io.dicom.series import find_series, read_series_from_files
from prostate_ssm.io.dicom.slices import Slice, iter_slice_pixels
from prostate_ssm.io.dicom.stack import get_ordered_slices
from prostate_ssm.io.read_errors import prefix_errors_with_path

_SERIES_KEY, _VOLUME_KEY = "ProstateSSM.Series", "ProstateSSM.Volume"


def read_dicom_image(
    source: Path, requested: str | int | None, volume: int | None, modality: str
) -> sitk.Image:
    series = find_series(source, requested, modality)
    slices = get_ordered_slices(source, series, volume)
    first = slices[0]
    image = sitk.GetImageFromArray(_stack_pixels(slices), isVector=first.shape[2] > 1)
    if first.shape[2] > 1 and not is_grey_as_colour(image, split_volumes(image)):
        with prefix_errors_with_path(source):
            image = _remove_tint(image, first.tags["Modality"])
    image = _apply_geometry(image, slices)
    for keyword, key in ACQUISITION_TAGS.items():
        image.SetMetaData(key, first.tags[keyword])
    image.SetMetaData(_SERIES_KEY, series.uid)
    image.SetMetaData(_VOLUME_KEY, str(volume or 1))
    return image


def find_source_slices(source: Path, image: sitk.Image | None) -> list[Slice]:
    """Return the slices in `source` from which `image` was read, or the default series' slices if it is
    None.
    """
    if image is None:
        return get_ordered_slices(source, find_series(source, None), None)
    if image.HasMetaDataKey(_SERIES_KEY):
        series = find_series(source, image.GetMetaData(_SERIES_KEY))
        return get_ordered_slices(source, series, int(image.GetMetaData(_VOLUME_KEY)))
    raise InputError("DICOM output refers to its source series, so its grid must be read from that series.")


def read_slices_from_files(files: Sequence[Path]) -> list[Slice]:
    """Return the ordered slices of `files`, which are known to form one volume."""
    return get_ordered_slices(files[0], read_series_from_files(files), None)


def create_blank_image(slices: list[Slice]) -> sitk.Image:
    rows, columns, _ = slices[0].shape
    return _apply_geometry(sitk.Image([columns, rows, len(slices)], sitk.sitkUInt8), slices)


def _remove_tint(image: sitk.Image, dicom_modality: str) -> sitk.Image:
    """Ultrasound scanners tint B-mode images. In other modalities, colour is a map or an overlay."""
    if dicom_modality != "US":
        raise InvalidAttributeError("PhotometricInterpretation", "is colour, and a greyscale scan is needed")
    return sitk.GetImageFromArray(np.stack(list(map(compute_luminance, sitk.GetArrayViewFromImage(image)))))


def _apply_geometry(image: sitk.Image, slices: list[Slice]) -> sitk.Image:
    first, last, axes = slices[0], slices[-1], compute_stack_axes(slices)
    slice_spacing = (last.position - first.position) @ axes[:, 2] / (len(slices) - 1)
    image.SetOrigin(first.position.tolist())
    image.SetSpacing([*compute_pixel_spacing(slices), float(slice_spacing)])
    image.SetDirection(axes.ravel().tolist())
    first.subject.store_in_image(image)
    return image


def _stack_pixels(slices: list[Slice]) -> np.ndarray:
    planes = list(iter_slice_pixels(slices))
    is_float = any(plane.dtype.kind == "f" for plane in planes)
    return np.stack(planes, dtype=np.float32 if is_float else None)
