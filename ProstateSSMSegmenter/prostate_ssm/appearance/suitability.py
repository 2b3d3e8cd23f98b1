"""Whether an MRI without headers is an axial T2 stack, judged by rules that need no trained model."""

import numpy as np

from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.appearance.quantized_volume import resample
from prostate_ssm.errors import NoProstateError

MAX_AXIAL_ELONGATION = 1.8
MAX_DISORDER = 0.15
"""How much better two neighbouring slices may each correlate with a far slice than with one another."""
FULL_FIELD_MM = 180.0
"""In a smaller field, chance moves a correlation more, so a misfit counts for less."""
MIN_SLICE_CORRELATION = 0.4
"""Slices that correlate less with every other one are noise, which has no order."""
MAX_DARK_GRAIN = 1.15
"""Of dark tissue over that of middling tissue. The training scans reach 0.8."""
MAX_RELATIVE_GRAIN = 0.5
"""Of dark tissue over its own brightness. The training scans reach 0.2."""


def require_axial_stack(scan: PreprocessedImage) -> None:
    across = int(scan.spacing.argmax())
    if across != 2 and scan.spacing[across] > max(2.0, MAX_AXIAL_ELONGATION * scan.spacing[2]):
        plane = ("sagittal", "coronal")[across]
        raise NoProstateError(f"This is a {plane} acquisition: the model needs the axial T2 series.")
    if compute_slice_disorder(scan) > MAX_DISORDER:
        raise NoProstateError(
            "The slices are out of order, as when files are sorted by name (1, 10, 11, 2): "
            "convert the series again, or read it from DICOM."
        )


def compute_slice_disorder(scan: PreprocessedImage) -> float:
    """Return by how much two adjacent slices of `scan` both correlate better with distant slices, at most.

    Requiring it of both means that one blank or corrupt slice does not count as disorder.
    """
    (near, near_coverage), (far, far_coverage) = _blur_slices(scan, scan.brightness, slice(None), 2.0, 10.0)
    detail = (near / np.maximum(near_coverage, 0.5) - far / np.maximum(far_coverage, 1e-3)) * (
        near_coverage > 0.9
    )
    detail = detail.reshape(len(detail), -1)
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-9)
    correlation = detail @ detail.T
    if np.median((correlation - np.eye(len(detail))).max(axis=1)) < MIN_SLICE_CORRELATION:
        return 0.0
    elsewhere = (np.triu(correlation, 3) + np.tril(correlation, -3)).max(axis=1)
    misfits = np.minimum(elsewhere[:-1], elsewhere[1:]) - np.diag(correlation, 1)
    widths_mm = np.sqrt(np.count_nonzero(detail, axis=1)) * scan.settings.coarse_mm
    return float((misfits * np.minimum(np.minimum(widths_mm[:-1], widths_mm[1:]) / FULL_FIELD_MM, 1)).max())


def is_computed_map(scan: PreprocessedImage, centre: np.ndarray) -> bool:
    """Return whether `scan` is noisiest where it is darkest near the LPS point `centre`, as an ADC map is.

    In a T2 the dark tissue is smooth muscle. An ADC map is a ratio of two images, so in fat and bone, which
    give no signal, it is noise, or else masked in a ragged pattern.
    """
    x, y, z = scan.frame.to_local(centre)
    slab = np.flatnonzero(np.abs(scan.axes[2] - z) < max(16, scan.spacing[2]))
    (sharp, _), (smooth, coverage) = _blur_slices(scan, scan.brightness[slab] ** 2, slab, 1.0, 2.0)
    columns, rows, _ = scan.coarse_axes
    near = (coverage > 0.97) & (np.abs(columns - x) < 54) & (np.abs(rows - y) < 54)[:, None]
    if np.count_nonzero(near) < 1000:
        return False
    level, grain = smooth[near], np.abs(sharp - smooth)[near]
    darkest, low, high = np.percentile(level, [25, 45, 80])
    dark, middling = level <= darkest, (level >= low) & (level <= high)
    return bool(
        np.median(grain[dark]) > MAX_DARK_GRAIN * np.median(grain[middling])
        or np.median(grain[dark] / np.maximum(level[dark], 1e-4)) > MAX_RELATIVE_GRAIN
    )


def _blur_slices(
    scan: PreprocessedImage, values: np.ndarray, slices: slice | np.ndarray, first_mm: float, second_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` and their coverage on the coarse grid, blurred in-plane by `first_mm` and again by
    `second_mm`.
    """
    stack = np.concatenate([values, scan.covered[slices]])
    apart = np.arange(len(stack)) * 1e3
    coarse = [*scan.coarse_axes[:2], apart]
    once = resample(stack, [*scan.axes[:2], apart], coarse, first_mm)
    shape = (2, -1, *once.shape[1:])
    return once.reshape(shape), resample(once, coarse, coarse, second_mm).reshape(shape)
