"""Writing a contour into a segment, with its zones and its metadata."""

from dataclasses import replace
from functools import partial

import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _

from prostate_ssm.core import metadata, tags
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.core.review import Review
from prostate_ssm.core.structure import ZONES
from prostate_ssm.core.subject import Subject
from prostate_ssm.core.transforms import transform_contour
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.mask_field import extract_smooth_surface
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.coordinates import Block
from ProstateSSMSegmenterLib.scene.editor import clearEditorHistory
from ProstateSSMSegmenterLib.scene.gland_registry import registerGland
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.overwrite_protection import getOverwriteProtection
from ProstateSSMSegmenterLib.scene.roles import declareZone
from ProstateSSMSegmenterLib.scene.segment_reading import getReferenceGrid, readLocalContour
from ProstateSSMSegmenterLib.scene.segments import FINGERPRINT_TAG, Segment, getSegments
from ProstateSSMSegmenterLib.scene.subjects import getScanDigest
from ProstateSSMSegmenterLib.scene.volume_association import getReferenceVolume


def createRepresentations(
    segment: Segment, contour: Contour, volume: Node | None
) -> tuple[vtk.vtkImageData, vtk.vtkPolyData]:
    """Return `contour` as the labelmap and the surface that `segment` would hold."""
    surface = coordinates.surfaceFromEngine(segment.node, contour.surface)
    labelmap = coordinates.rasterizeSurface(segment.node, surface, volume)
    if not coordinates.getVoxelArray(labelmap).any():
        raise InputError(_("The contour lies outside the scan: check the points."))
    return labelmap, surface


def writeSegment(
    segment: Segment,
    contour: Contour,
    volume: Node | None,
    labelmap: vtk.vtkImageData,
    surface: vtk.vtkPolyData,
) -> None:
    """Replace the segment's shape and tags. Its name and colour stay."""
    geometry = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
    if volume and not segment.node.GetSegmentation().GetConversionParameter(geometry):
        segment.node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    # Slicer's views warn of a segment that goes in the middle of a batch of changes.
    for zone in () if contour.transition_region else segment.zones.values():
        if zone.data.HasTag(tags.METHOD):
            zone.remove()
    with getOverwriteProtection().pause(), slicer.util.NodeModify(segment.node):
        for name in (FINGERPRINT_TAG, tags.METHOD, tags.ALGORITHM_TYPE):
            segment.data.RemoveTag(name)
        segment.data.SetTag(tags.TERMINOLOGY, tags.format_terminology(contour.structure))
        segment.setVoxels(labelmap, surface)
        if segment.node.GetParentTransformNode():
            contour = transform_contour(contour, partial(coordinates.engineToLocal, segment.node))
        contour = contour.with_metadata(
            subject=Subject(scan=getScanDigest(volume)) if volume else contour.subject
        )
        _writeZones(segment, _withBlockShape(contour, segment.getStoredBlock()))
        # Zones that the user drew stay, and may reach beyond it.
        writeMetadata(
            segment,
            _withBlockShape(
                contour, segment.getStoredBlock() if contour.transition_region else segment.getBlock()
            ),
        )
        segment.storeFingerprint(volume)
        _setAlgorithm(segment, contour.provenance)
    segment.showSurfaceOnSlices()


def writeMetadata(segment: Segment, local: Contour) -> None:
    """Replace the tags of `segment` with the metadata of `local`, which is in the segmentation's
    coordinates.
    """
    if (scan := getReferenceVolume(segment.node)) and not local.subject.scan:
        local = local.with_metadata(subject=Subject(scan=getScanDigest(scan)))
    before, after = (
        segment.tags,
        metadata.serialize_metadata(local.with_metadata(grid=local.grid or getReferenceGrid(segment))),
    )
    for name in (name for name in tags.METADATA_TAGS if before.get(name) != after.get(name)):
        if name in after:
            segment.data.SetTag(name, after[name])
        else:
            segment.data.RemoveTag(name)


