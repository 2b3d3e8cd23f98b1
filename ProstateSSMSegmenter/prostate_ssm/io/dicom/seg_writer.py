"""Masks as a DICOM SEG.

highdicom gets one placeholder image for each slice. Given the real headers it would copy invalid attributes,
take rounded positions for uneven spacing, and refuse a volume in several multi-frame files.
"""

from collections.abc import Sequence

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import MRImageStorage
from pydicom.valuerep import format_number_as_ds

from prostate_ssm.about import RESEARCH_NOTICE, VERSION
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.metadata import serialize_metadata
from prostate_ssm.core.provenance import Origin
from prostate_ssm.core.tags import format_metadata_header
from prostate_ssm.errors import MissingPackageError
from prostate_ssm.geometry.grid import to_world
from prostate_ssm.io.dicom.patient_study import REQUIRED_KEYWORDS
from prostate_ssm.io.dicom.source import (
    MANUFACTURER,
    MODEL_NAME,
    SourceSeries,
    create_item,
    format_person_name,
    format_series_description,
)

_REQUIREMENT = "highdicom>=0.27"
try:
    import highdicom
except ImportError as error:  # Slicer 5.10 does not bundle it.
    raise MissingPackageError(_REQUIREMENT) from error
if not hasattr(highdicom.color.CIELabColor, "from_rgb"):  # Another extension may have installed an old one.
    raise MissingPackageError(_REQUIREMENT)


def create_seg_dataset(masks: Sequence[Contour], series: SourceSeries) -> pydicom.Dataset:
    """Return a DICOM SEG of `masks`, which are on the grid of `series`, with the gland first."""
    images, gland = create_placeholder_images(series), masks[0]
    voxels = np.stack([sitk.GetArrayViewFromImage(mask.shape) for mask in masks], axis=-1)
    signed = gland.review.signed
    dataset = highdicom.seg.Segmentation(
        source_images=images,
        pixel_array=voxels,
        segmentation_type="BINARY",
        segment_descriptions=[
            _create_segment_description(number, mask) for number, mask in enumerate(masks, 1)
        ],
        series_instance_uid=highdicom.UID(),
        series_number=1,  # `save_object` sets it.
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=MANUFACTURER,
        manufacturer_model_name=MODEL_NAME,
        software_versions=VERSION,
        device_serial_number="none",
        content_description=RESEARCH_NOTICE,
        content_creator_name=format_person_name(signed.name) if signed and signed.name else None,
        series_description=format_series_description(gland),
    )
    replace_placeholder_references(dataset, series)
    return dataset


def _create_segment_description(number: int, mask: Contour) -> highdicom.seg.SegmentDescription:
    structure, provenance = mask.structure, mask.provenance
    category, kind = (
        highdicom.sr.CodedConcept(value, scheme, meaning)
        for scheme, value, meaning in (structure.category, structure.type)
    )
    algorithm = highdicom.AlgorithmIdentificationSequence(
        name=provenance.label or "unknown",
        family=highdicom.sr.CodedConcept("123111", "DCM", "Deformable Models"),
        version=provenance.version or "unknown",
    )
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=structure.name,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type=provenance.origin.dicom_term,
        algorithm_identification=None if provenance.origin is Origin.MANUAL else algorithm,
        display_color=highdicom.color.CIELabColor.from_rgb(*(round(255 * part) for part in structure.colour)),
    )
    description.SegmentDescription = format_metadata_header(serialize_metadata(mask), 1024)
    return description


_PLACEHOLDER_UID_PREFIX = "2.25."


def create_placeholder_images(series: SourceSeries) -> list[pydicom.Dataset]:
    """Return a single-frame header for each slice of the grid of `series`, with no patient details."""
    grid, modality = series.grid, series.slices[0].tags["Modality"]
    column_spacing, row_spacing, slice_spacing = _format_decimals(grid.GetSpacing())
    is_lossy = any(header.get("LossyImageCompression") == "01" for header in series.headers.values())
    return [
        create_item(
            **dict.fromkeys(REQUIRED_KEYWORDS),
            SOPClassUID=MRImageStorage,
            SOPInstanceUID=f"{_PLACEHOLDER_UID_PREFIX}{index}",
            StudyInstanceUID=series.first.StudyInstanceUID,
            SeriesInstanceUID=series.first.SeriesInstanceUID,
            FrameOfReferenceUID=series.frame_of_reference,
            Modality=modality if modality in ("MR", "US", "CT", "PT") else "OT",
            LossyImageCompression="01" if is_lossy else "00",
            Columns=grid.GetWidth(),
            Rows=grid.GetHeight(),
            PixelSpacing=[row_spacing, column_spacing],
            SliceThickness=slice_spacing,
            SpacingBetweenSlices=slice_spacing,
            ImageOrientationPatient=_format_decimals(np.reshape(grid.GetDirection(), (3, 3)).T[:2].ravel()),
            ImagePositionPatient=_format_decimals(to_world(grid, np.array([0, 0, index]))),
        )
        for index in range(grid.GetDepth())
    ]


def replace_placeholder_references(seg: pydicom.Dataset, series: SourceSeries) -> None:
    """Make `seg`, which was built on `create_placeholder_images`, refer to the instances of `series`."""
    frames = seg.PerFrameFunctionalGroupsSequence
    references = [frame.DerivationImageSequence[0].SourceImageSequence[0] for frame in frames]
    # Segments share the item of a slice, so every index is read before any item changes.
    indices = [
        int(reference.ReferencedSOPInstanceUID.removeprefix(_PLACEHOLDER_UID_PREFIX))
        for reference in references
    ]
    for reference, index in zip(references, indices, strict=True):
        reference.update(series.create_slice_reference(series.slices[index]))
    seg.SourceImageSequence = series.create_instance_references()
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = series.create_instance_references()


def _format_decimals(values: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 10)) for value in values]
