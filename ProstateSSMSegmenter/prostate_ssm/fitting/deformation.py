"""Deformation of a surface to an operator's corrections, for automatic, fitted and drawn contours alike.

The initial contour becomes a signed distance field, the clicks change it, and the new surface is its zero
level. That is closed, cannot self-intersect, and can overhang.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from prostate_ssm.errors import PointError
from prostate_ssm.fitting.corrections import Corrections, concatenate_points, select_points
from prostate_ssm.fitting.distance_field import DistanceFieldGrid, InitialDistanceField
from prostate_ssm.fitting.error_process import Constraints, ErrorProcess, Kernel
from prostate_ssm.fitting.point_checks import MANUAL_SET_SIZE
from prostate_ssm.fitting.slice_constraints import SliceConstraints
from prostate_ssm.geometry.field import Axes, Field
from prostate_ssm.geometry.frame import normalize_vectors
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.geometry.topology import label_components, select_components

MAX_INFLUENCE_MM = 20.0
"""Nothing moves that is this far from every click."""
FULL_INFLUENCE_MM = 11.0
CLEARANCE_MM = 0.9
"""How far the surface is put from a click that is outside or inside."""
SPARSE_NOISE_MM = 0.1
MANUAL_NOISE_MM = 0.25
OUTLINE_NOISE_MM = 0.4
OUTLINE_SPACING_MM = 5.0
PREVIEW_STEPS = 1.8
"""How much farther apart the nodes are during a drag."""
CLICKED_SD_MM = 0.5
CLICK_UNCERTAINTY_RADIUS_MM = 7.0


@dataclass(frozen=True)
class Deformation:
    mesh: Mesh
    """In LPS."""
    clicks: PointSet
    """The edge, outside and inside points that were obeyed."""
    gaps_mm: np.ndarray
    """How far the start had to move for each: positive outwards."""
    overruled: tuple[str, ...]
    """Names of the points that an end or a kept slice contradicts."""
    held: np.ndarray
    """Which vertices lie on a kept slice, or close the gland at an end."""
    uncertainty_mm: np.ndarray
    """The start's at each vertex, lowered near the clicks."""


