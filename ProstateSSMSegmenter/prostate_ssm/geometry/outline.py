"""Closed outlines in a plane: each is its corners in order, with the first not repeated."""

import numpy as np

from prostate_ssm.geometry.mesh import Mesh

_SAME_OUTLINE_MM = 0.5


def trace_outlines(mesh: Mesh, height: float) -> list[np.ndarray]:
    """Return the outlines where `mesh` crosses the plane z = `height`.

    It must be closed, welded and consistently wound.
    """
    above = (mesh.vertices[:, 2] > height)[mesh.faces]
    is_cut = above.any(axis=1) & ~above.all(axis=1)
    faces, above = mesh.faces[is_cut], above[is_cut]
    following, above_next = np.roll(faces, -1, axis=1), np.roll(above, -1, axis=1)
    # The edge by which the outline leaves one triangle is that by which it enters the next.
    down, up = above & ~above_next, ~above & above_next
    entries = zip(faces[down].tolist(), following[down].tolist(), strict=True)
    exits = zip(following[up].tolist(), faces[up].tolist(), strict=True)
    next_edge = dict(zip(entries, exits, strict=True))
    outlines = []
    while next_edge:
        edges = [next(iter(next_edge))]
        while edges[-1] in next_edge:
            edges.append(next_edge.pop(edges[-1]))
        tops, bottoms = mesh.vertices[np.array(edges[:-1]).T]
        outlines.append(tops + (height - tops[:, 2:]) / (bottoms - tops)[:, 2:] * (bottoms - tops))
    return outlines


def simplify_outline(outline: np.ndarray, spacing_mm: float, tolerance_mm: float) -> np.ndarray:
    """Resample `outline` every `spacing_mm`, adding points where it would deviate by more than
    `tolerance_mm`.
    """
    ring = np.vstack([outline, outline[:1]])
    arc_lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(ring, axis=0), axis=1))]

    def interpolate_points(stops: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(stops, arc_lengths, axis) for axis in ring.T])

    stops = np.linspace(0, arc_lengths[-1], max(round(arc_lengths[-1] / spacing_mm), 3) + 1)
    while True:
        points, side = interpolate_points(stops), np.searchsorted(stops[1:-1], arc_lengths)
        deviations = _compute_edge_distances(ring, points[side], points[side + 1])
        worst = np.zeros(len(stops))
        np.maximum.at(worst, side, deviations)
        corners = (deviations > tolerance_mm) & (deviations == worst[side])
        if not corners.any():
            return points[:-1]
        stops = np.union1d(stops, arc_lengths[corners])


def find_enclosed_nodes(outlines: list[np.ndarray], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a mask [j, i] of the grid nodes (`x`, `y`) that lie inside `outlines`, by the even-odd rule."""
    starts, ends = _get_edges(outlines)
    row, side = np.nonzero((starts[:, 1] > y[:, None]) != (ends[:, 1] > y[:, None]))
    start, step = starts[side], (ends - starts)[side]
    crossings = np.zeros((len(y), len(x) + 1), int)
    columns = np.searchsorted(x, start[:, 0] + (y[row] - start[:, 1]) / step[:, 1] * step[:, 0])
    np.add.at(crossings, (row, columns), 1)
    return np.cumsum(crossings[:, :-1], axis=1) % 2 == 1


def compute_outline_distances(outlines: list[np.ndarray], points: np.ndarray) -> np.ndarray:
    """Return the in-plane distance from each of `points` (n, 2) to the nearest of `outlines`."""
    return _compute_edge_distances(points[:, None], *_get_edges(outlines)).min(axis=1)


def do_outlines_touch(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two outlines cross or coincide, so that neither is a hole or a separate piece."""
    if compute_outline_distances([first], second[:, :2]).max() < _SAME_OUTLINE_MM:
        return True
    (x, columns), (y, rows) = (np.unique(second[:, axis], return_inverse=True) for axis in (0, 1))
    is_inside = find_enclosed_nodes([first], x, y)[rows, columns]
    return bool(is_inside.any() and not is_inside.all())


def _get_edges(outlines: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack(outlines)[:, :2], np.vstack([np.roll(outline, -1, axis=0) for outline in outlines])[
        :, :2
    ]


def _compute_edge_distances(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    x, y = (points[..., axis] - starts[..., axis] for axis in (0, 1))
    dx, dy = (ends[..., axis] - starts[..., axis] for axis in (0, 1))
    fraction = np.clip((x * dx + y * dy) / np.maximum(dx**2 + dy**2, 1e-12), 0, 1)
    return np.sqrt((x - fraction * dx) ** 2 + (y - fraction * dy) ** 2)