def syncAfterEdit(segment: Segment) -> None:
    """After a manual edit of `segment`, recompute its zones and remove the tags that no longer hold."""
    local = readLocalContour(segment)
    with getOverwriteProtection().pause(), slicer.util.NodeModify(segment.node):
        if (block := segment.getBlock()) and any(
            zone.data.HasTag(tags.METHOD) for zone in segment.zones.values()
        ):
            segment.setVoxels(coordinates.createLabelmap(*block), segment.getSurface())
            _writeZones(segment, local)
            clearEditorHistory(segment.node)
        writeMetadata(segment, local)


def updateTagsAfterHardening(node: Node) -> None:
    """Update the positions in the tags of `node`, so that a file saved from it matches its new location."""
    for segment in getSegments(node):
        if tags.CHECKSUM in segment.tags and not segment.isEmpty:
            # The digest depends on the scan's orientation, so `mark` takes it anew.
            writeMetadata(segment, readLocalContour(segment).with_metadata(subject=Subject()))


def updateAlgorithmType(segment: Segment) -> None:
    """Update the DICOM algorithm type of `segment`, so that Slicer's export does not call a painted contour
    automatic.
    """
    if segment.getTag(tags.METHOD) and not segment.isEmpty:
        _setAlgorithm(segment, readLocalContour(segment).provenance)


def copyInto(segment: Segment, node: Node) -> None:
    """Copy the gland `segment` and its zones into the segmentation `node`, with their roles."""
    copyIds = []
    for original in (segment, *segment.zones.values()):
        copy = Segment.add(node)
        copy.data.DeepCopyMetadata(original.data)
        if block := original.getBlock():
            copy.setVoxels(coordinates.createLabelmap(*block))
        copyIds.append(copy.id)
    registerGland(node, copyIds[0], copyIds[1:])


def addStructure(node: Node, other: Contour) -> None:
    """Add the mask `other`, which is not the gland, to the segmentation `node`, which must be under no
    transform.
    """
    segment = Segment.add(node, other.structure)
    segment.data.SetTag(tags.TERMINOLOGY, tags.format_terminology(other.structure))
    segment.setVoxels(
        coordinates.convertMaskToLabelmap(other.shape), coordinates.surfaceFromEngine(None, other.surface)
    )
    writeMetadata(segment, other)


def _setAlgorithm(segment: Segment, provenance: Provenance) -> None:
    """Set the tags from which Slicer's own DICOM export takes the algorithm's type and name."""
    if provenance.label and segment.getTag(tags.ALGORITHM_TYPE) != provenance.origin.dicom_term:
        segment.data.SetTag(tags.ALGORITHM_TYPE, provenance.origin.dicom_term)
        segment.data.SetTag(tags.ALGORITHM_NAME, f"prostate-ssm {provenance.label}")


def _withBlockShape(contour: Contour, block: Block | None) -> Contour:
    assert block
    return replace(contour, shape=coordinates.maskToEngine(None, *block))


def _writeZones(segment: Segment, local: Contour) -> None:
    """Make its zones those of a `readLocalContour`. If that has none, any that a person drew stay."""
    present = {
        name: zone for name, zone in segment.zones.items() if local.zones or zone.data.HasTag(tags.METHOD)
    }
    for name, zone in local.zones.items():
        part = present.pop(name, None) or _addZone(segment, name)
        block = coordinates.cropBlock(
            sitk.GetArrayViewFromImage(zone.shape) != 0, coordinates.getIjkToRasMatrix(zone.shape)
        )
        if block is None:
            part.remove()
            continue
        surface = coordinates.surfaceFromEngine(None, extract_smooth_surface(zone.shape).to_polydata())
        part.setVoxels(coordinates.createLabelmap(*block), surface)
        part.data.RemoveTag(tags.STATUS)
        writeMetadata(part, zone.with_metadata(review=Review()))
        _setAlgorithm(part, zone.provenance)
    for stale in present.values():
        stale.remove()


def _addZone(segment: Segment, name: str) -> Segment:
    zone = Segment.add(segment.node, ZONES[name])
    declareZone(segment, zone, name)
    display = segment.node.GetDisplayNode()
    # The gland's own outline and surface stay the ones to check.
    display.SetSegmentVisibility3D(zone.id, False)
    display.SetSegmentVisibility2DOutline(zone.id, name == "transition")
    return zone
