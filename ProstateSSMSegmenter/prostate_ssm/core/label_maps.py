"""The segments of a label map or a Slicer segmentation, and the header that makes a mask into one."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.image_validation import (
    FINE_SPACING_MM,
    check_grid,
    create_image_like,
    create_spacing_error,
    format_dimensions,
    split_volumes,
)
from prostate_ssm.core.role_assignment import RoleAssignment, assign_roles
from prostate_ssm.core.segment import Segment, SegmentSelector, SegmentSource, compute_union
from prostate_ssm.core.segment_kinds import SegmentKind, classify_name
from prostate_ssm.core.tags import CHECKSUM, COLOUR, GRID, ROLE, parse_metadata_header, parse_terminology
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import compute_mask_volume_ml
from prostate_ssm.limits import MAX_VOXELS, check_limit

METADATA_HEADER_KEYS = ("ITK_FileNotes", "ProstateSSM")
"""ITK keeps the first in NIfTI's description; NRRD and MetaImage keep the second."""
_MAX_LABEL_COUNT = 150
_MIN_GLAND_ML = 0.5
# Of 180 real glands, none is less than 0.43 times as thick as it is wide, and none is over 95 mm wide.
_MIN_GLAND_ASPECT_RATIO, _MIN_GLAND_WIDTH_MM, _MAX_GLAND_WIDTH_MM = 0.40, 25, 100


def extract_gland_mask(image: sitk.Image, selector: SegmentSelector = None) -> sitk.Image:
    """Return the gland of the label map `image` as 0 and 1."""
    source = parse_label_segments(image)
    assignment = assign_roles(source, selector)
    mask = create_image_like(source.select_grid([]), compute_union(assignment.selected).view(np.uint8))
    check_mask_spacing(mask, assignment)
    return mask


def check_mask_spacing(mask: sitk.Image, assignment: RoleAssignment) -> None:
    """Raise `InputError` if the spacing of `mask`, the segments selected in `assignment`, is implausible."""
    if min(mask.GetSpacing()) < FINE_SPACING_MM and compute_mask_volume_ml(mask) < _MIN_GLAND_ML:
        raise create_spacing_error(mask)
    selected = assignment.selected
    # One unnamed label among several may be a flat lesion, and then only the grid speaks against its spacing.
    is_certain = (
        len(assignment.kinds) == 1
        or len(selected) > 1
        or classify_name(selected[0].name) is SegmentKind.GLAND
    )
    is_gland = assignment.is_gland and (is_certain or _is_slab(mask, int(np.argmin(mask.GetSize()))))
    if is_gland and np.isclose(mask.GetSpacing(), 1).any() and not _has_stored_spacing(mask, selected[0]):
        _check_unit_spacing(mask)


def _has_stored_spacing(mask: sitk.Image, segment: Segment) -> bool:
    """Return whether `mask` still has the spacing that this package stored in the tags of `segment`."""
    written = segment.tags.get(GRID, "").split(",")[6:9]
    return written == [f"{step:.10g}" for step in mask.GetSpacing()]


def _is_slab(mask: sitk.Image, axis: int) -> bool:
    """Return whether `mask` has few slices along `axis` and a wide matrix, as a thick-slice scan does."""
    return bool(mask.GetSize()[axis] <= min(40, sorted(mask.GetSize())[1] / 3))


def _check_unit_spacing(mask: sitk.Image) -> None:
    """Raise `InputError` if the gland's proportions show that the spacing of `mask` was reset to 1 mm."""
    inside, spacing = sitk.GetArrayViewFromImage(mask), np.array(mask.GetSpacing())
    counts = [np.count_nonzero(inside, axis=others) for others in ((0, 1), (0, 2), (1, 2))]
    # Those of an ellipsoid with the same spread, which a stray voxel hardly changes.
    widths = spacing * [np.sqrt(20 * np.cov(np.arange(len(n)), aweights=n, ddof=0)) for n in counts]
    if compute_mask_volume_ml(mask) < 0.65 * np.pi / 6000 * widths.prod():
        return  # A ring or a crescent has no usual proportions.
    is_unit = np.isclose(spacing, 1)
    thinnest, middle, widest = np.sort(widths)
    flattest = _MIN_GLAND_ASPECT_RATIO + 0.1 * _is_slab(mask, int(widths.argmin()))
    is_flat = thinnest < flattest * widest and thinnest < 0.7 * middle
    is_flattened = is_flat and is_unit[widths.argmin()] and widest > _MIN_GLAND_WIDTH_MM
    is_swollen = middle > _MAX_GLAND_WIDTH_MM
    # What is that wide on voxels with a true size is no gland at all.
    if (is_swollen and is_unit[widths > _MAX_GLAND_WIDTH_MM].all()) or (is_flattened and not is_swollen):
        raise InputError(
            f"It seems to have lost its spacing: with voxels of {format_dimensions(spacing)} mm, the gland "
            "would measure "
            f"{format_dimensions(widths.round())} mm. Save the mask again with the header of its scan."
        )


