"""The structures of a DICOM RTSTRUCT, drawn from their outlines. No images are needed."""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pydicom
import SimpleITK as sitk

from prostate_ssm.core.metadata import parse_grid
from prostate_ssm.core.segment import Segment, SegmentSource
from prostate_ssm.core.structure import KINDS, LESION, ZONES, Code, Structure
from prostate_ssm.core.tags import ALGORITHM_TYPE, METHOD, REVIEWED, parse_metadata_header
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.grid import Grid, to_index
from prostate_ssm.geometry.outline import compute_outline_distances
from prostate_ssm.io.dicom.attributes import (
    InvalidAttributeError,
    get_number,
    get_numbers,
    get_optional_numbers,
    get_required,
)
from prostate_ssm.io.dicom.planes import (
    ROUNDING_MM,
    assign_plane_indices,
    compute_tolerance_mm,
    fit_uniform_spacing,
    get_distinct_heights,
)
from prostate_ssm.io.dicom.terminology import create_display_tags, get_code
from prostate_ssm.limits import MAX_CONTOUR_MM, MAX_VOXELS, check_limit, check_width

_PIXEL_MM = 0.5


def read_rtstruct_segments(dataset: pydicom.Dataset, scan: sitk.Image | None) -> SegmentSource:
    contours: dict[int, list[pydicom.Dataset]] = {}
    for item in dataset.get("ROIContourSequence") or []:
        closed = filter(_is_closed, item.get("ContourSequence") or [])
        contours.setdefault(int(get_number(item, "ReferencedROINumber")), []).extend(closed)
    outlines: dict[int, list[np.ndarray]] = {}
    grid, thickness = _choose_grid([], None)

    @cache
    def rasterize_roi(number: int, may_skip: bool) -> np.ndarray:
        is_xor = any("XOR" in _get_geometric_type(contour) for contour in contours.get(number, []))
        return rasterize_outlines(outlines.get(number, []), grid, thickness, is_xor, may_skip)

    segments = []
    for structure in get_required(dataset, "StructureSetROISequence"):
        number = int(get_number(structure, "ROINumber"))
        observed = _find_roi_item(dataset, "RTROIObservationsSequence", number)
        code = get_code(observed, "RTROIIdentificationCodeSequence")
        colour = (
            get_optional_numbers(_find_roi_item(dataset, "ROIContourSequence", number), "ROIDisplayColor")
            / 255
        )
        tags = parse_metadata_header(str(structure.get("ROIDescription") or ""))
        tags = tags or {ALGORITHM_TYPE: str(structure.get("ROIGenerationAlgorithm"))}
        if dataset.get("ApprovalStatus") == "REJECTED":
            tags.pop(REVIEWED, None)
        tags |= create_display_tags(_get_category(observed, code), code, colour)
        # We outline every slice, so an empty one in a structure of ours is meant.
        draw, name = partial(rasterize_roi, number, METHOD not in tags), str(structure.get("ROIName") or "")
        segments.append(Segment(number, draw, name, *code[1:], tags, bool(contours.get(number))))
    # Our own outlines name the voxels that they were drawn around.
    own = next(filter(None, (parse_grid(segment.tags) for segment in segments)), None)

    def select_grid(selected: Sequence[Segment]) -> sitk.Image:
        """The body's outline alone would make a common grid a hundred times larger than the gland needs."""
        nonlocal grid, thickness
        outlines.clear()
        rasterize_roi.cache_clear()
        for segment in selected:
            points = map(_get_points, contours.get(segment.label, []))
            outlines[segment.label] = [outline for outline in points if len(outline) >= 3]
        all_outlines = [outline for roi_outlines in outlines.values() for outline in roi_outlines]
        grid, thickness = _choose_grid(all_outlines, own.create_image() if own else scan)
        return grid

    return SegmentSource(segments, select_grid)


def _get_points(contour: pydicom.Dataset) -> np.ndarray:
    coordinates = get_numbers(contour, "ContourData")
    if coordinates.size % 3:
        raise InvalidAttributeError("ContourData", "does not hold three coordinates for each point")
    return coordinates.reshape(-1, 3)


def _find_roi_item(dataset: pydicom.Dataset, sequence: str, number: int) -> pydicom.Dataset:
    items = (item for item in dataset.get(sequence) or [] if item.get("ReferencedROINumber") == number)
    return next(items, pydicom.Dataset())


