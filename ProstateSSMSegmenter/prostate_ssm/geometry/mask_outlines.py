"""A mask's outlines on its slices, as planning systems take them."""

import numpy as np

from prostate_ssm.geometry.grid import find_bounding_box
from prostate_ssm.geometry.isosurface import extract_unoriented_isosurface
from prostate_ssm.geometry.outline import find_enclosed_nodes, trace_outlines


def trace_mask_outlines(inside: np.ndarray) -> dict[int, list[np.ndarray]]:
    """Return, by slice index, closed outlines (n, 2) in voxel indices that enclose the voxel centres of
    `inside`.

    A hole is joined to its enclosing outline by a keyhole, since some programs fill a separate inner outline.
    """
    box = find_bounding_box(inside)
    corner = np.array([box[2].start, box[1].start])
    outlines = {}
    for k, plane in enumerate(inside[box], box[0].start):
        if rings := trace_slice_rings(plane):
            outlines[k] = [ring + corner for ring in _join_holes(rings)]
    return outlines


def trace_slice_rings(plane: np.ndarray) -> list[np.ndarray]:
    """Return the closed polygons (n, 2) between the true and the false pixels of `plane`."""
    if not plane.any():
        return []
    level = extract_unoriented_isosurface(np.float32(0.5) - np.stack([plane, plane]))
    return [_remove_collinear_points(ring[:, :2]) for ring in trace_outlines(level, 0.5)]


def _remove_collinear_points(ring: np.ndarray) -> np.ndarray:
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return ring[np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) > 1e-6]


def _compute_signed_area(ring: np.ndarray) -> float:
    following = np.roll(ring, -1, axis=0)
    return float((ring[:, 0] * following[:, 1] - ring[:, 1] * following[:, 0]).sum() / 2)


def _join_holes(rings: list[np.ndarray]) -> list[np.ndarray]:
    """Join each hole to the ring that encloses it. A hole is wound opposite to the largest ring."""
    rings = sorted(rings, key=lambda ring: abs(_compute_signed_area(ring)))
    sign = np.sign(_compute_signed_area(rings[-1]))
    outers = [ring for ring in rings if np.sign(_compute_signed_area(ring)) == sign]
    for hole in (ring for ring in rings if np.sign(_compute_signed_area(ring)) != sign):
        x, y = hole[:1].T + 1e-3
        index = next(n for n, outer in enumerate(outers) if find_enclosed_nodes([outer], x, y)[0, 0])
        outer = outers[index]
        distances = np.linalg.norm(outer[:, None] - hole, axis=2)
        i, j = np.unravel_index(distances.argmin(), distances.shape)
        outers[index] = np.vstack([outer[: i + 1], hole[j:], hole[: j + 1], outer[i:]])
    return outers
