"""Smooth surfaces from masks, by shape-based interpolation between slices."""

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt, gaussian_filter

from prostate_ssm.geometry.field import Field
from prostate_ssm.geometry.grid import find_bounding_box, to_world
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.slices import Slices

MIN_SPACING_MM = 1.0
CAP_HEIGHT = 0.6
"""Of the dome over the first and the last outline, in slices."""


def create_mask_field(mask: sitk.Image, slices: Slices) -> Field:
    """Return a field that is -0.5 inside `mask` and 0.5 outside. `slices` must come from the mask's grid."""
    inside = sitk.GetArrayViewFromImage(mask) != 0
    box = find_bounding_box(inside)
    # Which of the mask's indices runs along each local axis.
    order = np.abs(np.linalg.solve(slices.axes, np.reshape(mask.GetDirection(), (3, 3)))).argmax(axis=1)
    values = (np.float32(0.5) - np.pad(inside[box], 1)).T.transpose(order).T
    corner = slices.to_local(to_world(mask, np.array([span.start - 1 for span in box[::-1]])))
    spacing = np.array(mask.GetSpacing())[order]
    return Field(tuple(corner[a] + spacing[a] * np.arange(values.shape[2 - a]) for a in range(3)), values)


def extract_smooth_surface(mask: sitk.Image) -> Mesh:
    slices = Slices.from_image(mask)
    return slices.mesh_to_world(
        interpolate_surface(create_mask_field(mask, slices), by_slice=not slices.are_thin)
    )


def interpolate_surface(voxels: Field, by_slice: bool) -> Mesh:
    """Return the surface of the mask field `voxels`, interpolated to remove the steps between slices.

    Deforming the unsmoothed surface would displace whole steps at once.
    """
    spacing = np.array([axis[1] - axis[0] for axis in voxels.axes])
    x, y, z = (slice(None, None, max(int(MIN_SPACING_MM / step), 1)) for step in spacing)
    downsampled = Field((voxels.axes[0][x], voxels.axes[1][y], voxels.axes[2][z]), voxels.values[z, y, x])
    if min(downsampled.values.shape) > 2 and (downsampled.values < 0).any():
        smooth = (
            _compute_slice_distances(downsampled) if by_slice else gaussian_filter(downsampled.values, 0.7)
        )
        if (smooth < -0.01).any():
            return Field(downsampled.axes, smooth).extract_surface()
    return voxels.extract_surface()


def _compute_slice_distances(voxels: Field) -> np.ndarray:
    """Return the signed distance from each voxel to the outline on its own slice."""
    x, y, _ = voxels.axes
    pixel = y[1] - y[0], x[1] - x[0]
    distances = np.full_like(voxels.values, np.inf)
    is_drawn = (voxels.values < 0).any(axis=(1, 2))
    drawn = np.flatnonzero(is_drawn)
    for index in drawn:
        inside = voxels.values[index] < 0
        between_centres = distance_transform_edt(~inside, pixel) - distance_transform_edt(inside, pixel)
        distances[index] = between_centres + np.where(inside, 0.5, -0.5) * min(pixel)
    for index in np.flatnonzero(~is_drawn):
        nearest = distances[drawn[np.abs(drawn - index).argmin()]]
        distances[index] = nearest - nearest.min() / CAP_HEIGHT
    return distances
