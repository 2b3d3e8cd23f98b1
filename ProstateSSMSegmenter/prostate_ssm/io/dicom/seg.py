"""Reading the segments of a DICOM SEG, and reconstructing their grid. No images are needed."""

import math
from functools import cache, partial

import numpy as np
import pydicom
import SimpleITK as sitk

from prostate_ssm.core.metadata import parse_grid
from prostate_ssm.core.segment import Segment, SegmentSource
from prostate_ssm.core.tags import ALGORITHM_TYPE, parse_metadata_header
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid, to_index
from prostate_ssm.io.dicom.attributes import get_optional_numbers, get_required
from prostate_ssm.io.dicom.files import get_first_item, get_frame_count
from prostate_ssm.io.dicom.frames import Frame, iter_frames
from prostate_ssm.io.dicom.pixels import decode_stored_values
from prostate_ssm.io.dicom.planes import (
    compute_pixel_spacing,
    compute_stack_axes,
    compute_tolerance_mm,
    fit_uniform_spacing,
    get_distinct_heights,
    is_sheared,
)
from prostate_ssm.io.dicom.terminology import convert_cielab_to_rgb, create_display_tags, get_code
from prostate_ssm.limits import MAX_VOXELS, check_limit


def read_seg_segments(dataset: pydicom.Dataset, scan: sitk.Image | None) -> SegmentSource:
    frames, pixels = list(iter_frames(dataset, "The segmentation")), _decode_pixels(dataset)
    kind = dataset.get("SegmentationType")
    is_label_map = kind == "LABELMAP"
    items = {
        int(item.get("SegmentNumber", n)): item
        for n, item in enumerate(get_required(dataset, "SegmentSequence"), 1)
    }
    if is_label_map:
        items.pop(int(dataset.get("PixelPaddingValue") or 0), None)  # The background.
    owners = [frame.get("ReferencedSegmentNumber") for frame in frames]
    if None in owners and not is_label_map and len(items) > 1:
        raise InputError("Its frames do not say which segment they belong to (ReferencedSegmentNumber).")
    threshold = 1
    if kind != "BINARY" and not is_label_map:
        threshold = math.ceil((dataset.get("MaximumFractionalValue") or max(pixels.max(), 1)) / 2)

    @cache
    def compute_voxels(number: int) -> np.ndarray:
        inside = np.zeros(grid.size[::-1], bool)
        for plane, owner, k in zip(pixels, owners, slices, strict=True):
            if is_label_map or owner in (number, None):
                inside[k] |= plane == number if is_label_map else plane >= threshold
        return inside

    segments = []
    for number, item in items.items():
        category, code = (
            get_code(item, f"SegmentedProperty{part}CodeSequence") for part in ("Category", "Type")
        )
        tags = parse_metadata_header(str(item.get("SegmentDescription") or ""))
        tags = tags or {ALGORITHM_TYPE: str(item.get("SegmentAlgorithmType"))}
        tags |= create_display_tags(
            category, code, convert_cielab_to_rgb(get_optional_numbers(item, "RecommendedDisplayCIELabValue"))
        )
        name = str(item.get("SegmentLabel") or "")
        segments.append(Segment(number, partial(compute_voxels, number), name, *code[1:], tags))
    own = next(filter(None, (parse_grid(segment.tags) for segment in segments)), None)
    grid, slices = compute_frame_grid(frames, pixels.max(axis=(1, 2)) > 0, own, scan)
    return SegmentSource(segments, lambda _: grid.create_image((1, 1, 1)))


def _decode_pixels(dataset: pydicom.Dataset) -> np.ndarray:
    """Return the stored values of `dataset`, indexed [frame, row, column]."""
    shape = (get_frame_count(dataset), int(dataset.Rows), int(dataset.Columns))
    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if syntax and syntax.is_compressed:
        return (dataset.pixel_array if dataset.BitsAllocated == 1 else decode_stored_values(dataset)).reshape(
            shape
        )
    if dataset.BitsAllocated != 1:
        return np.frombuffer(dataset.PixelData, f"<u{dataset.BitsAllocated // 8}", math.prod(shape)).reshape(
            shape
        )
    content, size = np.frombuffer(dataset.PixelData, np.uint8), shape[1] * shape[2]
    # Against the standard, some programs start each frame on a new byte.
    padded = shape[0] * math.ceil(size / 8)
    if len(content) >= padded > math.ceil(shape[0] * size / 16) * 2:
        return np.unpackbits(content[:padded].reshape(shape[0], -1), 1, size, "little").reshape(shape)
    return np.unpackbits(content, bitorder="little")[: math.prod(shape)].reshape(shape)


