"""A scan's patient, study and modality, as Slicer's subject hierarchy has them."""

import re

import slicer

from ProstateSSMSegmenterLib.scene.nodes import Node

# Slicer's loader of Enhanced US volumes keeps no header, and leaves only a name such as "3: US volume [1]".
_ENHANCED_US = re.compile(r"(\d+: )?US .+")


def getDicomModality(volume: Node) -> str:
    """Return the DICOM modality of `volume`, such as MR, or "" if it did not come from DICOM."""
    stated = getDicomAttribute(volume, "Modality")
    return stated or ("US" if _ENHANCED_US.fullmatch(volume.GetName() or "") else "")


def areInSameStudy(first: Node, second: Node) -> bool:
    return first is second or 0 != _getAncestorItem(first, "Study") == _getAncestorItem(second, "Study")


def getDicomAttribute(node: Node, keyword: str) -> str:
    """Return the attribute `keyword` from the hierarchy item of `node`, or else of its study or patient."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    items = filter(
        None,
        (
            hierarchy.GetItemByDataNode(node),
            _getAncestorItem(node, "Study"),
            _getAncestorItem(node, "Patient"),
        ),
    )
    values = [hierarchy.GetItemAttribute(item, f"DICOM.{keyword}") for item in items]
    level = {"PatientID": "Patient", "StudyInstanceUID": "Study"}.get(keyword)
    uid = hierarchy.GetItemUID(item, "DICOM") if level and (item := _getAncestorItem(node, level)) else ""
    return next(filter(None, values), uid)


def addToStudyOf(volume: Node, node: Node) -> None:
    """Put `node` under the study of `volume`, since Slicer exports DICOM only from there."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if (study := _getAncestorItem(volume, "Study")) and not _getAncestorItem(node, "Study"):
        hierarchy.CreateItem(study, node)


def removeFromStudy(node: Node) -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)


def _getAncestorItem(node: Node, level: str) -> int:
    """Return the hierarchy item at `level`, "Patient" or "Study", above `node`, or 0."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    return hierarchy.GetItemAncestorAtLevel(item, level) if item else 0
