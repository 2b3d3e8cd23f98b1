"""Made-up glands with known shapes, and checks of a mesh that do not use the product's own geometry."""

from collections import Counter

import numpy as np
from scipy.spatial import KDTree

from prostate_ssm import Landmarks
from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.isosurface import extract_isosurface, to_mesh
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import create_icosphere

SEMI_AXES = np.array([24.0, 18.0, 21.0])


def create_ellipsoid(semi_axes=SEMI_AXES):
    sphere = create_icosphere(4)
    return Mesh(sphere.vertices * semi_axes, sphere.faces)


def create_ellipsoid_landmarks(semi_axes=SEMI_AXES):
    _, depth, height = semi_axes
    return Landmarks([0, 0, -height], [0, 0, height], [0, depth, 0])


def _extract_solid(field):
    z, y, x = np.meshgrid(*[np.arange(-45.0, 46.0, 0.75)] * 3, indexing="ij")
    gland = (np.sqrt((x / 24) ** 2 + (y / 18) ** 2 + (z / 21) ** 2) - 1) * 20
    level = extract_isosurface(field(gland, x, y, z))
    return Mesh(level.vertices * 0.75 - 45, level.faces)


def with_overhanging_lobe():
    """A stalk behind the base carries a lobe that reaches forwards over it."""

    def compute_field(gland, x, y, z):
        stalk = np.sqrt(x**2 + (y - 8) ** 2 + (z - z.clip(14, 29)) ** 2) - 6
        lobe = np.sqrt(x**2 + (y - y.clip(-3, 8)) ** 2 + (z - 32) ** 2) - 6.5
        return np.minimum(gland, np.minimum(stalk, lobe))

    return _extract_solid(compute_field)


def with_probe_dent():
    return _extract_solid(lambda gland, x, y, z: np.maximum(gland, 12 - np.hypot(x, y - 23)))


def sample_points(mesh, count, seed=0):
    """Evenly spread over the surface."""
    chosen = [int(np.random.default_rng(seed).integers(len(mesh.vertices)))]
    gaps = np.full(len(mesh.vertices), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.linalg.norm(mesh.vertices - mesh.vertices[chosen[-1]], axis=1))
        chosen.append(int(gaps.argmax()))
    return mesh.vertices[chosen]


def compute_point_distances(result, points):
    return SurfaceDistance(to_mesh(result.surface)).compute_unsigned(points)


def is_closed(mesh):
    edges = Counter(map(tuple, mesh.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2).tolist()))
    return all(count == 1 and edges[b, a] == 1 for (a, b), count in edges.items())


def _intersects_triangles(starts, ends, triangles):
    a, b, c = triangles.swapaxes(0, 1)

    def compute_orientation(p, q, r, s):
        return np.einsum("...i,...i->...", np.cross(q - p, r - p), s - p)

    through_plane = compute_orientation(a, b, c, starts) * compute_orientation(a, b, c, ends) < -1e-14
    sides = np.array([compute_orientation(starts, ends, p, q) for p, q in ((a, b), (b, c), (c, a))])
    return through_plane & ((sides > 1e-9).all(axis=0) | (sides < -1e-9).all(axis=0))


def count_crossings(mesh, start, end):
    return int(
        _intersects_triangles(np.array(start, float), np.array(end, float), mesh.vertices[mesh.faces]).sum()
    )


def has_self_intersection(mesh):
    triangles = mesh.vertices[mesh.faces]
    centres = triangles.mean(axis=1)
    reach = np.percentile(np.linalg.norm(triangles - centres[:, None], axis=2).max(axis=1), 90)
    pairs = KDTree(centres).query_pairs(1.5 * reach, output_type="ndarray")
    apart = ~(mesh.faces[pairs[:, 0], :, None] == mesh.faces[pairs[:, 1], None]).any(axis=(1, 2))
    first, second = triangles[pairs[apart].T]
    return any(
        _intersects_triangles(this[:, corner], this[:, corner - 1], other).any()
        for this, other in ((first, second), (second, first))
        for corner in range(3)
    )


def assert_is_valid_surface(result):
    mesh = to_mesh(result.surface)
    assert is_closed(mesh)
    assert not has_self_intersection(mesh)
