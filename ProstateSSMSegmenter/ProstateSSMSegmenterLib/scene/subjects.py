"""Whether two nodes show the same patient in the same frame of reference."""

from enum import Enum, auto

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core.subject import OtherSubjectError, ScanDigest, Subject, compute_voxel_digest
from prostate_ssm.geometry.slices import Slices
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.dicom import createHeaderGetter, getHeaderPositions
from ProstateSSMSegmenterLib.scene.hierarchy import areInSameStudy
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.volume_association import getAssociatedScans, getReferenceVolume

_MOVED_MM = 0.5


class SubjectMatch(Enum):
    SAME = auto()
    """One patient, and one frame of reference or two that the user has registered."""
    OTHER = auto()
    UNKNOWN = auto()


def matchSubjects(first: Node, second: Node) -> SubjectMatch:
    """Return whether the scans `first` and `second` are of the same subject, of different ones, or
    unknown.
    """
    if first is second:
        return SubjectMatch.SAME
    subjects = _getSubject(first), _getSubject(second)
    try:
        _requireSame(first, second, "")
    except OtherSubjectError:
        return SubjectMatch.OTHER
    return (
        SubjectMatch.SAME
        if all(subject.frame for subject in subjects) or areInSameStudy(first, second)
        else SubjectMatch.UNKNOWN
    )


def isSameStudy(first: Node, second: Node) -> bool:
    """Return whether two scans of one patient correspond without a registration."""
    return (
        matchSubjects(first, second) is SubjectMatch.SAME
        and _getSubject(first).frame == _getSubject(second).frame
    )


def findForeignViews(scans: list[Node], shown: dict[Node, list[Node]]) -> list[Node]:
    """Return the views in `shown` on which a contour of `scans` must not be drawn."""
    pairs = {(scan, other) for scan in scans for others in shown.values() for other in others}
    found = {pair: matchSubjects(*pair) for pair in pairs}
    ownScans = {other for (_scan, other), kind in found.items() if kind is SubjectMatch.SAME}
    # Without headers, only a series in another plane, shown beside the scan, passes for its own.
    otherPlanes = {
        other
        for (scan, other), kind in found.items()
        if ownScans and kind is SubjectMatch.UNKNOWN and _isInOtherPlane(scan, other)
    }
    return [view for view, others in shown.items() if not (ownScans | otherPlanes).intersection(others)]


def _isInOtherPlane(first: Node, second: Node) -> bool:
    normals = [
        Slices.from_image(coordinates.getLocalGrid(scan).create_image((1, 1, 1))).normal
        for scan in (first, second)
        if scan.GetImageData()
    ]
    return len(normals) == 2 and abs(normals[0] @ normals[1]) < 0.7


def requireSameSubject(first: Node, second: Node) -> None:
    """Raise `OtherSubjectError` if the headers of two scans, or of the scans of two contours, name different
    subjects.
    """
    description = _("{first} and {second}").format(first=first.GetName(), second=second.GetName())
    for node in {first, _getScan(first)}:
        for other in {second, _getScan(second)}:
            _requireSame(node, other, description, isMoved=coordinates.haveRelativeTransform(first, second))


def getScanDigest(volume: Node) -> ScanDigest:
    """Return the digests that a result stores of the scan `volume`, as if it were under no transform."""
    image = volume.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        return ScanDigest()
    direction = np.reshape(coordinates.getLocalGrid(volume).direction, (3, 3))
    return ScanDigest(
        _getSubject(volume).scan.frame, compute_voxel_digest(coordinates.getVoxelArray(image), direction)
    )


def requireSourceScan(node: Node, subject: Subject, volume: Node) -> None:
    """Refuse the contour in `node` if its stored `subject` names another scan than `volume`.

    A contour that was made in the scene is checked by its scan's study, since that scan may have been edited.
    """
    scan = getReferenceVolume(node)
    if scan and scan in getAssociatedScans(node) and matchSubjects(scan, volume) is SubjectMatch.SAME:
        return
    description = _("{first} and {second}").format(first=node.GetName(), second=volume.GetName())
    subject.require_source(
        Subject(scan=getScanDigest(volume)), description, coordinates.haveRelativeTransform(node, volume)
    )


def _requireSame(first: Node, second: Node, description: str, isMoved: bool = False) -> None:
    mine, theirs = _getSubject(first), _getSubject(second)
    if mine.frame != theirs.frame and not isMoved:
        isMoved = (
            coordinates.haveRelativeTransform(first, second) or _wasHardened(first) or _wasHardened(second)
        )
    mine.require_same(theirs, description, isMoved)


def _getSubject(node: Node) -> Subject:
    return Subject.from_headers(createHeaderGetter(node))


def _getScan(node: Node) -> Node:
    return getReferenceVolume(node) or next(iter(getAssociatedScans(node)), node)


def _wasHardened(node: Node) -> bool:
    """Return whether the scan `node` no longer lies where its DICOM headers say."""
    stated = getHeaderPositions(node) if node.IsA("vtkMRMLVolumeNode") else []
    if not stated:
        return False
    origin = coordinates.getLocalGrid(node).origin
    return bool(np.linalg.norm(np.subtract(stated, origin), axis=1).min() > _MOVED_MM)
