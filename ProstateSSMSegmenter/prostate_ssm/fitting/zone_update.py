"""Updating the zones when their gland is corrected."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import create_image_like
from prostate_ssm.geometry.grid import create_aligned_grid
from prostate_ssm.geometry.mask_regions import assign_to_nearest_part

BEYOND_GLAND_MM = 4.0


def update_transition_region(gland: Contour, start: Contour, margin_mm: float = 0.0) -> Contour | None:
    """Return the transition region of `start` adapted to the changed `gland`.

    New tissue joins the nearest zone.

    With `margin_mm` the region extends past the gland's edge, so that smoothing leaves no rim of peripheral
    zone.
    """
    if start.transition_region is None:
        return None
    points = np.vstack([gland.bounds, start.bounds])
    corners = (
        np.array(np.meshgrid(*np.column_stack([points.min(axis=0), points.max(axis=0)]))).reshape(3, -1).T
    )
    grid = create_aligned_grid(start.zones["transition"].shape, corners)
    region = gland.mask(grid)
    if margin_mm:
        steps = [round(margin_mm / step + 0.3) for step in grid.GetSpacing()]
        grid = region = sitk.DilateObjectMorphology(
            sitk.ConstantPad(region, steps, steps), steps, sitk.sitkBox
        )
    # The start's zones are worked out once, on this very lattice.
    inner, outer = (
        sitk.GetArrayFromImage(Contour(zone.shape).mask(grid)) != 0 for zone in start.zones.values()
    )
    transition = assign_to_nearest_part(sitk.GetArrayFromImage(region) != 0, inner, outer, grid.GetSpacing())
    if not transition.any():
        return start.transition_region
    return replace(
        start.transition_region, shape=create_image_like(grid, transition.view(np.uint8)), guidance=None
    )
