"""The default method: a statistical shape model fitted to a learned appearance model."""

from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.appearance.locator import (
    LOCATOR_SETTINGS,
    Location,
    Locator,
    LocatorSettings,
    create_not_found_error,
)
from prostate_ssm.appearance.network import Network
from prostate_ssm.appearance.preprocessing import (
    PREPROCESSING_SETTINGS,
    PreprocessedImage,
    PreprocessingSettings,
)
from prostate_ssm.boundary.edge import EDGE_SETTINGS, BoundaryPredictor, EdgeSettings
from prostate_ssm.boundary.fusion import UNCERTAINTY_FEATURE_COUNT, FusedLogits
from prostate_ssm.boundary.slices import SLICE_SETTINGS, SliceSettings
from prostate_ssm.boundary.zones import ZONE_SETTINGS, ZoneModel, ZoneSettings
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.model import (
    Arrays,
    ModelInfo,
    create_no_zones_error,
    prefix_arrays,
    select_prefixed_arrays,
)
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.core.quality import CUT_OFF_AREA_MM2, Flag, is_truncated
from prostate_ssm.core.settings import LEGACY_DEFAULT, Settings
from prostate_ssm.fitting.calibration import Calibration
from prostate_ssm.fitting.guidance import compute_guidance
from prostate_ssm.fitting.image_fit import (
    MIN_RADIUS_MM,
    clip_to_box,
    compute_relative_uncertainty,
    fit_to_image,
)
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.sphere import DIRECTIONS
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.shape.prior import ShapePrior
from prostate_ssm.shape.radial import RadialSurface, ShapeDistribution
from prostate_ssm.threads import limit_blas_threads


@dataclass(frozen=True, eq=False)
class BoundarySettings(Settings):
    """How the networks read a scan, and the limits for flags and refusals."""

    preparation: PreprocessingSettings = PREPROCESSING_SETTINGS
    locator: LocatorSettings = LOCATOR_SETTINGS
    edge: EdgeSettings = EDGE_SETTINGS
    doubtful_relative_sd: float = 0.075
    hopeless_relative_sd: float = 0.14
    """Beyond this the edge looks nothing like a prostate's, whatever the locator made of the region."""
    sure_confidence: float = 0.92
    """Of the locator. Below it, a doubtful edge is enough for a refusal."""
    cut_off_area_mm2: float = CUT_OFF_AREA_MM2
    slices: SliceSettings = field(default=SLICE_SETTINGS, metadata={LEGACY_DEFAULT: SLICE_SETTINGS})
    zones: ZoneSettings = field(default=ZONE_SETTINGS, metadata={LEGACY_DEFAULT: ZONE_SETTINGS})
    """An older model has no networks for these two, so their values are idle there."""
    doubtful_confidence: float = field(default=0.94, metadata={LEGACY_DEFAULT: 0.001})
    """Of the locator."""
    doubtful_dice: float = field(default=0.885, metadata={LEGACY_DEFAULT: 0.001})
    """A result that is expected to score less is doubtful."""


