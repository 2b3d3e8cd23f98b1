"""Validation of input images, and their conversion to one finite 3D volume."""

import math

import numpy as np
import SimpleITK as sitk

from prostate_ssm.errors import InputError, NoProstateError, OptionRequiredError
from prostate_ssm.limits import MAX_SCAN_MM, MAX_VOXELS, check_limit, check_width

FINE_SPACING_MM = 0.15
"""Finer voxels are rare enough to suspect other units, if the whole is tiny as well."""
_MAX_SPACING_MM = 30.0
_MIN_FIELD_OF_VIEW_ML = 30.0


def validate_image(image: sitk.Image, volume: int | None = None) -> sitk.Image:
    """Return `image` as one 3D volume of finite intensities on a millimetre grid, or raise `InputError`.

    `volume` selects, counting from 1, among several volumes. A valid image is returned without a copy.
    """
    if not isinstance(image, sitk.Image):
        raise InputError(f"The image must be a SimpleITK.Image, not {type(image).__name__}.")
    if image.GetDimension() < 3 or min(image.GetSize()[:3]) < 2:
        raise NoProstateError("The image is a single slice, and a 3D scan is needed.")
    if "complex" in image.GetPixelIDTypeAsString():
        raise InputError("The image has complex values, and a magnitude image is needed.")
    values = image.GetNumberOfPixels() * image.GetNumberOfComponentsPerPixel()
    check_limit("The image", values, MAX_VOXELS, "voxels")
    check_grid(image)
    _check_field_of_view(image)

    volumes = split_volumes(image)
    if volume is None and is_grey_as_colour(image, volumes):
        voxels = volumes[1]
    else:
        voxels = volumes[choose_volume(len(volumes), volume)]
    is_plain = image.GetDimension() == 3 and "vector" not in image.GetPixelIDTypeAsString()
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        voxels = _fill_non_finite(voxels)
    elif is_plain:
        return image
    cleaned = create_image_like(image, voxels)
    for key in image.GetMetaDataKeys():
        if key.isprintable() and image.GetMetaData(key).isprintable():  # SimpleITK cannot set the others.
            cleaned.SetMetaData(key, image.GetMetaData(key))
    return cleaned


def choose_volume(count: int, volume: int | None) -> int:
    """Return the zero-based index for the one-based `volume`, which is required if `count` exceeds 1."""
    if volume is None and count > 1:
        raise OptionRequiredError(
            f"The image holds {count} volumes or colour channels.", f"Choose from 1 to {count} with", "volume"
        )
    if volume is not None and not 1 <= volume <= count:
        raise InputError(f"There is no volume {volume}: the image holds {count}, counted from 1.")
    return (volume or 1) - 1


def split_volumes(image: sitk.Image) -> list[np.ndarray]:
    """Return a [k, j, i] view of each time point, layer or channel. The views are valid while `image`
    exists.
    """
    shape = (-1, *image.GetSize()[2::-1], image.GetNumberOfComponentsPerPixel())
    blocks = sitk.GetArrayViewFromImage(image).reshape(shape)
    return [block[..., channel] for block in blocks for channel in range(shape[-1])]


def create_image_like(image: sitk.Image, voxels: np.ndarray) -> sitk.Image:
    """Return a 3D image of `voxels` with the origin, spacing and direction of the first three axes of
    `image`.
    """
    placed = sitk.GetImageFromArray(voxels, isVector=False)
    placed.SetOrigin(image.GetOrigin()[:3])
    placed.SetSpacing(image.GetSpacing()[:3])
    placed.SetDirection(_get_direction_matrix(image).ravel().tolist())
    return placed


def check_grid(image: sitk.Image) -> None:
    axes, spacing = _get_direction_matrix(image), image.GetSpacing()[:3]
    if not np.isfinite([*axes.ravel(), *spacing, *image.GetOrigin()]).all() or abs(np.linalg.det(axes)) < 0.1:
        raise InputError("The image's header is damaged: its origin and axes do not describe a 3D grid.")
    if max(spacing) > _MAX_SPACING_MM:
        raise create_spacing_error(image)


def create_spacing_error(image: sitk.Image) -> InputError:
    return InputError(
        f"The spacing {format_dimensions(image.GetSpacing()[:3])} cannot be millimetres for "
        f"{format_dimensions(image.GetSize()[:3])} "
        "voxels: the header has other units, or has lost its spacing."
    )


def _get_direction_matrix(image: sitk.Image) -> np.ndarray:
    return np.reshape(image.GetDirection(), (image.GetDimension(), -1))[:3, :3]


def _check_field_of_view(image: sitk.Image) -> None:
    size, spacing = image.GetSize()[:3], image.GetSpacing()[:3]
    is_tiny = min(spacing) < FINE_SPACING_MM and math.prod(size + spacing) / 1000 < _MIN_FIELD_OF_VIEW_ML
    # A thick-sliced scan saved from a bare array gets 1 mm all round, and becomes too thin for a gland.
    is_unset = spacing == (1, 1, 1) and min(size) <= 32 and sorted(size)[1] >= 192
    if is_tiny or is_unset:
        raise create_spacing_error(image)
    check_width("The field of view", np.multiply(size, spacing).max(), MAX_SCAN_MM)


def is_grey_as_colour(image: sitk.Image, channels: list[np.ndarray]) -> bool:
    """Return whether `channels`, the volumes of `image`, are a grey image that was stored as RGB or RGBA."""
    if image.GetDimension() != 3 or len(channels) not in (3, 4):
        return False
    red, green, blue = (channel[:, ::2, ::2].astype(np.float32) for channel in channels[:3])
    if channels[0].dtype != np.uint8:
        return np.array_equal(red, green) and np.array_equal(green, blue)
    # Ultrasound machines burn in coloured marks, and compression tints the rest slightly.
    return bool(np.mean(np.maximum(abs(red - green), abs(blue - green)) > 8) < 0.05)


def _fill_non_finite(voxels: np.ndarray) -> np.ndarray:
    """Replace each NaN or infinite voxel with the mean of its finite in-plane neighbours, or the minimum."""
    minimum = voxels.min(initial=np.inf, where=np.isfinite(voxels))
    if not np.isfinite(minimum):
        raise NoProstateError("The image has no values: every voxel is NaN or infinite.")
    filled = np.array(voxels)
    for plane in filled:
        known = np.isfinite(plane)
        if not known.all():
            total, count = (_sum_neighbours(part) for part in (np.where(known, plane, 0), known * 1.0))
            plane[~known] = np.where(count > 0, total / np.maximum(count, 1), minimum)[~known]
    return filled


def _sum_neighbours(plane: np.ndarray) -> np.ndarray:
    padded = np.pad(plane, 1)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def format_dimensions(numbers: np.ndarray | tuple[float, ...]) -> str:
    return " x ".join(f"{number:.4g}" for number in numbers)