class SurfaceDeformer:
    """Deforms one initial surface, from scratch on each call.

    `slices` are the scan's, parallel to those of `start`.
    """

    def __init__(self, start: InitialDistanceField, kernel: Kernel, slices: Slices | None = None) -> None:
        self.start, self._kernel, self._slices = start, kernel, slices or start.slices

    def deform_surface(self, corrections: Corrections) -> Deformation:
        """Return the initial surface deformed to satisfy `corrections`, with its remaining uncertainty."""
        local = self.start.slices
        held = SliceConstraints.from_corrections(
            corrections, self._slices, local, local.to_world(self.start.bounds.mean(axis=0))
        )
        groups = corrections.edge, corrections.outside, corrections.inside
        clicks, sides = (
            concatenate_points(*groups),
            np.repeat([0, 1, -1], [len(group.labels) for group in groups]),
        )
        points = local.to_local(clicks.positions)
        is_overruled, beyond_mm = (
            held.find_contradicted(points, sides),
            held.compute_distance_beyond_ends(points[:, 2]),
        )
        overruled = select_points(clicks, is_overruled).labels
        outline = np.vstack(
            [np.empty((0, 3)), *(polygon for same in held.outlines.values() for polygon in same)]
        )
        nodes = self.start.get_grid_around(np.vstack([points[(sides < 1) & (beyond_mm <= 1e-3)], outline]))
        # A click on a kept slice that agrees with it goes on shaping the slices beside it.
        used = ~held.is_constrained(points) | ((beyond_mm < 0) & ~is_overruled)
        clicks, points, sides = select_points(clicks, used), points[used], sides[used]
        displacements = _compute_displacements(nodes, points, sides)

        outline = _subsample_points(outline, OUTLINE_SPACING_MM)
        field, squared_distances = self._deform_field(nodes, points, sides, outline)
        mesh, disconnected_points = self._extract_surface(
            held.apply_to_field(field), squared_distances, points[displacements != 0], held
        )
        if len(disconnected_points):
            bridge, bridge_sides = _create_bridge_constraints(nodes, disconnected_points)
            field, squared_distances = self._deform_field(
                nodes, np.vstack([points, bridge]), np.r_[sides, bridge_sides], outline
            )
            mesh, _ = self._extract_surface(
                held.apply_to_field(field), squared_distances, points[displacements != 0], held
            )

        is_held = held.is_constrained(mesh.vertices) | (
            held.compute_distance_beyond_ends(mesh.vertices[:, 2]) > -self.start.step_mm
        )
        explained_fraction = np.where(
            is_held, 1, np.exp(-squared_distances.sample(mesh.vertices) / CLICK_UNCERTAINTY_RADIUS_MM**2)
        )
        sd_mm = nodes.sd_mm.sample(mesh.vertices)
        uncertainty = np.sqrt(
            sd_mm**2 * (1 - explained_fraction) + np.minimum(sd_mm, CLICKED_SD_MM) ** 2 * explained_fraction
        )
        return Deformation(
            local.mesh_to_world(mesh), clicks, displacements, tuple(overruled), is_held, uncertainty
        )

    def _deform_field(
        self, nodes: DistanceFieldGrid, points: np.ndarray, sides: np.ndarray, outline: np.ndarray
    ) -> tuple[Field, Field]:
        """Return the deformed signed distance, and the squared distance to the nearest active constraint."""
        displacements = _compute_displacements(nodes, points, sides)
        process = ErrorProcess(nodes, self._kernel, points, displacements)
        long_way = np.abs(displacements) > FULL_INFLUENCE_MM
        active_points = np.vstack(
            [points[(sides == 0) | (displacements != 0)], _project_to_surface(nodes, points[long_way])]
        )
        noise = np.full(len(points), SPARSE_NOISE_MM if len(points) < MANUAL_SET_SIZE else MANUAL_NOISE_MM)
        field, squared_distances = _apply_constraints(nodes, process, active_points, points, sides, noise)
        # A kept outline that agrees with the clicks alone tells nothing new, and must change nothing.
        is_off = np.abs(field.sample(outline)) > OUTLINE_NOISE_MM
        if is_off.any():
            is_off &= np.abs(nodes.distance.sample(outline)) > OUTLINE_NOISE_MM
            return _apply_constraints(
                nodes,
                process,
                np.vstack([active_points, outline[is_off]]),
                np.vstack([points, outline]),
                np.r_[sides, np.zeros(len(outline))],
                np.r_[noise, np.full(len(outline), OUTLINE_NOISE_MM)],
            )
        return field, squared_distances

    @cached_property
    def _start_islands(self) -> np.ndarray:
        """The vertices of all but the start's largest piece: a drawn mask may have islands and holes."""
        labels = label_components(self.start.mesh)
        return self.start.mesh.vertices[labels != np.bincount(labels).argmax()]

    def _extract_surface(
        self, field: Field, squared_distances: Field, clicks: np.ndarray, held: SliceConstraints
    ) -> tuple[Mesh, np.ndarray]:
        """Return the zero level of `field` without stray components, and the `clicks` that lie on a
        disconnected one.
        """
        if not (field.values < 0).any():
            raise PointError("The points leave nothing of the gland: delete an outside or an end point.")
        mesh = field.extract_surface()
        if len(mesh.vertices) - len(mesh.faces) // 2 == 2:  # Euler's number of one piece.
            return mesh, clicks[:0]
        labels = label_components(mesh)
        main, tree = np.bincount(labels).argmax(), KDTree(mesh.vertices, balanced_tree=False)
        of_clicks = labels[tree.query(clicks)[1]]
        of_start = labels[tree.query(self._start_islands)[1]]
        on_kept = labels[(np.abs(mesh.vertices[:, 2:] - list(held.outlines)) < 0.1).any(axis=1)]
        out_of_reach = labels[squared_distances.sample(mesh.vertices) > (MAX_INFLUENCE_MM - 2) ** 2]
        requested = np.isin(labels, np.r_[main, of_clicks, of_start, on_kept, out_of_reach])
        return select_components(mesh, requested), clicks[~np.isin(of_clicks, np.r_[main, of_start])]


