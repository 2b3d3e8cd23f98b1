"""Ultrasound's own ways of stating its geometry. The private tags are those that SlicerHeart reads."""

from contextlib import suppress

import numpy as np
import pydicom

from prostate_ssm.core.image_validation import format_dimensions
from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.attributes import parse_numbers
from prostate_ssm.io.dicom.files import get_frame_count

_CENTIMETRES, _TWO_DIMENSIONAL = 3, 1
_EIGEN, _EIGEN_CREATORS, _EIGEN_VOXEL = 0x1129, ("Eigen, Inc", "Eigen Artemis"), 0x16
_PHILIPS_VOXEL = (0x200D, 0x03, "Philips US Imaging DD 036")
_PHILIPS_QLAB = "1.2.840.113543.6.6.1.3.10002"
_GE, _GE_FORMATS = 0x7FE1, {"KRETZ_US": "GE Kretz", "GEMS_Ultrasound_MovieGroup_001": "GE"}
_MIN_SPACING_MM, _MAX_SPACING_MM = 0.02, 5.0


def get_pixel_spacing(header: pydicom.Dataset, stated: np.ndarray) -> np.ndarray:
    """Return the row and column spacing of the calibrated regions in `header`, or `stated` if it has none."""
    found = [
        10 * np.abs([float(region.PhysicalDeltaY), float(region.PhysicalDeltaX)])
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
        and (region.get("RegionSpatialFormat") or 0) <= _TWO_DIMENSIONAL
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
    ]
    if not found:
        return stated
    # Converters write 1 mm where they know no better.
    for other in [*found, *([stated] if stated.size == 2 and (stated != 1).any() else [])]:
        if not np.allclose(other, found[0], rtol=0.01, atol=0.005):
            raise InputError(
                f"its regions and headers give two pixel spacings, {format_dimensions(found[0])} and "
                f"{format_dimensions(other)} mm"
            )
    return found[0]


def get_private_spacing(header: pydicom.Dataset) -> np.ndarray:
    """Return the column, row and frame spacing from a vendor's private tags, or an empty array."""
    voxel = _get_private_numbers(header, *_PHILIPS_VOXEL)
    if is_artemis(header):
        stated = (_get_private_numbers(header, _EIGEN, _EIGEN_VOXEL, creator) for creator in _EIGEN_CREATORS)
        # Its voxels are cubes, and it repeats their size in micrometres as the aspect ratio.
        voxel = np.concatenate([*stated, parse_numbers(header.get("PixelAspectRatio")) / 1000])[:1].repeat(3)
    return (
        voxel
        if voxel.size == 3 and (voxel >= _MIN_SPACING_MM).all() and (voxel <= _MAX_SPACING_MM).all()
        else voxel[:0]
    )


def is_artemis(header: pydicom.Dataset) -> bool:
    return "artemis" in str(header.get("ManufacturerModelName")).casefold() or any(
        creator in _EIGEN_CREATORS for creator in header.private_creators(_EIGEN)
    )


def compute_artemis_pose(header: pydicom.Dataset, voxel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the first frame's position and orientation, centred and rotated as SlicerHeart does."""
    axes = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])
    size = np.array([header.Columns, header.Rows, get_frame_count(header)])
    return -voxel_mm / 2 * size @ axes, axes[:2].ravel()


def describe_missing_geometry(header: pydicom.Dataset) -> str:
    makers = [_GE_FORMATS[creator] for creator in header.private_creators(_GE) if creator in _GE_FORMATS]
    makers += ["Philips QLAB"] * (header.get("SOPClassUID") == _PHILIPS_QLAB)
    makers += ["Eigen Artemis"] * is_artemis(header)
    if makers:
        return (
            f"it is {makers[0]} ultrasound, whose spacing is in private tags that cannot be read here. "
            "Load it with Slicer's SlicerHeart extension, and save it as NRRD"
        )
    return (
        "its headers lack slice positions or pixel spacing, as those of a 2D ultrasound picture or clip do. "
        "Export the volume with its spacing, as Enhanced US Volume or NRRD"
    )


def _get_private_numbers(header: pydicom.Dataset, group: int, element: int, creator: str) -> np.ndarray:
    with suppress(KeyError, ValueError):
        value = header.get_private_item(group, element, creator).value
        if not isinstance(value, bytes):
            return parse_numbers(value)
        with suppress(ValueError):  # An implicit transfer syntax does not say whether it is text.
            return parse_numbers(value)
        return np.frombuffer(value, "<f8" if len(value) % 8 == 0 else "<f4").astype(float)
    return np.array([])
