"""Where a scan shows the patient, and not padding or a wide field of air."""

import numpy as np
import SimpleITK as sitk

AIR_BLOCK_MM = 6.0
MIN_AIR_FRACTION = 0.4
"""Less air than this does no harm, and could not be told from tissue far from an endorectal coil."""


def find_covered_voxels(image: sitk.Image) -> np.ndarray:
    """Return a mask [z, y, x] of the voxels of `image` that show the patient, as opposed to padding or
    air.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    signal = voxels != voxels[0, 0, 0]
    if signal[-1, -1, -1]:
        signal &= voxels != voxels.min()
    covered = _fill_between_extremes(signal)
    return covered & _find_body(voxels, covered, image.GetSpacing()[0])


def _find_body(voxels: np.ndarray, covered: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Return the body's mask if the scan has much air, whose noise local normalization would amplify."""
    side = int(np.clip(np.rint(AIR_BLOCK_MM / pixel_mm), 1, min(voxels.shape[1:])))
    depth, rows, columns = np.array(voxels.shape) // [1, side, side]
    bands = voxels[:, : rows * side].reshape(depth, rows, side, -1).sum(axis=2, dtype=np.float32)
    blocks = bands[..., : columns * side].reshape(depth, rows, columns, side).sum(axis=3) / side**2
    blocks -= np.float32(voxels.min())
    covered_blocks = blocks[covered[:, side // 2 :: side, side // 2 :: side][:, :rows, :columns]]
    if not len(covered_blocks):
        return covered
    noise, bright = np.percentile(covered_blocks, [5, 99])
    if noise > 0.06 * bright or np.mean(covered_blocks < 1.5 * noise) < MIN_AIR_FRACTION:
        return covered
    body = _fill_between_extremes(blocks > 2 * noise)
    for axis in (1, 2):
        body = body.take(np.arange(voxels.shape[axis]) // side, axis, mode="clip")
    return body


def _fill_between_extremes(signal: np.ndarray) -> np.ndarray:
    """Return a mask of the pixels that have `signal` on both sides, in both their row and their column."""
    within = np.ones_like(signal)
    for axis in (1, 2):
        count = signal.shape[axis]
        position = np.arange(count, dtype=np.int16).reshape([-1] + [1] * (2 - axis))
        first = signal.argmax(axis, keepdims=True).astype(np.int16)
        last = count - 1 - np.flip(signal, axis).argmax(axis, keepdims=True).astype(np.int16)
        within &= (position >= first) & (position <= last) & signal.any(axis, keepdims=True)
    return within
