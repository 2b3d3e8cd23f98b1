"""Building a segmentation from the segments of a file or a scene, once they have roles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core import tags
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import create_image_like
from prostate_ssm.core.metadata import matches_stored_checksum, restore_metadata
from prostate_ssm.core.quality import normalize_flags
from prostate_ssm.core.role_assignment import RoleAssignment
from prostate_ssm.core.segment import Segment, SegmentSource, compute_union
from prostate_ssm.core.segment_kinds import KIND_BY_CODE, ZONE_KINDS, SegmentKind, classify_name
from prostate_ssm.core.structure import LESION, OTHER, ZONES, Structure
from prostate_ssm.geometry.grid import find_bounding_box
from prostate_ssm.geometry.mask_regions import assign_to_nearest_part, intersect_with_hull
from prostate_ssm.limits import MAX_CONTOUR_MM, check_width

_STRUCTURE_BY_KIND = {
    SegmentKind.TRANSITION_ZONE: ZONES["transition"],
    SegmentKind.PERIPHERAL_ZONE: ZONES["peripheral"],
    SegmentKind.LESION: LESION,
}
# Fractions of a segment within the gland's hull. An organ that was painted over the gland's edge has far
# less than the first. A bite out of the edge flattens the hull, and leaves more than the second.
_MIN_INCLUDED_FRACTION, _MIN_BITE_FRACTION = 1 / 3, 0.8


def build_selected_contour(source: SegmentSource, assignment: RoleAssignment) -> Contour:
    """Return the gland with its zones and stored metadata, or the other structure that was selected."""
    selected, kinds = assignment.selected, assignment.kinds
    if not assignment.is_gland:
        return build_structure_contour(source, selected[0], kinds[selected[0]])
    mask, region = compute_gland_masks(source, assignment)
    gland = Contour(
        mask, subject=source.subject, transition_region=None if region is None else Contour(region)
    )
    stored = _get_gland_tags(assignment)
    if stored:
        return restore_metadata(gland, stored)
    flags = [flag for segment in selected for flag in segment.tags.get(tags.FLAGS, "").split(",")]
    return gland.with_metadata(flags=normalize_flags(flags))


def compute_gland_masks(
    source: SegmentSource, assignment: RoleAssignment
) -> tuple[sitk.Image, sitk.Image | None]:
    """Return the mask of the gland and, if it has zones, that of its transition zone."""
    selected, kinds = assignment.selected, assignment.kinds
    glands, zones = assignment.filter_selected(SegmentKind.GLAND), assignment.filter_selected(*ZONE_KINDS)
    # An RTSTRUCT's outlines never overwrite each other, so its unidentified ROIs need not be rasterized.
    cut_outs = [
        segment
        for segment in assignment.cut_outs
        if segment.is_outlined is None or kinds[segment] in (SegmentKind.LESION, SegmentKind.INCLUSION)
    ]
    grid = source.select_grid([*selected, *cut_outs])
    derived = _find_derived_zones(glands[0], zones, grid) if len(glands) == 1 else []
    inside = compute_union([segment for segment in selected if segment not in derived])
    _check_extent(inside, grid)
    if cut_outs and not _matches_checksum(inside, grid, _get_gland_tags(assignment)):
        inside = _restore_cut_outs(inside, {segment: kinds[segment] for segment in cut_outs})
    mask = create_image_like(grid, inside.view(np.uint8))
    inner = assignment.filter_selected(SegmentKind.TRANSITION_ZONE)
    outer = assignment.filter_selected(SegmentKind.PERIPHERAL_ZONE)
    return mask, _compute_transition_mask(mask, inner, outer, derived) if outer or (
        inner and glands
    ) else None


def build_structure_contour(source: SegmentSource, segment: Segment, kind: SegmentKind) -> Contour:
    """Return one segment that is not the gland, with its own name and stored metadata."""
    grid = source.select_grid([segment])
    inside = compute_union([segment])
    _check_extent(inside, grid)
    structure = get_structure(segment, kind, source.segments)
    contour = Contour(
        create_image_like(grid, inside.view(np.uint8)), structure=structure, subject=source.subject
    )
    return restore_metadata(contour, segment.tags)


def get_structure(segment: Segment, kind: SegmentKind, siblings: Sequence[Segment]) -> Structure:
    """Return the name, colour, role and codes of a segment of `kind` that is not the gland.

    `siblings` are all segments of its file in order, from which it may have inherited its terminology.
    """
    name = segment.name or tags.get_structure_name(segment.tags) or f"Label {segment.label}"
    plain = Structure(name, _parse_colour(segment))
    category, code = tags.parse_terminology(segment.tags)
    is_inherited = code[1] in [sibling.code for sibling in siblings[: siblings.index(segment)]]
    is_own_code = all((*category, *code)) and (not is_inherited or code[2].casefold() == name.casefold())
    coded_kind = KIND_BY_CODE.get(code[1]) or classify_name(code[2])
    if template := _STRUCTURE_BY_KIND.get(kind):
        structure = replace(template, name=plain.name, colour=plain.colour)
        is_own_code = is_own_code and kind is SegmentKind.LESION and coded_kind in (kind, SegmentKind.UNKNOWN)
    else:
        structure = plain
        is_own_code = is_own_code and coded_kind not in (SegmentKind.GLAND, *_STRUCTURE_BY_KIND)
    return replace(structure, category=category, type=code) if is_own_code else structure


def _find_derived_zones(gland: Segment, zones: Sequence[Segment], grid: sitk.Image) -> list[Segment]:
    """Return those of `zones` that were computed from `gland` and not edited, and so only follow it.

    Any other zone decides its own extent, and enlarges the gland where it reaches beyond it.
    """
    unpainted = [zone for zone in zones if tags.METHOD in zone.tags and not tags.is_painted(zone.tags)]
    if not unpainted or not _matches_checksum(gland.voxels(), grid, gland.tags):
        return unpainted  # Painting the gland overwrites its zones, so their checksums then prove nothing.
    return [
        z for z in unpainted if tags.CHECKSUM not in z.tags or _matches_checksum(z.voxels(), grid, z.tags)
    ]


def _compute_transition_mask(
    mask: sitk.Image, inner: Sequence[Segment], outer: Sequence[Segment], derived: Sequence[Segment]
) -> sitk.Image | None:
    """Return the part of the gland `mask` that is not peripheral zone, or None if that is all or nothing.

    `inner` and `outer` are the transition and peripheral zones' segments. One not in `derived` decides.
    """
    gland = sitk.GetArrayViewFromImage(mask) != 0
    inner_voxels, outer_voxels = (
        np.logical_or.reduce([gland & False, *(segment.voxels() for segment in zone)])
        for zone in (inner, outer)
    )
    if not inner or any(segment not in derived for segment in outer):
        transition = gland & ~outer_voxels
    elif not outer or any(segment not in derived for segment in inner):
        transition = gland & inner_voxels
    else:
        transition = assign_to_nearest_part(gland, inner_voxels, outer_voxels, mask.GetSpacing())
    is_divided = 0 < np.count_nonzero(transition) < np.count_nonzero(gland)
    return create_image_like(mask, transition.view(np.uint8)) if is_divided else None


def _get_gland_tags(assignment: RoleAssignment) -> Mapping[str, str]:
    """Return the tags of the gland's segment, or those that its labels share, as in a label map."""
    if len(glands := assignment.filter_selected(SegmentKind.GLAND)) == 1:
        return glands[0].tags
    first, *remaining = ({k: v for k, v in s.tags.items() if k != tags.ROLE} for s in assignment.selected)
    return first if all(other == first for other in remaining) else {}


