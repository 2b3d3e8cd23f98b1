"""Semi-automatic segmentation: three landmarks and any further points drive a shape-constrained mesh."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.boundary.model import BoundaryModel
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.core.provenance import Method, Modality, Provenance, parse_enum
from prostate_ssm.core.quality import Flag, Guidance, is_truncated
from prostate_ssm.errors import InputError, ModelError
from prostate_ssm.fitting.corrections import Corrections, concatenate_points, select_points
from prostate_ssm.fitting.deformation import (
    PREVIEW_STEPS,
    Deformation,
    SurfaceDeformer,
    choose_default_slices,
)
from prostate_ssm.fitting.distance_field import STEP_MM, InitialDistanceField
from prostate_ssm.fitting.error_process import RESIDUAL_KERNEL, ROUND_KERNEL
from prostate_ssm.fitting.guidance import (
    FAR_MM,
    compute_guidance,
    find_far_points,
    find_sparse_ends,
    rank_by_variance_reduction,
)
from prostate_ssm.fitting.image_fit import CLICK_SD_MM
from prostate_ssm.fitting.point_checks import (
    MANUAL_SET_SIZE,
    ROUGHNESS_MM,
    check_landmarks,
    check_near_gland,
    find_outliers,
)
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES, Landmarks, PointSet
from prostate_ssm.geometry.slices import Slices
from prostate_ssm.io.paths import AnyPath
from prostate_ssm.io.sources import ImageSource, load_image, load_points
from prostate_ssm.methods import ModelSource, resolve_model
from prostate_ssm.segmenting.image_evidence import ImageEvidence, get_landmark_prior
from prostate_ssm.shape.radial import Observations, RadialSurface, ShapeDistribution
from prostate_ssm.threads import limit_blas_threads

MESHINGS = ("soft", "strict")
STRICT_SD_MM = 1.0
"""The modes alone leave about this much of a real outline unexplained."""
FAR_SD = 2.5


def fit_points(
    landmarks: Landmarks | PointSet | AnyPath,
    points: ArrayLike | PointSet | AnyPath = (),
    image: ImageSource | None = None,
    modality: str | None = None,
    mesh: str = "soft",
    model: ModelSource = None,
    names: Sequence[str] | None = None,
) -> Contour:
    """Fit a gland to three landmarks and any further points.

    Parameters
    ----------
    landmarks
        The apex, base and posterior landmarks; or a point list with those labels and all further points.
    points
        Further points, of shape (n, 3). Rows with NaN are skipped.
    image
        The scan. It guides the fit between the points, and gives the result its grid.
    modality
        "mri" or "trus". It selects the shape prior and how the image is read.
    mesh
        "soft" passes through the points. "strict" stays within the modes of the shape model.
    model
        A model, or the path of a model file. The default is the bundled one.
    names
        A label for each of `points`. A point is on the edge unless its label is "outside", "inside", "end" or
        "keep N".

    Returns
    -------
    Contour
        The gland as a surface. Its `guidance` says where a further point would help most.

    Raises
    ------
    PointError
        If a landmark is missing or a point is implausible. The message names it.
    ModelError
        If `model` is not of the default method.
    """
    given, further_points = load_points(landmarks), load_points(points)
    if isinstance(given, PointSet):
        if isinstance(further_points, PointSet) or np.size(further_points):  # type: ignore[arg-type]
            raise InputError("`landmarks` is a point list, so it must hold all points: leave out `points`.")
        given, further_points = given.split()
    return PointFitter(image, modality, mesh, model).fit(given, further_points, names)


def mesh_points(contour: Contour, meshing: str = "soft", name: str = "contour") -> Contour:
    """Return the shape model's fit to `contour` if it is manual points, and otherwise `contour` itself."""
    if not isinstance(contour.shape, PointSet):
        return contour
    if contour.shape.missing_landmarks:
        raise InputError(
            f"The {name} is points, and meshing them needs three labelled apex, base and posterior."
        )
    landmarks, remaining = contour.shape.split()
    return fit_points(landmarks, remaining.positions, mesh=meshing, names=remaining.labels)


