"""Voxel grids and masks on them. Indices are (i, j, k); SimpleITK's arrays are indexed [k, j, i]."""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk


def get_voxel_steps(image: sitk.Image) -> np.ndarray:
    """Return the matrix whose columns are the LPS displacement, in millimetres, of one step along each
    index.
    """
    return np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()


def to_world(image: sitk.Image, indices: np.ndarray) -> np.ndarray:
    return indices @ get_voxel_steps(image).T + image.GetOrigin()


def to_index(image: sitk.Image, points: np.ndarray) -> np.ndarray:
    return (points - image.GetOrigin()) @ np.linalg.inv(get_voxel_steps(image)).T


def create_grid_around(points: np.ndarray, spacing_mm: float = 0.5, margin_mm: float = 2.0) -> sitk.Image:
    """Return an empty image, aligned with the patient's axes, that contains `points` with a margin."""
    low = np.floor((points.min(axis=0) - margin_mm) / spacing_mm)
    high = np.ceil((points.max(axis=0) + margin_mm) / spacing_mm)
    grid = sitk.Image([int(count) for count in high - low + 1], sitk.sitkUInt8)
    grid.SetOrigin((low * spacing_mm).tolist())
    grid.SetSpacing([spacing_mm] * 3)
    return grid


def find_bounding_box(inside: np.ndarray) -> tuple[slice, ...]:
    """Return the smallest slices of the 3D array `inside` that contain its true values. It must have one."""
    spans = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def pad_to_contain(image: sitk.Image, points: np.ndarray) -> sitk.Image:
    """Return `image` padded with zeros to include every voxel centre in the bounding box of `points`."""
    indices = to_index(image, points)
    before = np.maximum(-np.ceil(indices.min(axis=0)), 0).astype(int)
    after = np.maximum(np.floor(indices.max(axis=0)) + 1 - image.GetSize(), 0).astype(int)
    return sitk.ConstantPad(image, before.tolist(), after.tolist())


def compute_mask_volume_ml(mask: sitk.Image) -> float:
    return np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * math.prod(mask.GetSpacing()) / 1000


def create_aligned_grid(image: sitk.Image, points: np.ndarray) -> sitk.Image:
    """Return an empty image on the lattice of `image`, with the voxel centres in the bounding box of
    `points`.
    """
    indices = to_index(image, points)
    low, high = np.ceil(indices.min(axis=0) - 1e-6), np.floor(indices.max(axis=0) + 1e-6)
    grid = sitk.Image([int(count) for count in high - low + 1], sitk.sitkUInt8)
    grid.SetSpacing(image.GetSpacing())
    grid.SetDirection(image.GetDirection())
    grid.SetOrigin(to_world(image, low).tolist())
    return grid


def extend_grid(image: sitk.Image, points: np.ndarray) -> sitk.Image:
    """Return an empty image on the grid of `image`, extended where `points` lie outside it."""
    ends = to_world(image, np.array([(0, 0, 0), np.array(image.GetSize()) - 1]))
    return create_aligned_grid(image, np.vstack([ends, points]))


# DICOM headers round positions.
_POSITION_TOLERANCE_VOXELS = 0.3


@dataclass(frozen=True)
class Grid:
    size: tuple[int, ...]
    origin: tuple[float, ...]
    spacing: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def from_image(cls, image: sitk.Image) -> "Grid":
        return cls(image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection())

    def create_image(self, size: tuple[int, ...] | None = None) -> sitk.Image:
        """Return an empty image on this grid, or one of `size` with the same origin."""
        image = sitk.Image(size or self.size, sitk.sitkUInt8)
        image.SetOrigin(self.origin)
        image.SetSpacing(self.spacing)
        image.SetDirection(self.direction)
        return image

    def create_subimage(self, points: np.ndarray) -> sitk.Image:
        """Return an empty image on the part of this grid that contains `points`, with a margin of one
        voxel.
        """
        first = self.create_image((1, 1, 1))
        indices = to_index(first, points)
        low, high = (
            np.clip(bound, 0, np.array(self.size) - 1)
            for bound in (np.floor(indices.min(axis=0)) - 1, np.ceil(indices.max(axis=0)) + 1)
        )
        part = self.create_image(tuple(int(count) for count in high - low + 1))
        part.SetOrigin(to_world(first, low).tolist())
        return part


def shares_lattice(mask: sitk.Image, grid: sitk.Image) -> bool:
    """Return whether every voxel of `mask` coincides with a voxel of `grid`, extended without limit."""
    start, axes = _compute_lattice_map(mask, grid)
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(mask.GetSize()) - 1)
    errors = to_index(grid, to_world(mask, corners)) - (start + corners @ axes)
    return np.array_equal(axes @ axes.T, np.eye(3)) and bool(
        np.abs(errors).max() < _POSITION_TOLERANCE_VOXELS
    )


def copy_mask_to_grid(mask: sitk.Image, grid: sitk.Image) -> sitk.Image:
    """Return `mask` as 0 and 1 on `grid`, which must share its lattice."""
    voxels = np.zeros(grid.GetSize()[::-1], np.uint8)
    if sitk.GetArrayViewFromImage(mask).any():
        block, corner = crop_mask_on_grid(mask, grid)
        low, high = (np.clip(end, 0, voxels.shape) for end in (corner, corner + block.shape))
        if (low < high).all():
            voxels[tuple(map(slice, low, high))] = block[tuple(map(slice, low - corner, high - corner))]
    placed = sitk.GetImageFromArray(voxels)
    placed.CopyInformation(grid)
    return placed


def crop_mask_on_grid(mask: sitk.Image, grid: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the tightly cropped voxels of `mask` and the index of their corner, both as [k, j, i] of
    `grid`.
    """
    inside, (start, axes) = sitk.GetArrayViewFromImage(mask), _compute_lattice_map(mask, grid)
    box = find_bounding_box(inside)
    ends = start + np.array([(span.start, span.stop - 1) for span in box[::-1]]).T @ axes
    block = np.flip((inside[box] != 0).T, tuple(np.flatnonzero(axes.sum(axis=1) < 0)))
    return block.transpose(np.abs(axes).argmax(axis=0)).T, ends.min(axis=0)[::-1]


def _compute_lattice_map(mask: sitk.Image, grid: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the `grid` index of the first voxel of `mask`, and as rows the index step along each mask
    axis.
    """
    indices = to_index(grid, to_world(mask, np.vstack([np.zeros(3), np.eye(3)]))).clip(-1e9, 1e9)
    return np.rint(indices[0]).astype(int), np.rint(indices[1:] - indices[0]).astype(int)
