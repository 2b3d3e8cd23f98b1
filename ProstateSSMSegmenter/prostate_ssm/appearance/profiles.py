"""Intensity profiles along rays across a surface, and the ultrasound boundary scores computed from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prostate_ssm.appearance.patterns import create_offsets, create_tube_pattern
from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.appearance.quantized_volume import QuantizedVolume
from prostate_ssm.geometry.sphere import compute_matern_kernel

SEARCH = create_offsets(21, 1.0)
"""Where along each ray the boundary is sought, in millimetres from the surface."""
WINDOW = create_offsets(13, 1.0)
ALONG = create_offsets(len(SEARCH) + len(WINDOW) - 1, 1.0)
SEARCHED = slice(len(WINDOW) // 2, -(len(WINDOW) // 2))
"""The part of ALONG that is SEARCH."""
SMOOTHING = 0.1
"""The angle over which profiles are averaged, against speckle."""


@dataclass(frozen=True)
class Profiles:
    """Arrays of [ray, ALONG]."""

    contrast: np.ndarray
    """The scan after bias-field correction."""
    brightness: np.ndarray
    covered: np.ndarray

    @cached_property
    def windows(self) -> np.ndarray:
        """The smoothed profile around each position searched, less its mean: [ray, SEARCH, WINDOW]."""
        smoothing = compute_matern_kernel(SMOOTHING)
        fraction = smoothing @ self.covered + 0.05 * smoothing.sum(axis=1, keepdims=True)
        windows = sliding_window_view(
            smoothing @ (self.contrast * self.covered) / fraction, len(WINDOW), axis=1
        )
        return windows - windows.mean(axis=2, keepdims=True)

    @cached_property
    def is_covered(self) -> np.ndarray:
        """For each ray, 1 if the scan covers both sides of the surface, and otherwise 0."""
        return self.covered[:, np.abs(ALONG) <= 4].min(axis=1)


class ProfileSampler:
    def __init__(self, scan: PreprocessedImage) -> None:
        self._scan = scan
        self._coarse = QuantizedVolume.from_values(np.stack(scan.coarse, axis=-1), scan.coarse_axes)

    def sample(self, surface: np.ndarray, outward: np.ndarray) -> Profiles:
        """Return the profiles through the LPS points `surface`, along the directions `outward`."""
        frame = self._scan.frame
        where = (
            frame.to_local(surface),
            (outward @ frame.axes)[..., None] * [1, 0, 0],
            create_tube_pattern(ALONG),
        )
        brightness, covered = np.moveaxis(self._coarse.sample(*where), -1, 0)
        return Profiles(self._scan.compute_detail(surface, ALONG[-1] + 1).sample(*where), brightness, covered)


CAPSULE_WEIGHT = 1.5
CAPSULE_WIDTH_MM = 2.0
CONTRADICTING_FALL = 0.3
"""A fall in contrast this large at the clicks shows that the gland is the brighter side in this scan."""
BEYOND_FAN_PER_MM = 0.7
ECHOLESS_PER_MM = 0.4
ECHOLESS_FRACTIONS = (0.5, 0.7)
"""Of the gland's brightness: below the first a position has no echo, and above the second it may be gland."""
BEYOND_FAN_LIMIT_MM = 4.0
ECHOLESS_LIMIT_MM = 6.0
"""Both penalties level off, since a fan can clip the gland and a calcification casts a shadow within it."""


def compute_capsule_scores(profiles: Profiles, precision: np.ndarray) -> np.ndarray:
    """Return log-odds that favour an outward rise in brightness, unless the rays of highest `precision` show
    a fall.
    """
    step = WINDOW * np.exp(-0.5 * (WINDOW / CAPSULE_WIDTH_MM) ** 2)
    rise = profiles.windows @ (step / step[step > 0].sum()) * profiles.is_covered[:, None]
    at_clicks = rise[:, len(SEARCH) // 2] @ precision**2 / (precision @ precision + 1e-12)
    return CAPSULE_WEIGHT * np.interp(at_clicks, (-CONTRADICTING_FALL, 0), (0, 1)) * rise


def compute_region_scores(profiles: Profiles, radii: np.ndarray) -> np.ndarray:
    """Return log-odds that penalize enclosing anechoic regions, such as urine, or regions outside the fan."""
    on_ray = -radii[:, None] < ALONG
    gland = max(float(np.median(profiles.brightness[:, (ALONG >= -6) & (ALONG < 0)])), 1e-3)
    echoless = np.interp(profiles.brightness / gland, ECHOLESS_FRACTIONS, (1, 0)) * profiles.covered
    beyond_fan_mm = _compute_enclosed_mm((1 - profiles.covered) * on_ray, BEYOND_FAN_LIMIT_MM)
    echoless_mm = _compute_enclosed_mm(echoless * on_ray, ECHOLESS_LIMIT_MM)
    return -BEYOND_FAN_PER_MM * beyond_fan_mm - ECHOLESS_PER_MM * echoless_mm


def _compute_enclosed_mm(fraction: np.ndarray, limit_mm: float) -> np.ndarray:
    """Return the length, weighted by `fraction` and capped at `limit_mm`, inside each candidate boundary
    position.
    """
    return np.minimum(np.cumsum(fraction, axis=1), limit_mm)[:, SEARCHED]