class PointFitter:
    """Prepares a scan once, for any number of fits to it.

    `fit(landmarks, points, names)` returns what `fit_points` would. `preview` takes the same arguments, and
    quickly returns a less detailed surface to show while a point is dragged.

    Parameters
    ----------
    image
        The scan. It guides the fit between the points, and gives the result its grid.
    modality
        "mri" or "trus". It selects the shape prior and how the image is read.
    mesh
        "soft" passes through the points. "strict" stays within the modes of the shape model.
    model
        A model, or the path of a model file. The default is the bundled one.
    """

    @limit_blas_threads()
    def __init__(
        self,
        image: ImageSource | None = None,
        modality: str | None = None,
        mesh: str = "soft",
        model: ModelSource = None,
    ) -> None:
        if mesh not in MESHINGS:
            raise InputError(f"Unknown meshing {mesh!r}: choose {' or '.join(MESHINGS)}.")
        chosen = resolve_model(None, model)
        if not isinstance(chosen, BoundaryModel):
            raise ModelError(
                f"A {chosen.info.method} model cannot fit points: use one of the default method."
            )
        self._model = chosen
        self._meshing = mesh
        self._modality = None if modality is None else parse_enum(Modality, modality, "modality")
        image = load_image(image, self._modality)
        self._prior = get_landmark_prior(chosen, self._modality)
        self._evidence = None if image is None else ImageEvidence(image, self._modality, chosen)
        self._image = None if image is None else validate_image(image)
        self._slices = None if image is None else Slices.from_image(image)
        self._last_seen: ShapeDistribution | None = None

    @limit_blas_threads()
    def fit(
        self, landmarks: Landmarks, points: ArrayLike | PointSet = (), names: Sequence[str] | None = None
    ) -> Contour:
        """Return the full fit, which depends only on the set of points and never on earlier calls."""
        corrections = Corrections.from_points(points, names)
        corrections.require_no_zone_points()
        check_landmarks(landmarks)
        if self._evidence:
            self._evidence.check(landmarks, corrections.in_gland)
        frame = landmarks.compute_frame()
        distribution = self._prior.create_distribution(frame, landmarks.tilt_radians)
        from_landmarks = distribution.compute_posterior_mean(
            Observations.from_points(frame, landmarks.positions, CLICK_SD_MM)
        )
        check_near_gland(corrections.in_gland, from_landmarks)
        edge = _prepend_landmarks(landmarks, corrections.edge)
        is_outlier = find_outliers(distribution, edge.positions, trusted=3)
        corrections, set_aside = (
            replace(corrections, edge=select_points(edge, ~is_outlier)),
            select_points(edge, is_outlier).labels,
        )
        clicks = corrections.edge.positions
        if self._evidence:
            distribution = self._last_seen = self._evidence.compute_distribution(distribution, clicks)
        posterior = distribution.compute_posterior(_create_observations(distribution, clicks))
        surface = (
            self._fit_modes(landmarks, distribution, clicks) if self._meshing == "strict" else posterior.mean
        )
        mesh, far = surface.to_mesh(), _find_leave_one_out_outliers(distribution, corrections.edge)
        guidance = compute_guidance(posterior, mesh)
        if deformation := self._deform(landmarks, surface, corrections, guidance.uncertainty_mm):
            # A tip lies within the outline of its slice, so keeping that slice does not contradict it.
            tips = () if corrections.ends.labels else ("apex", "base")
            mesh, set_aside = (
                deformation.mesh,
                [*set_aside, *(name for name in deformation.overruled if name not in tips)],
            )
            far += tuple(
                name for name in find_far_points(deformation.clicks, deformation.gaps_mm) if name not in far
            )
            open_to_clicks = mesh.vertices if deformation.held.all() else mesh.vertices[~deformation.held]
            guidance = Guidance(
                deformation.uncertainty_mm, rank_by_variance_reduction(posterior, open_to_clicks)
            )
        evidence, area_mm2 = self._evidence, self._model.settings.cut_off_area_mm2
        is_flagged = {
            Flag.DOUBTFUL: evidence and evidence.contradicts(landmarks, from_landmarks),
            Flag.CUT_OFF: evidence and is_truncated(mesh, evidence.scan.field_of_view, area_mm2),
        }
        result = Contour(
            mesh.to_polydata(),
            Provenance(Method(f"points-{self._meshing}"), self._model.info.name),
            tuple(flag for flag in Flag if is_flagged[flag]),
            landmarks,
            self._evidence.modality if self._evidence else self._modality,
            guidance=replace(guidance, sparse_regions=find_sparse_ends(mesh, frame, clicks), far_points=far),
            set_aside=tuple(set_aside),
        )
        return (
            result
            if self._image is None
            else result.with_reference_image(self._image).with_edge_flag(self._image)
        )

    @limit_blas_threads()
    def preview(
        self, landmarks: Landmarks, points: ArrayLike | PointSet = (), names: Sequence[str] | None = None
    ) -> vtkPolyData:
        """Return a fast, coarse surface to show during a drag. It reuses the image term of the last fit."""
        check_landmarks(landmarks)
        corrections = Corrections.from_points(points, names)
        corrections = replace(corrections, edge=_prepend_landmarks(landmarks, corrections.edge))
        clicks = corrections.edge.positions
        distribution = self._last_seen or self._prior.create_distribution(
            landmarks.compute_frame(), landmarks.tilt_radians
        )
        if self._meshing == "strict":
            surface = self._fit_modes(landmarks, distribution, clicks)
        else:
            surface = distribution.compute_posterior_mean(_create_observations(distribution, clicks))
        check_near_gland(corrections.in_gland, surface)
        deformation = self._deform(landmarks, surface, corrections, coarseness=PREVIEW_STEPS)
        return (deformation.mesh if deformation else surface.to_mesh()).to_polydata()

    def _deform(
        self,
        landmarks: Landmarks,
        surface: RadialSurface,
        corrections: Corrections,
        sd_mm: np.ndarray | None = None,
        coarseness: float = 1.0,
    ) -> Deformation | None:
        """Return `surface` deformed to `corrections`, or None if there are none.

        A strict fit ignores the edge points.
        """
        if self._meshing == "strict":
            corrections = replace(corrections, edge=select_points(corrections.edge, np.arange(0)))
        if corrections.is_empty:
            return None
        mesh, slices = surface.to_mesh(), self._slices
        kernel = ROUND_KERNEL if slices is None or slices.are_thin else RESIDUAL_KERNEL
        if kernel is ROUND_KERNEL and not (corrections.kept or corrections.ends.labels):
            # With no slices to follow, the surface turns with its points.
            frame = landmarks.compute_frame()
            slices = Slices(frame.origin, frame.axes)
        slices = slices or choose_default_slices(corrections)
        # A kept slice must lie on the same nodes whatever size the other points give the gland.
        step_mm = STEP_MM if corrections.kept else None
        start = InitialDistanceField(
            mesh, slices, sd_mm, is_smooth=True, coarseness=coarseness, step_mm=step_mm
        )
        return SurfaceDeformer(start, kernel).deform_surface(corrections)

    def _fit_modes(
        self, landmarks: Landmarks, distribution: ShapeDistribution, clicks: np.ndarray
    ) -> RadialSurface:
        """Return the shape of the prior's modes that best fits `clicks` and, if they are few, the image
        fit.
        """
        positions, sd_mm = clicks, np.full(len(clicks), STRICT_SD_MM)
        if distribution is self._last_seen and len(clicks) < MANUAL_SET_SIZE:
            # The first rays are evenly spread, and far enough apart to err nearly independently.
            positions = np.vstack([positions, distribution.mean.points[:42]])
            sd_mm = np.concatenate([sd_mm, np.hypot(distribution.sd_mm[:42], STRICT_SD_MM)])
        frame = landmarks.compute_frame()
        return self._prior.fit_modes(
            frame, landmarks.tilt_radians, Observations.from_points(frame, positions, sd_mm)
        )


