"""Serialization of a contour's metadata to and from tags, for both files and Slicer's scene."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from urllib.parse import unquote

import numpy as np

from prostate_ssm.core import tags as names
from prostate_ssm.core.checksums import (
    compute_geometry_checksum,
    compute_mask_checksum,
    compute_vertex_checksum,
)
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Method, Modality, Origin, Provenance
from prostate_ssm.core.quality import QualityEstimate, normalize_flags
from prostate_ssm.core.review import Review, Signature
from prostate_ssm.core.structure import GLAND, StructureRole
from prostate_ssm.core.subject import ScanDigest, Subject
from prostate_ssm.core.tags import escape_text
from prostate_ssm.geometry.grid import Grid, shares_lattice, to_index, to_world
from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.limits import MAX_VOXELS

_METHOD_BY_ALGORITHM = {"AUTOMATIC": Method.OTHER_AUTOMATIC, "MANUAL": Method.MANUAL}


def serialize_metadata(contour: Contour) -> dict[str, str]:
    """Return the metadata of `contour` as tags. They include a checksum, so store them with that very
    shape.
    """
    provenance, review, quality, border = (
        contour.provenance,
        contour.review,
        contour.quality,
        contour.transition_region,
    )
    grid, voxels = contour.grid, contour.voxels
    if voxels is not None and not (grid and shares_lattice(voxels, grid.create_image((1, 1, 1)))):
        grid = Grid.from_image(voxels)
    is_gland = contour.role is StructureRole.GLAND
    optional_tags = {
        names.CHECKSUM: ".".join(_compute_checksums(contour, grid)),
        names.ROLE: contour.structure.role_tag,
        names.SOURCE: contour.subject.scan,
        names.UNVERIFIED: provenance.is_automatic and not provenance.is_verified and 1,
        names.MODALITY: contour.modality,
        names.REVIEWED: review.signed and _format_signature(review.signed),
        names.OVERRULED: ";".join(
            f"{flag} {_format_signature(signature)}" for flag, signature in review.overruled.items()
        ),
        names.GLAND: is_gland and f"{contour.structure.kind} {escape_text(contour.structure.name)}",
        names.OTHER: not is_gland and escape_text(contour.structure.name),
        names.ZONES: border and border.provenance.label,
        names.QUALITY: quality
        and _format_numbers(
            [*quality.volume_ratios, quality.expected_dice, *np.ravel(quality.uncertain_positions)]
        ),
        names.LANDMARKS: contour.landmarks and _format_numbers(contour.landmarks.positions.ravel()),
        names.GRID: grid and _format_grid(grid),
    }
    return {
        names.TERMINOLOGY: names.format_terminology(contour.structure),
        names.FLAGS: ",".join(contour.flags),
        names.METHOD: escape_text(provenance.label),
        names.MODEL: escape_text(provenance.model),
        names.VERSION: escape_text(provenance.version),
        **{name: str(value) for name, value in optional_tags.items() if value},
    }


def restore_metadata(bare: Contour, tags: Mapping[str, str], is_edited: bool | None = None) -> Contour:
    """Return `bare` with the metadata in `tags`, except for claims that a later edit has invalidated.

    `is_edited` is the caller's own knowledge of an edit, and applies if `tags` have no checksum.
    """
    provenance, grid = parse_provenance(tags), parse_grid(tags)
    stored, found = (
        tags.get(names.CHECKSUM, "").split("."),
        _compute_checksums(bare, grid) if names.CHECKSUM in tags else [],
    )
    if found:
        is_edited = not found[0].startswith(stored[0])  # A short metadata header has only its start.
        if names.GEOMETRY in tags and bare.voxels is not None:
            is_edited |= not compute_geometry_checksum(bare.voxels).startswith(tags[names.GEOMETRY])
        provenance = replace(provenance, is_verified=names.UNVERIFIED not in tags)
    elif is_edited is None:
        provenance = replace(provenance, is_verified=False)
        is_edited = _shows_editing(tags)
    are_zones_edited = len(found) > 1 and stored[1:] != found[1:]
    # Hardening a transform moves a shape away from the positions that its tags name.
    if bare.voxels is None:
        is_in_place = not is_edited
    else:
        is_in_place = grid is not None and shares_lattice(bare.voxels, grid.create_image((1, 1, 1)))
    border = bare.transition_region
    if border:
        drawn = Provenance.from_label(tags.get(names.ZONES, ""), provenance.model, provenance.version)
        border = border.with_metadata(provenance=drawn.with_manual_edit() if are_zones_edited else drawn)
    landmarks = _parse_numbers(tags, names.LANDMARKS)
    kind, _, name = tags.get(names.GLAND, "").partition(" ")
    structure = bare.structure
    with suppress(ValueError):
        structure = GLAND.with_name(unquote(name), kind) if structure is GLAND else structure
    return bare.with_metadata(
        provenance=provenance.with_manual_edit() if is_edited else provenance,
        flags=normalize_flags(tags.get(names.FLAGS, "").split(",")),
        modality=next((member for member in Modality if member == tags.get(names.MODALITY)), None),
        landmarks=Landmarks(*np.reshape(landmarks, (3, 3))) if is_in_place and len(landmarks) == 9 else None,
        grid=grid if is_in_place else None,
        review=Review() if is_edited or are_zones_edited else parse_review(tags),
        quality=None if is_edited else _parse_quality_estimate(tags, is_in_place),
        structure=structure,
        subject=bare.subject.with_scan_digest(Subject(scan=parse_scan_digest(tags)))
        if is_in_place
        else bare.subject,
        transition_region=border,
    )


def parse_provenance(tags: Mapping[str, str]) -> Provenance:
    """Return the provenance in `tags`. Another program's contour has only its DICOM algorithm type."""
    if names.METHOD not in tags:
        return Provenance(_METHOD_BY_ALGORITHM.get(tags.get(names.ALGORITHM_TYPE, ""), Method.UNKNOWN))
    return Provenance.from_label(
        *(unquote(tags.get(tag, "")) for tag in (names.METHOD, names.MODEL, names.VERSION))
    )


