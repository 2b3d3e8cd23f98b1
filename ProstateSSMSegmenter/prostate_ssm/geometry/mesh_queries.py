"""Ray casting, uniform sampling and plane sections of a mesh."""

import numpy as np

from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.mesh import Mesh


def cast_rays(mesh: Mesh, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the distance from `origin` to the farthest intersection with `mesh` along each of `directions`,
    or NaN.
    """
    corners = (mesh.vertices - origin)[mesh.faces]
    towards = normalize_vectors(corners.sum(axis=1))
    cone = np.einsum("fij,fj->fi", normalize_vectors(corners), towards).min(axis=1) - 1e-6
    ray, face = np.nonzero(directions.astype(np.float32) @ towards.T.astype(np.float32) >= cone)
    a, b, c = corners[face].swapaxes(0, 1)
    weights = np.einsum("kni,ni->kn", np.cross([b, c, a], [c, a, b]), directions[ray])
    with np.errstate(divide="ignore", invalid="ignore"):
        total = weights.sum(axis=0)
        distances = np.einsum("ni,ni->n", a, np.cross(b, c)) / total
        hit = (weights / total > -1e-9).all(axis=0) & (distances > 0)
    exits = np.full(len(directions), np.nan)
    np.fmax.at(exits, ray[hit], distances[hit])
    return exits


# Multiples of these steps fill the unit square evenly and never repeat.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


def sample_surface(mesh: Mesh, count: int) -> np.ndarray:
    """Return `count` points distributed uniformly by area over `mesh`."""
    return sample_surface_with_faces(mesh, count)[0]


def sample_surface_with_faces(mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of `sample_surface`, and the index of each point's triangle."""
    areas = np.cumsum(mesh.face_areas)
    serials = np.arange(count) + 0.5
    faces = np.searchsorted(areas, serials / count * areas[-1])
    a, b, c = mesh.vertices[mesh.faces[faces].T]
    weights = serials[:, None] * _STEPS % 1
    weights = np.where(weights.sum(axis=1, keepdims=True) > 1, 1 - weights, weights)
    return a + weights[:, :1] * (b - a) + weights[:, 1:] * (c - a), faces


def compute_section(mesh: Mesh, axis: int, level: float) -> np.ndarray:
    """Return the unordered line segments (n, 2, 3) of `mesh` on which coordinate `axis` equals `level`."""
    above = mesh.vertices[:, axis][mesh.faces] > level
    face, corner = np.nonzero(above != np.roll(above, -1, axis=1))
    starts, ends = mesh.vertices[mesh.faces[face, corner]], mesh.vertices[mesh.faces[face, (corner + 1) % 3]]
    fraction = (level - starts[:, axis]) / (ends[:, axis] - starts[:, axis])
    return (starts + fraction[:, None] * (ends - starts)).reshape(-1, 2, 3)


def compute_sections(mesh: Mesh, axis: int, levels: np.ndarray) -> list[np.ndarray]:
    """Return the result of `compute_section` for each of `levels`."""
    corners = mesh.vertices[:, axis][mesh.faces.T]
    low, high = corners.min(axis=0), corners.max(axis=0)
    return [
        compute_section(Mesh(mesh.vertices, mesh.faces[(low <= at) & (at < high)]), axis, at) for at in levels
    ]
