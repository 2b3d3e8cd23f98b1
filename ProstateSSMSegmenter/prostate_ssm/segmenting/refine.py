"""Correcting any contour with points, locally and with no landmarks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.quality import Guidance
from prostate_ssm.core.review import Review
from prostate_ssm.errors import InputError, PointError
from prostate_ssm.fitting.corrections import Corrections
from prostate_ssm.fitting.deformation import PREVIEW_STEPS, SurfaceDeformer, choose_default_slices
from prostate_ssm.fitting.distance_field import UNKNOWN_SD_MM, InitialDistanceField
from prostate_ssm.fitting.error_process import ROUND_KERNEL, SLICE_KERNEL
from prostate_ssm.fitting.guidance import find_far_points, rank_by_uncertainty
from prostate_ssm.fitting.zone_update import BEYOND_GLAND_MM, update_transition_region
from prostate_ssm.geometry.grid import create_aligned_grid, to_index
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.geometry.landmarks import PointSet
from prostate_ssm.geometry.mask_field import create_mask_field, extract_smooth_surface
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.outline import simplify_outline, trace_outlines
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.sources import ContourSource, ImageSource, load_contour, load_image, load_points
from prostate_ssm.segmenting.points import mesh_points
from prostate_ssm.threads import limit_blas_threads

MAX_GAP_MM = 28.0
"""A large median lobe reaches about 25 mm into the bladder."""
OUTLINE_SPACING_MM = 1.5


def refine(
    contour: ContourSource,
    points: ArrayLike | PointSet | AnyPath = (),
    names: Sequence[str] | None = None,
    *,
    outside: ArrayLike = (),
    inside: ArrayLike = (),
    ends: ArrayLike = (),
    kept: Sequence[ArrayLike] = (),
    image: ImageSource | None = None,
) -> Contour:
    """Correct a contour near the given points, and leave the rest of it as it is.

    Parameters
    ----------
    contour
        The mask or surface to correct.
    points
        Points on the true edge, of shape (n, 3), or a point list whose labels say what each is.
    names
        A label for each of `points`. "outside", "inside", "end" and "keep N" act as the arguments below do,
        and "zone" marks the border between the zones.
    outside
        Points that must end up outside the gland.
    inside
        Points that must end up inside the gland.
    ends
        Points whose slices are emptied, with all slices beyond them.
    kept
        Closed outlines, each of shape (m, 3), that hold their slices. See `slice_outlines`.
    image
        The scan, which says where the slices lie. The default is the contour's own grid.

    Returns
    -------
    Contour
        The corrected contour. Any correction makes it semi-automatic and withdraws its sign-off.

    Raises
    ------
    PointError
        If a point is too far from the contour, or corrections contradict each other.
    """
    return Refiner(contour, image).fit(
        load_points(points), names, outside=outside, inside=inside, ends=ends, kept=kept
    )


def slice_outlines(
    contour: ContourSource, point: ArrayLike, image: ImageSource | None = None
) -> list[np.ndarray]:
    """Return the outlines of a contour on one slice.

    Parameters
    ----------
    contour
        A mask or a surface.
    point
        Any point on the slice.
    image
        The scan, which says where the slices lie. The default is the contour's own grid.

    Returns
    -------
    list of numpy.ndarray
        Closed outlines, each of shape (m, 3), the longest first. It is empty if the slice misses the contour.

    Raises
    ------
    PointError
        If `point` is not three finite coordinates.
    """
    image = load_image(image)
    contour, position = mesh_points(load_contour(contour, image=image)), np.array(point, float)
    if position.shape != (3,) or not np.isfinite(position).all():
        raise PointError("A slice is chosen by one point of three finite coordinates.")
    slices = _get_slices(contour, image) or Slices.create_axial()
    height = float(slices.compute_slice_heights(position))
    # A mask's surface passes no nearer than 0.35 pixels to a voxel's centre, so none changes sides.
    # Any other surface may pass arbitrarily near one.
    tolerance_pixels = 0.3 if isinstance(contour.shape, sitk.Image) else 0.1
    tolerance_mm = tolerance_pixels * min(1.0 if slices.spacing is None else slices.spacing[:2].min(), 1.0)
    # Just off the slice, where a mask's surface has no vertices.
    cuts = trace_outlines(Mesh(slices.to_local(contour.mesh.vertices), contour.mesh.faces), height + 1e-4)
    outlines = [simplify_outline(cut, OUTLINE_SPACING_MM, tolerance_mm) for cut in cuts]
    return [
        slices.to_world(np.column_stack([outline[:, :2], np.full(len(outline), height)]))
        for outline in sorted(outlines, key=len, reverse=True)
        if np.ptp(outline, axis=0).max() > tolerance_mm
    ]


class Refiner:
    """Prepares a contour once, for any number of corrections to it.

    `fit` takes the points as `refine` does, and always starts from the original contour, so the order of
    calls does not matter. `preview` quickly returns a less detailed surface to show while a point is dragged.

    Parameters
    ----------
    contour
        The mask or surface to correct.
    image
        The scan, which says where the slices lie. The default is the contour's own grid.
    """

    def __init__(self, contour: ContourSource, image: ImageSource | None = None) -> None:
        image = load_image(image)
        start = mesh_points(load_contour(contour, image=image))
        self._slices = _get_slices(start, image)
        self._start = start if image is None else start.with_reference_image(image)
        lattice = start.grid.create_image((1, 1, 1)) if image is None and start.grid else image
        self._mask = (
            start.voxels if lattice is None or start.voxels is not None else _recover_mask(start, lattice)
        )
        self._mesh, self._sd_mm = _prepare_mesh(start, self._mask)
        self._benders: dict[tuple[bytes, bool, bool], SurfaceDeformer] = {}

    @limit_blas_threads()
    def fit(
        self,
        points: ArrayLike | PointSet = (),
        names: Sequence[str] | None = None,
        *,
        outside: ArrayLike = (),
        inside: ArrayLike = (),
        ends: ArrayLike = (),
        kept: Sequence[ArrayLike] = (),
    ) -> Contour:
        corrections = Corrections.from_points(
            points, names, outside=outside, inside=inside, ends=ends, kept=kept
        )
        gland = self._refine_gland(corrections)
        if self._start.transition_region is None:
            corrections.require_no_zone_points()
        elif corrections.zone.labels:
            border = update_transition_region(gland, self._start, BEYOND_GLAND_MM)
            assert border
            moved = Refiner(border).fit(
                corrections.zone.positions, [f"({name})" for name in corrections.zone.labels]
            )
            return gland.with_metadata(transition_region=moved, review=Review())
        elif not corrections.is_empty:
            return gland.with_metadata(transition_region=update_transition_region(gland, self._start))
        return gland

    def _refine_gland(self, corrections: Corrections) -> Contour:
        """Return the gland deformed by `corrections`, leaving the zones to the caller."""
        if corrections.is_empty:
            return (
                self._start
                if self._start.guidance
                else replace(self._start, guidance=self._create_default_guidance())
            )
        deformation = self._get_deformer(corrections, is_preview=False).deform_surface(corrections)
        spots = rank_by_uncertainty(
            deformation.mesh, deformation.uncertainty_mm, deformation.clicks.positions
        )
        return replace(
            self._start.with_geometry(deformation.mesh.to_polydata()),
            guidance=Guidance(
                deformation.uncertainty_mm,
                spots,
                far_points=find_far_points(deformation.clicks, deformation.gaps_mm),
            ),
            set_aside=deformation.overruled,
        )

    @limit_blas_threads()
    def preview(
        self,
        points: ArrayLike | PointSet = (),
        names: Sequence[str] | None = None,
        *,
        outside: ArrayLike = (),
        inside: ArrayLike = (),
        ends: ArrayLike = (),
        kept: Sequence[ArrayLike] = (),
    ) -> vtkPolyData:
        """Return the same fit as `fit` with less detail, fast enough to show during a drag."""
        corrections = Corrections.from_points(
            points, names, outside=outside, inside=inside, ends=ends, kept=kept
        )
        if corrections.is_empty:
            return self._start.surface
        return self._get_deformer(corrections, is_preview=True).deform_surface(corrections).mesh.to_polydata()

    def _create_default_guidance(self) -> Guidance:
        uncertainty = np.full(self._start.surface.GetNumberOfPoints(), UNKNOWN_SD_MM)
        return Guidance(
            uncertainty, rank_by_uncertainty(to_mesh(self._start.surface), uncertainty, np.empty((0, 3)))
        )

    def _get_deformer(self, corrections: Corrections, is_preview: bool) -> SurfaceDeformer:
        """Return the cached deformer for the slice orientation of `corrections`; a preview's is coarser."""
        slices, mask = self._slices or choose_default_slices(corrections), None if is_preview else self._mask
        local = slices if mask is None else Slices.from_image(mask, slices.normal)
        if (corrections.kept or corrections.ends.labels) and abs(local.normal @ slices.normal) < 1 - 1e-6:
            # The scan's slices cut the mask's voxels at a slant, and only its surface can follow them.
            local, mask = slices, None
        key = slices.axes.tobytes(), mask is None, is_preview
        if key not in self._benders:
            start = InitialDistanceField(
                self._mesh,
                local,
                self._sd_mm,
                voxels=None if mask is None else create_mask_field(mask, local),
                coarseness=PREVIEW_STEPS if is_preview else 1,
            )
            self._benders[key] = SurfaceDeformer(
                start, ROUND_KERNEL if slices.are_thin else SLICE_KERNEL, slices
            )
        self._check_distances(corrections, self._benders[key].start)
        return self._benders[key]

    def _check_distances(self, corrections: Corrections, start: InitialDistanceField) -> None:
        """Raise `PointError` for a correction point that is too far from the contour."""
        points = corrections.in_gland
        distances = start.discs.find_nearest(start.slices.to_local(points.positions).clip(-1e6, 1e6))[0]
        for index in np.flatnonzero(distances > MAX_GAP_MM).tolist():
            # The middle of a large gland is as far from its surface.
            if (
                distances[index] > 3 * MAX_GAP_MM
                or self._start.distance.compute_signed(points.positions[index])[0] > 0
            ):
                raise PointError(
                    f"Point {points.labels[index]} is {distances[index]:.0f} mm from the contour, too far "
                    "for "
                    "a correction: move or delete it."
                )


