"""The figure of an error-coloured surface: slices through the worst error, and 3D views."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.spatial import KDTree

from prostate_ssm.core.contour import ContourLike, to_contour
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.metrics.error_surface import ErrorSurface
from prostate_ssm.reporting import surfaces
from prostate_ssm.reporting.figure import create_titled_figure, save_figure
from prostate_ssm.reporting.slices import AXIAL, CORONAL, SAGITTAL, Slice, add_legend, create_centred_frame

_VIEWS = (
    surfaces.FROM_FRONT,
    surfaces.FROM_BEHIND,
    surfaces.FROM_RIGHT,
    surfaces.FROM_LEFT,
    surfaces.FROM_APEX,
    surfaces.FROM_BASE,
)
_MARK = "#ff3df2"


def save_error_figure(
    path: str | Path,
    errors: ErrorSurface,
    overlays: Mapping[str, ContourLike],
    image: sitk.Image | None = None,
    title: str = "",
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Save a figure of `errors` on three slices and from six sides.

    `overlays` are contours to draw on the slices.
    """
    image = None if image is None else validate_image(image)
    mesh, values = Mesh.from_polydata(errors.surface), errors.errors_mm
    others = [to_contour(contour) for contour in overlays.values()]
    scale = surfaces.create_scale(errors.colours, *errors.range_mm)
    points = np.vstack([mesh.vertices, *(other.points for other in others)])
    frame = create_centred_frame(points, image)
    vertices = KDTree(mesh.vertices)
    # Each scale leaves one of these colours free.
    plain = "#2ee66b" if errors.signed else "white"

    figure = create_titled_figure(title, 13, 7.2)
    grid = figure.add_gridspec(2, len(_VIEWS), height_ratios=[2, 1.05])
    for column, axis in enumerate((AXIAL, SAGITTAL, CORONAL)):
        axes = figure.add_subplot(grid[0, 2 * column : 2 * column + 2])
        # The worst position is often a tip, where a slice exactly through it would show nothing.
        level = 0.99 * frame.to_local(errors.worst_point)[axis]
        view = Slice(frame, axis, level, np.ptp(points, axis=0).max() / 2 + 10)
        view.draw_scan(axes, image)
        for other in others:
            view.draw_outline(axes, other, plain, width=1.0)
        pieces = view.intersect_mesh(mesh)
        colours = scale.to_rgba(values[vertices.query(pieces.mean(axis=1))[1]])
        axes.add_collection(
            LineCollection(list(view.project_to_page(pieces)), colors=colours, lw=2.2, capstyle="round")
        )
        _draw_marker(axes, view.project_to_page(errors.worst_point))
    add_legend(
        figure.axes[0], dict.fromkeys(overlays, plain) | {f"○ worst error, {errors.worst_mm:.1f} mm": _MARK}
    )

    normal = mesh.vertex_normals[vertices.query(errors.worst_point)[1]]
    for column, side in enumerate(_VIEWS):
        axes = figure.add_subplot(grid[1, column])
        surfaces.draw_surface(axes, mesh, values, scale, side)
        if side.project(errors.worst_point - mesh.centroid)[2] > 0 and side.project(normal)[2] > 0:
            _draw_marker(axes, side.project(errors.worst_point))
    extend = "both" if errors.signed else "max"
    figure.colorbar(scale, ax=figure.axes, label=errors.legend, extend=extend, shrink=0.7, pad=0.015)
    save_figure(figure, Path(path), overwrite, inputs)


def _draw_marker(axes: Axes, position: np.ndarray) -> None:
    axes.plot(position[0], position[1], "o", markersize=13, markerfacecolor="none", color=_MARK, mew=1.6)
