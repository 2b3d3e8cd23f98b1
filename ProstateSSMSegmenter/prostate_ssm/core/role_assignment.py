"""Which segments of a file are the gland: by stored role, by the caller's selection, or by clear evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_ssm.core import tags
from prostate_ssm.core.segment import (
    Segment,
    SegmentSelector,
    SegmentSource,
    create_selection_error,
    find_segment,
    match_segments,
)
from prostate_ssm.core.segment_kinds import (
    KIND_BY_ROLE_TAG,
    UNIDENTIFIED_KINDS,
    ZONE_KINDS,
    SegmentKind,
    classify_segments,
    has_stored_gland_name,
)
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.zonal_layout import find_peripheral_index


@dataclass(frozen=True)
class RoleAssignment:
    kinds: dict[Segment, SegmentKind]
    """For every segment of the source."""
    selected: list[Segment]
    """The gland and its zones, or the one other structure that the caller selected."""
    cut_outs: list[Segment]
    """The segments whose voxels may have been cut out of the gland."""

    @property
    def is_gland(self) -> bool:
        return len(self.selected) > 1 or self.kinds[self.selected[0]] is SegmentKind.GLAND

    def filter_selected(self, *kinds: SegmentKind) -> list[Segment]:
        return [segment for segment in self.selected if self.kinds[segment] in kinds]


def assign_roles(source: SegmentSource, selector: SegmentSelector = None) -> RoleAssignment:
    """Return the roles of the segments of `source`.

    `selector` lists the segments that make up the gland, or gives roles as in "1=gland,2=lesion".
    Raises `OptionRequiredError` if there is no selector and the source does not identify its gland.
    """
    kinds = classify_segments(source.segments)
    if selector is None or selector == "":
        selected = _identify_gland(source, kinds)
        candidates = list(source.segments)
    else:
        declared = _parse_selector(source.segments, selector)
        kinds |= {segment: kind for segment, kind in declared.items() if kind}
        selected = [s for s, kind in declared.items() if kind in (None, SegmentKind.GLAND, *ZONE_KINDS)]
        if not selected:
            raise InputError(f"The selection {selector!r} gives no segment the role gland.")
        # An unidentified segment may be a zone, and its neighbour the other zone and not a cut-out.
        is_identified = any(kinds[segment] is SegmentKind.GLAND for segment in selected)
        candidates = [
            segment
            for segment in source.segments
            if segment in declared
            or kinds[segment] in (SegmentKind.LESION, SegmentKind.INCLUSION)
            or (is_identified and declared[selected[0]] is None)
        ]
        if len(selected) > 1:
            kinds |= _classify_zonal_layout(source, selected, kinds)
        elif kinds[selected[0]] in UNIDENTIFIED_KINDS:
            kinds[selected[0]] = SegmentKind.GLAND
    if all(segment.is_empty for segment in selected):
        remaining = [segment for segment in source.segments if segment not in selected]
        cause = f"The contour is empty: nothing is drawn in {_describe(selected, kinds)}."
        raise (
            create_selection_error(cause, remaining, "Select another with")
            if remaining
            else InputError(cause)
        )
    return RoleAssignment(
        kinds, selected, filter_cut_outs([s for s in candidates if s not in selected], kinds)
    )


def filter_cut_outs(segments: Sequence[Segment], kinds: dict[Segment, SegmentKind]) -> list[Segment]:
    """Return those of `segments` that may lie within the gland, and so may have overwritten its voxels."""
    never_within = (SegmentKind.GLAND, SegmentKind.OTHER_ORGAN, *ZONE_KINDS)
    return [segment for segment in segments if kinds[segment] not in never_within]


def _describe(segments: Sequence[Segment], kinds: dict[Segment, SegmentKind]) -> str:
    """Return the labels of `segments`. Names are free text, which may identify the patient."""
    is_gland = all(kinds[segment] is SegmentKind.GLAND for segment in segments)
    return f"{'the prostate, ' if is_gland else ''}segment {', '.join(str(s.label) for s in segments)}"


def _parse_selector(
    segments: Sequence[Segment], selector: str | int | Sequence[str | int]
) -> dict[Segment, SegmentKind | None]:
    """Return each selected segment with the kind that follows its "=", if any."""
    if isinstance(selector, str) and not match_segments(segments, selector):
        selector = selector.split(",")
    declared = {}
    for item in [selector] if isinstance(selector, str) or not isinstance(selector, Sequence) else selector:
        key, kind = str(item), None
        if "=" in key and not match_segments(segments, key):
            key, _, role = key.rpartition("=")
            if (kind := KIND_BY_ROLE_TAG.get(role.strip().casefold())) is None:
                raise InputError(f"Unknown role {role.strip()!r}: choose {', '.join(KIND_BY_ROLE_TAG)}.")
        declared[find_segment(segments, key)] = kind
    return declared


def _identify_gland(source: SegmentSource, kinds: dict[Segment, SegmentKind]) -> list[Segment]:
    """Return the gland's segments, and update `kinds` for those that only their layout identifies."""
    for segment in _find_superseded_versions(source, kinds):
        kinds[segment] = SegmentKind.OTHER_ORGAN
    stored_glands = [s for s in source.segments if s.tags.get(tags.ROLE) == "gland"]
    originals = list(filter(has_stored_gland_name, stored_glands))
    if len(originals) == len({segment.tags.get(tags.CHECKSUM) for segment in stored_glands}) == 1:
        # Programs copy a segment's tags with it, and give the copy another name.
        kinds |= {segment: SegmentKind.OTHER_ORGAN for segment in stored_glands if segment not in originals}
    identified = [s for s in source.segments if kinds[s] in (SegmentKind.GLAND, *ZONE_KINDS)]
    drawn = [segment for segment in identified if not segment.is_empty]
    if identified and not drawn:
        return identified
    unidentified = [s for s in source.segments if kinds[s] in UNIDENTIFIED_KINDS and not s.is_empty]
    drawn_kinds = [kinds[segment] for segment in drawn]
    has_rival = any(kinds[segment] is SegmentKind.PROSTATE_RELATED for segment in unidentified)
    if drawn_kinds.count(SegmentKind.GLAND) == 1 and not has_rival:
        return drawn
    has_both_zones = {SegmentKind.TRANSITION_ZONE, SegmentKind.PERIPHERAL_ZONE} <= set(drawn_kinds)
    if SegmentKind.GLAND not in drawn_kinds and has_both_zones and not unidentified:
        return drawn
    nonempty = [segment for segment in source.segments if not segment.is_empty]
    if not nonempty:
        raise InputError("The contour is empty: nothing is drawn in it.")
    if len(nonempty) == 1:
        if kinds[nonempty[0]] is not SegmentKind.UNNAMED:
            cause = "Its only segment is not named or coded as the whole prostate."
            raise create_selection_error(cause, nonempty, "To use it all the same, select it with")
        kinds[nonempty[0]] = SegmentKind.GLAND
        return nonempty
    if zone_kinds := _classify_zonal_layout(source, nonempty, kinds):
        kinds |= zone_kinds
        return nonempty
    raise create_selection_error("It is not clear which segments are the prostate.", source.segments)