def parse_label_segments(image: sitk.Image) -> SegmentSource:
    """Return the labels, layers or Slicer segments of `image`. Keep `image` alive while using them."""
    if image.GetDimension() < 3:
        raise InputError("The mask is a single slice, and a 3D mask is needed.")
    check_limit("The mask", image.GetNumberOfPixels(), MAX_VOXELS, "voxels")
    check_grid(image)
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    layers = [_to_integer_labels(layer) for layer in split_volumes(image)]
    numbers = sorted(int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_Name", key)))
    if numbers:
        segments = [_parse_slicer_segment(header, number, layers) for number in numbers]
        if len({segment.label for segment in segments}) < len(segments):  # Layers reuse label values.
            segments = [replace(segment, label=index) for index, segment in enumerate(segments, 1)]
        grid = _get_slicer_grid(image, header)
        return SegmentSource(segments, lambda _: grid)
    tags = parse_metadata_header("\n".join(header.get(key, "") for key in METADATA_HEADER_KEYS))
    if len(layers) > 1:
        segments = [
            Segment(number, partial(np.not_equal, layer, 0), f"volume {number}")
            for number, layer in enumerate(layers, 1)
        ]
        return SegmentSource(segments, lambda _: image)
    values = np.unique(layers[0][layers[0] != 0])
    if len(values) > _MAX_LABEL_COUNT:
        raise InputError(f"It has {len(values):,} different values, so it is a scan and not a mask.")
    labels = _remove_background_label(layers[0], [int(value) for value in values])
    segments = [
        Segment(label, partial(np.equal, layers[0], label), tags=_get_label_tags(tags, label, labels))
        for label in labels
    ]
    return SegmentSource(segments, lambda _: image)


def _remove_background_label(voxels: np.ndarray, labels: list[int]) -> list[int]:
    """Return `labels` without one that covers all six faces of the image around something else."""
    corner = int(voxels.flat[0])
    faces = (np.take(voxels, [0, -1], axis) for axis in range(3))
    if not (corner and all(np.mean(face == corner) > 0.9 for face in faces)) or (voxels == corner).all():
        return labels
    if labels == [corner]:
        raise InputError(f"Its background is {corner} and what it outlines is 0: invert the mask.")
    return [label for label in labels if label != corner]


def _get_label_tags(stamp_tags: dict[str, str], label: int, labels: list[int]) -> dict[str, str]:
    """Return the header's tags with the role of `label`. Another program may have added labels since."""
    if len(labels) == 1:
        return stamp_tags
    shared = {name: value for name, value in stamp_tags.items() if name != ROLE}
    has_zones = "." in shared.get(CHECKSUM, "") and {1, 2} <= set(labels)
    return shared | {ROLE: {1: "peripheral", 2: "transition"}.get(label, "other")} if has_zones else shared


def _to_integer_labels(layer: np.ndarray) -> np.ndarray:
    """Return `layer` as integer labels, or raise `InputError` if it is not a label map."""
    if layer.dtype.kind != "u" and (low := layer.flat[0]) < 0 and np.isin(layer, (low, layer.max())).all():
        return (layer != low).view(np.uint8)  # Such as a CT's value for air, around anything.
    if layer.dtype.kind in "iu":
        return layer
    layer = np.nan_to_num(layer)
    rounded = np.rint(layer)
    if np.abs(layer - rounded).max() <= 0.01 and rounded.any():
        return rounded
    low, high = layer.min(), layer.max()
    if not ((layer == low) | (layer == high)).all():
        raise InputError("It has fractional values, so it is a scan or a probability map and not a mask.")
    return (layer != (low if high else 0)).view(np.uint8)  # Scaling or normalising leaves a mask two values.


def _parse_slicer_segment(header: Mapping[str, str], number: int, layers: list[np.ndarray]) -> Segment:
    prefix = f"Segment{number}_"
    tags = dict(tag.partition(":")[::2] for tag in header.get(f"{prefix}Tags", "").split("|"))
    try:
        if f"{prefix}LabelValue" in header:
            label = int(header[f"{prefix}LabelValue"])
            voxels = partial(np.equal, layers[int(header.get(f"{prefix}Layer", 0))], label)
        else:  # Before Slicer 4.11 each segment had a layer of its own.
            label, voxels = number + 1, partial(np.not_equal, layers[number], 0)
    except (ValueError, IndexError) as error:
        raise InputError(f"Its header is damaged: segment {number} has no valid layer or label.") from error
    tags[COLOUR] = header.get(f"{prefix}Color", "")
    return Segment(label, voxels, header[f"{prefix}Name"], *parse_terminology(tags)[1][1:], tags)


def _get_slicer_grid(image: sitk.Image, header: Mapping[str, str]) -> sitk.Image:
    """Return the grid of a segmentation, corrected for Slicer 4.5, which wrote RAS and the uncropped
    origin.
    """
    extent = header.get("Segmentation_Extent", "").split()
    if image.GetDimension() != 4 or "NRRD_space" in header or len(extent) != 6:
        return image
    grid = create_image_like(image, np.zeros((1, 1, 1), np.uint8))
    ras_to_lps = np.diag([-1.0, -1.0, 1.0])
    try:
        corner = grid.TransformIndexToPhysicalPoint([int(index) for index in extent[::2]])
    except (ValueError, TypeError) as error:
        raise InputError("Its header is damaged: the extent is not six whole numbers.") from error
    grid.SetOrigin((ras_to_lps @ corner).tolist())
    grid.SetDirection((ras_to_lps @ np.reshape(grid.GetDirection(), (3, 3))).ravel().tolist())
    return grid