def _compute_displacements(nodes: DistanceFieldGrid, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the outward displacement that each of `points` requires, or 0 if it is already on its required
    side.
    """
    displacements = nodes.distance.sample(points) - sides * CLEARANCE_MM
    return np.where(displacements * sides > 0, 0, displacements)


def _project_to_surface(nodes: DistanceFieldGrid, points: np.ndarray) -> np.ndarray:
    """Return the point on the initial surface that is nearest to each of `points`."""
    return points - nodes.distance.sample(points)[:, None] * normalize_vectors(
        nodes.distance.sample_gradient(points)
    )


def _create_bridge_constraints(nodes: DistanceFieldGrid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return constraints, and their sides, that connect each of `points` to the initial surface."""
    fractions = np.linspace(0.2, 1, 5)[:, None, None]
    bridge = points + fractions * (_project_to_surface(nodes, points) - points)
    return bridge.reshape(-1, 3), np.tile(np.where(nodes.distance.sample(points) > 0, -1, 1), len(fractions))


def _apply_constraints(
    nodes: DistanceFieldGrid,
    process: ErrorProcess,
    active_points: np.ndarray,
    points: np.ndarray,
    sides: np.ndarray,
    noise_mm: np.ndarray,
) -> tuple[Field, Field]:
    """Return the initial distance plus the posterior mean, tapered away from `active_points`, and the squared
    distance to those.
    """
    axes, start = nodes.distance.axes, nodes.distance.values
    # Interpolating from fewer nodes carries a change up to one of their steps farther.
    spread = [
        few[1] - few[0] - (many[1] - many[0]) for few, many in zip(nodes.smooth_axes, axes, strict=True)
    ]
    max_distance_mm = MAX_INFLUENCE_MM - float(np.linalg.norm(spread))
    squared_distances = _compute_squared_distances(nodes.smooth_axes, active_points)
    fraction = np.clip(
        (max_distance_mm - np.sqrt(squared_distances.values)) / (max_distance_mm - FULL_INFLUENCE_MM), 0, 1
    )
    taper_weight = Field(nodes.smooth_axes, fraction * fraction * (3 - 2 * fraction))
    requested = sides * CLEARANCE_MM - nodes.distance.sample(points)
    change = process.compute_posterior_mean(
        Constraints(points, requested, sides, noise_mm, taper_weight.sample(points))
    )
    values = Field(change.axes, change.values * taper_weight.values).resample(axes).values
    if nodes.voxels is None:
        values += start
    else:
        # Away from the clicks a mask keeps its own surface, and not only its voxels.
        values += nodes.voxels
        values += (start - nodes.voxels) * Field(
            taper_weight.axes, np.minimum(4 * taper_weight.values, 1)
        ).resample(axes).values
    return Field(axes, values), squared_distances


def _compute_squared_distances(axes: Axes, points: np.ndarray) -> Field:
    """Return the squared distance from each node to the nearest of `points`, capped at MAX_INFLUENCE_MM
    squared.
    """
    squares = np.full([len(axis) for axis in axes[::-1]], MAX_INFLUENCE_MM**2, np.float32)
    if len(points) >= MANUAL_SET_SIZE:
        points = _subsample_points(points, FULL_INFLUENCE_MM / np.sqrt(3))
    x, y, z = (
        ((axis - along[:, None]) ** 2).astype(np.float32) for axis, along in zip(axes, points.T, strict=True)
    )
    low, high = np.searchsorted(axes[2], points[:, 2] + [[-MAX_INFLUENCE_MM], [MAX_INFLUENCE_MM]])
    for index, layers in enumerate(map(slice, low, high)):
        to_place = z[index, layers, None, None] + (y[index, :, None] + x[index])
        np.minimum(squares[layers], to_place, out=squares[layers])
    return Field(axes, squares)


def _subsample_points(points: np.ndarray, cell_mm: float) -> np.ndarray:
    """Return one of `points` from each cube of side `cell_mm`, independently of their order."""
    points = np.unique(points, axis=0)
    return points[np.unique(np.floor(points / cell_mm), axis=0, return_index=True)[1]]


def choose_default_slices(corrections: Corrections) -> Slices:
    """Return the slices for a contour without a grid: parallel to the largest kept outline, or else axial."""
    if not corrections.kept:
        return Slices.create_axial()
    return Slices.from_outline(max(corrections.kept, key=lambda outline: len(outline.labels)).positions)
