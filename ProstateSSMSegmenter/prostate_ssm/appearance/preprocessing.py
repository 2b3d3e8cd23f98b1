"""Preprocessing of a scan for the appearance models: reorientation, cropping and local normalization."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.coverage import find_covered_voxels
from prostate_ssm.appearance.quantized_volume import Axes, QuantizedVolume, create_centred_axes, resample
from prostate_ssm.appearance.texture_maps import compute_texture_maps
from prostate_ssm.core.image_validation import format_dimensions, validate_image
from prostate_ssm.core.settings import Settings
from prostate_ssm.errors import NoProstateError
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.grid import create_grid_around, find_bounding_box, to_world
from prostate_ssm.limits import MAX_SCAN_LITRES, check_limit

MIN_SLICES = 4


@dataclass(frozen=True, eq=False)
class PreprocessingSettings(Settings):
    """The spacing and blur of each resampled copy of a scan."""

    fine_mm: float = 0.8
    fine_blur_mm: float = 0.45
    overview_mm: float = 1.25
    overview_blur_mm: float = 0.65
    coarse_mm: float = 2.0
    coarse_blur_mm: float = 1.1
    broad_blur_mm: float = 3.0
    lighting_mm: float = 14.0
    close_up_margin_mm: float = 25.0


PREPROCESSING_SETTINGS = PreprocessingSettings()


@dataclass(frozen=True)
class CoarseFeatureMaps:
    """The whole scan at two blurs, where it has data, and its texture."""

    medium: QuantizedVolume
    broad: QuantizedVolume
    covered: QuantizedVolume
    texture: QuantizedVolume


@dataclass(frozen=True)
class RoiFeatureMaps:
    """The gland's surroundings at full detail, and their texture."""

    detail: QuantizedVolume
    texture: QuantizedVolume


@dataclass(frozen=True)
class FeatureMaps:
    """All that the networks need of a scan, once its gland is found."""

    frame: Frame
    half_size_mm: np.ndarray
    slices: np.ndarray
    """Their heights in the frame."""
    overview: CoarseFeatureMaps
    roi_maps: RoiFeatureMaps