def _get_slices(contour: Contour, image: sitk.Image | None) -> Slices | None:
    own_grid = contour.reference_grid
    grid = own_grid.create_image((1, 1, 1)) if image is None and own_grid else image
    if grid is not None and (not isinstance(grid, sitk.Image) or grid.GetDimension() != 3):
        raise InputError("The image must be a 3D SimpleITK image.")
    return None if grid is None else Slices.from_image(grid)


def _recover_mask(contour: Contour, image: sitk.Image) -> sitk.Image | None:
    """Return the mask on the voxels of `image` from which the surface `contour` was extracted, or None."""
    halves = 2 * to_index(image, contour.points)
    if np.mean(np.abs(halves - np.rint(halves)).max(axis=1) < 0.01) < 0.2:
        return None
    mask = contour.mask(create_aligned_grid(image, contour.points))
    return mask if sitk.GetArrayViewFromImage(mask).any() else None


def _prepare_mesh(contour: Contour, mask: sitk.Image | None) -> tuple[Mesh, np.ndarray | None]:
    """Return the surface to deform, and the uncertainty at its vertices if `contour` has one."""
    sd_mm = contour.guidance.uncertainty_mm if contour.guidance else None
    if mask is None:
        # The uncertainty goes with the surface's own vertices, which welding may renumber.
        return contour.mesh if sd_mm is None else to_mesh(contour.surface), sd_mm
    mesh = extract_smooth_surface(mask)
    if sd_mm is not None:
        sd_mm = sd_mm[KDTree(Mesh.from_polydata(contour.surface).vertices).query(mesh.vertices)[1]]
    return mesh, sd_mm
