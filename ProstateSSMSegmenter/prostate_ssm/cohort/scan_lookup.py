"""Lookup of the scan that a record was made from."""

import os
from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.cohort.identity import compute_content, is_same_content
from prostate_ssm.cohort.identity_migration import compute_format_3_content, is_format_3_content
from prostate_ssm.cohort.record import Record
from prostate_ssm.errors import InputError
from prostate_ssm.io.images import read_image
from prostate_ssm.io.paths import list_files_recursively


def read_scan(record: Record, output: Path) -> tuple[sitk.Image, Path, Path]:
    """Return the image of `record`, the scan's file or directory, and the path within that which was read."""
    advice = "Put it back, or segment the folder where it now is into the same results, which keeps reviews."
    if not record.content:
        cause = record.error or "Segment its folder again into the same results."
        raise InputError(f"The scan of case {record.case} has not been read. {cause}")
    if not (paths := find_scan_paths(record, output)):
        raise InputError(f"The scan of case {record.case} is no longer at {record.scan}. {advice}")
    for scan_path in paths:
        if (image := _read_if_same_scan(scan_path / record.series_file, record)) is not None:
            return image, scan_path, scan_path / record.series_file
        # A record does not say which series was asked for, as a description may name the patient.
        for source in _list_series_files(scan_path):
            if (image := _read_if_same_scan(source, record)) is not None:
                return image, scan_path, source
    raise InputError(f"{paths[0]} is damaged, or is not the scan that case {record.case} was. {advice}")


def is_scan_of(record: Record, source: Path, image: sitk.Image) -> bool:
    """Return whether `image`, read from `source`, is the scan of `record`."""
    if is_format_3_content(record.content):
        return compute_format_3_content(source, image) == record.content
    return is_same_content(compute_content(source, image), record.content)


def _read_if_same_scan(source: Path, record: Record) -> sitk.Image | None:
    with suppress(InputError, OSError):
        image = read_image(source, volume=record.volume)
        return image if is_scan_of(record, source, image) else None
    return None


def _list_series_files(scan_path: Path) -> list[Path]:
    if not scan_path.is_dir():
        return []
    from prostate_ssm.io.dicom.series import read_scan_uid

    files = {read_scan_uid(path, "SeriesInstanceUID"): path for path in list_files_recursively(scan_path)}
    return [path for uid, path in files.items() if uid]


def find_scan_paths(record: Record, output: Path) -> list[Path]:
    """Return the existing paths that may hold the scan of `record`, with the project-relative one first."""
    paths = [os.path.normpath(output / record.relative_scan)] * bool(record.relative_scan) + [record.scan]
    return [Path(fromkey) for fromkey in dict.fromkeys(paths) if os.path.exists(fromkey)]
