"""A contour's surface, coloured by its distance to a reference."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.errors import InputError
from prostate_ssm.io.sources import ContourSource, load_contour
from prostate_ssm.metrics.compare import ensure_surface
from prostate_ssm.metrics.placement import require_overlap
from prostate_ssm.threads import limit_blas_threads

ERROR_ARRAY = "error_mm"
DEFAULT_LIMIT_MM = 5.0
_COOL_TO_HOT = [(35, 60, 190), (30, 175, 220), (110, 205, 100), (250, 215, 50), (245, 125, 30), (200, 20, 30)]
_INSIDE_TO_OUTSIDE = [(30, 65, 180), (110, 170, 230), (240, 240, 240), (245, 150, 100), (190, 20, 35)]


@dataclass(frozen=True)
class ErrorSurface:
    """A surface with the error at each vertex.

    Attributes
    ----------
    surface, errors_mm
        The surface, whose active scalars "error_mm" are the errors, and those as an array.
    range_mm, colours
        The ends and the colours of the scale, which do not depend on the errors.
    worst_point, worst_mm
        The position and the size of the largest error.
    """

    surface: vtkPolyData
    signed: bool
    range_mm: tuple[float, float]
    """The ends of the colour scale, which do not depend on the errors."""
    worst_point: np.ndarray
    """The position of the largest error on the surface, in LPS millimetres."""
    worst_mm: float

    @property
    def errors_mm(self) -> np.ndarray:
        return vtk_to_numpy(self.surface.GetPointData().GetArray(ERROR_ARRAY))

    @property
    def legend(self) -> str:
        return "Error (mm): − inside, + outside" if self.signed else "Error (mm)"

    @property
    def colours(self) -> np.ndarray:
        return create_colour_scale(self.signed)


def create_colour_scale(signed: bool = False) -> np.ndarray:
    """Return 256 RGB colours from 0 to 1, for the signed or the absolute error scale."""
    stops = np.array(_INSIDE_TO_OUTSIDE if signed else _COOL_TO_HOT) / 255
    positions = np.linspace(0, len(stops) - 1, 256)
    return np.column_stack([np.interp(positions, np.arange(len(stops)), channel) for channel in stops.T])


@limit_blas_threads()
def error_surface(
    contour: ContourSource,
    reference: ContourSource,
    signed: bool = False,
    limit_mm: float = DEFAULT_LIMIT_MM,
    *,
    patch_mm: float = 0.0,
) -> ErrorSurface:
    """Return a contour's surface with the distance to a reference at each vertex.

    If one of the two is manual points, each vertex of the other takes the error of the nearest point.

    Parameters
    ----------
    contour
        A mask, a surface or manual points.
    reference
        The same, taken as the truth.
    signed
        Whether distances inside the reference are negative.
    limit_mm
        The end of the colour scale.
    patch_mm
        For speed, the vertices in each cube of this size share one distance. 0 measures every vertex.

    Returns
    -------
    ErrorSurface
        The surface, with the distances as its active scalars.

    Raises
    ------
    NoOverlapError
        If the contours do not overlap.
    InputError
        If `signed` is set and the reference is not closed, or `limit_mm` is not positive.
    """
    if not 0 < limit_mm < np.inf:
        raise InputError(f"The colour scale must end above 0 mm, not at {limit_mm:g}.")
    first, second = load_contour(contour), load_contour(reference, "reference")
    require_overlap(first, second)
    first, second = ensure_surface(first, second)
    target = second if not second.is_points else first
    if signed and not target.is_solid:
        raise InputError("A signed error needs a closed surface: an open one has no inside.")
    if not first.is_points and not second.is_points:
        mesh, (positions, shared) = first.mesh, _subsample_by_patch(first.points, patch_mm)
        measured = second.distance.compute_signed(positions)
        errors = measured[shared]
    else:
        points, sign = (first.points, 1) if first.is_points else (second.points, -1)
        mesh, positions = target.mesh, target.distance.find_closest_points(points)
        measured = sign * target.distance.compute_signed(points)
        errors = measured[KDTree(positions).query(mesh.vertices)[1]]
    if not signed:
        errors, measured = np.abs(errors), np.abs(measured)

    scalars = numpy_to_vtk(errors, deep=True)
    scalars.SetName(ERROR_ARRAY)
    surface = mesh.to_polydata()
    surface.GetPointData().SetScalars(scalars)
    worst = np.abs(measured).argmax()
    scale = (-limit_mm if signed else 0.0, limit_mm)
    return ErrorSurface(surface, signed, scale, positions[worst].copy(), float(measured[worst]))


def _subsample_by_patch(points: np.ndarray, patch_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return one of `points` for each cube of side `patch_mm`, and each point's index among those."""
    if not patch_mm:
        return points, np.arange(len(points))
    cubes = np.floor(points / patch_mm).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    _, first, shared = np.unique(cubes, return_index=True, return_inverse=True)
    return points[first], shared
