"""A coloured mesh seen from one side, painted back to front."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize

from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.mesh import Mesh

_LIGHT = normalize_vectors(np.array([-0.3, 0.4, 1.0]))


@dataclass(frozen=True)
class View:
    """An orthographic view, by the LPS directions of the page's right and top."""

    name: str
    right: tuple[int, int, int]
    up: tuple[int, int, int]

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return `points` in view coordinates: right, up and towards the viewer."""
        return points @ np.column_stack([self.right, self.up, np.cross(self.right, self.up)])


FROM_FRONT = View("From the front", (1, 0, 0), (0, 0, 1))
FROM_BEHIND = View("From behind", (-1, 0, 0), (0, 0, 1))
FROM_LEFT = View("From the left", (0, 1, 0), (0, 0, 1))
FROM_RIGHT = View("From the right", (0, -1, 0), (0, 0, 1))
FROM_APEX = View("From the apex", (1, 0, 0), (0, -1, 0))
FROM_BASE = View("From the base", (-1, 0, 0), (0, -1, 0))


def create_scale(colours: np.ndarray, low: float, high: float) -> ScalarMappable:
    """Return a map from `low` to `high` onto `colours`. Values outside take the end colours, and NaN is
    grey.
    """
    return ScalarMappable(Normalize(low, high), ListedColormap(colours).with_extremes(bad="0.8"))


def draw_surface(axes: Axes, mesh: Mesh, values: np.ndarray, scale: ScalarMappable, view: View) -> None:
    """Draw `mesh` coloured by its per-vertex `values`. All views of one mesh have the same magnification."""
    projected = Mesh(view.project(mesh.vertices), mesh.faces)
    corners = projected.vertices[projected.faces]
    order = np.argsort(corners[..., 2].mean(axis=1))
    normals = normalize_vectors(projected.vertex_normals[projected.faces[order]].sum(axis=1))
    # Shading is faint, so that colours can still be read against the scale.
    light = 0.7 + 0.3 * np.abs(normals @ _LIGHT)
    colours = scale.to_rgba(values[projected.faces[order]].mean(axis=1))[:, :3] * light[:, None]
    faces = PolyCollection(corners[order, :, :2], facecolors=colours, linewidths=0, antialiaseds=False)
    faces.set_rasterized(True)
    axes.add_collection(faces, autolim=False)

    x, y, _ = (projected.vertices.min(axis=0) + projected.vertices.max(axis=0)) / 2
    half = 0.58 * np.ptp(mesh.vertices, axis=0).max()
    axes.set(xlim=(x - half, x + half), ylim=(y - half, y + half), aspect="equal")
    axes.set_axis_off()
    axes.set_title(view.name, fontsize="medium")
    style: dict[str, Any] = {"color": "0.35", "fontsize": "small", "transform": axes.transAxes}
    axes.text(0, 0.5, _get_side_letter(-np.array(view.right)), va="center", **style)
    axes.text(0.5, 1, _get_side_letter(np.array(view.up)), ha="center", va="top", **style)


def _get_side_letter(direction: np.ndarray) -> str:
    return ("LPS" if direction.sum() > 0 else "RAI")[int(np.abs(direction).argmax())]
