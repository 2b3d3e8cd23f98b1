"""The one rule by which a contour goes into the scene, for the panel and for scripts."""

import re
from itertools import takewhile
from typing import NamedTuple

from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.editor import clearEditorHistory
from ProstateSSMSegmenterLib.scene.hierarchy import addToStudyOf, removeFromStudy
from ProstateSSMSegmenterLib.scene.nodes import Node, removeNode
from ProstateSSMSegmenterLib.scene.roles import declareGland
from ProstateSSMSegmenterLib.scene.segment_writing import copyInto, createRepresentations, writeSegment
from ProstateSSMSegmenterLib.scene.segments import Segment, addSegmentation, getSegments
from ProstateSSMSegmenterLib.scene.volume_association import associateWithScan
from ProstateSSMSegmenterLib.scene.watcher import watchScene


class Written(NamedTuple):
    segment: Segment
    earlierVersion: Node | None


def writeContour(
    contour: Contour,
    volume: Node | None,
    output: Node | str,
    current: Segment | None = None,
    isOwn: bool = False,
) -> Written:
    """Write `contour` into the segment `current`, or else a new one.

    `output` is a segmentation or a name for one.

    The segment's content is first backed up, unless `isOwn` and nobody has changed it since it was written.
    """
    node = addSegmentation(output, volume) if isinstance(output, str) else output
    segment = current or Segment.add(node, contour.structure)
    try:
        shapes = createRepresentations(segment, contour, volume)
    except InputError:
        if node is not output:
            removeNode(node)
        elif not current:
            segment.remove()
        raise
    declareGland(segment)
    isLost = current and not (isOwn and segment.isUnmodified(volume)) and not segment.isEmpty
    earlier = backUpSegment(segment, volume) if isLost else None
    writeSegment(segment, contour, volume, *shapes)
    clearEditorHistory(node)
    if volume:
        watchScene()
        associateWithScan(node, volume)
        addToStudyOf(volume, node)
    return Written(segment, earlier)


def getOutputName(title: str) -> str:
    return _("{name} prostate").format(name=title)


def backUpSegment(segment: Segment, volume: Node | None) -> Node:
    """Copy `segment` into a hidden segmentation of its own, outside the study, and return that node.

    Segment Editor overwrites, and Slicer's DICOM export includes, a segmentation's hidden segments too.
    """
    node = addSegmentation(_("{name}, earlier version").format(name=segment.node.GetName()), volume)
    node.SetDisplayVisibility(False)
    node.SetAndObserveTransformNodeID(segment.node.GetTransformNodeID())
    removeFromStudy(node)
    copyInto(segment, node)
    return node


def moveAsideSuperseded(case: Case) -> None:
    """Back up and remove the hidden "Prostate" segments that release 0.1.0 kept beside "Prostate 2" in
    `case`.
    """
    current, activeSegments = case.output.segment, [other.output.segment for other in Case.getAll()]
    if current and current.wasWrittenFor(case.volume):
        for segment in takewhile(lambda other: other != current, getSegments(current.node)):
            if (
                re.fullmatch(r"Prostate( \d+)?", segment.name)
                and not segment.isVisible
                and segment not in activeSegments
            ):
                backUpSegment(segment, case.volume)
                segment.remove()
                clearEditorHistory(current.node)