class PreprocessedImage:
    """Voxels [z, y, x] in `frame`, whose axes are the scan's own, ordered and signed to lie nearest LPS.

    Outlines are drawn slice by slice, so the models work in these axes and not the patient's.
    """

    def __init__(self, image: sitk.Image, settings: PreprocessingSettings = PREPROCESSING_SETTINGS) -> None:
        self.settings = settings
        image = validate_image(image)
        if min(image.GetSize()) < MIN_SLICES:
            raise NoProstateError(
                f"The image has {min(image.GetSize())} slice(s): a 3D scan of the whole gland is needed."
            )
        widths = np.multiply(image.GetSize(), image.GetSpacing())
        check_limit(
            f"The field of view, {format_dimensions(widths)} mm,",
            round(widths.prod() / 1e6),
            MAX_SCAN_LITRES,
            "litres",
        )
        image = reorient_to_lps(image, settings.fine_mm)
        voxels = sitk.GetArrayViewFromImage(image)
        covered = find_covered_voxels(image)
        box = find_bounding_box(covered) if covered.any() else ()
        if not box or min(span.stop - span.start for span in box) < MIN_SLICES:
            raise NoProstateError("The image is blank: it has one value throughout, or nearly so.")
        voxels, self.covered = voxels[box].astype(np.float32), covered[box]
        self.field_of_view: sitk.Image = image[box[::-1]]
        self.spacing = _round_spacing(image)
        self.half_size_mm = np.array(voxels.shape[::-1]) * self.spacing / 2
        middle = np.array([(span.start + span.stop - 1) / 2 for span in box[::-1]])
        self.frame = Frame(to_world(image, middle), np.reshape(image.GetDirection(), (3, 3)))
        self.axes: Axes = [
            (np.arange(count) - (count - 1) / 2) * step
            for count, step in zip(voxels.shape[::-1], self.spacing, strict=True)
        ]
        self.brightness = _normalize_brightness(voxels, self.covered)
        self.coarse_axes = create_centred_axes(
            np.zeros(3), self.half_size_mm + self.settings.coarse_mm, self.settings.coarse_mm
        )

    def resample(self, axes: Axes, blur_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the brightness on `axes`, and a mask of the nodes where the scan has data."""
        coverage = resample(self.covered, self.axes, axes, blur_mm)
        covered = coverage > 0.45
        brightness = resample(self.brightness, self.axes, axes, blur_mm)
        return np.divide(brightness, np.maximum(coverage, 0.45, out=coverage), out=brightness), covered

    @cached_property
    def coarse(self) -> tuple[np.ndarray, np.ndarray]:
        """`resampled` on `coarse_axes`."""
        return self.resample(self.coarse_axes, self.settings.coarse_blur_mm)

    @cached_property
    def _local_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The local mean and inverse standard deviation on `coarse_axes`, which remove a coil's bias
        field.
        """
        brightness, covered = self.coarse
        coverage = np.maximum(self._blur(covered, self.settings.lighting_mm), 1e-6)
        mean = self._blur(brightness * covered, self.settings.lighting_mm) / coverage
        variance = self._blur((brightness - mean) ** 2 * covered, self.settings.lighting_mm) / coverage
        return mean, 1 / np.sqrt(variance + (0.03 * mean) ** 2 + 1e-8)

    def _blur(self, values: np.ndarray, blur_mm: float) -> np.ndarray:
        return resample(values, self.coarse_axes, self.coarse_axes, blur_mm)

    @cached_property
    def overview(self) -> CoarseFeatureMaps:
        brightness, covered = self.coarse
        mean, gain = self._local_statistics
        normalized = (brightness - mean) * gain * covered
        blocks = (
            QuantizedVolume.from_values(values, self.coarse_axes)
            for values in (normalized, 1.5 * self._blur(normalized, self.settings.broad_blur_mm), covered)
        )
        medium, broad, cover = blocks
        x, y, z = create_centred_axes(
            np.zeros(3), self.half_size_mm + self.settings.coarse_mm, 2 * self.settings.overview_mm
        )
        axes = [np.linspace(x[0], x[-1], 2 * len(x) - 1), np.linspace(y[0], y[-1], 2 * len(y) - 1), z]
        return CoarseFeatureMaps(
            medium,
            broad,
            cover,
            compute_texture_maps(self._resample_normalized(axes, self.settings.overview_blur_mm), axes),
        )

    def compute_feature_maps(self, around: np.ndarray) -> FeatureMaps:
        return FeatureMaps(
            self.frame, self.half_size_mm, self.axes[2], self.overview, self.compute_roi_maps(around)
        )

    def compute_roi_maps(self, around: np.ndarray) -> RoiFeatureMaps:
        """Return the full-resolution maps that the networks sample near the surface with the LPS points
        `around`.
        """
        x, y, z = axes = self._create_fine_axes(around, self.settings.close_up_margin_mm)
        normalized = self._resample_normalized(axes, self.settings.fine_blur_mm)
        return RoiFeatureMaps(
            QuantizedVolume.from_values(normalized, axes),
            compute_texture_maps(normalized[::2], [x, y, z[::2]]),
        )

    def compute_detail(self, around: np.ndarray, margin_mm: float) -> QuantizedVolume:
        """Return the locally normalized scan at full resolution, within `margin_mm` of the LPS points
        `around`.
        """
        axes = self._create_fine_axes(around, margin_mm)
        return QuantizedVolume.from_values(self._resample_normalized(axes, self.settings.fine_blur_mm), axes)

    def _create_fine_axes(self, around: np.ndarray, margin_mm: float) -> Axes:
        local = self.frame.to_local(around)
        box = np.array([local.min(axis=0) - margin_mm, local.max(axis=0) + margin_mm])
        low, high = np.rint(np.clip(box, -self.half_size_mm, self.half_size_mm) / self.settings.fine_mm)
        return [
            np.arange(first - 2, last + 3) * self.settings.fine_mm
            for first, last in zip(low, high, strict=True)
        ]

    def _resample_normalized(self, axes: Axes, blur_mm: float) -> np.ndarray:
        brightness, covered = self.resample(axes, blur_mm)
        mean, gain = self._local_statistics
        brightness -= resample(mean, self.coarse_axes, axes)
        brightness *= resample(gain, self.coarse_axes, axes)
        brightness *= covered
        return brightness


def reorient_to_lps(image: sitk.Image, fine_mm: float = PREPROCESSING_SETTINGS.fine_mm) -> sitk.Image:
    """Return `image` with orthogonal axes nearest to LPS, downsampled if it is finer than `fine_mm`."""
    shrink = [
        max(1, min(int(fine_mm / step), count // MIN_SLICES))
        for step, count in zip(_round_spacing(image), image.GetSize(), strict=True)
    ]
    if max(shrink) > 1:
        image = sitk.BinShrink(image, shrink)
    direction = np.reshape(image.GetDirection(), (3, 3))
    if not np.allclose(direction.T @ direction, np.eye(3), atol=1e-3):
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(image.GetSize()) - 1)
        grid = create_grid_around(to_world(image, corners), max(fine_mm, _round_spacing(image).min()))
        fill = float(sitk.GetArrayViewFromImage(image).min())
        return sitk.Resample(image, grid, defaultPixelValue=fill, outputPixelType=sitk.sitkFloat32)
    return image if (np.diag(direction) > 0.75).all() else sitk.DICOMOrient(image, "LPS")


def _round_spacing(image: sitk.Image) -> np.ndarray:
    """Return the spacing of `image`, rounded so that a file format's precision cannot change a grid's
    size.
    """
    # The offset keeps common spacings, such as 0.78125, off the rounding's own ties.
    return np.maximum(np.round(np.add(image.GetSpacing(), 1.3e-5), 4), 1e-4)


def _normalize_brightness(voxels: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Replace `voxels` with the square root of their percentile-normalized intensity, and return them."""
    sample = voxels[covered][::7]
    black, white = np.percentile(sample, [0.05, 99.0])
    if white <= black:
        raise NoProstateError("The image is blank: it has one value throughout, or nearly so.")
    voxels -= np.float32(black)
    voxels *= np.float32(1 / (white - black))
    np.sqrt(np.clip(voxels, 0, 4, out=voxels), out=voxels)
    voxels *= covered
    return voxels
