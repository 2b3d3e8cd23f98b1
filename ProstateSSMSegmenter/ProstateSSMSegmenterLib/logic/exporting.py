"""Writing a contour of the scene, or its report, to a file or into Slicer's DICOM database."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.segment_kinds import SegmentKind
from prostate_ssm.core.segmentation import Segmentation
from prostate_ssm.core.subject import Subject
from prostate_ssm.errors import InputError
from prostate_ssm.io.formats import DICOM_FORMATS, SEG, SUFFIX_BY_FORMAT, parse_format_name, resolve_format
from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.results import write_segmentation
from prostate_ssm.metrics.measurements import Measurements
from ProstateSSMSegmenterLib.logic.automatic import readScanImage
from ProstateSSMSegmenterLib.logic.measuring import readGlandOnScan
from ProstateSSMSegmenterLib.logic.scan_files import ScanFiles, getNiftiGrid, getScanFiles, getSourceSeries
from ProstateSSMSegmenterLib.logic.study import getCaseName
from ProstateSSMSegmenterLib.scene.contours import Source, getSourceNode, readSourceContour
from ProstateSSMSegmenterLib.scene.dicom import addToDatabase, createHeaderGetter, getDicomDisabledReason
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.segment_reading import readSegmentContour
from ProstateSSMSegmenterLib.scene.segments import Segment, getSegments
from ProstateSSMSegmenterLib.scene.subjects import getScanDigest, requireSameSubject, requireSourceScan
from ProstateSSMSegmenterLib.scene.volume_association import getReferenceVolume

T = TypeVar("T")


def getCaseLabel(volume: Node) -> str:
    """Return the name of `volume` for files and reports. An unnamed DICOM study gets an anonymous code."""
    study = createHeaderGetter(volume)("StudyInstanceUID") or volume.GetName()
    return getCaseName(volume).strip() or f"case-{hashlib.sha256(study.encode()).hexdigest()[:6]}"


def findUnusedPath(directory: Path, name: str, format: str) -> Path:
    """Return a new path for `name` in `directory`, since another program may already use an earlier
    export.
    """
    plain = re.sub(r"[^\w+-]+", "-", name).strip("-")[:80] or "case"
    end = f".{format}.dcm" if format in DICOM_FORMATS else SUFFIX_BY_FORMAT.get(format, f".{format}")
    paths = (directory / f"{plain}{f'_{copy}' * (copy > 1)}{end}" for copy in count(1))
    return next(path for path in paths if not path.exists())


def exportContour(
    source: Source,
    path: Path | None,
    volume: Node,
    points: Node | None = None,
    *,
    format: str | None = None,
    name: str | None = None,
    kind: str | None = None,
    others: Sequence[Segment] = (),
    overwrite: bool = False,
) -> list[Path]:
    """Export `source` on the scan `volume`, and return the files.

    Without `path` it goes into the DICOM database.
    """
    format = resolve_format(path, format) if path else parse_format_name(format or SEG)
    if path is None and format not in DICOM_FORMATS:
        raise InputError(_("The DICOM database takes only SEG and RTSTRUCT."))
    files = getScanFiles(volume, format in DICOM_FORMATS)
    if format.startswith("nii"):
        files = files._replace(grid=getNiftiGrid(volume, files.grid))
    segmentation = collectSegmentation(source, others, volume, points).map_structures(
        partial(_transformToFiles, files)
    )
    segmentation = segmentation.with_primary(segmentation.primary.named(name, kind))
    inputs = [node.GetFileName() for node in (volume.GetStorageNode(),) if node]

    def write(to: Path) -> list[Path]:
        return write_segmentation(
            segmentation, to, files.grid, files.series, overwrite, inputs, format=format
        )

    if path:
        return write(path)
    _writeIntoDatabase(write)
    return []


def saveReport(
    source: Source,
    path: Path | None,
    volume: Node,
    points: Node | None = None,
    *,
    psa: float | None = None,
    case: str | None = None,
    showPatient: bool = False,
    overwrite: bool = False,
) -> Measurements:
    """Save the report of `source` to `path`, or without one into the DICOM database."""
    from prostate_ssm.reporting.case_report import write_report

    requireSameSubject(getSourceNode(source), volume)
    needsSeries = (
        path is None or get_suffix(path) == ".dcm" or (showPatient and not getDicomDisabledReason(volume))
    )
    gland, image, series = (
        readGlandOnScan(source, volume, points),
        readScanImage(volume),
        getSourceSeries(volume) if needsSeries else None,
    )

    def write(to: Path) -> Measurements:
        return write_report(
            gland,
            to,
            image,
            psa,
            case=case or getCaseLabel(volume),
            source=series,
            show_patient=showPatient,
            overwrite=overwrite,
        )

    return write(path) if path else _writeIntoDatabase(write)


def collectSegmentation(
    source: Source, others: Sequence[Segment], volume: Node, points: Node | None
) -> Segmentation:
    """Return the gland `source` with the segments `others`, in world coordinates and bound to `volume`."""
    for exported in (source, *others):
        requireSameSubject(getSourceNode(exported), volume)
    requireSourceScan(getSourceNode(source), readSourceContour(source).subject, volume)
    gland = readGlandOnScan(source, getReferenceVolume(getSourceNode(source)) or volume, points)
    subject = Subject(scan=getScanDigest(volume))
    return Segmentation(
        contour.with_metadata(subject=subject) for contour in (gland, *map(_readAdditional, others))
    )


def findLesions(node: Node) -> list[Segment]:
    segments = getSegments(node) if node.IsA("vtkMRMLSegmentationNode") else []
    return [segment for segment in segments if segment.kind is SegmentKind.LESION and not segment.isEmpty]


def isSignOffKept(gland: Segment, volume: Node) -> bool:
    """Return whether the sign-off of `gland` survives resampling onto the scan `volume`."""
    files = getScanFiles(volume, asDicom=False)
    contour = _transformToFiles(files, readSegmentContour(gland))
    return contour.rasterize_on(files.grid, registered=True).review.signed is not None


def _transformToFiles(files: ScanFiles, contour: Contour) -> Contour:
    """Return `contour` in the scan files' coordinates, without claims if that alters its volume."""
    return files.place(contour).with_claims_for_volume(contour.volume_ml)


def _readAdditional(segment: Segment) -> Contour:
    """Return `segment` as a lesion or an "other" structure, whatever it is in its own segmentation."""
    kind = SegmentKind.LESION if segment.kind is SegmentKind.LESION else SegmentKind.UNDECLARED
    return readSegmentContour(segment).with_metadata(
        structure=segment.getNonGlandStructure(kind), transition_region=None
    )


def _writeIntoDatabase(write: Callable[[Path], T]) -> T:
    """Call `write` with a temporary path, and add that file to Slicer's DICOM database."""
    import pydicom

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "export.dcm")
        outcome = write(path)
        addToDatabase(path, pydicom.dcmread(path, specific_tags=["SOPInstanceUID"]).SOPInstanceUID)
    return outcome
