"""Contours drawn on slices of a scan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from prostate_ssm.core.contour import Contour, ContourLike, to_contour
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.grid import to_world
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import compute_section
from prostate_ssm.reporting.figure import LINE_COLOURS, create_titled_figure, save_figure

SAGITTAL, CORONAL, AXIAL = range(3)
PIXELS = 256
POINTS_SHOWN_WITHIN_MM = 1.5
_EDGE = [withStroke(linewidth=2, foreground="black")]
# For each plane: its name, the axes that run across and up the page, and the sides at its left and top.
_PLANES = {
    SAGITTAL: ("Sagittal", [1, 2], "A", "S"),
    CORONAL: ("Coronal", [0, 2], "R", "S"),
    AXIAL: ("Axial", [0, 1], "R", "A"),
}


@dataclass(frozen=True)
class Slice:
    """A square around the frame's origin, in the plane where coordinate `axis` equals `level`."""

    frame: Frame
    axis: int
    level: float
    half_width_mm: float

    def draw_scan(self, axes: Axes, image: sitk.Image | None, title: str = "") -> None:
        """Draw the slice of `image` in radiological orientation, or a black background if it is None."""
        name, _, left, top = _PLANES[self.axis]
        half = self.half_width_mm
        pixels = np.zeros((1, 1)) if image is None else self._resample_plane(image)
        low, high = np.percentile(pixels, [0.5, 99.5])
        extent = (-half, half, -half, half)
        axes.imshow(pixels, "gray", vmin=low, vmax=max(high, low + 1e-9), origin="lower", extent=extent)
        axes.set(xlim=(-half, half), ylim=(half, -half) if self.axis == AXIAL else (-half, half))
        axes.set(xticks=[], yticks=[])
        axes.set_title(title or name, fontsize="medium")
        style: dict[str, Any] = {
            "color": "white",
            "fontsize": "small",
            "transform": axes.transAxes,
            "path_effects": _EDGE,
        }
        axes.text(0.02, 0.5, left, va="center", **style)
        axes.text(0.5, 0.98, top, ha="center", va="top", **style)
        axes.text(0.04, 0.045, "10 mm", **style)
        axes.plot([0.04, 0.04 + 5 / half], [0.03, 0.03], color="white", transform=axes.transAxes)

    def intersect_mesh(self, mesh: Mesh) -> np.ndarray:
        """Return the line segments (n, 2, 3) in which this slice cuts `mesh`, in LPS millimetres."""
        local = Mesh(self.frame.to_local(mesh.vertices), mesh.faces)
        return self.frame.to_world(compute_section(local, self.axis, self.level))

    def project_to_page(self, points: np.ndarray) -> np.ndarray:
        return self.frame.to_local(points)[..., _PLANES[self.axis][1]]

    def draw_outline(self, axes: Axes, outline: Contour, colour: str, width: float = 1.3) -> None:
        if outline.is_points:
            depths = np.abs(self.frame.to_local(outline.points)[:, self.axis] - self.level)
            x, y = self.project_to_page(outline.points[depths <= POINTS_SHOWN_WITHIN_MM]).T
            axes.scatter(x, y, s=8, color=colour)
        else:
            pieces = list(self.project_to_page(self.intersect_mesh(outline.mesh)))
            axes.add_collection(LineCollection(pieces, colors=colour, linewidths=width, capstyle="round"))

    def _resample_plane(self, image: sitk.Image) -> np.ndarray:
        order = [*_PLANES[self.axis][1], self.axis]
        step = 2 * self.half_width_mm / PIXELS
        corner = np.full(3, step / 2 - self.half_width_mm)
        corner[self.axis] = self.level
        plane = sitk.Resample(
            image,
            size=[PIXELS, PIXELS, 1],
            outputOrigin=self.frame.to_world(corner).tolist(),
            outputSpacing=[step] * 3,
            outputDirection=self.frame.axes[:, order].ravel().tolist(),
            outputPixelType=sitk.sitkFloat32,
        )
        return sitk.GetArrayFromImage(plane)[0]


def create_centred_frame(points: np.ndarray, image: sitk.Image | None) -> Frame:
    """Return a frame centred on `points`, with the axes of `image` so that its slices appear as acquired."""
    axes = np.eye(3)
    if image is not None:
        voxel = sitk.Image([1, 1, 1], sitk.sitkUInt8)
        voxel.SetDirection(image.GetDirection())
        axes = np.reshape(sitk.DICOMOrient(voxel, "LPS").GetDirection(), (3, 3))
    local = points @ axes
    return Frame(axes @ (local.min(axis=0) + local.max(axis=0)) / 2, axes)


def save_slices(
    path: str | Path,
    image: sitk.Image,
    contours: Mapping[str, ContourLike],
    title: str = "",
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Save a figure of three axial slices, a sagittal and a coronal one, with each of `contours` in its own
    colour.

    With no contours the slices show the whole scan.
    """
    image = validate_image(image)
    outlines = {name: to_contour(contour) for name, contour in contours.items()}
    corners = to_world(image, (np.indices((2, 2, 2)).reshape(3, -1).T * image.GetSize()) - 0.5)
    points = np.vstack([outline.points for outline in outlines.values()] or [corners])
    frame = create_centred_frame(points, image)
    extent = np.ptp(frame.to_local(points), axis=0)
    half_width = extent.max() / 2 + (20 if outlines else 0)
    views = [
        (AXIAL, -extent[2] / 3, "Axial, apex" if outlines else "Axial, low"),
        (AXIAL, 0.0, "Axial, mid-gland" if outlines else "Axial, middle"),
        (AXIAL, extent[2] / 3, "Axial, base" if outlines else "Axial, high"),
        (SAGITTAL, 0.0, ""),
        (CORONAL, 0.0, ""),
    ]
    figure = create_titled_figure(title, 15, 4)
    for axes, (axis, level, name) in zip(figure.subplots(1, len(views)), views, strict=True):
        view = Slice(frame, axis, level, half_width)
        view.draw_scan(axes, image, name)
        for outline, colour in zip(outlines.values(), cycle(LINE_COLOURS)):
            view.draw_outline(axes, outline, colour)
    add_legend(figure.axes[0], dict(zip(outlines, cycle(LINE_COLOURS))))
    save_figure(figure, Path(path), overwrite, inputs)


def add_legend(axes: Axes, colours: Mapping[str, str]) -> None:
    """Add a legend that names the line `colours` to `axes`."""
    if not colours:
        return
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    key = axes.legend(
        lines, colours, loc="lower right", fontsize="small", facecolor="black", labelcolor="white"
    )
    for text in key.get_texts():
        text.set_parse_math(False)
