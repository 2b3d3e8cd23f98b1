"""Declaring what a segment is. From then on its name, code and position say nothing about that."""

import numpy as np
from slicer.i18n import tr as _

from prostate_ssm.core import tags
from prostate_ssm.core.segment_kinds import KIND_BY_ROLE_TAG, SegmentKind
from prostate_ssm.core.structure import ZONES
from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.scene import coordinates
from ProstateSSMSegmenterLib.scene.editor import clearEditorHistory
from ProstateSSMSegmenterLib.scene.gland_registry import registerGland
from ProstateSSMSegmenterLib.scene.nodes import Node
from ProstateSSMSegmenterLib.scene.overwrite_protection import getOverwriteProtection
from ProstateSSMSegmenterLib.scene.segments import (
    SURFACE,
    Segment,
    computeCommonGrid,
    getSegments,
    resampleBlock,
)

ASSIGNABLE_ROLES = ("other", "lesion", *ZONES)
_MAX_OUTSIDE_FRACTION = 0.1


def declareGland(segment: Segment) -> None:
    """Make `segment` a gland.

    The first gland of a segmentation imports it as a file reader would, once: its zones and lesions get
    their roles, and the gland gets back the voxels that they had overwritten.
    """
    if segment.isDeclaredGland:
        return
    node, zones = segment.node, segment.zones
    with getOverwriteProtection().pause():
        block, own = segment.getBlock(), segment.getStoredBlock()
        if block and own and np.count_nonzero(block[0]) != np.count_nonzero(own[0]):
            segment.setVoxels(coordinates.createLabelmap(*block))
            if node.GetSegmentation().ContainsRepresentation(SURFACE):
                node.GetSegmentation().CreateRepresentation(SURFACE, True)
        storeLesionRoles(node)
        for name, zone in zones.items():
            zone.data.SetTag(tags.ROLE, name)
        segment.data.SetTag(tags.ROLE, "gland")
        registerGland(node, segment.id, [zone.id for zone in zones.values()])
    clearEditorHistory(node)


def declareZone(gland: Segment, zone: Segment, name: str) -> None:
    """Make `zone` the "transition" or "peripheral" zone of `gland`. An earlier one becomes "other"."""
    zones = {key: segment for key, segment in gland.zones.items() if segment != zone}
    if name in zones:
        _storeRole(zones[name], "other")
    _storeRole(zone, name)
    registerGland(gland.node, gland.id, [segment.id for segment in (zones | {name: zone}).values()])


def setRole(segment: Segment, role: str) -> None:
    """Give a segment that is not a gland one of `ASSIGNABLE_ROLES`."""
    if role not in ASSIGNABLE_ROLES:
        message = _("Unknown role {role!r}: choose {roles}.")
        raise InputError(message.format(role=role, roles=", ".join(ASSIGNABLE_ROLES)))
    if segment.isDeclaredGland:
        raise InputError(_("{name} is the gland, and keeps that role.").format(name=segment.name))
    if role == getRole(segment) and segment.getTag(tags.ROLE):
        return
    glands = [sibling for sibling in getSegments(segment.node) if sibling.isDeclaredGland]
    if role in ZONES and len(glands) != 1:
        raise InputError(_("A zone must be in one segmentation with its gland, and with no other gland."))
    if role in ZONES:
        _requireWithinGland(segment, glands[0])
    with getOverwriteProtection().pause():
        if role in ZONES:
            declareZone(glands[0], segment, role)
            segment.data.SetTag(tags.STATUS, "inprogress")  # Like a painted zone, it decides the border.
        else:
            _storeRole(segment, role)
    clearEditorHistory(segment.node)  # Its undo would bring back the earlier tags.


def _requireWithinGland(zone: Segment, gland: Segment) -> None:
    """Raise `InputError` unless `zone` lies in `gland`, since a zone enlarges the gland where it does not."""
    blocks = zone.getStoredBlock(), gland.getBlock()
    if blocks[0] and blocks[1]:
        grid = computeCommonGrid([blocks[1], blocks[0]])
        inside, isGland = (resampleBlock(block, grid) for block in blocks)
        outsideFraction = np.count_nonzero(inside & ~isGland) / max(int(inside.sum()), 1)
        if outsideFraction > _MAX_OUTSIDE_FRACTION:
            message = _("{name} cannot be a zone, since {fraction:.0%} of it lies outside the gland.")
            raise InputError(message.format(name=zone.name, fraction=outsideFraction))


def getRole(segment: Segment) -> str:
    """Return "gland" or one of `ASSIGNABLE_ROLES`. An unidentified segment is "other"."""
    kind = segment.kind
    return next((role for role, known in KIND_BY_ROLE_TAG.items() if known is kind), "other")


def storeLesionRoles(node: Node) -> None:
    """Store the role of each segment that is a lesion only by its name, so that renaming it is safe."""
    for segment in getSegments(node):
        if not segment.getTag(tags.ROLE) and segment.kind is SegmentKind.LESION:
            segment.data.SetTag(tags.ROLE, "lesion")
            segment.data.SetTag(tags.TERMINOLOGY, tags.format_terminology(segment.structure))


def _storeRole(segment: Segment, role: str) -> None:
    """A sign-off does not carry over to another role. The terminology is for Slicer's own DICOM export."""
    for name in (tags.REVIEWED, tags.OVERRULED):
        segment.data.RemoveTag(name)
    segment.data.SetTag(tags.ROLE, role)
    structure = segment.getNonGlandStructure(KIND_BY_ROLE_TAG[role])
    segment.data.SetTag(tags.TERMINOLOGY, tags.format_terminology(structure))