def parse_scan_digest(tags: Mapping[str, str]) -> ScanDigest:
    """Return the digests of the scan that the contour was made on, which are empty if none are stored."""
    return ScanDigest.parse(tags.get(names.SOURCE, ""))


def parse_grid(tags: Mapping[str, str]) -> Grid | None:
    values = _parse_numbers(tags, names.GRID)
    if (
        len(values) != 18
        or min(values[:3]) < 1
        or min(values[6:9]) <= 0
        or math.prod(values[:3]) > MAX_VOXELS
    ):
        return None
    if not 0.1 < abs(np.linalg.det(np.reshape(values[9:], (3, 3)))) < 1.1:
        return None
    return Grid(tuple(map(int, values[:3])), values[3:6], values[6:9], values[9:])


def matches_stored_checksum(bare: Contour, tags: Mapping[str, str]) -> bool:
    """Return whether the gland of `bare` is unchanged since `tags` were written."""
    return (
        tags.get(names.CHECKSUM, "").partition(".")[0]
        == _compute_checksums(bare.with_metadata(transition_region=None), parse_grid(tags))[0]
    )


def update_tags_for_grid(tags: Mapping[str, str], grid: Grid) -> dict[str, str]:
    """Return `tags` with their positions transformed to `grid`, or unchanged if `grid` belongs to another
    scan.
    """
    stored_grid = parse_grid(tags)
    if (
        stored_grid is None
        or stored_grid.size != grid.size
        or not np.allclose(stored_grid.spacing, grid.spacing, rtol=1e-4)
    ):
        return dict(tags)
    changed = {names.GRID: _format_grid(grid)}
    for name, start in ((names.LANDMARKS, 0), (names.QUALITY, 3)):
        if (values := _parse_numbers(tags, name)) and not len(values) % 3:
            indices = to_index(stored_grid.create_image((1, 1, 1)), np.reshape(values[start:], (-1, 3)))
            changed[name] = _format_numbers(
                [*values[:start], *to_world(grid.create_image((1, 1, 1)), indices).ravel()]
            )
    return {**tags, **changed}


def _format_grid(grid: Grid) -> str:
    return _format_numbers([*grid.size, *grid.origin, *grid.spacing, *grid.direction])


def _compute_checksums(contour: Contour, grid: Grid | None) -> list[str]:
    """Return the checksum of the gland, followed by that of its transition zone if it has zones."""
    if contour.voxels is None:
        return [compute_vertex_checksum(contour.points)]
    zones = [contour.compute_zone_mask("transition", contour.voxels)] if contour.transition_region else []
    # A NIfTI file that has lost its extension has only the checksum, and was written on its own grid.
    return [compute_mask_checksum(mask, grid or Grid.from_image(mask)) for mask in (contour.voxels, *zones)]


def _shows_editing(tags: Mapping[str, str]) -> bool:
    """Return whether the tags say that the contour was painted, or is semi-automatic."""
    return names.is_painted(tags) or tags.get(names.ALGORITHM_TYPE) == Origin.SEMI_AUTOMATIC.dicom_term


def parse_review(tags: Mapping[str, str]) -> Review:
    given = dict(entry.partition(" ")[::2] for entry in tags.get(names.OVERRULED, "").split(";"))
    signed = _parse_signature(tags[names.REVIEWED]) if names.REVIEWED in tags else None
    return Review(signed, {flag: _parse_signature(given[flag]) for flag in normalize_flags(given)})


def _format_signature(signature: Signature) -> str:
    time = f"{signature.time:%Y%m%dT%H%M%S%z}" if signature.time else "-"
    return f"{time} {escape_text(signature.name)}"


def _parse_signature(text: str) -> Signature:
    time, _, name = text.partition(" ")
    with suppress(ValueError):
        return Signature(unquote(name), datetime.fromisoformat(time))
    return Signature(unquote(name))


def _parse_quality_estimate(tags: Mapping[str, str], is_in_place: bool) -> QualityEstimate | None:
    values = _parse_numbers(tags, names.QUALITY)
    if not values or len(values) % 3:
        return None
    points = zip(values[3::3], values[4::3], values[5::3], strict=True)
    return QualityEstimate((values[0], values[1]), values[2], tuple(points) if is_in_place else ())


def _format_numbers(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:.10g}" for number in numbers)


def _parse_numbers(tags: Mapping[str, str], name: str) -> tuple[float, ...]:
    """Return the numbers in the tag `name`, or an empty tuple if it is missing or malformed."""
    with suppress(ValueError):
        values = tuple(map(float, tags.get(name, "").split(",")))
        return values if all(abs(value) < 1e6 for value in values) else ()
    return ()