def _get_category(observed: pydicom.Dataset, code: Code) -> Code:
    """Return the category code in `observed`, or the one that `code` implies, since most structure sets omit
    it.
    """
    stated = get_code(observed, "SegmentedPropertyCategoryCodeSequence")
    known = [
        *KINDS.values(),
        *((structure.category, structure.type) for structure in (LESION, *ZONES.values())),
    ]
    kind = KINDS.get(str(observed.get("RTROIInterpretedType")).lower())
    implied = next(
        (category for category, its in known if its[1] == code[1]), kind[0] if kind else Structure.category
    )
    return stated if all(stated) else implied


def _get_geometric_type(contour: pydicom.Dataset) -> str:
    return str(contour.get("ContourGeometricType")).strip().upper()


def _is_closed(contour: pydicom.Dataset) -> bool:
    """Return whether `contour` is a closed outline, including vendors' types such as INTERPOLATED_PLANAR."""
    return (
        "ContourData" in contour
        and "OPEN" not in _get_geometric_type(contour)
        and _get_geometric_type(contour) != "POINT"
    )


def _choose_grid(outlines: list[np.ndarray], scan: sitk.Image | None) -> tuple[sitk.Image, float]:
    """Return the grid of `scan` if `outlines` lie on its slices, or else a new grid, and the plane
    thickness.
    """
    if not outlines:
        return sitk.Image([1, 1, 1], sitk.sitkUInt8), 1.0
    points = np.concatenate(outlines)
    check_width("The structure", np.ptp(points, axis=0).max(), MAX_CONTOUR_MM)
    if scan is not None:
        slices, gap = to_index(scan, points)[:, 2], scan.GetSpacing()[2]
        is_on_slices = np.abs(slices - slices.round()).max() * gap <= compute_tolerance_mm(gap)
        if is_on_slices and (slices > -0.5).all() and (slices < scan.GetDepth() - 0.5).all():
            return scan, gap
    axes = _compute_plane_axes(outlines)
    heights = get_distinct_heights(np.array([outline.mean(axis=0) @ axes[:, 2] for outline in outlines]))
    if len(heights) < 2:
        raise InputError("Its outlines lie in a single plane, so they enclose no volume.")
    gaps, first = np.diff(heights), heights[0]
    step = thickness = fit_uniform_spacing(heights, gaps.min()) or 0.0
    if not step:  # Thin slices, which divide those of the most usual thickness exactly.
        usual = np.argsort(gaps)[(len(gaps) - 1) // 2]
        thickness = gaps[usual]
        step = thickness / (2 * (thickness // (2 * _PIXEL_MM)) + 1)
        first = heights[usual] - step * np.ceil((heights[usual] - first + thickness / 2) / step)
    spacing, local = np.array([_PIXEL_MM, _PIXEL_MM, step]), points @ axes
    low = np.array([*local[:, :2].min(axis=0), first]) - spacing * [1.5, 1.5, 1]
    high = np.array([*local[:, :2].max(axis=0), heights[-1] + thickness / 2])
    size = tuple(int(count) + 3 for count in (high - low) / spacing)
    check_limit("The structure", math.prod(size), MAX_VOXELS, "voxels")
    return Grid(size, tuple(axes @ low), tuple(spacing), tuple(axes.ravel())).create_image(), thickness


def _compute_plane_axes(outlines: list[np.ndarray]) -> np.ndarray:
    """Return orthonormal axes as columns, the last of which is the normal of `outlines`."""
    flattened = np.concatenate([outline - outline.mean(axis=0) for outline in outlines])
    normal = np.linalg.eigh(flattened.T @ flattened).eigenvectors[:, 0]
    if np.abs(flattened @ normal).max() > ROUNDING_MM:
        raise InputError("Its outlines do not lie in parallel planes.")
    normal = normal * np.sign(normal[np.abs(normal).argmax()])
    across = np.eye(3)[int(abs(normal[0]) > 0.7)]
    across = normalize_vectors(across - normal * (across @ normal))
    return np.column_stack([across, np.cross(normal, across), normal])


_SAME_LINE_MM = 0.5
# Of the larger of two outlines, what the other covers if they are of one body. A speck covers less.
_MIN_OVERLAP = 0.1


def rasterize_outlines(
    outlines: list[np.ndarray], grid: sitk.Image, thickness: float, is_xor: bool, may_skip: bool
) -> np.ndarray:
    """Return the mask [k, j, i] of `outlines` on `grid`. Each plane is `thickness` millimetres thick.

    With `may_skip`, a plane extends halfway to the next, to fill slices that the author left out.
    """
    inside, spacing = np.zeros(grid.GetSize()[::-1], bool), np.array(grid.GetSpacing())
    if not outlines:
        return inside
    polygons = [to_index(grid, outline) for outline in outlines]
    heights = spacing[2] * np.array([polygon[:, 2].mean() for polygon in polygons])
    numbers, heights = assign_plane_indices(heights), get_distinct_heights(heights)
    planes = [
        _rasterize_plane([polygons[n][:, :2] for n in np.flatnonzero(numbers == plane)], grid, is_xor)
        for plane in range(len(heights))
    ]
    lows, highs, gaps = heights - thickness / 2, heights + thickness / 2, np.diff(heights)
    usual = np.quantile(gaps, 0.5, method="lower") if gaps.size else thickness
    for n, (below, above) in enumerate(pairwise(planes)):
        larger = max(np.count_nonzero(below), np.count_nonzero(above))
        radius = np.sqrt(larger * spacing[0] * spacing[1] / np.pi)
        is_one_body = np.count_nonzero(below & above) >= _MIN_OVERLAP * larger
        if may_skip and is_one_body and gaps[n] <= max(2.2 * usual, radius):
            highs[n] = lows[n + 1] = heights[n] + gaps[n] / 2
    # A slice halfway between two planes takes the lower.
    centres = spacing[2] * (np.arange(len(inside)) - 0.01)
    for plane, low, high in zip(planes, lows, highs, strict=True):
        inside[(low < centres) & (centres <= high)] |= plane
    return inside


def _rasterize_plane(polygons: list[np.ndarray], grid: sitk.Image, is_xor: bool) -> np.ndarray:
    """Return the union of `polygons` on one slice. A polygon inside another is a hole."""
    shape, spacing = grid.GetSize()[1::-1], grid.GetSpacing()[:2]
    low = np.clip(np.floor(np.vstack(polygons).min(axis=0)), 0, shape[::-1]).astype(int)
    high = np.clip(np.ceil(np.vstack(polygons).max(axis=0)) + 1, 0, shape[::-1]).astype(int)
    plane = np.zeros(shape, bool)
    part = plane[low[1] : high[1], low[0] : high[0]]
    filled = [(polygon * spacing, _fill_polygon(polygon - low, part.shape)) for polygon in polygons]
    larger: list[tuple[np.ndarray, np.ndarray, bool]] = []
    for line, pixels in sorted(filled, key=lambda pair: -np.count_nonzero(pair[1])):
        area, is_solid, is_repeat = np.count_nonzero(pixels), True, False
        for other_line, other, is_other_solid in reversed(larger):
            if np.count_nonzero(pixels & other) >= 0.99 * area:
                is_repeat = bool(
                    area > 0.95 * np.count_nonzero(other)
                    or compute_outline_distances([other_line], line[:: len(line) // 200 + 1]).max()
                    < _SAME_LINE_MM
                )
                is_solid = is_other_solid == is_repeat
                break
        if not (is_xor and is_repeat):
            part[pixels] = ~part[pixels] if is_xor else is_solid
            larger.append((line, pixels, is_solid))
    return plane


def _fill_polygon(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the pixels inside `polygon` by the even-odd rule, which leaves a keyhole open."""
    (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, 1, axis=0).T
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((y0 <= rows) != (y1 <= rows))
    crossing = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    counts = np.zeros((shape[0], shape[1] + 1), np.int32)
    np.add.at(
        counts, (row, np.clip(np.ceil(crossing), 0, shape[1]).astype(int)), np.where(y1 > y0, 1, -1)[edge]
    )
    turns = counts.cumsum(axis=1)[:, :-1]
    is_traced_twice = np.count_nonzero(turns % 2) < 0.05 * np.count_nonzero(turns)
    return turns != 0 if is_traced_twice else turns % 2 == 1
