"""Signing a contour off, and overruling its flags. The record lies in the segment, and is saved with it."""

from dataclasses import replace

from slicer.i18n import tr as _

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Flag
from prostate_ssm.core.structure import StructureRole
from prostate_ssm.errors import InputError
from ProstateSSMSegmenterLib.scene.roles import declareGland
from ProstateSSMSegmenterLib.scene.segment_reading import readLocalContour, transformToWorld
from ProstateSSMSegmenterLib.scene.segment_writing import writeMetadata
from ProstateSSMSegmenterLib.scene.segments import Segment


def setSigned(segment: Segment, reviewer: str | None) -> None:
    """Sign `segment` off as `reviewer`, or withdraw the sign-off if that is None."""
    local = _readForReview(segment)
    if reviewer is None:
        writeMetadata(segment, local.with_metadata(review=replace(local.review, signed=None)))
        return
    signed = local.signed_by(reviewer)
    if not transformToWorld(segment, signed).review.signed:
        message = _("{name} is under a transform that changes its volume: remove or harden that first.")
        raise InputError(message.format(name=segment.name))
    writeMetadata(segment, signed)


def setOverruled(segment: Segment, flag: Flag | str, reviewer: str | None) -> None:
    """Overrule `flag` of `segment` as `reviewer`, or reinstate the flag if that is None."""
    local = _readForReview(segment)
    others = {otherFlag: by for otherFlag, by in local.review.overruled.items() if otherFlag != flag}
    local = local.with_metadata(review=replace(local.review, overruled=others))
    writeMetadata(segment, local if reviewer is None else local.overruling(flag, reviewer))


def _readForReview(segment: Segment) -> Contour:
    """Return the segment's contour. A segment that is read as the gland is first declared as such."""
    if segment.structure.role is StructureRole.GLAND:
        declareGland(segment)
    return readLocalContour(segment)
