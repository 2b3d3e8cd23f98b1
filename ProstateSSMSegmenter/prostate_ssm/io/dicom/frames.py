"""Where each frame of a DICOM file lies, in whichever way its header says so."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydicom

from prostate_ssm.errors import InputError
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.io.dicom import ultrasound
from prostate_ssm.io.dicom.attributes import InvalidAttributeError, get_numbers, get_optional_number
from prostate_ssm.io.dicom.files import get_first_item, get_frame_count
from prostate_ssm.limits import check_limit

_AXIAL_ORIENTATION = np.array([1.0, 0, 0, 0, 1, 0])
# Where an enhanced multi-frame file keeps what a classic one has at its top level.
_FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "ImagePositionVolume": "PlanePositionVolumeSequence",
    "ImageOrientationVolume": "PlaneOrientationVolumeSequence",
    **dict.fromkeys(("PixelSpacing", "SpacingBetweenSlices", "SliceThickness"), "PixelMeasuresSequence"),
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
    "EffectiveEchoTime": "MREchoSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}


@dataclass(frozen=True, eq=False)
class PlaneGeometry:
    """The position, orientation and pixel spacing of a frame. An attribute that the header lacks is empty."""

    position: np.ndarray
    orientation: np.ndarray
    pixel_spacing: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])

    @property
    def is_valid(self) -> bool:
        return self.find_error() is None

    def find_error(self) -> InvalidAttributeError | None:
        """Return the error for the first attribute that is missing or implausible, if there is one."""
        attributes = {
            "ImagePositionPatient": (self.position, 3),
            "ImageOrientationPatient": (self.orientation, 6),
            "PixelSpacing": (self.pixel_spacing, 2),
        }
        for keyword, (values, count) in attributes.items():
            if not values.size:
                return InvalidAttributeError(keyword)
            if values.size != count:
                return InvalidAttributeError(keyword, f"does not hold {count} numbers")
            if not (np.abs(values) < 1e6).all():
                return InvalidAttributeError(keyword, "is out of range")
        if self.pixel_spacing.min() <= 1e-6:
            return InvalidAttributeError("PixelSpacing", "is not positive")
        if abs(np.linalg.norm(self.normal) - 1) >= 0.03:
            return InvalidAttributeError("ImageOrientationPatient", "is not two perpendicular unit vectors")
        return None

    def is_parallel_to(self, other: "PlaneGeometry") -> bool:
        """Return whether `other` has the same orientation and pixel spacing, to two decimals."""
        pairs = (
            (self.orientation, other.orientation, 0.011),
            (self.pixel_spacing, other.pixel_spacing, 0.0051),
        )
        return all(
            a.shape == b.shape and bool(np.all(np.abs(a - b) < tolerance)) for a, b, tolerance in pairs
        )


@dataclass(frozen=True)
class Frame:
    header: pydicom.Dataset
    number: int
    """Counted from 0."""
    groups: list[pydicom.Dataset]
    """Its own functional groups, and then the shared ones."""

    def get(self, keyword: str) -> Any:
        sequence = _FUNCTIONAL_GROUPS.get(keyword)
        for group in self.groups if sequence else ():
            if (value := get_first_item([group], str(sequence)).get(keyword)) not in (None, ""):
                return value
        return self.header.get(keyword)

    def get_stated_spacings(self) -> list[float]:
        """Return the slice spacings that the tags state, the most reliable first. They are often stale."""
        values = (
            get_optional_number(self, keyword) for keyword in ("SpacingBetweenSlices", "SliceThickness")
        )
        return [value for value in values if value]

    def compute_geometry(self) -> PlaneGeometry:
        """Return the frame's geometry.

        Raise for a non-numeric attribute, or for private or ambiguous ultrasound geometry.
        """
        position = get_numbers(self, "ImagePositionPatient")
        orientation = get_numbers(self, "ImageOrientationPatient")
        spacing = get_numbers(self, "PixelSpacing")
        is_ultrasound = self.header.get("Modality") == "US"
        if is_ultrasound:
            spacing = ultrasound.get_pixel_spacing(self.header, spacing)
            if not (position.size and orientation.size) and self.get("ImagePositionVolume"):
                # An Enhanced US Volume need have no position in the patient.
                position = get_numbers(self, "ImagePositionVolume")
                orientation = get_numbers(self, "ImageOrientationVolume")
                orientation = orientation if orientation.size else _AXIAL_ORIENTATION
        placement = PlaneGeometry(position, orientation, spacing)
        has_groups = "PerFrameFunctionalGroupsSequence" in self.header or "SegmentSequence" in self.header
        if get_frame_count(self.header) > 1 and (not has_groups or (is_ultrasound and not position.size)):
            placement = self._compute_stack_geometry(placement, is_ultrasound)
        if is_ultrasound and not placement.is_valid:
            raise InputError(ultrasound.describe_missing_geometry(self.header))
        return placement

    def _compute_stack_geometry(self, first: PlaneGeometry, is_ultrasound: bool) -> PlaneGeometry:
        """Return the geometry of this frame in a stack that states only `first` and a spacing, as 3D
        ultrasound often does.
        """
        spacing, spacings = first.pixel_spacing, self.get_stated_spacings()
        if (
            is_ultrasound
            and spacings == [1]
            and self.header.get("FrameTime")
            and not self.get("SpacingBetweenSlices")
        ):
            spacings = []  # A clip's frames follow in time, and its thickness is a converter's default.
        if is_ultrasound and (voxel := ultrasound.get_private_spacing(self.header)).size:
            spacing, spacings = voxel[1::-1], [voxel[2]]
            if ultrasound.is_artemis(self.header) and not first.position.size:
                first = PlaneGeometry(*ultrasound.compute_artemis_pose(self.header, voxel[0]), spacing)
        offsets = get_numbers(
            self, "GridFrameOffsetVector" if self.get("GridFrameOffsetVector") else "SliceLocationVector"
        )
        if offsets.size == get_frame_count(self.header):
            offset = offsets[self.number] - offsets[0]
        elif spacings:
            offset = self.number * spacings[0]
        else:
            return PlaneGeometry(np.array([]), first.orientation, spacing)
        orientation = first.orientation if first.orientation.size else _AXIAL_ORIENTATION
        start = first.position if first.position.size else np.zeros(3)
        return PlaneGeometry(
            start + offset * normalize_vectors(np.cross(orientation[:3], orientation[3:])),
            orientation,
            spacing,
        )


def iter_frames(header: pydicom.Dataset, name: str) -> Iterator[Frame]:
    """Yield each frame of `header`. Error messages call the file `name`."""
    check_limit(name, get_frame_count(header), 50_000, "frames")
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = list(header.get("SharedFunctionalGroupsSequence") or [])
    for number in range(get_frame_count(header)):
        yield Frame(header, number, [*per_frame[number : number + 1], *shared])
