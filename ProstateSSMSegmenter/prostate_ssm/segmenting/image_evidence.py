"""The image term of a point-based fit."""

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.appearance.profiles import ProfileSampler
from prostate_ssm.boundary.model import BoundaryModel
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.core.provenance import Modality
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.fitting.adaptive_fit import adapt_to_scan
from prostate_ssm.fitting.image_fit import CLICK_SD_MM, RadiusPredictor, fit_to_image, refit_to_image
from prostate_ssm.fitting.point_checks import check_apex_below_base, check_near_image, is_mostly_blank
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.landmarks import Landmarks, PointSet
from prostate_ssm.shape.prior import ShapePrior
from prostate_ssm.shape.probe import add_probe_deformation
from prostate_ssm.shape.radial import Observations, RadialSurface, ShapeDistribution

SAME_GLAND_MM = 15.0
"""Landmarks this near the locator's guess confirm it, and it is a better start than they give alone."""
_MAX_CENTRE_OFFSET = 0.5
"""In radii of the gland. Two balls that far apart have a Dice of 0.63."""


def get_landmark_prior(model: BoundaryModel, modality: Modality | None) -> ShapePrior:
    """Return the landmark prior of `model`, with a simulated probe indentation if an MRI model is used on
    TRUS.
    """
    if modality == Modality.TRUS and model.info.modality != Modality.TRUS:
        return add_probe_deformation(model.landmark_prior)
    return model.landmark_prior


class ImageEvidence:
    """Uses the trained appearance model on the kind of scan it knows, and learns from the scan otherwise."""

    def __init__(self, image: sitk.Image, modality: Modality | None, model: BoundaryModel) -> None:
        self._image = validate_image(image)
        self._model = model
        self.scan = PreprocessedImage(self._image, model.settings.preparation)
        self.modality = modality or model.info.modality
        self._trained = self.modality == model.info.modality
        self._found: tuple[RadialSurface, RadiusPredictor, ShapeDistribution] | None = None
        # TRUS headers are often not anatomical, so the locator's verdict would say little there.
        if self._trained and (self.modality == "mri" or modality is None):
            try:
                location = model.locator.find(self.scan, self.modality)
                if self.modality == "mri":
                    found = model.initialize_shape(self.scan, location)
                    predictor = model.create_predictor(self.scan, found)
                    self._found = found, predictor, fit_to_image(found, model.centred_prior, predictor)
            except NoProstateError as error:
                if modality is None:
                    raise InputError("Say which modality the image is: mri or trus.") from error
                self._trained = False
        self._profiles = None if self._trained else ProfileSampler(self.scan)

    def check(self, landmarks: Landmarks, points: PointSet) -> None:
        """Raise `PointError` if the landmarks or points cannot belong to this scan."""
        check_near_image(landmarks, points, self._image)
        if self.modality == "mri":
            check_apex_below_base(landmarks)

    def contradicts(self, landmarks: Landmarks, landmark_surface: RadialSurface) -> bool:
        """Return whether `landmark_surface` lies away from the gland in the scan, or `landmarks` face
        backwards.
        """
        if self.modality == "mri" and landmarks.compute_frame().axes[1, 1] < 0:
            return True
        if self._found:
            image_fit = self._found[2].mean
            return bool(
                np.linalg.norm(image_fit.centroid - landmark_surface.centroid)
                > _MAX_CENTRE_OFFSET * image_fit.radius_mm
            )
        return is_mostly_blank((landmark_surface.points + landmark_surface.centroid) / 2, self._image)

    def compute_distribution(self, prior: ShapeDistribution, clicks: np.ndarray) -> ShapeDistribution:
        """Return `prior`, which is in the landmarks' frame, updated by the image but not yet conditioned on
        `clicks`.
        """
        if self._profiles:
            return adapt_to_scan(prior, self._profiles, clicks, self.modality == Modality.TRUS)
        if self._found:
            found, predictor, image_fit = self._found
            if (
                np.abs(
                    Observations.from_points(found.frame, clicks[:3], 0.0).compute_radial_offsets_mm(found)
                ).max()
                < SAME_GLAND_MM
            ):
                return refit_to_image(image_fit, self._model.centred_prior, predictor, clicks)
        start = prior.compute_posterior_mean(Observations.from_points(prior.mean.frame, clicks, CLICK_SD_MM))
        axes = self.scan.frame.axes if self.modality == "mri" else prior.mean.frame.axes
        start = start.to_frame(Frame(start.centroid, axes))
        return fit_to_image(
            start, self._model.centred_prior, self._model.create_predictor(self.scan, start), clicks
        )
