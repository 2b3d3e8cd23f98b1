"""The volume that two solids share, in each third of the gland."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.geometry.grid import create_aligned_grid, create_grid_around, get_voxel_steps, to_index
from prostate_ssm.metrics.regions import Thirds

CELLS_IN_GLAND = 60_000
MAX_CELLS = 8_000_000
# A lattice parallel to a mask's slices would round all of a flat face the same way; a tilted one does not.
_TILT = np.reshape(sitk.VersorTransform((0.48, 0.6, 0.64), 0.62).GetMatrix(), (3, 3))


class Overlap(NamedTuple):
    """Volumes in mL within apex, mid-gland and base."""

    first_ml: np.ndarray
    second_ml: np.ndarray
    shared_ml: np.ndarray


def compute_overlap(first: Contour, second: Contour, thirds: Thirds) -> Overlap:
    """Return the volumes by third, counted in voxels if both are masks on one lattice and on a fine lattice
    otherwise.
    """
    both_masks = first.voxels is not None and second.voxels is not None
    if both_masks and _have_same_lattice(first.voxels, second.voxels):
        grid = create_aligned_grid(second.voxels, np.vstack([first.points, second.points]))
    else:
        grid = _create_tilted_lattice(first, second)
    a, b = (sample_solid(outline, grid, as_voxels=both_masks) for outline in (first, second))
    in_a, in_b, in_both = (_count_by_third(part, grid, thirds) for part in (a, b, a & b))
    ml_per_cell = (first.volume_ml + second.volume_ml) / max(in_a.sum() + in_b.sum(), 1)
    return Overlap(_scale_to_volume(in_a, first), _scale_to_volume(in_b, second), in_both * ml_per_cell)


def sample_solid(solid: Contour, grid: sitk.Image, as_voxels: bool = True) -> np.ndarray:
    """Return whether each voxel centre of `grid` lies in the voxels of `solid` if `as_voxels`, or else in its
    surface.
    """
    if as_voxels and solid.voxels is not None:
        return (
            sitk.GetArrayFromImage(sitk.Resample(solid.voxels, grid, interpolator=sitk.sitkNearestNeighbor))
            != 0
        )
    return sitk.GetArrayFromImage(solid.mask(grid)) != 0


def compute_volumes_by_third(solid: Contour, thirds: Thirds) -> np.ndarray:
    if solid.voxels is None:
        return thirds.compute_volumes_ml(solid.mesh)
    grid = create_aligned_grid(solid.voxels, solid.points)
    return _scale_to_volume(_count_by_third(sample_solid(solid, grid), grid, thirds), solid)


def _have_same_lattice(first: sitk.Image, second: sitk.Image) -> bool:
    """Return whether the voxels of `first` and `second` coincide, whatever their cropping and axis order."""
    steps = np.linalg.solve(get_voxel_steps(second), get_voxel_steps(first))
    corner = to_index(second, np.array(first.GetOrigin()))
    return (
        np.allclose(steps, np.rint(steps), rtol=0, atol=1e-4)
        and np.abs(np.rint(steps)).sum() == 3
        and np.allclose(corner, np.rint(corner), rtol=0, atol=0.01)
    )


def _create_tilted_lattice(*solids: Contour) -> sitk.Image:
    """Return a sampling grid around `solids`, tilted so that it aligns with no voxel faces."""
    points = np.vstack([solid.points for solid in solids]) @ _TILT
    cell_mm3 = max(
        1000 * min(solid.volume_ml for solid in solids) / CELLS_IN_GLAND,
        np.ptp(points, axis=0).max() ** 3 / MAX_CELLS,
    )
    grid = create_grid_around(points, float(np.cbrt(cell_mm3)), margin_mm=float(np.cbrt(cell_mm3)))
    grid.SetOrigin((_TILT @ grid.GetOrigin()).tolist())
    grid.SetDirection(_TILT.ravel().tolist())
    return grid


def _count_by_third(cells: np.ndarray, grid: sitk.Image, thirds: Thirds) -> np.ndarray:
    rise = thirds.axis @ get_voxel_steps(grid)
    k, j, i = np.nonzero(cells)
    heights = thirds.axis @ grid.GetOrigin() + i * rise[0] + j * rise[1] + k * rise[2]
    return thirds.count_voxels(heights, float(np.linalg.norm(rise)))


def _scale_to_volume(counts: np.ndarray, solid: Contour) -> np.ndarray:
    return counts * solid.volume_ml / max(counts.sum(), 1)