def _prepend_landmarks(landmarks: Landmarks, points: PointSet) -> PointSet:
    """Return `landmarks`, followed by those of `points` that do not repeat one."""
    is_new = (points.positions[:, None] != landmarks.positions).any(axis=2).all(axis=1)
    return concatenate_points(PointSet(landmarks.positions, LANDMARK_NAMES), select_points(points, is_new))


def _create_observations(distribution: ShapeDistribution, clicks: np.ndarray) -> Observations:
    """Return `clicks` as observations. A dense manual set samples the outline evenly, so its noise is
    lower.
    """
    return Observations.from_points(
        distribution.mean.frame, clicks, CLICK_SD_MM if len(clicks) < MANUAL_SET_SIZE else ROUGHNESS_MM
    )


def _find_leave_one_out_outliers(distribution: ShapeDistribution, clicks: PointSet) -> tuple[str, ...]:
    """Return the names of the `clicks` that lie far from the shape fitted to all the others."""
    if len(clicks.labels) >= MANUAL_SET_SIZE:
        return ()
    observations = _create_observations(distribution, clicks.positions)
    errors, sd = distribution.compute_leave_one_out_errors(observations)
    radii = np.exp(observations.log_radii)
    # Landmarks set the frame, and a slip makes its good neighbours look a little wrong too.
    scores = np.abs(errors) / sd * (np.arange(len(sd)) >= len(LANDMARK_NAMES))
    is_suspect = scores > max(FAR_SD, 0.8 * scores.max())
    return find_far_points(clicks, radii * (1 - np.exp(-errors)), np.where(is_suspect, FAR_MM, np.inf))
