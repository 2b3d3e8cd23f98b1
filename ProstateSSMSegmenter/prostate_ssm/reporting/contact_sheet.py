"""Every slice of a gland with its outline, in rows on a page."""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Modality
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import Grid, compute_mask_volume_ml, find_bounding_box, to_index, to_world
from prostate_ssm.geometry.mask_outlines import trace_slice_rings
from prostate_ssm.reporting.pdf import Page

_MARGIN_MM = 12.0
_GAP = 2.0
_WHITE, _OUTLINE = (1.0, 1.0, 1.0), (1.0, 0.69, 0.0)


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float


def draw_slices(page: Page, box: Box, gland: Contour, image: sitk.Image) -> str:
    """Draw each slice of `gland` into `box`, with one more beyond each end, and return the caption."""
    part = _crop_around_gland(gland, image)
    masks = [(gland.mask(part), _OUTLINE)]
    if not compute_mask_volume_ml(masks[0][0]):
        raise InputError("The contour lies outside the image. Is it the right scan?")
    if gland.zones:
        masks.insert(
            0, (gland.compute_zone_mask("transition", part), gland.zones["transition"].structure.colour)
        )
    span = find_bounding_box(sitk.GetArrayViewFromImage(masks[-1][0]))[0]
    shown = range(max(span.start - 1, 0), min(span.stop + 1, part.GetDepth()))
    greys = _apply_window(sitk.GetArrayViewFromImage(part)[shown.start : shown.stop])
    size_mm = np.multiply(part.GetSize(), part.GetSpacing())[:2]
    columns, tile = _choose_tiling(len(shown), size_mm, box)
    across = np.abs(
        np.diff(to_index(image, to_world(part, np.array([(0, 0, 0), (0, 0, 1)]))), axis=0)
    ).argmax()
    step = max(int(greys.shape[2] / (3 * tile[0])), 1)
    for index, k in enumerate(shown):
        corner = (box.left, box.top) + np.array(divmod(index, columns)[::-1]) * (tile + _GAP)
        page.draw_image(corner, tile, greys[index, ::step, ::step])
        for mask, colour in masks:
            for ring in trace_slice_rings(sitk.GetArrayViewFromImage(mask)[k] != 0):
                page.draw_polygon(
                    corner + (ring + 0.5) / part.GetSize()[:2] * tile, colour, min(tile[0] / 150, 0.8)
                )
        number = round(to_index(image, to_world(part, np.array([0, 0, k])))[across]) + 1
        page.draw_text(corner[0] + 2, corner[1] + 8, str(number), min(7, tile[0] / 8), colour=_WHITE)
    sides = "" if gland.modality is Modality.TRUS else " Apex first; the patient's right is on the left."
    zones = " Blue: transition zone." * bool(gland.zones)
    return f"Every slice of the gland, numbered as in the scan and {size_mm[0]:.0f} mm wide.{sides}{zones}"


def _crop_around_gland(gland: Contour, image: sitk.Image) -> sitk.Image:
    """Return the voxels of `image` around `gland`, with the axes ordered nearest to LPS."""
    steps = _MARGIN_MM * np.reshape(image.GetDirection(), (3, 3)).T
    around = Grid.from_image(image).create_subimage(
        np.vstack([gland.points + step for step in (*steps, *-steps)])
    )
    return sitk.DICOMOrient(sitk.Resample(image, around, interpolator=sitk.sitkNearestNeighbor), "LPS")


def _apply_window(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values[:, ::2, ::2], [0.5, 99.5])
    return (255 * np.clip((values - low) / max(high - low, 1e-9), 0, 1)).astype(np.uint8)


def _choose_tiling(count: int, size_mm: np.ndarray, box: Box) -> tuple[int, np.ndarray]:
    """Return the column count that gives `count` tiles their largest size in `box`, and that size."""

    def compute_scale(columns: int) -> float:
        cell_size = np.array([box.width / columns, box.height / math.ceil(count / columns)]) - _GAP
        return float((cell_size / size_mm).min())

    columns = max(range(1, count + 1), key=compute_scale)
    return columns, compute_scale(columns) * size_mm