def compute_frame_grid(
    frames: list[Frame], is_filled: np.ndarray, stored_grid: Grid | None, scan: sitk.Image | None
) -> tuple[Grid, np.ndarray]:
    """Return the grid of `frames`, and the slice index of each.

    The grid has an empty slice beyond the frames unless the field of view ends there. `stored_grid` is the
    grid in this package's metadata header, if any.
    """
    planes = [frame.compute_geometry() for frame in frames]
    for geometry in planes:
        if error := geometry.find_error():
            raise error
    axes = compute_stack_axes(planes)
    if not all(map(planes[0].is_parallel_to, planes)) or is_sheared(planes, axes):
        raise InputError("Its frames do not form one stack: they differ in orientation, or are sheared.")
    positions = np.array([plane.position for plane in planes])
    heights, across = positions @ axes[:, 2], (int(frames[0].header.Columns), int(frames[0].header.Rows))
    spacing = compute_pixel_spacing(planes)
    if stored_grid and stored_grid.size[:2] == across:
        indices = to_index(stored_grid.create_image((1, 1, 1)), positions)
        slices = np.rint(indices[:, 2]).astype(int)
        is_within = 0 <= slices.min() <= slices.max() < stored_grid.size[2]
        is_alike = np.allclose(
            [*stored_grid.direction, *stored_grid.spacing[:2]], [*axes.ravel(), *spacing], atol=0.006
        )
        if is_within and is_alike and np.abs(indices - np.outer(slices, [0, 0, 1])).max() < 0.3:
            return stored_grid, slices
    stated = [abs(gap) for gap in frames[0].get_stated_spacings()]
    if not stated and scan is not None:
        stated = [scan.GetSpacing()[2]]
    gap = _estimate_slice_spacing(get_distinct_heights(heights), stated)
    slices = np.rint((heights - heights.min()) / gap).astype(int)
    keeps_empty_frames = set(slices) != set(slices[is_filled])
    before, after = (0, 0) if keeps_empty_frames else _count_padding_slices(frames, slices)
    size = (*across, before + int(slices.max()) + 1 + after)
    check_limit("The segmentation", math.prod(size), MAX_VOXELS, "voxels")
    origin = positions[heights.argmin()] - before * gap * axes[:, 2]
    return Grid(size, tuple(origin), (*spacing, gap), tuple(axes.ravel())), slices + before


def _estimate_slice_spacing(heights: np.ndarray, stated: list[float]) -> float:
    """Return the slice spacing from `heights`, or from the `stated` values if no two frames are provably
    adjacent.
    """
    if len(heights) == 1:
        if not stated:
            raise InputError(
                "It has one frame and no slice thickness, so it has no volume: give its scan too."
            )
        return stated[0]
    gaps = np.diff(heights)
    min_spacing, tolerance = gaps.min(), 2 * compute_tolerance_mm(gaps.min())
    is_shown = (np.abs(np.r_[gaps, stated] - min_spacing) <= tolerance).sum() > 1
    for guess in [min_spacing, *stated] if is_shown else [*stated, min_spacing]:
        if (gap := fit_uniform_spacing(heights, guess)) and abs(gap - guess) <= 2 * compute_tolerance_mm(
            guess
        ):
            return gap
    raise InputError(
        f"Its frames do not form an evenly spaced stack: they are {min_spacing:.3g} to {gaps.max():.3g} mm "
        "apart."
    )


def _count_padding_slices(frames: list[Frame], slices: np.ndarray) -> tuple[int, int]:
    """Return 1 for each of the lower and upper ends where the scan may continue beyond `frames`, and else
    0.
    """
    header, depth = frames[0].header, slices.max() + 1
    listed = header.get("SourceImageSequence")
    if not listed:
        # Many programs list only the images that have a frame here.
        listed = get_first_item([header], "ReferencedSeriesSequence").get("ReferencedInstanceSequence") or []
        listed = listed if len(listed) > depth else []
    index_by_uid = {_get_referenced_uid(image): index for index, image in enumerate(listed)}
    sources = [
        get_first_item([get_first_item(frame.groups, "DerivationImageSequence")], "SourceImageSequence")
        for frame in frames
    ]
    if depth < 3 or not all(_get_referenced_uid(source) in index_by_uid for source in sources):
        return 1, 1
    if len(index_by_uid) == depth == len(set(map(_get_referenced_uid, sources))):
        return 0, 0
    order = np.array([index_by_uid[_get_referenced_uid(source)] for source in sources])
    for rising in (order, len(index_by_uid) - 1 - order):
        if not np.ptp(rising - slices):
            return int(rising.min() > 0), int(rising.max() < len(index_by_uid) - 1)
    return 1, 1


def _get_referenced_uid(reference: pydicom.Dataset) -> str:
    return str(reference.get("ReferencedSOPInstanceUID"))
