"""Arrangements of offsets at which the networks read a scan, in millimetres."""

import numpy as np
from numpy.typing import ArrayLike


def create_lattice(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Return all combinations of `x`, `y` and `z` as points (n, 3), in the order of a [z, y, x] array."""
    planes = np.meshgrid(np.asarray(z, float), np.asarray(y, float), np.asarray(x, float), indexing="ij")
    return np.stack(planes[::-1], axis=-1).reshape(-1, 3)


def create_offsets(count: int, step_mm: float) -> np.ndarray:
    """Return `count` offsets that are `step_mm` apart and centred on zero."""
    return (np.arange(count) - (count - 1) / 2) * step_mm


def create_square_pattern(*layers: tuple[int, float, list[float]]) -> np.ndarray:
    """Return stacked square grids.

    Each of `layers` is a node count per side, a spacing, and a list of heights.
    """
    return np.vstack(
        [
            create_lattice(create_offsets(count, step), create_offsets(count, step), heights)
            for count, step, heights in layers
        ]
    )


def create_tube_pattern(
    along: ArrayLike, radius_mm: float = 0, count: int = 1, twist: float = 0
) -> np.ndarray:
    """Return `count` lines of offsets, parallel to the first axis and evenly spaced around it at
    `radius_mm`.
    """
    angles = (np.arange(count) + twist) * 2 * np.pi / count
    return np.vstack(
        [create_lattice(along, [radius_mm * np.cos(a)], [radius_mm * np.sin(a)]) for a in angles]
    )
