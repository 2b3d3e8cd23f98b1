"""Anything in the scene that can stand for a gland: a segment, a segmentation, a model or points."""

import hashlib
from functools import partial

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _

from prostate_ssm.core.assembly import build_selected_contour
from prostate_ssm.core.contour import Contour, to_contour
from prostate_ssm.core.role_assignment import assign_roles
from prostate_ssm.core.segment import SegmentSource
from prostate_ssm.core.segment_kinds import SegmentKind
from prostate_ssm.core.transforms import transform_contour
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import to_world
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.mesh import Mesh
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.gland_registry import readGlandRegistry
from ProstateSSMSegmenterLib.scene.nodes import DERIVED, Node, getNodesByClass
from ProstateSSMSegmenterLib.scene.points import getPlacedPoints
from ProstateSSMSegmenterLib.scene.segment_reading import readSegmentContour
from ProstateSSMSegmenterLib.scene.segments import Segment, getSegments, storesLabelmaps

Source = Segment | Node

_KINDS = (
    "vtkMRMLSegmentationNode",
    "vtkMRMLLabelMapVolumeNode",
    "vtkMRMLModelNode",
    "vtkMRMLMarkupsFiducialNode",
)


def listSceneSources() -> list[Source]:
    """Return every contour in the scene.

    A segmentation with several segments is listed before them, as its gland.
    """
    sources: list[Source] = []
    for node in getNodesByClass(*_KINDS):
        if node.GetHideFromEditors() or node.GetAttribute(DERIVED):
            continue
        if node.IsA("vtkMRMLSegmentationNode"):
            segments = getSegments(node)
            sources += [node, *segments] if len(segments) > 1 else segments
        else:
            sources.append(node)
    return sources


def getSourceNode(source: Source) -> Node:
    return source.node if isinstance(source, Segment) else source


def getSourceName(source: Source) -> str:
    if isinstance(source, Segment):
        return f"{source.node.GetName()}: {source.name}"
    if source.IsA("vtkMRMLSegmentationNode"):
        return _("{name}: whole gland").format(name=source.GetName())
    return source.GetName() or ""


def readSourceContour(source: Source) -> Contour:
    if isinstance(source, Segment):
        return readSegmentContour(source)
    if source is None:
        raise InputError(_("No contour is chosen."))
    if source.IsA("vtkMRMLSegmentationNode"):
        return findGland(source)[0]
    if source.IsA("vtkMRMLLabelMapVolumeNode"):
        return to_contour(coordinates.copyVolumeImage(source))
    if source.IsA("vtkMRMLMarkupsNode"):
        return Contour(getPlacedPoints(source))
    if source.IsA("vtkMRMLModelNode"):
        return Contour(coordinates.surfaceToEngine(source, source.GetPolyData() or vtk.vtkPolyData()))
    raise InputError(
        _("{name} is not a segmentation, a model or a point list.").format(name=source.GetName())
    )


def findGland(node: Node) -> tuple[Contour, list[Segment]]:
    """Return the gland of the segmentation `node` and its segments: as declared, or else by the rules for
    files.
    """
    segments = [segment for segment in getSegments(node) if not segment.isEmpty]
    if not segments:
        raise InputError(_("{name} is empty: nothing is drawn in it.").format(name=node.GetName()))
    if readGlandRegistry(node) is not None:
        glands = [segment for segment in segments if segment.isDeclaredGland]
        if len(glands) != 1:
            raise _createAmbiguityError(node, glands or segments)
        return readSegmentContour(glands[0]), glands
    if len(segments) == 1:
        if segments[0].kind not in (SegmentKind.GLAND, SegmentKind.UNNAMED):
            message = _(
                "The only segment of {name}, {segment}, is not the prostate. To use it, choose the segment."
            )
            raise InputError(message.format(name=node.GetName(), segment=segments[0].name))
        return readSegmentContour(segments[0]), segments
    if not storesLabelmaps(node):
        node.CreateBinaryLabelmapRepresentation()
    grid = _createCommonGrid(node)
    source = SegmentSource(
        [segment.toEngineSegment(grid, n) for n, segment in enumerate(segments, 1)], lambda _: grid
    )
    try:
        assignment = assign_roles(source)
    except InputError as error:
        raise _createAmbiguityError(node, segments) from error
    if glands := [segments[gland.label - 1] for gland in assignment.filter_selected(SegmentKind.GLAND)]:
        return readSegmentContour(glands[0]), glands
    contour = transform_contour(
        build_selected_contour(source, assignment), partial(coordinates.localToEngine, node)
    )
    return contour, [segments[selected.label - 1] for selected in assignment.selected]


def _createAmbiguityError(node: Node, segments: list[Segment]) -> InputError:
    message = _("It is not clear which segment of {name} is the prostate. Choose one of: {names}.")
    return InputError(
        message.format(name=node.GetName(), names=", ".join(segment.name for segment in segments))
    )


def computeContourDigest(contour: Contour) -> str:
    """Return a hash of the shape and position of `contour`, which is stable when the scene is saved and
    loaded.
    """
    shape = contour.shape
    if isinstance(shape, sitk.Image):
        detail = sitk.GetArrayViewFromImage(shape).tobytes()
        points = to_world(shape, np.vstack([np.zeros(3), np.diag(shape.GetSize())]))
    else:
        points = shape.positions if isinstance(shape, PointSet) else Mesh.from_polydata(shape).vertices
        detail = str(len(points)).encode()
    spread = np.rint(
        50 * np.array([points.sum(axis=0) / max(len(points), 1), np.abs(points).sum(axis=0) / 1e3])
    )
    detail += computeContourDigest(contour.transition_region).encode() if contour.transition_region else b""
    return hashlib.sha256(detail + spread.astype(np.int64).tobytes()).hexdigest()[:32]


def _createCommonGrid(node: Node) -> sitk.Image:
    """Return a grid, in the coordinates of `node`, that contains all its segments."""
    merged = slicer.vtkOrientedImageData()
    node.GenerateMergedLabelmapForAllSegments(
        merged, slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS
    )
    voxels = np.zeros(merged.GetDimensions()[::-1], np.uint8)
    return coordinates.maskToEngine(None, voxels, coordinates.getLabelmapMatrix(merged))
