"""Recognising this extension's own results when Slicer loads them, and tying each to its scan.

This runs whichever module is open, so it imports the engine only once there is such a result.
"""

from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getShownScans
from ProstateSSMSegmenterLib.scene.visibility import Reason, setHidden
from ProstateSSMSegmenterLib.scene.volume_association import (
    associateWithScan,
    getAssociatedNodes,
    getReferenceVolume,
)

AWAITS_CASE = "ProstateSSM.AwaitsCase"
"""The attribute of a loaded DICOM SEG that has not yet been offered to its study as its contour."""
_SOURCE_TAG = "ProstateSSM.Source"
_DESCRIPTION_TAG = "Description"
"""Slicer's SEG reader keeps the Segment Description, and so our metadata header, in this tag."""


def associateLoadedResults() -> None:
    """Associate each loaded result with its scan. One whose scan is not loaded is hidden over other scans."""
    claimed = getAssociatedNodes()
    for node in getNodesByClass("vtkMRMLSegmentationNode"):
        segment = (
            node.GetSegmentation().GetNthSegment(0) if node.GetSegmentation().GetNumberOfSegments() else None
        )
        if segment is None or node in claimed:
            continue
        if node.GetAttribute("DICOM.instanceUIDs") and segment.HasTag(_DESCRIPTION_TAG):
            _importMetadata(node)
        if node.GetAttribute(AWAITS_CASE) or segment.HasTag(_SOURCE_TAG):
            _associateWithSourceScan(node)


def declareStoredGland(node: Node) -> None:
    """Declare the gland of a loaded result of ours, which may be edited before the panel has opened it."""
    from prostate_ssm.core import tags
    from ProstateSSMSegmenterLib.scene.roles import declareGland
    from ProstateSSMSegmenterLib.scene.segments import getSegments

    associateLoadedResults()
    glands = [segment for segment in getSegments(node) if segment.getTag(tags.ROLE) == "gland"]
    if len(glands) == 1:
        declareGland(glands[0])


def _importMetadata(node: Node) -> None:
    """Turn the metadata header in a loaded SEG's Segment Description into segment tags."""
    from prostate_ssm.core import tags
    from ProstateSSMSegmenterLib.scene.segments import getSegments

    for segment in getSegments(node):
        if tags.METHOD not in segment.tags and (
            stored := tags.parse_metadata_header(segment.getTag(_DESCRIPTION_TAG))
        ):
            node.SetAttribute(AWAITS_CASE, "1")
            for name, value in stored.items():
                segment.data.SetTag(name, value)


def _associateWithSourceScan(node: Node) -> None:
    """Associate a loaded result with the scan whose digest or DICOM subject matches, if any."""
    from prostate_ssm.core.metadata import parse_scan_digest
    from ProstateSSMSegmenterLib.scene.scans import listSceneScans
    from ProstateSSMSegmenterLib.scene.segments import getSegments
    from ProstateSSMSegmenterLib.scene.subjects import SubjectMatch, getScanDigest, matchSubjects

    stored = parse_scan_digest(getSegments(node)[0].tags)
    subjectMatches = {scan: matchSubjects(node, scan) for scan in listSceneScans()}
    digests = {
        scan: getScanDigest(scan) for scan, found in subjectMatches.items() if found is not SubjectMatch.OTHER
    }
    matches = [
        scan for scan in digests if stored.matches(digests[scan]) or subjectMatches[scan] is SubjectMatch.SAME
    ]
    if matches:
        scan = max(
            matches,
            key=lambda match: (digests[match].voxels == stored.voxels, match is getReferenceVolume(node)),
        )
        if getReferenceVolume(node) is None:
            node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
        associateWithScan(node, scan)
    elif node.GetAttribute(AWAITS_CASE):  # Its DICOM headers say that no loaded scan is of its study.
        setHidden(node, Reason.OTHER_SCAN, bool(getShownScans()))
