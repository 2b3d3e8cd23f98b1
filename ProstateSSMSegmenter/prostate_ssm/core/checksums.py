"""Checksums that detect a change to a shape after its metadata was stored, by any program."""

import zlib

import numpy as np
import SimpleITK as sitk

from prostate_ssm.geometry.grid import Grid, crop_mask_on_grid, shares_lattice


def compute_mask_checksum(mask: sitk.Image, grid: Grid) -> str:
    """Return the CRC32 of the foreground voxels of `mask`, indexed on `grid`.

    It is invariant to cropping and axis order, and is "-" for a mask that is empty or off the lattice.
    """
    first = grid.create_image((1, 1, 1))
    if not sitk.GetArrayViewFromImage(mask).any() or not shares_lattice(mask, first):
        return "-"
    block, corner = crop_mask_on_grid(mask, first)
    return _compute_crc(repr((corner.tolist(), block.shape)).encode() + np.packbits(block).tobytes())


def compute_geometry_checksum(mask: sitk.Image) -> str:
    """Return a checksum of the spacing, origin and direction of `mask`, at less than NIfTI's precision."""
    parts = ((mask.GetSpacing(), 3), (mask.GetOrigin(), 0), (mask.GetDirection(), 2))
    # The offset keeps round values, such as a spacing of 0.5625, away from a rounding boundary.
    rounded = [np.rint(np.multiply(values, 10**decimals) + 0.137) for values, decimals in parts]
    return _compute_crc(np.concatenate(rounded).astype("<i8").tobytes())


def compute_vertex_checksum(vertices: np.ndarray) -> str:
    """Return the CRC32 of `vertices` in single precision. It is invariant to their order."""
    return _compute_crc(
        b"".join(np.unique(axis + np.float32(0)).tobytes() for axis in vertices.astype("<f4").T)
    )


def _compute_crc(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"
