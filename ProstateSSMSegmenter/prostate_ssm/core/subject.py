"""The patient, frame of reference and scan that an image or a contour belongs to."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk

from prostate_ssm.errors import InputError

_SAMPLES_PER_AXIS = 28
_MAX_LABEL_COUNT = 16
"""An image with no more distinct values is a mask or a blank grid, and identifies no scan."""


@dataclass(frozen=True)
class ScanDigest:
    """A digest is empty where it is unknown."""

    frame: str = ""
    """Of the DICOM frame of reference UID."""
    voxels: str = ""

    def __bool__(self) -> bool:
        return bool(self.frame or self.voxels)

    def __str__(self) -> str:
        return f"{self.frame}.{self.voxels}"

    @classmethod
    def parse(cls, text: str) -> "ScanDigest":
        return cls(*text.partition(".")[::2])

    def matches(self, other: "ScanDigest") -> bool:
        """Return whether the frames of reference or the voxels are known to be the same."""
        return bool(self.frame and self.frame == other.frame) or bool(
            self.voxels and self.voxels == other.voxels
        )

    def contradicts(self, other: "ScanDigest") -> bool:
        """Return whether a digest is known on both sides, and none matches."""
        return bool((self.frame and other.frame) or (self.voxels and other.voxels)) and not self.matches(
            other
        )


def compute_frame_digest(uid: str) -> str:
    return _compute_digest(uid.strip().encode(errors="replace")) if uid.strip() else ""


def compute_voxel_digest(voxels: np.ndarray, direction: np.ndarray) -> str:
    """Return a digest of `voxels` [k, j, i], whose index axes are the columns of the LPS matrix `direction`.

    It is invariant to axis order, flips, data type and increasing intensity maps, so that a converted copy
    of a scan has the same digest. It is empty for a mask or a blank image.
    """
    if voxels.ndim != 3 or not voxels.size or voxels.dtype.kind == "c":
        return ""
    remaining, index_axes = np.abs(direction), [0, 0, 0]
    for _ in range(3):
        patient_axis, index_axis = np.unravel_index(remaining.argmax(), remaining.shape)
        index_axes[patient_axis] = int(index_axis)
        remaining[patient_axis, :] = remaining[:, index_axis] = -1
    reversed_axes = tuple(axis for axis in range(3) if direction[axis, index_axes[axis]] < 0)
    oriented = np.flip(voxels.T.transpose(index_axes), reversed_axes)
    sample = oriented[
        tuple(slice(None, None, -(-size // _SAMPLES_PER_AXIS)) for size in oriented.shape)
    ].ravel()
    if len(np.unique(sample)) <= _MAX_LABEL_COUNT:
        return ""
    return _compute_digest(repr(oriented.shape).encode() + np.packbits(sample[1:] > sample[:-1]).tobytes())


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


_IMAGE_KEY = "ProstateSSM.Subject"
# Users save images with their metadata, so patient details are hashed with a key of this process.
_SECRET = os.urandom(16)
_STROKED = str.maketrans("øłđæ", "olda")
_PATIENT_DETAILS = ("ID", "name", "name", "date of birth")


class OtherSubjectError(InputError):
    """Two inputs belong to different patients, frames of reference or scans."""


@dataclass(frozen=True)
class Subject:
    """The hashed patient details and frame of reference. A missing detail is empty, and matches any value."""

    patient: tuple[str, ...] = ("",) * len(_PATIENT_DETAILS)
    frame: str = ""
    scan: ScanDigest = field(default_factory=ScanDigest)
    """The only part that is stored with a result."""

    @classmethod
    def from_headers(cls, header: Callable[[str], object]) -> "Subject":
        """`header` gives the value for a DICOM keyword, or None."""
        number, name, born, frame = (
            str(header(keyword) or "").strip().casefold()
            for keyword in ("PatientID", "PatientName", "PatientBirthDate", "FrameOfReferenceUID")
        )
        # Systems differ in middle names, titles, accents and what they put between a name's parts.
        family, given, *_ = [
            *re.split(r"[\^,]" if re.search(r"[\^,]", name) else r"[\s_]+", name.partition("=")[0]),
            "",
        ]
        names = _normalize_name(family), _normalize_name(re.split(r"[\s-]", given.strip())[0])
        return cls(
            tuple(map(_compute_keyed_hash, (number, *names, born))),
            _compute_keyed_hash(frame),
            ScanDigest(compute_frame_digest(frame)),
        )

    @classmethod
    def from_image(cls, image: sitk.Image) -> "Subject":
        parts = image.GetMetaData(_IMAGE_KEY).split(",") if image.HasMetaDataKey(_IMAGE_KEY) else []
        voxel_digest = ""
        if image.GetDimension() == 3:
            direction = np.reshape(image.GetDirection(), (3, 3))
            voxel_digest = compute_voxel_digest(sitk.GetArrayViewFromImage(image), direction)
        if parts[:1] != [_compute_keyed_hash(_IMAGE_KEY)]:
            return cls(scan=ScanDigest(voxels=voxel_digest))
        return cls(tuple(parts[3:]), parts[1], ScanDigest(parts[2], voxel_digest))

    def store_in_image(self, image: sitk.Image) -> None:
        image.SetMetaData(
            _IMAGE_KEY,
            ",".join((_compute_keyed_hash(_IMAGE_KEY), self.frame, self.scan.frame, *self.patient)),
        )

    def __bool__(self) -> bool:
        """Return whether DICOM headers gave any detail."""
        return any((*self.patient, self.frame))

    def find_patient_mismatch(self, other: "Subject") -> str:
        """Return the name of the first patient detail that differs from that of `other`, or ""."""
        details = zip(_PATIENT_DETAILS, self.patient, other.patient, strict=True)
        return next(
            (detail for detail, mine, theirs in details if _are_known_and_different(mine, theirs)), ""
        )

    def require_same(self, other: "Subject", description: str, is_registered: bool = False) -> None:
        """Raise `OtherSubjectError` if `other` has another patient or, unless `is_registered`, another frame
        of reference.

        `description` names the two in the message, such as "The contour and the scan".
        """
        if detail := self.find_patient_mismatch(other):
            raise OtherSubjectError(
                f"{description} belong to different patients: the {detail} in their headers differs."
            )
        if _are_known_and_different(self.frame, other.frame) and not is_registered:
            raise OtherSubjectError(
                f"{description} have different frames of reference, so their positions do not correspond: "
                "register them with a transform first."
            )

    def require_source(self, scan: "Subject", description: str, is_registered: bool = False) -> None:
        """Raise `OtherSubjectError` unless a contour of this subject may lie on the image of `scan`."""
        self.require_same(scan, description, is_registered)
        if self.scan.contradicts(scan.scan) and not is_registered:
            raise OtherSubjectError(
                f"{description} do not belong together: the contour was made on another scan, with other "
                "voxels and "
                "no common frame of reference. Use that scan, or register the two with a transform first."
            )

    def with_scan_digest(self, scan: "Subject") -> "Subject":
        """Return this subject with the digests that `scan` has, and with its headers if this has none."""
        digest = ScanDigest(scan.scan.frame or self.scan.frame, scan.scan.voxels or self.scan.voxels)
        return replace(self or scan, scan=digest)


def _normalize_name(name: str) -> str:
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.translate(_STROKED))))
    return re.sub("(?<=[aou])e|(?<=a)a", "", letters)


def _are_known_and_different(first: str, second: str) -> bool:
    return bool(first and second and first != second)


def _compute_keyed_hash(text: str) -> str:
    return text and hashlib.blake2b(text.encode(errors="replace"), key=_SECRET, digest_size=8).hexdigest()


def format_patient_label(header: Callable[[str], object]) -> str:
    """Return "Family, Given (ID)". `header` returns the value for a DICOM keyword."""
    name = ", ".join(filter(None, str(header("PatientName") or "").partition("=")[0].split("^")[:2]))
    number = str(header("PatientID") or "")
    return f"{name} ({number})" if name and number and name != number else name or number
