"""The published level-set method: classify the voxels, fit the shape, adapt the classifier, and repeat."""

from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from vtkmodules.vtkCommonDataModel import vtkPolyData

from prostate_ssm.appearance.locator import Location, Locator, LocatorSettings
from prostate_ssm.appearance.preprocessing import PreprocessedImage, PreprocessingSettings
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.image_validation import validate_image
from prostate_ssm.core.model import Arrays, ModelInfo, prefix_arrays, select_prefixed_arrays
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.core.quality import CUT_OFF_AREA_MM2, Flag, QualityEstimate, is_truncated
from prostate_ssm.core.settings import LEGACY_DEFAULT, Settings
from prostate_ssm.fitting.calibration import Calibration
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.levelset.fit import ShapeParameters, fit_shape
from prostate_ssm.levelset.mixture import Appearance
from prostate_ssm.levelset.shape import LevelSetShape
from prostate_ssm.levelset.texture import Region, TextureSettings
from prostate_ssm.progress import Progress, ignore_progress
from prostate_ssm.threads import limit_blas_threads

ADAPTATIONS = 5
_UNCERTAINTY_FEATURE_COUNT = 3
CONVERGED_DICE = 0.995
"""The Dice of successive fits that have settled."""


@dataclass(frozen=True, eq=False)
class LevelSetSettings(Settings):
    """How the locator and the texture read a scan, and the limit for doubt."""

    preparation: PreprocessingSettings
    locator: LocatorSettings
    texture: TextureSettings
    shape_reach: float
    trusted_dice: float = 0.8
    """With the locator's map. A fit below it is doubtful."""
    cut_off_area_mm2: float = CUT_OFF_AREA_MM2
    adapts_on_agreement: bool = field(default=True, metadata={LEGACY_DEFAULT: False})
    """Whether adaptation leaves out the voxels on which the fit and its start disagree."""


@dataclass(frozen=True)
class Classification:
    """The voxels classified as gland before and after adaptation, as 0 and 1 on the scan's grid."""

    before: sitk.Image
    after: sitk.Image


@dataclass(frozen=True)
class Round:
    """A classification of a region's seen nodes, the shape fitted to it, and the nodes inside that shape."""

    log_odds: np.ndarray
    placement: ShapeParameters
    inside: np.ndarray


