"""A record's `content`: the scan's `ScanId` as text and, for DICOM, a slash and a digest of its series."""

from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.cohort.record import hash_values
from prostate_ssm.datasets.scan_id import ScanId
from prostate_ssm.io.paths import VOLUME_SUFFIXES, get_suffix

_SERIES_KEYWORDS = ("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID")


def is_dicom_scan(path: Path) -> bool:
    return not (path.is_file() and get_suffix(path) in VOLUME_SUFFIXES)


def compute_content(path: Path, image: sitk.Image) -> str:
    """Return the content of `image`, which was read from `path`."""
    scan_id = ScanId.from_image(image)
    return f"{scan_id}/{compute_series_digest(path, image, scan_id.digest)}".removesuffix("/")


def compute_series_digest(path: Path, image: sitk.Image, salt: str) -> str:
    """Return a digest of the patient and UIDs, or "" if not DICOM. `salt` prevents a look-up by patient."""
    if not is_dicom_scan(path):
        return ""
    from prostate_ssm.io.dicom.files import read_header, translate_dicom_errors
    from prostate_ssm.io.dicom.image import find_source_slices

    first_path = find_source_slices(path, image)[0].path
    with translate_dicom_errors(first_path):
        header = read_header(first_path)
        return hash_values(salt, [str(header.get(keyword) or "") for keyword in _SERIES_KEYWORDS])[:32]


def is_same_content(first: str, second: str) -> bool:
    """Return whether both denote one scan. A converted copy has no series digest to differ in."""
    (first_id, *first_series), (second_id, *second_series) = first.split("/"), second.split("/")
    scan_id, other_id = ScanId.parse(first_id), ScanId.parse(second_id)
    is_same_series = len({*first_series, *second_series}) <= 1
    return bool(scan_id and other_id and scan_id.is_same_scan(other_id) and is_same_series)
