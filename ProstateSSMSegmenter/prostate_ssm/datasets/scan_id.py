"""The identity of a scan, which is invariant to its file name, format and axis order."""

import hashlib
import math
import re
from dataclasses import dataclass, field

import SimpleITK as sitk

from prostate_ssm.core.image_validation import validate_image

POSITION_TOLERANCE_MM = 0.5
# The text starts with a word, so that no spreadsheet converts it to a number.
_TEXT_FORMAT = re.compile(r"scan-([0-9a-f]{20})((?:(?:_-?\d+\.\d){3}){1,2})")


@dataclass(frozen=True)
class ScanId:
    """Instances are equal if their voxel values are. No header text is included."""

    digest: str
    corners: tuple[tuple[float, ...], ...] = field(compare=False)
    """The first and last voxel's LPS positions, which formats round differently. 0.2.0 stored the first."""

    @classmethod
    def from_image(cls, image: sitk.Image) -> "ScanId":
        oriented = sitk.DICOMOrient(validate_image(image), "LPS")
        digest = hashlib.sha256(repr(oriented.GetSize()).encode())
        for plane in sitk.GetArrayViewFromImage(oriented):
            digest.update(plane.astype("<f4").tobytes())
        last_corner = oriented.TransformIndexToPhysicalPoint([size - 1 for size in oriented.GetSize()])
        return cls(digest.hexdigest()[:20], (oriented.GetOrigin(), last_corner))

    @classmethod
    def parse(cls, text: str) -> "ScanId | None":
        """Return the instance whose `str` is `text`, or None if `text` has another format."""
        if not (match := _TEXT_FORMAT.fullmatch(text)):
            return None
        values = tuple(map(float, match[2].split("_")[1:]))
        return cls(match[1], tuple(values[index : index + 3] for index in range(0, len(values), 3)))

    def __str__(self) -> str:
        return "_".join([f"scan-{self.digest}", *(f"{mm:.1f}" for corner in self.corners for mm in corner)])

    def compute_offset_mm(self, other: "ScanId") -> float:
        """Return the largest distance between corresponding corners of this scan and `other`."""
        return max(map(math.dist, self.corners, other.corners))

    def is_same_scan(self, other: "ScanId") -> bool:
        """Return whether `other` has the same voxel values at the same positions."""
        return self == other and self.compute_offset_mm(other) <= POSITION_TOLERANCE_MM