@dataclass(frozen=True)
class LevelSetModel:
    info: ModelInfo
    settings: LevelSetSettings
    locator: Locator
    shape: LevelSetShape
    appearance: Appearance
    calibration: Calibration | None = None

    @limit_blas_threads()
    def segment(
        self, image: sitk.Image, progress: Progress = ignore_progress, adaptations: int = ADAPTATIONS
    ) -> Contour:
        """Segment the gland in `image`.

        With `adaptations=0`, the trained mixtures are not adapted to the scan.
        """
        progress(0, "Finding the prostate")
        scan, location, region = self.locate(image)
        last = self.fit(region, adaptations, progress)[-1]
        mesh = self._extract_surface(last.placement, region, scan)
        # The locator's rough map has no part in the fit, which makes it a fair check of the result.
        centre, offsets = scan.frame.to_local(location.centre), region.nodes * region.radius_mm
        rough = location.probability.sample(centre[None], np.eye(3), offsets)[0] > 0.4
        is_flagged = {
            Flag.DOUBTFUL: _compute_dice(rough, last.inside) < self.settings.trusted_dice
            or location.is_unlike_t2,
            Flag.CUT_OFF: is_truncated(mesh, scan.field_of_view, self.settings.cut_off_area_mm2),
        }
        progress(1, "Done")
        flags = tuple(flag for flag in Flag if is_flagged.get(flag))
        return Contour(
            mesh.to_polydata(),
            Provenance(self.info.method, self.info.name),
            flags,
            modality=self.info.modality,
            quality=self._estimate_quality(region, last),
        )

    @limit_blas_threads()
    def classify(self, image: sitk.Image, progress: Progress = ignore_progress) -> Classification:
        image = validate_image(image)
        progress(0, "Finding the prostate")
        region = self.locate(image)[2]
        first, *_, last = self.fit(region, ADAPTATIONS, progress)
        progress(1, "Done")
        return Classification(
            region.create_mask(first.log_odds, image), region.create_mask(last.log_odds, image)
        )

    def mode_surface(self, weights: ArrayLike) -> vtkPolyData:
        """A gland of typical size about the origin, at mode weights in standard deviations."""
        mesh = self.shape.extract_surface(weights)
        return Mesh(mesh.vertices * self.shape.radius_mm, mesh.faces).to_polydata()

    def locate(self, image: sitk.Image) -> tuple[PreprocessedImage, Location, Region]:
        """Return the preprocessed `image`, the gland's location and the region around it, or raise
        `NoProstateError`.
        """
        scan = PreprocessedImage(image, self.settings.preparation)
        location = self.locator.find(scan, self.info.modality)
        return (
            scan,
            location,
            Region.from_scan(scan, location.centre, location.radius_mm, self.settings.texture),
        )

    def fit(
        self, region: Region, adaptations: int = ADAPTATIONS, progress: Progress = ignore_progress
    ) -> list[Round]:
        """Return the first fit to `region`, and the fit after each adaptation until convergence."""
        progress(0.3, "Fitting the shape")
        appearance = self.appearance
        with limit_blas_threads():
            start = ShapeParameters.create_initial(self.shape)
            rounds, at_start = (
                [self._run_round(region, appearance, start)],
                start.contains(self.shape, region.nodes),
            )
            for done in range(adaptations):
                progress(0.4 + 0.6 * done / adaptations, "Adapting to the scan")
                previous = rounds[-1]
                # What the fit has wrongly taken in would be learned as gland, and then it would take more.
                is_sure = (previous.inside == at_start) | (not self.settings.adapts_on_agreement)
                base = self.appearance if self.settings.adapts_on_agreement else appearance
                appearance = base.adapt(region.features[is_sure], previous.inside[is_sure])
                rounds.append(self._run_round(region, appearance, previous.placement))
                if _compute_dice(previous.inside, rounds[-1].inside) >= CONVERGED_DICE:
                    break
        return rounds

    def compute_uncertainty_features(self, region: Region, last: Round) -> np.ndarray:
        """Return the log disagreement of the `last` fit with its classification and its start, and the log
        inverse radius.
        """
        at_start = ShapeParameters.create_initial(self.shape).contains(self.shape, region.nodes)
        odds = [1.01 - _compute_dice(other, last.inside) for other in (last.log_odds > 0, at_start)]
        return np.log([*odds, 1 / region.radius_mm])

    def _estimate_quality(self, region: Region, last: Round) -> QualityEstimate | None:
        if self.calibration is None:
            return None
        # The surface is not scaled to take the bias out, so the interval moves instead.
        quality, factor = (
            self.calibration.estimate_quality(self.compute_uncertainty_features(region, last)),
            self.calibration.volume_factor,
        )
        return replace(quality, volume_ratios=quality.compute_interval_ml(factor))

    def _run_round(self, region: Region, appearance: Appearance, start: ShapeParameters) -> Round:
        log_odds = appearance.compute_log_odds(region.features)
        placement = fit_shape(self.shape, region.create_votes(log_odds > 0), region.settings.reach, start)
        return Round(log_odds, placement, placement.contains(self.shape, region.nodes))

    def _extract_surface(self, placement: ShapeParameters, region: Region, scan: PreprocessedImage) -> Mesh:
        """Return the fitted LPS surface, clipped to the field of view so that it has the volume of its
        mask.
        """
        nodes = scan.frame.to_local(region.to_world(placement.transform_points(self.shape.nodes)))
        beyond = (np.abs(nodes) - scan.half_size_mm).max(axis=-1) / region.radius_mm
        mesh = self.shape.extract_surface(placement.weights, within=beyond)
        return Mesh(region.to_world(placement.transform_points(mesh.vertices)), mesh.faces).orient_outwards()

    def to_arrays(self) -> Arrays:
        return prefix_arrays(
            locator=self.locator.to_arrays(),
            shape=self.shape.to_arrays(),
            appearance=self.appearance.to_arrays(),
            trust=self.calibration.to_arrays() if self.calibration else {},
        )

    @classmethod
    def from_stored(cls, info: ModelInfo, stored: object, arrays: Arrays) -> "LevelSetModel":
        settings = LevelSetSettings.from_json(stored)
        return cls(
            info,
            settings,
            Locator.from_arrays(select_prefixed_arrays(arrays, "locator"), settings.locator),
            LevelSetShape.from_arrays(select_prefixed_arrays(arrays, "shape"), settings.shape_reach),
            Appearance.from_arrays(select_prefixed_arrays(arrays, "appearance")),
            Calibration.from_arrays(quality, _UNCERTAINTY_FEATURE_COUNT)
            if (quality := select_prefixed_arrays(arrays, "trust"))
            else None,
        )


def _compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * (first & second).sum() / max(first.sum() + second.sum(), 1)
