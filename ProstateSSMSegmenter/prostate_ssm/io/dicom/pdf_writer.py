"""A report as a DICOM encapsulated PDF."""

from pathlib import Path

import pydicom
from pydicom.uid import EncapsulatedPDFStorage

from prostate_ssm.core.contour import Contour
from prostate_ssm.io.dicom.source import SourceSeries, format_series_description, save_object


def write_encapsulated_pdf(path: Path, pdf: bytes, gland: Contour, series: SourceSeries) -> None:
    """Write `pdf` to `path` as a DICOM object in the study of `series`, not atomically."""

    def build_dataset() -> pydicom.Dataset:
        dataset = series.create_instance(
            EncapsulatedPDFStorage,
            Modality="DOC",
            SeriesDescription=format_series_description(gland, " report"),
            ConversionType="WSD",
            AcquisitionDateTime="",
            BurnedInAnnotation="YES",
            DocumentTitle="Prostate report",
            ConceptNameCodeSequence=[],
            VerificationFlag="VERIFIED" if gland.review.signed else "UNVERIFIED",
            SourceInstanceSequence=series.create_instance_references(),
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocument=pdf + b"\n" * (len(pdf) % 2),
        )
        dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime
        return dataset

    save_object(path, series, build_dataset)
