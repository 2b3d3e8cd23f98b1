"""What Slicer's DICOM database knows about a volume, and adding to that database."""

from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

import ctk
import slicer
from slicer.i18n import tr as _

from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.scene.hierarchy import getDicomAttribute, getDicomModality
from ProstateSSMSegmenterLib.scene.nodes import Node

_FILES = "ProstateSSM.DicomFiles"
_TAGS = {
    "PatientName": "0010,0010",
    "PatientID": "0010,0020",
    "PatientBirthDate": "0010,0030",
    "StudyInstanceUID": "0020,000d",
    "FrameOfReferenceUID": "0020,0052",
}


def getAcquisitionTags(volume: Node) -> dict[str, str]:
    """Return the DICOM headers of `volume` that distinguish an axial T2 from other series."""
    from prostate_ssm.core.acquisition import ACQUISITION_TAGS

    if instance := _findFirstInstance(volume):
        return {
            name: _getInstanceValue(instance, key.replace("|", ",")) for name, key in ACQUISITION_TAGS.items()
        }
    return {"Modality": modality} if (modality := getDicomModality(volume)) else {}


def createHeaderGetter(node: Node) -> Callable[[str], str]:
    """Return a function from a DICOM keyword to its value for `node`, from the database or the subject
    hierarchy.
    """
    instance = _findFirstInstance(node)
    return lambda keyword: (
        _getInstanceValue(instance, _TAGS[keyword]) if instance else getDicomAttribute(node, keyword)
    )


def getHeaderPositions(volume: Node) -> list[list[float]]:
    """Return the ImagePositionPatient of the first and the last slice of `volume`."""
    ends = [_getInstanceUids(volume)[end] for end in (0, -1)] if _findFirstInstance(volume) else []
    parts = (_getInstanceValue(instance, "0020,0032").split("\\") for instance in ends)
    return [list(map(float, part)) for part in parts if len(part) == 3]


def setSource(volume: Node, files: Sequence[Path], header: Callable[[str], object]) -> None:
    """Record the DICOM `files` and headers of a `volume` that is not in the database.

    `header` maps a keyword to its value.
    """
    volume.SetAttribute(_FILES, " ".join(quote(str(file), errors="surrogateescape") for file in files))
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for keyword in (*_TAGS, "Modality"):
        item = hierarchy.GetItemByDataNode(volume)
        hierarchy.SetItemAttribute(item, f"DICOM.{keyword}", str(header(keyword) or ""))


def getDicomDisabledReason(volume: Node) -> str:
    if volume.GetAttribute(_FILES):
        return ""
    if not _getInstanceUids(volume):
        return _("DICOM output refers to its scan's series, and this scan was not loaded from DICOM.")
    if not _findFirstInstance(volume):
        return _("DICOM output refers to its scan's series, which is not in Slicer's DICOM database.")
    return ""


def getSourceFiles(volume: Node) -> list[Path]:
    if reason := getDicomDisabledReason(volume):
        raise InputError(reason)
    own = (volume.GetAttribute(_FILES) or "").split()
    files = [Path(unquote(segment, errors="surrogateescape")) for segment in own]
    files = files or [
        Path(slicer.app.dicomDatabase().fileForInstance(uid)) for uid in _getInstanceUids(volume)
    ]
    if not all(file.is_file() for file in files):
        raise InputError(_("The scan's DICOM files have been moved or deleted: import them again."))
    return files


def addToDatabase(path: Path, instance: str) -> None:
    """Copy the file `path`, whose SOPInstanceUID is `instance`, into Slicer's DICOM database."""
    database, indexer = slicer.app.dicomDatabase(), ctk.ctkDICOMIndexer()
    indexer.addFile(database, str(path), True)
    indexer.waitForImportFinished()
    if not Path(database.fileForInstance(instance)).is_file():
        raise InputError(_("Slicer's DICOM database did not take the file: is its disk full or read-only?"))


def _getInstanceUids(node: Node) -> list[str]:
    return (node.GetAttribute("DICOM.instanceUIDs") or "").split()


def _findFirstInstance(node: Node) -> str:
    """Return the first instance UID of `node` if the database has it, and otherwise ""."""
    database, first = slicer.app.dicomDatabase(), next(iter(_getInstanceUids(node)), "")
    return (
        first
        if first and database is not None and database.isOpen and database.fileForInstance(first)
        else ""
    )


def _getInstanceValue(instance: str, tag: str) -> str:
    return slicer.app.dicomDatabase().instanceValue(instance, tag)
