"""The series that a new DICOM object refers to, and what that object takes from it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pydicom
import SimpleITK as sitk
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from prostate_ssm.about import VERSION
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.subject import format_patient_label
from prostate_ssm.errors import InputError
from prostate_ssm.io.dicom.attributes import InvalidAttributeError, get_required
from prostate_ssm.io.dicom.character_set import get_text_elements, set_character_set
from prostate_ssm.io.dicom.files import encode_dataset, get_frame_count, read_header, translate_dicom_errors
from prostate_ssm.io.dicom.image import create_blank_image, find_source_slices, read_slices_from_files
from prostate_ssm.io.dicom.patient_study import copy_patient_and_study
from prostate_ssm.io.dicom.series import Slice
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.read_errors import prefix_errors_with_path

MANUFACTURER, MODEL_NAME = "ProstateSSMSegmenter", "prostate-ssm"
_SERIES_NUMBERS = range(10_000_000, 100_000_000)


@dataclass(frozen=True)
class SourceSeries:
    slices: list[Slice]
    """In the order of the grid."""
    grid: sitk.Image

    @classmethod
    def from_path(cls, source: AnyPath, image: sitk.Image | None = None) -> "SourceSeries":
        """Read the series in the directory or file `source`.

        `image` identifies which series and volume was read.
        """
        if isinstance(source, SourceSeries):
            return source
        slices = find_source_slices(Path(source), image)
        return cls(slices, create_blank_image(slices))

    @classmethod
    def from_files(cls, files: Sequence[Path]) -> "SourceSeries":
        slices = read_slices_from_files(files)
        return cls(slices, create_blank_image(slices))

    @property
    def path(self) -> Path:
        return self.slices[0].path

    def __fspath__(self) -> str:
        """Return the first file's path, so that the series can be passed wherever a scan's path is
        expected.
        """
        return str(self.path)

    @cached_property
    def headers(self) -> dict[Path, pydicom.Dataset]:
        """The header of each file. Use it within `translate_dicom_errors`."""
        files = dict.fromkeys(image_slice.path for image_slice in self.slices)
        return {file: read_header(file) for file in files}

    @property
    def first(self) -> pydicom.Dataset:
        """The header of the first slice."""
        return self.headers[self.path]

    @property
    def frame_of_reference(self) -> str:
        if not self.first.get("FrameOfReferenceUID"):
            raise InputError(
                "The scan has no frame of reference (FrameOfReferenceUID), which DICOM contours need: "
                "write a .seg.nrrd."
            )
        return str(self.first.FrameOfReferenceUID)

    def get_patient_label(self) -> str:
        with translate_dicom_errors(self.path):
            return format_patient_label(self.first.get)

    def validate_uids(self) -> None:
        """Raise `InvalidAttributeError` unless a new object can refer to each file unambiguously."""
        paths_by_uid: dict[str, Path] = {}
        for path, header in self.headers.items():
            with prefix_errors_with_path(path):
                for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"):
                    if not isinstance(get_required(header, keyword), str):
                        raise InvalidAttributeError(keyword, "holds several UIDs")
                if header.StudyInstanceUID != self.first.StudyInstanceUID:
                    raise InvalidAttributeError("StudyInstanceUID", f"differs from that of {self.path.name}")
                if (other := paths_by_uid.setdefault(header.SOPInstanceUID, path)) != path:
                    raise InvalidAttributeError(
                        "SOPInstanceUID",
                        f"repeats that of {other.name}, so a DICOM object cannot refer to either. "
                        "Export the series again, or write another format",
                    )

    def create_slice_reference(self, image_slice: Slice) -> pydicom.Dataset:
        reference = create_instance_reference(self.headers[image_slice.path])
        if get_frame_count(self.headers[image_slice.path]) > 1:
            reference.ReferencedFrameNumber = image_slice.frame + 1
        return reference

    def create_instance_references(self) -> list[pydicom.Dataset]:
        """Return a sequence item for each file of the series."""
        return list(map(create_instance_reference, self.headers.values()))

    def create_instance(self, sop_class: str, **values: Any) -> pydicom.Dataset:
        """Return an instance of `sop_class` with the attributes `values`, in a new series of the scan's
        study.
        """
        now = datetime.now()
        dataset = create_item(
            SOPClassUID=sop_class,
            SOPInstanceUID=generate_uid(None),
            StudyInstanceUID=self.first.StudyInstanceUID,
            SeriesInstanceUID=generate_uid(None),
            InstanceNumber=1,
            **dict.fromkeys(("InstanceCreationDate", "SeriesDate"), f"{now:%Y%m%d}"),
            **dict.fromkeys(("InstanceCreationTime", "SeriesTime"), f"{now:%H%M%S}"),
            Manufacturer=MANUFACTURER,
            ManufacturerModelName=MODEL_NAME,
            SoftwareVersions=VERSION,
            **values,
        )
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        return dataset


def create_item(**values: Any) -> pydicom.Dataset:
    dataset = pydicom.Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def create_instance_reference(header: pydicom.Dataset) -> pydicom.Dataset:
    """Return a sequence item that refers to the instance `header`."""
    return create_item(
        ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID
    )


def format_series_description(gland: Contour, suffix: str = "") -> str:
    """Return a SeriesDescription with the name, flags and review state of `gland`, which viewers list."""
    state = ", ".join(
        [f"{suffix} (research)", *gland.standing_flags, *["reviewed"] * bool(gland.review.signed)]
    )
    return gland.structure.name.encode()[: 64 - len(state)].decode(errors="ignore") + state


def format_person_name(name: str) -> str:
    """Return `name` as a DICOM person name that has only a family name, since its parts are unknown."""
    return name.translate(str.maketrans("^=\\", "   ")).encode()[:63].decode(errors="ignore") + "^" * bool(
        name
    )


def save_object(path: Path, series: SourceSeries, build: Callable[[], pydicom.Dataset]) -> None:
    """Write the object that `build` returns to `path`, with the patient and study of `series`.

    Its SeriesNumber derives from its random SeriesInstanceUID, since the study's other series are unknown.
    """
    with translate_dicom_errors(series.path, "the source of a DICOM object"):
        series.validate_uids()
        dataset = build()
        dataset.SeriesNumber = _SERIES_NUMBERS[
            zlib.crc32(dataset.SeriesInstanceUID.encode()) % len(_SERIES_NUMBERS)
        ]
        own_text_elements = get_text_elements(dataset)
        source = read_header(series.path)  # Not `series.first`, whose text may have been decoded.
        copy_patient_and_study(source, dataset)
        set_character_set(dataset, source, own_text_elements)
        content = encode_dataset(dataset)
    path.write_bytes(content)