def _classify_zonal_layout(
    source: SegmentSource, segments: Sequence[Segment], kinds: dict[Segment, SegmentKind]
) -> dict[Segment, SegmentKind]:
    """Return the zone of each of two unnamed labels 1 and 2, or nothing if they are not laid out as zones."""
    segments = sorted(segments, key=lambda segment: segment.label)
    if [(s.label, kinds[s]) for s in segments] != [(1, SegmentKind.UNNAMED), (2, SegmentKind.UNNAMED)]:
        return {}
    grid = source.select_grid(segments)
    index = find_peripheral_index(segments[0].voxels(), segments[1].voxels(), grid)
    if index is None:
        return {}
    return {segments[index]: SegmentKind.PERIPHERAL_ZONE, segments[1 - index]: SegmentKind.TRANSITION_ZONE}


def _find_superseded_versions(source: SegmentSource, kinds: dict[Segment, SegmentKind]) -> list[Segment]:
    """Return the outlines that release 0.1.0 kept before a corrected "Prostate 2" in the same file."""
    segments = list(source.segments)
    results = [s for s in segments if tags.METHOD in s.tags and kinds[s] is SegmentKind.GLAND]
    if not results or tags.CHECKSUM in results[-1].tags:
        return []
    earlier = segments[: segments.index(results[-1])]
    earlier = [segment for segment in earlier if kinds[segment] in (SegmentKind.GLAND, *UNIDENTIFIED_KINDS)]
    if not earlier:
        return []
    source.select_grid([*earlier, results[-1]])
    current = results[-1].voxels()
    return [
        s
        for s in earlier
        if 3 * np.count_nonzero(s.voxels() & current) > np.count_nonzero(s.voxels() | current)
    ]
