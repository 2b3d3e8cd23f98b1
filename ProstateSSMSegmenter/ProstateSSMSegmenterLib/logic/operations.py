"""The logic class's operations, for scripts: nodes in and nodes out, with no panel.

With no output given, a rerun of the same call reuses the node that it made before.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.model import DEFAULT_METHOD
from prostate_ssm.core.point_labels import PointRole
from prostate_ssm.core.structure import StructureRole
from prostate_ssm.errors import InputError
from prostate_ssm.fitting.corrections import select_points
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.metrics.compare import Comparison, compare
from prostate_ssm.metrics.error_surface import DEFAULT_LIMIT_MM, error_surface
from prostate_ssm.metrics.measurements import Measurements
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.segmenting.points import fit_points
from prostate_ssm.segmenting.refine import refine, slice_outlines
from ProstateSSMSegmenterLib.logic.automatic import (
    describeModalityConflict,
    prepareSegmentation,
    readScanImage,
)
from ProstateSSMSegmenterLib.logic.comparing import addConsensus, addErrorModelFor, prepareConsensus
from ProstateSSMSegmenterLib.logic.exporting import exportContour, findLesions, saveReport
from ProstateSSMSegmenterLib.logic.fitting import appendKeptOutlines, findPointsWithRole
from ProstateSSMSegmenterLib.logic.measuring import measureGland
from ProstateSSMSegmenterLib.logic.models import chooseModel
from ProstateSSMSegmenterLib.logic.reviewing import setOverruled, setSigned
from ProstateSSMSegmenterLib.logic.study import getReportPath, startAnalysis
from ProstateSSMSegmenterLib.logic.writing import getOutputName, writeContour
from ProstateSSMSegmenterLib.scene.case import Case, getModality
from ProstateSSMSegmenterLib.scene.contours import Source, findGland, getSourceNode, readSourceContour
from ProstateSSMSegmenterLib.scene.coordinates import flipRasLps, getScanGrid
from ProstateSSMSegmenterLib.scene.error_model import writeErrors
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getReferencedNodes, isInScene, isScan
from ProstateSSMSegmenterLib.scene.points import getPlacedPoints, setPoints
from ProstateSSMSegmenterLib.scene.roles import declareGland, setRole
from ProstateSSMSegmenterLib.scene.segments import Segment, getSegments
from ProstateSSMSegmenterLib.scene.subjects import requireSameSubject
from ProstateSSMSegmenterLib.scene.volume_association import getReferenceVolume

_RECIPE = "ProstateSSM.Recipe"
_INPUT = "prostateSSMInput"
_SAME_SLICE_MM = 0.05


def segment(
    volume: Node,
    output: Node | None,
    method: str | None,
    model: str | Path | None,
    zones: bool,
    progress: Progress,
) -> Node:
    work = prepareSegmentation(volume, method, model, zones)
    if conflict := describeModalityConflict(volume, model):
        raise InputError(conflict)
    recipe = f"segment {Path(model).name if model else method or DEFAULT_METHOD}"
    return _storeResult(work(progress), volume, output, recipe, [volume])


def fitPoints(
    markups: Node,
    volume: Node | None,
    modality: str | None,
    output: Node | None,
    mesh: str,
    model: str | Path | None,
) -> Node:
    landmarks, others = getPlacedPoints(markups).split()
    image = readScanImage(volume) if volume else None
    modality = modality or (getModality(volume) if volume else None)
    siteModel = chooseModel(modelPath=model) if model else None
    result = fit_points(landmarks, others.positions, image, modality, mesh, siteModel, others.labels)
    return _storeResult(result, volume, output, f"fit {mesh} {modality}", [volume, markups])


def refineContour(source: Source, markups: Node, volume: Node | None, output: Node | None) -> Node:
    source, points = _resolveSource(source), getPlacedPoints(markups)
    node = getSourceNode(source)
    volume = volume or _getScan(source)
    result = refine(readSourceContour(source), points, image=getScanGrid(volume) if volume else None)
    return _storeResult(result, volume, output, f"refine {_getSegmentId(source)}", [node, markups], keep=node)


def keepSlice(source: Source, markups: Node, position: Sequence[float], volume: Node | None) -> None:
    """Add the outline of `source` on the slice through `position` (RAS) to `markups`, as a kept slice."""
    source, points = _resolveSource(source), getPlacedPoints(markups)
    volume = volume or _getScan(source)
    point = flipRasLps(np.array(position, float))
    outlines = slice_outlines(readSourceContour(source), point, getScanGrid(volume) if volume else None)
    if not outlines:
        raise InputError(_("The contour has no outline on that slice."))
    slices = Slices.from_outline(outlines[0])
    onSlice = (
        np.abs(slices.compute_heights(points.positions) - slices.compute_heights(outlines[0][0]))
        < _SAME_SLICE_MM
    )
    setPoints(
        markups,
        appendKeptOutlines(
            select_points(points, ~(findPointsWithRole(points, PointRole.KEEP) & onSlice)), outlines
        ),
    )


def measure(source: Source, psa: float | None, volume: Node | None, markups: Node | None) -> Measurements:
    source = _resolveSource(source)
    return measureGland(source, psa, volume or _getScan(source), markups)


def signOff(source: Source, reviewer: str | None) -> None:
    setSigned(_resolveSegment(source), reviewer)


def setSegmentRole(source: Source, role: str) -> None:
    segment = _resolveSegment(source)
    if role == "gland":
        declareGland(segment)
    else:
        setRole(segment, role)


def overrule(source: Source, flag: str, reviewer: str | None) -> None:
    setOverruled(_resolveSegment(source), flag, reviewer)


def export(
    source: Source,
    path: str | Path | None,
    volume: Node | None,
    others: Sequence[Source],
    lesions: bool,
    **options: Any,
) -> list[Path]:
    source = _resolveSource(source)
    further = [_resolveSegment(other) for other in others]
    if lesions and not (isinstance(source, Segment) and source.structure.role is not StructureRole.GLAND):
        further += [lesion for lesion in findLesions(getSourceNode(source)) if lesion not in further]
    return exportContour(
        source, Path(path) if path else None, _requireScan(source, volume), others=further, **options
    )


def writeReport(source: Source, path: str | Path | None, volume: Node | None, **options: Any) -> Measurements:
    source = _resolveSource(source)
    return saveReport(source, Path(path) if path else None, _requireScan(source, volume), **options)


def compareContours(source: Source, reference: Source, percentile: float, toleranceMm: float) -> Comparison:
    source, reference = _resolveSource(source), _resolveSource(reference)
    requireSameSubject(getSourceNode(source), getSourceNode(reference))
    return compare(
        readSourceContour(source), readSourceContour(reference), percentile, tolerance_mm=toleranceMm
    )


def createConsensus(contours: Sequence[Source], volume: Node | None) -> tuple[Node, tuple[float, ...]]:
    sources = [_resolveSource(contour) for contour in contours]
    merged = prepareConsensus(sources)(ignore_progress)
    return addConsensus(merged, volume or _getScan(sources[0])).node, merged.weights


def runStudy(listPath: str | Path, folder: str | Path | None, overwrite: bool, progress: Progress) -> Path:
    report = getReportPath(listPath, folder)
    startAnalysis(listPath, report, overwrite).follow(progress)
    return report


def createErrorSurface(
    source: Source, reference: Source, signed: bool, limitMm: float | None, output: Node | None
) -> Node:
    """Return a model of `source` coloured by its distance to `reference`, reusing an earlier one."""
    source, reference = _resolveSource(source), _resolveSource(reference)
    requireSameSubject(getSourceNode(source), getSourceNode(reference))
    limitMm = DEFAULT_LIMIT_MM if limitMm is None else limitMm
    errors = error_surface(readSourceContour(source), readSourceContour(reference), signed, limitMm)
    recipe = f"error {signed} {_getSegmentId(source)} {_getSegmentId(reference)}"
    inputs = [getSourceNode(source), getSourceNode(reference)]
    model = (
        output
        or _findEarlierOutput(recipe, inputs)
        or _recordRecipe(addErrorModelFor(source), recipe, inputs)
    )
    writeErrors(model, errors)
    return model


def _storeResult(
    result: Contour,
    volume: Node | None,
    output: Node | None,
    recipe: str,
    inputs: list[Node],
    keep: Node = None,
) -> Node:
    """Write `result` over the segment that this module wrote for `volume`, or else as a new segment.

    Return the node.
    """
    if not all(node is None or isInScene(node) for node in (*inputs, output)):
        raise InputError(_("An input or the output is not in the scene."))
    inputs = [node for node in inputs if node]
    target = output or _findEarlierOutput(recipe, inputs)
    inPanel = [case.output.segment for case in Case.getAll()]
    candidates = getSegments(target) if target and target is not keep else []
    own = next(
        (
            candidate
            for candidate in candidates[::-1]
            if candidate not in inPanel and candidate.wasWrittenFor(volume)
        ),
        None,
    )
    node = writeContour(
        result, volume, target or getOutputName(inputs[0].GetName()), own, isOwn=True
    ).segment.node
    return target or _recordRecipe(node, recipe, inputs)


def _findEarlierOutput(recipe: str, inputs: list[Node]) -> Node | None:
    """Return the node that the operation `recipe` made from the same `inputs`, if any."""
    candidates = (
        node for node in getNodesByClass("vtkMRMLDisplayableNode") if node.GetAttribute(_RECIPE) == recipe
    )
    return next((node for node in candidates if getReferencedNodes(node, _INPUT) == inputs), None)


def _recordRecipe(node: Node, recipe: str, inputs: list[Node]) -> Node:
    """Mark `node` as the output of the operation `recipe` on `inputs`, and return it."""
    node.SetAttribute(_RECIPE, recipe)
    for path in inputs:
        node.AddNodeReferenceID(_INPUT, path.GetID())
    return node


def _resolveSource(contour: Node | tuple[Node, str]) -> Source:
    if not isinstance(contour, tuple):
        return contour
    if segment := Segment.find(*contour):
        return segment
    raise InputError(_("There is no segment with the ID {id}.").format(id=contour[1]))


def _resolveSegment(contour: Node | tuple[Node, str]) -> Segment:
    source = _resolveSource(contour)
    if isinstance(source, Segment):
        return source
    parts = findGland(source)[1] if source and source.IsA("vtkMRMLSegmentationNode") else []
    if len(parts) != 1:
        raise InputError(_("This needs one segment: give a segmentation node with a segment ID."))
    return parts[0]


def _requireScan(source: Source, volume: Node | None) -> Node:
    if not isScan(volume := volume or _getScan(source)):
        raise InputError(_("The contour does not say which scan it was drawn on: give the volume."))
    return volume


def _getScan(source: Source) -> Node | None:
    return getReferenceVolume(getSourceNode(source))


def _getSegmentId(source: Source) -> str:
    return source.id if isinstance(source, Segment) else ""
