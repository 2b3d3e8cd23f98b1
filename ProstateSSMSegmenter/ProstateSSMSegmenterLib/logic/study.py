"""Saving a case's contour into an observer study, and analysing the study."""

from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Method
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.study.collecting.listing import ContouringMethod, Entry
from prostate_ssm.study.collecting.saving import add_to_study
from ProstateSSMSegmenterLib.logic.automatic import readScanImage
from ProstateSSMSegmenterLib.logic.command import Command
from ProstateSSMSegmenterLib.logic.contouring import SegmentationController
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.hierarchy import getDicomModality
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.segment_reading import readSegmentContour


def getCaseName(volume: Node) -> str:
    """Return the study name of `volume`.

    A DICOM volume has none by default, since series names repeat across patients.
    """
    name = Case.getOrCreate(volume).details.studyName
    return name if name is not None else "" if getDicomModality(volume) else volume.GetName()


def resolveListPath(text: str | Path) -> Path:
    path = Path(text).expanduser()
    if not path.is_absolute():
        raise InputError(_("Give the whole path of the study list, or choose it with the button beside it."))
    return path if path.suffix else path.with_suffix(".csv")


def getObserverContour(work: SegmentationController) -> Contour | PointSet:
    """Return what is saved to the study: the points for the manual protocol, else the contour."""
    if work.case.isManual:
        # Points that cannot be meshed would drop out of the analysis, long after the observer has gone.
        work.checkPoints()
        return work.points
    if work.case.output.segment is None:
        raise InputError(_("There is no contour to save."))
    return work.written or readSegmentContour(work.case.output.segment)


def saveToStudy(work: SegmentationController, path: Path, observer: str, repeat: int) -> Entry:
    """Save the case into the study list `path`.

    The scan identifies the case, so an untyped name is only a default.
    """
    case, segment = work.case, work.case.output.segment
    save = partial(
        add_to_study,
        path,
        getObserverContour(work),
        getCaseName(case.volume),
        repeat=repeat,
        scan=readScanImage(case.volume),
        name_is_default=case.details.studyName is None,
    )
    if case.isManual or segment is None:
        return save(observer, ContouringMethod.MANUAL, seconds=case.fit.seconds)
    if count := len(work.points.labels):
        return save(observer, ContouringMethod.SEMI_AUTOMATIC, points=count, seconds=case.fit.seconds)
    provenance = readSegmentContour(segment).provenance
    if provenance.label in (Method.UNKNOWN, Method.MANUAL):
        return save(observer, ContouringMethod.MANUAL)
    if provenance.is_automatic and segment.isUnmodified(case.volume):
        return save(provenance.method, ContouringMethod.AUTOMATIC)
    return save(observer, ContouringMethod.SEMI_AUTOMATIC)


def getReportPath(path: str | Path, directory: str | Path | None = None) -> Path:
    path = Path(path).resolve()
    return (Path(directory).resolve() if directory else path.with_name(f"{path.stem}-report")) / "report.html"


def startAnalysis(path: str | Path, report: Path, overwrite: bool) -> Command:
    # One process, so that cancelling leaves no workers behind.
    return Command(
        "study", Path(path).resolve(), "-o", report.parent, "--jobs", "1", *["--overwrite"] * overwrite
    )
