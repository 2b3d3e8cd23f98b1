"""Whether two regions are laid out as the prostate's peripheral and transition zones.

The limits accept all 314 zonal masks of the public data, and none of 174 real glands with one lesion.
"""

import numpy as np
import SimpleITK as sitk

from prostate_ssm.geometry.grid import find_bounding_box, get_voxel_steps

_LEFT, _POSTERIOR, _SUPERIOR = range(3)
_MAX_OVERLAP = 0.2
"""Fraction of the smaller region. Regions that overlap more are two outlines of one structure."""
_MAX_CENTROID_DISTANCE = 1.05
"""In gland radii. Zones wrap around each other; the gland and an adjacent organ do not."""
_MIN_FRACTION_PER_SIDE = 0.3
"""Each zone lies on both sides of the midline."""
_MIN_PERIPHERAL_FRACTION, _MIN_PERIPHERAL_WIDTH = 0.03, 0.85
"""Of the gland's volume, and of its left-right standard deviation."""
_MIN_TRANSITION_FRACTION, _SMALL_TRANSITION_FRACTION = 0.12, 0.25
_MIN_SMALL_TRANSITION_HEIGHT, _MAX_SMALL_TRANSITION_OFFSET = 0.65, 1.0
"""In standard deviations of the gland. Unlike a lesion, a small transition zone is long and central."""
_MIN_EXPOSED_FRACTION = 0.08
"""Of each region's in-plane boundary. Both zones reach the capsule, by 0.19 or more; a margin encloses."""
_MIN_ENCLOSED_OFFSET = 0.5
"""In standard deviations of the gland. An enclosed transition zone lies anteriorly; a margin is
concentric.
"""


def find_peripheral_index(first: np.ndarray, second: np.ndarray, grid: sitk.Image) -> int | None:
    """Return 0 or 1 for the boolean array that is the peripheral zone, or None if the two are not zones.

    Data sets differ in which label is which zone, so the posterior region is the peripheral zone.
    """
    if not (first.any() and second.any()):
        return None
    box = find_bounding_box(first | second)
    regions = first[box], second[box]
    if np.count_nonzero(regions[0] & regions[1]) > _MAX_OVERLAP * min(map(np.count_nonzero, regions)):
        return None
    positions = [np.argwhere(region)[:, ::-1] @ get_voxel_steps(grid).T for region in regions]
    index = int(positions[1][:, _POSTERIOR].mean() > positions[0][:, _POSTERIOR].mean())
    voxel_mm3 = float(np.prod(grid.GetSpacing()))
    is_zonal = _has_zonal_proportions(positions[index], positions[1 - index], voxel_mm3)
    slice_axis = 2 - int(np.argmax(grid.GetSpacing()))
    peripheral, transition = regions[index], regions[1 - index]
    offset_mm = positions[index][:, _POSTERIOR].mean() - positions[1 - index][:, _POSTERIOR].mean()
    is_eccentric = offset_mm >= _MIN_ENCLOSED_OFFSET * np.vstack(positions)[:, _POSTERIOR].std()
    is_margin = not _is_exposed(peripheral, transition, slice_axis) or not (
        is_eccentric or _is_exposed(transition, peripheral, slice_axis)
    )
    return index if is_zonal and not is_margin and _are_connected(*regions) else None


def _is_exposed(region: np.ndarray, other: np.ndarray, slice_axis: int) -> bool:
    """Return whether enough of the in-plane boundary of `region` faces the background and not `other`."""
    inside, is_background = np.pad(region, 1), ~np.pad(region | other, 1)
    shifts = [(step, axis) for axis in range(3) if axis != slice_axis for step in (1, -1)]
    neighbours = [np.roll(inside, *shift) & ~inside for shift in shifts]
    exposed_count = sum(np.count_nonzero(voxels & is_background) for voxels in neighbours)
    return bool(exposed_count >= _MIN_EXPOSED_FRACTION * sum(map(np.count_nonzero, neighbours)))


def _has_zonal_proportions(peripheral: np.ndarray, transition: np.ndarray, voxel_mm3: float) -> bool:
    """`peripheral` and `transition` are voxel positions (n, 3) in LPS millimetres."""
    gland = np.vstack([peripheral, transition])
    deviations, midline = np.maximum(gland.std(axis=0), 1e-6), gland[:, _LEFT].mean()
    offset = peripheral.mean(axis=0) - transition.mean(axis=0)
    radius = np.cbrt(len(gland) * voxel_mm3 * 3 / (4 * np.pi))
    left_fractions = np.array([(zone[:, _LEFT] > midline).mean() for zone in (peripheral, transition)])
    transition_fraction = len(transition) / len(gland)
    is_long_and_central = (
        transition[:, _SUPERIOR].std() >= _MIN_SMALL_TRANSITION_HEIGHT * deviations[_SUPERIOR]
        and offset[_POSTERIOR] <= _MAX_SMALL_TRANSITION_OFFSET * deviations[_POSTERIOR]
    )
    return bool(
        np.linalg.norm(offset) < _MAX_CENTROID_DISTANCE * radius
        and np.minimum(left_fractions, 1 - left_fractions).min() >= _MIN_FRACTION_PER_SIDE
        and peripheral[:, _LEFT].std() >= _MIN_PERIPHERAL_WIDTH * deviations[_LEFT]
        and _MIN_TRANSITION_FRACTION <= transition_fraction <= 1 - _MIN_PERIPHERAL_FRACTION
        and (transition_fraction >= _SMALL_TRANSITION_FRACTION or is_long_and_central)
    )


def _are_connected(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether most of each region lies in one connected component of their union."""
    union = sitk.GetImageFromArray((first | second).view(np.uint8))
    components = sitk.GetArrayFromImage(sitk.ConnectedComponent(union, True))
    return bool(np.bincount(components[first]).argmax() == np.bincount(components[second]).argmax())
