"""Comparisons and consensus, split so that their slow parts can run in another thread."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour, to_contour
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.metrics.compare import Comparison, compare
from prostate_ssm.metrics.consensus import Consensus, consensus
from prostate_ssm.metrics.error_surface import ErrorSurface, error_surface
from prostate_ssm.progress import Progress
from ProstateSSMSegmenterLib.logic.writing import writeContour
from ProstateSSMSegmenterLib.scene.contours import Source, getSourceName, getSourceNode, readSourceContour
from ProstateSSMSegmenterLib.scene.error_model import addErrorModel
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.segments import Segment
from ProstateSSMSegmenterLib.scene.subjects import requireSameSubject
from ProstateSSMSegmenterLib.scene.volume_association import associateWithScan, getReferenceVolume

_MAX_COLOURED_VERTICES = 50_000
_PATCH_MM = 1.0


def compareWithErrors(
    contour: Contour,
    reference: Contour,
    landmarks: Landmarks | None,
    percentile: float,
    toleranceMm: float,
    signed: bool,
    limitMm: float,
    progress: Progress,
) -> tuple[Comparison, ErrorSurface]:
    """Return the comparison and the error surface of two contours. It may run in a thread."""
    progress(0, "Measuring")
    outlines = to_contour(contour), to_contour(reference, "reference")
    comparison = compare(*outlines, percentile, landmarks, tolerance_mm=toleranceMm)
    progress(0.6, "Colouring the surface")
    isFine = len(outlines[0].points) > _MAX_COLOURED_VERTICES
    errors = error_surface(*outlines, signed, limitMm, patch_mm=_PATCH_MM if isFine else 0.0)
    # A part of the reference that the contour misses can be far from it while no colour shows that.
    worstMm = comparison.hausdorff_mm or 0.0
    return comparison, replace(errors, worst_point=np.array(comparison.worst_point), worst_mm=worstMm)


def addErrorModelFor(source: Source) -> Node:
    """Add and return an error model that moves with the contour `source`."""
    model = addErrorModel(_("{name} error").format(name=getSourceNode(source).GetName()))
    model.SetAndObserveTransformNodeID(getSourceNode(source).GetTransformNodeID())
    associateWithScan(model, getReferenceVolume(getSourceNode(source)))
    return model


def prepareConsensus(sources: Sequence[Source]) -> Callable[[Progress], Consensus]:
    """Read `sources` from the scene, and return a function that computes their consensus in any thread."""
    for source in sources[1:]:
        requireSameSubject(getSourceNode(sources[0]), getSourceNode(source))
    contours, names = (
        [readSourceContour(source) for source in sources],
        [getSourceName(source) for source in sources],
    )
    return lambda progress: consensus(contours, names)


def addConsensus(merged: Consensus, volume: Node | None) -> Segment:
    segment = writeContour(merged.result, volume, _("Consensus")).segment
    segment.data.SetColor(0.35, 0.8, 0.95)
    return segment
