"""The connectivity of a mesh's triangles."""

import numpy as np

from prostate_ssm.geometry.mesh import Mesh


def weld_vertices(mesh: Mesh) -> Mesh:
    """Return `mesh` without duplicate or unused vertices, such as STL files and shaded models have."""
    used, corners = np.unique(mesh.faces, return_inverse=True)
    vertices = mesh.vertices[used]
    order = np.lexsort(vertices.T)
    is_new = np.r_[True, np.diff(vertices[order], axis=0).any(axis=1)]
    if not is_new.all():
        new_indices = np.empty_like(order)
        new_indices[order] = np.cumsum(is_new) - 1
        vertices, corners = vertices[order[is_new]], new_indices[corners]
    faces = corners.reshape(-1, 3)
    return Mesh(vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])


def is_closed(mesh: Mesh) -> bool:
    """Return whether each edge of the welded `mesh` is traversed equally often in both directions."""
    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    count = len(mesh.vertices)
    return np.array_equal(np.sort(starts * count + ends), np.sort(ends * count + starts))


def select_components(mesh: Mesh, is_selected: np.ndarray) -> Mesh:
    """Return the submesh of the vertices marked by `is_selected`, which must form whole components."""
    if is_selected.all():
        return mesh
    return Mesh(
        mesh.vertices[is_selected], (np.cumsum(is_selected) - 1)[mesh.faces[is_selected[mesh.faces[:, 0]]]]
    )


def label_components(mesh: Mesh) -> np.ndarray:
    """Return the index of the connected component of each vertex of `mesh`."""
    from scipy.sparse import coo_array  # SciPy slows every command's start.
    from scipy.sparse.csgraph import connected_components

    starts, ends, count = mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel(), len(mesh.vertices)
    links = coo_array((np.ones(len(starts), bool), (starts, ends)), (count, count))
    return connected_components(links, directed=False)[1]
