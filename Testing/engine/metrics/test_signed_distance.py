import numpy as np

from prostate_ssm.geometry.distance import SurfaceDistance
from prostate_ssm.geometry.mesh import Mesh


def test_sign_is_correct_at_the_sharp_edges_and_vertices_of_a_tetrahedron():
    vertices = np.array([[0, 0, 0], [30, 0, 0], [0, 4, 0], [0, 0, 2]], float)
    mesh = Mesh(vertices, np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]))
    points = np.random.default_rng(0).uniform([-4, -2, -2], [36, 6, 4], (5000, 3))
    is_inside = (points > 0).all(axis=1) & ((points / [30, 4, 2]).sum(axis=1) < 1)
    distances = SurfaceDistance(mesh).compute_signed(points)
    assert is_inside.sum() > 50 and np.array_equal(distances < 0, is_inside)
    inverted = SurfaceDistance(Mesh(vertices, mesh.faces[:, ::-1])).compute_signed(points)
    assert np.allclose(inverted, -distances)
