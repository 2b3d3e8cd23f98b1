"""Masks as a DICOM RTSTRUCT, outlined on the slices of their series."""

from collections.abc import Sequence

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from prostate_ssm.about import RESEARCH_NOTICE
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.metadata import serialize_metadata
from prostate_ssm.core.tags import format_metadata_header
from prostate_ssm.geometry.grid import to_world
from prostate_ssm.geometry.mask_outlines import trace_mask_outlines
from prostate_ssm.io.dicom.source import (
    SourceSeries,
    create_item,
    format_person_name,
    format_series_description,
)

# The class by which structure sets have always referred to their study.
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"


def create_structure_set(masks: Sequence[Contour], series: SourceSeries) -> pydicom.Dataset:
    """Return an RTSTRUCT of `masks`, which are on the grid of `series`, with the gland first."""
    numbered = list(enumerate(masks, 1))
    dataset = series.create_instance(
        RTStructureSetStorage,
        Modality="RTSTRUCT",
        SeriesDescription=format_series_description(masks[0]),
        OperatorsName="",
        FrameOfReferenceUID=series.frame_of_reference,
        StructureSetLabel="ProstateSSM",
        StructureSetDescription=RESEARCH_NOTICE,
        ReferencedFrameOfReferenceSequence=[_create_frame_of_reference_item(series)],
        StructureSetROISequence=[_create_roi_item(number, mask, series) for number, mask in numbered],
        ROIContourSequence=[_create_contour_item(number, mask, series) for number, mask in numbered],
        RTROIObservationsSequence=[_create_observation_item(number, mask) for number, mask in numbered],
        ApprovalStatus="UNAPPROVED",
    )
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.SeriesDate, dataset.SeriesTime
    # Approval covers the whole set, and a signature only its own structure.
    signed = masks[0].review.signed
    if signed and all(mask.review.signed for mask in masks):
        dataset.ApprovalStatus, dataset.ReviewerName = "APPROVED", format_person_name(signed.name)
        dataset.ReviewDate, dataset.ReviewTime = (
            f"{signed.time:{form}}" if signed.time else "" for form in ("%Y%m%d", "%H%M%S")
        )
    # A long outline does not fit in an element with an explicit type.
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def _create_frame_of_reference_item(series: SourceSeries) -> pydicom.Dataset:
    images = create_item(
        SeriesInstanceUID=series.first.SeriesInstanceUID,
        ContourImageSequence=[series.create_slice_reference(image_slice) for image_slice in series.slices],
    )
    study = create_item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=series.first.StudyInstanceUID,
        RTReferencedSeriesSequence=[images],
    )
    return create_item(FrameOfReferenceUID=series.frame_of_reference, RTReferencedStudySequence=[study])


def _create_roi_item(number: int, mask: Contour, series: SourceSeries) -> pydicom.Dataset:
    return create_item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=series.frame_of_reference,
        ROIName=mask.structure.name,
        ROIDescription=format_metadata_header(serialize_metadata(mask), 1024),
        ROIVolume=f"{mask.volume_ml:.3f}",
        ROIGenerationAlgorithm=mask.provenance.origin.dicom_term,
    )


def _create_contour_item(number: int, mask: Contour, series: SourceSeries) -> pydicom.Dataset:
    contours: list[pydicom.Dataset] = []
    for k, rings in trace_mask_outlines(sitk.GetArrayViewFromImage(mask.shape) != 0).items():
        # On the plane that the slice's own header states, from which rounding may have moved the grid's.
        offset = series.slices[k].position - series.grid.GetOrigin()
        for ring in rings:
            points = to_world(series.grid, np.column_stack([ring, np.zeros(len(ring))])) + offset
            contour = create_item(
                ContourImageSequence=[series.create_slice_reference(series.slices[k])],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
                ContourNumber=len(contours) + 1,
            )
            # As text that is ready to write: pydicom would make and check an object for each number.
            text = "\\".join(f"{value:.4f}" for value in points.ravel().tolist()).encode()
            contour.add_new("ContourData", "OB", text + b" " * (len(text) % 2))
            contours.append(contour)
    colour = [round(255 * part) for part in mask.structure.colour]
    return create_item(ReferencedROINumber=number, ROIDisplayColor=colour, ContourSequence=contours)


def _create_observation_item(number: int, mask: Contour) -> pydicom.Dataset:
    scheme, value, meaning = mask.structure.type
    signed = mask.review.signed
    return create_item(
        ObservationNumber=number,
        ReferencedROINumber=number,
        RTROIIdentificationCodeSequence=[
            create_item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)
        ],
        RTROIInterpretedType=mask.structure.kind.upper(),
        ROIInterpreter=format_person_name(signed.name) if signed else "",
    )
