"""A segment as the engine's contour."""

from dataclasses import replace
from functools import partial

from slicer.i18n import tr as _

from prostate_ssm.core import metadata, tags
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Method, Provenance
from prostate_ssm.core.transforms import transform_contour
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.segments import FINGERPRINT_TAG, Segment, getSegments
from ProstateSSMSegmenterLib.scene.volume_association import getReferenceVolume


def readSegmentContour(segment: Segment) -> Contour:
    """Return `segment` in world coordinates, with its zones and with the stored metadata that is still
    valid.
    """
    return transformToWorld(segment, readLocalContour(segment))


def transformToWorld(segment: Segment, local: Contour) -> Contour:
    """Return the `readLocalContour` of `segment` under its transform, without claims if that resizes it."""
    if not segment.node.GetParentTransformNode():
        return local
    placed, block = (
        transform_contour(local, partial(coordinates.localToEngine, segment.node)),
        segment.getBlock(),
    )
    placed = replace(placed, shape=coordinates.maskToEngine(segment.node, *block)) if block else placed
    return placed.with_claims_for_volume(local.volume_ml)


def readLocalContour(segment: Segment) -> Contour:
    """Return `segment` as if its segmentation were under no transform, which is how Slicer saves it."""
    if segment.isEmpty:
        raise InputError(_("The segment {name} is empty.").format(name=segment.name))
    if masks := segment.readMasks():
        region = None if masks[1] is None else Contour(masks[1])
        bare = Contour(coordinates.maskToEngine(None, *masks[0]), transition_region=region)
    else:
        bare = Contour(coordinates.surfaceToEngine(None, segment.getSurface()))
    bare = bare.with_metadata(structure=segment.structure)
    own = segment.tags
    if tags.METHOD not in own:
        return bare.with_metadata(
            provenance=Provenance(Method.MANUAL if _wasDrawnHere(segment) else Method.UNKNOWN)
        )
    # Its checksum names voxels of its scan, which may have been moved since, or hardened along with it.
    scan = getReferenceVolume(segment.node)
    if (grid := getReferenceGrid(segment)) and (
        coordinates.haveRelativeTransform(segment.node, scan)
        or not metadata.matches_stored_checksum(bare, own)
    ):
        own = metadata.update_tags_for_grid(own, grid)
    isUnsealed = tags.CHECKSUM not in own and segment.data.HasTag(FINGERPRINT_TAG) and scan
    return metadata.restore_metadata(bare, own, not segment.isUnmodified(scan) if isUnsealed else None)


def getReferenceGrid(segment: Segment) -> Grid | None:
    """Return the grid of the scan that `segment` was drawn on, in its segmentation's coordinates."""
    scan = getReferenceVolume(segment.node)
    return coordinates.getGridInNode(scan, segment.node) if scan and scan.GetImageData() else None


def _wasDrawnHere(segment: Segment) -> bool:
    """Return whether `segment` was painted in this scene.

    In a loaded file, the editor's status may be anyone's.
    """
    isLoaded = segment.node.GetStorageNode() and not any(
        sibling.data.HasTag(FINGERPRINT_TAG) for sibling in getSegments(segment.node)
    )
    return segment.getTag(tags.STATUS) not in ("", "notstarted") and not isLoaded
