"""Finding the DICOM SEG or RTSTRUCT that a path stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pydicom
import SimpleITK as sitk

from prostate_ssm.core.segment import SegmentSource
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.files import (
    has_all_pixels,
    is_dicom,
    is_element_complete,
    read_header,
    resolve_dicomdir,
    translate_dicom_errors,
)
from prostate_ssm.io.dicom.rtstruct import read_rtstruct_segments
from prostate_ssm.io.dicom.seg import read_seg_segments
from prostate_ssm.io.dicom.series import CONTOUR_MODALITIES
from prostate_ssm.io.paths import list_files_recursively, reject_container_file
from prostate_ssm.io.read_errors import create_damaged_file_error, prefix_errors_with_path


@contextmanager
def open_dicom_segments(path: Path, scan: sitk.Image | None) -> Iterator[SegmentSource]:
    """Yield the segments. Their voxels are decoded lazily, so errors within the block name the file."""
    path = resolve_dicomdir(path)
    path = _find_contour_file(path) if path.is_dir() else path
    if not is_dicom(path):
        reject_container_file(path)
        raise InputError(
            f"{path} is not a contour in a known format: NIfTI, NRRD, MetaImage, DICOM SEG, RTSTRUCT, "
            "STL, PLY, VTK, VTP, .mrk.json or .fcsv."
        )
    with translate_dicom_errors(path, "a DICOM SEG or RTSTRUCT"):
        dataset = read_header(path)
        if "StructureSetROISequence" in dataset or dataset.get("Modality") == "RTSTRUCT":
            # The observations follow the contours, so a file that has them was not cut off before.
            is_complete = (
                is_element_complete(path, dataset, "ROIContourSequence")
                or "RTROIObservationsSequence" in dataset
            )
            read = read_rtstruct_segments
        elif "SegmentSequence" in dataset or dataset.get("Modality") == "SEG":
            read, is_complete = read_seg_segments, has_all_pixels(path, dataset)
        elif "Modality" in dataset or "PixelData" in dataset:
            raise InputError(f"{path} is DICOM, but not a segmentation (SEG) or a structure set (RTSTRUCT).")
        else:
            is_complete = False
        if not is_complete:
            raise create_damaged_file_error(path, "a DICOM SEG or RTSTRUCT")
        with prefix_errors_with_path(path):
            yield replace(read(dataset, scan), subject=_get_subject(dataset))


def _get_subject(dataset: pydicom.Dataset) -> Subject:
    """Return the subject of `dataset`. Older structure sets state the frame of reference only in a
    reference.
    """
    frames = dataset.get("ReferencedFrameOfReferenceSequence") or []
    fallback = frames[0] if len(frames) == 1 else pydicom.Dataset()
    return Subject.from_headers(lambda keyword: dataset.get(keyword) or fallback.get(keyword))


def _find_contour_file(directory: Path) -> Path:
    found = []
    for path in filter(is_dicom, list_files_recursively(directory)):
        with translate_dicom_errors(path):
            if read_header(path).get("Modality") in CONTOUR_MODALITIES:
                found.append(path)
    if len(found) != 1:
        raise InputError(
            f"{directory} holds {len(found)} DICOM SEG or RTSTRUCT files: name the contour's file."
        )
    return found[0]