@dataclass(frozen=True)
class BoundaryModel:
    info: ModelInfo
    settings: BoundarySettings
    locator: Locator
    networks: tuple[Network, ...]
    centred_prior: ShapePrior
    """Shapes about their centroid, in a scan's axes."""
    landmark_prior: ShapePrior
    """Shapes in the frame that apex, base and posterior set."""
    slice_networks: tuple[Network, ...] = ()
    """Without any, as in a model from release 0.1.0, the result is the shape model's surface."""
    zone_model: ZoneModel | None = None
    calibration: Calibration | None = None

    def segment(self, image: sitk.Image, progress: Progress = ignore_progress) -> Contour:
        return self._segment(image, progress, None)

    @property
    def has_zones(self) -> bool:
        return self.zone_model is not None

    def segment_zones(self, image: sitk.Image, progress: Progress = ignore_progress) -> Contour:
        if not self.zone_model:
            raise create_no_zones_error(self.info)
        return self._segment(image, progress, self.zone_model)

    @limit_blas_threads()
    def _segment(self, image: sitk.Image, progress: Progress, zones: ZoneModel | None) -> Contour:
        """Locate the gland, fit the shape, fuse the slice networks, and add zones, quality and flags."""
        progress(0, "Preparing the scan")
        limits, scan = self.settings, PreprocessedImage(image, self.settings.preparation)
        progress(0.2, "Finding the gland")
        location, predictor, distribution = self._fit(scan, progress)
        provenance, quality, border = Provenance(self.info.method, self.info.name), None, None
        if self.slice_networks:
            progress(0.7, "Reading the slices")
            outline = FusedLogits.from_networks(
                distribution, self.slice_networks, limits.slices, predictor.feature_maps
            )
            if outline.is_empty:
                raise create_not_found_error(self.info.modality)
            mesh = outline.extract_surface(self.calibration.volume_factor if self.calibration else 1.0)
            if self.calibration:
                quality = self.calibration.estimate_quality(
                    outline.uncertainty_features, outline.uncertain_positions
                )
            if zones:
                progress(0.85, "Dividing the zones")
                surface = zones.predict_transition_surface(
                    limits.zones, limits.slices, predictor.feature_maps, outline.nodes
                )
                border = Contour(surface.to_polydata(), provenance)
        else:
            mesh = clip_to_box(distribution.mean, scan.frame, scan.half_size_mm).to_mesh()
        is_flagged = {
            Flag.DOUBTFUL: compute_relative_uncertainty(distribution) > limits.doubtful_relative_sd
            or location.is_unlike_t2
            or location.confidence < limits.doubtful_confidence
            or (quality and quality.expected_dice < limits.doubtful_dice),
            Flag.CUT_OFF: is_truncated(mesh, scan.field_of_view, limits.cut_off_area_mm2),
        }
        progress(1, "Done")
        return Contour(
            mesh.to_polydata(),
            provenance,
            tuple(flag for flag in Flag if is_flagged[flag]),
            modality=self.info.modality,
            guidance=compute_guidance(distribution, mesh),
            quality=quality,
            transition_region=border,
        )

    def _fit(
        self, scan: PreprocessedImage, progress: Progress
    ) -> tuple[Location, BoundaryPredictor, ShapeDistribution]:
        """Fit the shape from the first detection whose boundary is certain enough.

        The first may be only part of a huge gland.
        """
        limits = self.settings
        for location in self.locator.iter_detections(scan, self.info.modality):
            start = self.initialize_shape(scan, location)
            progress(0.4, "Fitting the surface")
            predictor = self.create_predictor(scan, start)
            distribution = fit_to_image(start, self.centred_prior, predictor)
            is_sure = location.confidence >= limits.sure_confidence
            if compute_relative_uncertainty(distribution) <= (
                limits.hopeless_relative_sd if is_sure else limits.doubtful_relative_sd
            ):
                return location, predictor, distribution
        raise create_not_found_error(self.info.modality)

    def initialize_shape(self, scan: PreprocessedImage, location: Location) -> RadialSurface:
        """Return the shape that best matches the probability map of `location`."""
        frame = Frame(location.centre, scan.frame.axes)
        distances = np.arange(0.5, 2 * location.radius_mm)
        offsets = (DIRECTIONS[:, None] * distances[:, None]).reshape(-1, 3)
        gland = location.probability.sample(scan.frame.to_local(frame.origin)[None], np.eye(3), offsets)
        inside = np.cumsum(gland.reshape(len(DIRECTIONS), -1) - 0.5, axis=1)
        radii = np.maximum(distances[inside.argmax(axis=1)] + 0.5, MIN_RADIUS_MM)
        return self.centred_prior.create_distribution(frame).compute_posterior_mean_from_rays(
            np.log(radii), np.full(len(radii), 0.4**2)
        )

    def create_predictor(self, scan: PreprocessedImage, around: RadialSurface) -> BoundaryPredictor:
        return BoundaryPredictor(self.networks, self.settings.edge, scan.compute_feature_maps(around.points))

    def mode_surface(self, weights: ArrayLike) -> vtkPolyData:
        """Return the shape for `weights` of the leading modes, in standard deviations, centred on the
        origin.
        """
        return self.centred_prior.instance(Frame(np.zeros(3), np.eye(3)), weights).to_mesh().to_polydata()

    def to_arrays(self) -> Arrays:
        return prefix_arrays(
            locator=self.locator.to_arrays(),
            centred=self.centred_prior.to_arrays(),
            landmark=self.landmark_prior.to_arrays(),
            **{f"boundary{index}": network.to_arrays() for index, network in enumerate(self.networks)},
            **{f"slices{index}": network.to_arrays() for index, network in enumerate(self.slice_networks)},
            zones=self.zone_model.to_arrays() if self.zone_model else {},
            trust=self.calibration.to_arrays() if self.calibration else {},
        )

    @classmethod
    def from_stored(cls, info: ModelInfo, stored: object, arrays: Arrays) -> "BoundaryModel":
        settings = BoundarySettings.from_json(stored)
        edge, slices = settings.edge, settings.slices
        zones, quality = select_prefixed_arrays(arrays, "zones"), select_prefixed_arrays(arrays, "trust")
        return cls(
            info,
            settings,
            Locator.from_arrays(select_prefixed_arrays(arrays, "locator"), settings.locator),
            _load_networks(arrays, "boundary", edge.feature_count, edge.offset_count, min_count=1),
            ShapePrior.from_arrays(select_prefixed_arrays(arrays, "centred")),
            ShapePrior.from_arrays(select_prefixed_arrays(arrays, "landmark")),
            _load_networks(
                arrays, "slices", slices.feature_count, len(slices.labelled), int(bool(zones or quality))
            ),
            ZoneModel.from_arrays(zones, settings.zones, slices) if zones else None,
            Calibration.from_arrays(quality, UNCERTAINTY_FEATURE_COUNT) if quality else None,
        )


def _load_networks(
    arrays: Arrays, kind: str, inputs: int, outputs: int, min_count: int
) -> tuple[Network, ...]:
    count = max(len({name.partition(".")[0] for name in arrays if name.startswith(kind)}), min_count)
    return tuple(
        Network.from_arrays(select_prefixed_arrays(arrays, f"{kind}{n}"), inputs, outputs)
        for n in range(count)
    )
