"""Reading a cohort's case: its scan, its current result and its points."""

from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.cohort.figures import mark_as_edited
from prostate_ssm.cohort.identity import is_dicom_scan
from prostate_ssm.cohort.record import POINTS_SUFFIX, Record
from prostate_ssm.cohort.scan_lookup import read_scan
from prostate_ssm.cohort.store import compute_file_digest
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.segmentation import Segmentation
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.io.contours import read_segmentation
from prostate_ssm.io.points import read_points


@dataclass(frozen=True)
class OpenedCase:
    image: sitk.Image
    source: Path
    """What the image was read from."""
    series_file: str
    segmentation: Segmentation | None
    points: PointSet | None
    """The reviewer's points, with the outline of each kept slice as points labelled "keep"."""

    @property
    def contour(self) -> Contour | None:
        return self.segmentation.primary if self.segmentation else None

    @property
    def is_dicom(self) -> bool:
        return is_dicom_scan(self.source)


def open_case(record: Record, output: Path) -> OpenedCase:
    image, scan_path, source = read_scan(record, output)
    series_file = "" if source == scan_path else source.relative_to(scan_path).as_posix()
    points_path = output / f"{record.name}{POINTS_SUFFIX}"
    points = read_points(points_path) if POINTS_SUFFIX in record.beside and points_path.exists() else None
    segmentation = read_result(record, output / record.file, image) if record.file else None
    return OpenedCase(image, source, series_file, segmentation, points)


def read_result(record: Record, path: Path, image: sitk.Image) -> Segmentation:
    """Read `path`, the current result of `record`, on its scan `image`."""
    segmentation = read_segmentation(path, image)
    contour = segmentation.primary
    if (
        compute_file_digest(path) in record.written.values()
    ):  # That verifies a file that has no checksum of its own.
        contour = contour.with_metadata(provenance=replace(contour.provenance, is_verified=True))
    elif contour.grid is None:  # It has no checksum that could show the edit.
        contour = mark_as_edited(contour, record)
    return segmentation.with_primary(contour.with_reference_image(image))