def _matches_checksum(inside: np.ndarray, grid: sitk.Image, stored: Mapping[str, str]) -> bool:
    return tags.CHECKSUM in stored and matches_stored_checksum(
        Contour(create_image_like(grid, inside.view(np.uint8))), stored
    )


def _check_extent(inside: np.ndarray, grid: sitk.Image) -> None:
    counts = [span.stop - span.start for span in find_bounding_box(inside)[::-1]]
    check_width("The contour", np.multiply(counts, grid.GetSpacing()[:3]).max(), MAX_CONTOUR_MM)


def _parse_colour(segment: Segment) -> tuple[float, float, float]:
    try:
        red, green, blue = (min(1.0, max(0.0, float(part))) for part in segment.tags[tags.COLOUR].split())
    except (KeyError, ValueError):
        return OTHER.colour
    return red, green, blue


def _restore_cut_outs(gland: np.ndarray, cut_outs: dict[Segment, SegmentKind]) -> np.ndarray:
    """Return `gland` with the voxels that a lesion or urethra has overwritten, as far as its hull reaches."""
    restored, box = gland.copy(), find_bounding_box(gland)
    for segment, kind in cut_outs.items():
        voxels = segment.voxels()
        missing = voxels[box] & ~gland[box]
        # A segment that covers most of the gland is a margin or another outline of it, and cut nothing out.
        if not missing.any() or 2 * np.count_nonzero(voxels & gland) > np.count_nonzero(gland):
            continue
        enclosed = intersect_with_hull(gland[box], missing)
        included_fraction = np.count_nonzero(enclosed | (voxels[box] & gland[box])) / np.count_nonzero(voxels)
        if kind in (SegmentKind.LESION, SegmentKind.INCLUSION) or included_fraction >= _MIN_INCLUDED_FRACTION:
            is_bite = np.count_nonzero(enclosed) >= _MIN_BITE_FRACTION * np.count_nonzero(missing)
            restored[box] |= missing if is_bite else enclosed
    return restored
