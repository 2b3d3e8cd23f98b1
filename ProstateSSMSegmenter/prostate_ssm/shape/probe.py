"""What a transrectal probe does to the gland, so that shapes learned on MRI can serve on TRUS.

Nothing here is learned from ultrasound. The probe opens the rectum into a cylinder, and tissue keeps its
volume, so the gland is dented from behind and spreads around the probe.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import DIRECTIONS, RAYS, compute_matern_kernel, interpolate
from prostate_ssm.shape.prior import MIRRORED, ShapePrior
from prostate_ssm.shape.radial import RadialSurface

PROBE_RADIUS_MM = 12.0
"""With its cover."""
SMOOTHING = 0.12
"""The angle over which the steps of thick MRI slices are smoothed away. TRUS outlines have none."""
TRUS_VARIANCE_RATIO = 2.0
"""The variance of TRUS outlines about the prior, over that of the MRI outlines that taught it."""
_TILT_STEP = 0.2


@dataclass(frozen=True)
class Probe:
    gap_mm: float = 10.0
    """From the back of the gland to the middle of the empty rectum. The smaller, the deeper the dent."""
    side_mm: float = 0.0
    tilt: float = 0.0
    """Of the gland against the probe, about the left-right axis, in radians."""
    squash: float = 1.0
    """The fraction of its depth that the gland keeps between probe and pubis."""

    def deform_points(self, points: np.ndarray) -> np.ndarray:
        """Return `points` of a gland's surface, in its left, posterior and superior axes, as the probe
        displaces them.
        """
        cos, sin = np.cos(self.tilt), np.sin(self.tilt)
        points = points @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
        points = points * self.squash ** np.array([-0.5, 1, -0.5])
        aside = np.abs(points[:, 0] - self.side_mm)
        axis = np.array([self.side_mm, points[aside < aside.min() + 5, 1].max() + self.gap_mm])
        outward = points[:, :2] - axis
        growth = np.sqrt(1 + PROBE_RADIUS_MM**2 / (outward**2).sum(axis=1, keepdims=True))
        return np.column_stack([axis + outward * growth, points[:, 2]])


VARIATIONS = (
    (Probe(gap_mm=6), Probe(gap_mm=20)),
    (Probe(side_mm=-3), Probe(side_mm=3)),
    (Probe(tilt=-0.2), Probe(tilt=0.2)),
    (Probe(squash=0.94), Probe(squash=1.06)),
)
"""About one standard deviation either way of how the probe is held."""


@lru_cache(maxsize=4)
def add_probe_deformation(prior: ShapePrior) -> ShapePrior:
    """Return `prior`, which is in the landmarks' frame, with its mean indented and with modes for the probe's
    pose.
    """
    (low, low_tilt), (high, high_tilt) = (
        _compute_deformed_mean(prior, Probe(), tilt_radians) for tilt_radians in (-_TILT_STEP, _TILT_STEP)
    )
    per_lean = (high - low) / (high_tilt - low_tilt)

    def compute_untilted_mean(probe: Probe) -> np.ndarray:
        log_radii, tilt_radians = _compute_deformed_mean(prior, probe, 0.0)
        return log_radii - tilt_radians * per_lean

    mean = compute_untilted_mean(Probe())
    probe_modes = np.array(
        [compute_untilted_mean(probe) - mean for pair in VARIATIONS for probe in pair]
    ) / np.sqrt(2)
    modes = np.vstack([prior.modes, probe_modes]) * np.sqrt(TRUS_VARIANCE_RATIO)
    smoothing = compute_matern_kernel(SMOOTHING) / compute_matern_kernel(SMOOTHING).sum(axis=0)
    return ShapePrior((mean + mean[MIRRORED]) / 2 @ smoothing, modes @ smoothing, per_lean @ smoothing)


def _compute_deformed_mean(prior: ShapePrior, probe: Probe, tilt_radians: float) -> tuple[np.ndarray, float]:
    """Return the log-radii and tilt of the mean gland deformed by `probe`, in the frame of its displaced
    landmarks.
    """
    log_radii = prior.mean + tilt_radians * prior.per_lean
    aims = np.array([[0, 0, -1], [0, 0, 1], [0, np.cos(tilt_radians), np.sin(tilt_radians)]])
    radii = np.exp(np.concatenate([log_radii, interpolate(log_radii, aims)]))
    moved = probe.deform_points(np.vstack([DIRECTIONS, aims]) * radii[:, None])
    landmarks = Landmarks(*moved[-3:])
    return RadialSurface.from_mesh(
        Mesh(moved[:-3], RAYS.faces), landmarks.compute_frame()
    ).log_radii, landmarks.tilt_radians
