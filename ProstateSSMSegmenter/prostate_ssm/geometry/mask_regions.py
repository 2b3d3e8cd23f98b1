"""Operations on regions of a mask: nearest-part assignment and the convex hull."""

import numpy as np

from prostate_ssm.geometry.grid import find_bounding_box


def assign_to_nearest_part(
    region: np.ndarray, part: np.ndarray, other: np.ndarray, spacing: tuple[float, ...]
) -> np.ndarray:
    """Return the voxels of `region` that are in `part`, or are in neither part and closer to it than to
    `other`.
    """
    known, assigned = part | other, region & part
    if not (region & ~known).any() or not known.any():
        return assigned
    from scipy.ndimage import binary_erosion
    from scipy.spatial import KDTree

    box = find_bounding_box(region | known)
    boundary, unknown = (
        np.argwhere(known[box] & ~binary_erosion(known[box])),
        np.argwhere((region & ~known)[box]),
    )
    nearest = KDTree(boundary * spacing[::-1], balanced_tree=False).query(unknown * spacing[::-1])[1]
    assigned[box][tuple(unknown.T)] = part[box][tuple(boundary[nearest].T)]
    return assigned


def intersect_with_hull(solid: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the voxels of `candidates` that lie in the convex hull of the `solid` voxels."""
    from scipy.spatial import ConvexHull

    k, j = np.nonzero(solid.any(axis=2))
    rows = solid[k, j]
    first, last = rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)
    ends = np.column_stack([np.tile(k, 2), np.tile(j, 2), np.concatenate([first, last])])
    # A little thickness gives a mask on a single slice a hull too.
    planes = ConvexHull(np.vstack([ends + offset for offset in 1e-3 * np.vstack([np.eye(3), -np.ones(3)])]))
    normals, offsets = planes.equations[:, :3].T.astype(np.float32), planes.equations[:, 3].astype(np.float32)
    indices = np.argwhere(candidates).astype(np.float32)
    batches = np.array_split(indices, len(indices) // 2000 + 1)
    within = np.zeros_like(candidates)
    within[candidates] = np.concatenate(
        [(batch @ normals + offsets <= 0.01).all(axis=1) for batch in batches]
    )
    return within
