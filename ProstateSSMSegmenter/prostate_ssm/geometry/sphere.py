"""The fixed directions along which a gland's radius is kept."""

from functools import cache
from itertools import combinations

import numpy as np

from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.mesh import Mesh


def find_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique edges of `faces` as vertex pairs, and each face's indices of its edges 01, 12 and
    20.
    """
    pairs = np.sort(faces[:, [[0, 1], [1, 2], [2, 0]]], axis=2)
    count = faces.max() + 1
    keys, of_face = np.unique(pairs[..., 0] * count + pairs[..., 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, count)), of_face.reshape(-1, 3)


def subdivide(mesh: Mesh) -> Mesh:
    """Split each triangle of `mesh` into four. New vertices follow the old ones, in `find_edges` order."""
    edges, of_face = find_edges(mesh.faces)
    (a, b, c), (ab, bc, ca) = mesh.faces.T, of_face.T + len(mesh.vertices)
    faces = np.array([[a, ab, ca], [b, bc, ab], [c, ca, bc], [ab, bc, ca]]).transpose(2, 0, 1)
    return Mesh(np.vstack([mesh.vertices, mesh.vertices[edges].mean(axis=1)]), faces.reshape(-1, 3))


@cache
def create_icosphere(level: int) -> Mesh:
    if level:
        finer = subdivide(create_icosphere(level - 1))
        return Mesh(normalize_vectors(finer.vertices), finer.faces)
    golden = (1 + 5**0.5) / 2
    corners = normalize_vectors(
        np.array([np.roll([0, a, b * golden], turn) for turn in range(3) for a in (1, -1) for b in (1, -1)])
    )
    near = corners @ corners.T > 0.4
    faces = np.array(
        [[a, b, c] for a, b, c in combinations(range(12), 3) if near[[a, b, c], [b, c, a]].all()]
    )
    return Mesh(corners, np.where(np.linalg.det(corners[faces])[:, None] > 0, faces, faces[:, ::-1]))


RAYS = create_icosphere(3)
DIRECTIONS = RAYS.vertices
_FACE_CENTRES = normalize_vectors(DIRECTIONS[RAYS.faces].sum(axis=1)).T.astype(np.float32)
_TO_BARYCENTRIC = np.linalg.inv(DIRECTIONS[RAYS.faces])
_EDGES = find_edges(RAYS.faces)[0]


def compute_barycentric_weights(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (n, 3) of the DIRECTIONS that surround each of `directions`, and their weights."""
    face = (directions.astype(np.float32) @ _FACE_CENTRES).argmax(axis=1)
    weights = np.maximum(np.einsum("ni,nij->nj", directions, _TO_BARYCENTRIC[face]), 1e-12)
    return RAYS.faces[face], weights / weights.sum(axis=1, keepdims=True)


def interpolate(values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Interpolate `values`, which are given along DIRECTIONS, along `directions`."""
    corners, weights = compute_barycentric_weights(directions)
    return (values[corners] * weights).sum(axis=1)


def upsample_values(values: np.ndarray) -> np.ndarray:
    """Interpolate `values`, which are given along DIRECTIONS, at the vertices of the subdivided icosphere."""
    return np.concatenate([values, values[_EDGES].mean(axis=1)])


@cache
def compute_matern_kernel(length: float) -> np.ndarray:
    """Return the Matérn 3/2 correlation matrix of DIRECTIONS, with `length` in radians."""
    scaled = np.sqrt(np.maximum(6 - 6 * DIRECTIONS @ DIRECTIONS.T, 0)) / length
    return (1 + scaled) * np.exp(-scaled)
