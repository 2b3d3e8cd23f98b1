"""Learning the shape priors from outlines."""

from collections.abc import Sequence

import numpy as np

from prostate_ssm.errors import PointError
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import RAYS
from prostate_ssm.shape.prior import MIRRORED, ShapePrior
from prostate_ssm.shape.radial import RadialSurface
from prostate_ssm.simulation.operator import SimulatedOperator

MODE_COUNT = 50
LANDMARK_DRAWS = 12


def create_centred_surface(gland: Mesh, scan_axes: np.ndarray) -> RadialSurface:
    return RadialSurface.from_mesh(gland, Frame(gland.centroid, scan_axes))


def learn_centred_prior(surfaces: Sequence[RadialSurface]) -> ShapePrior:
    """Return the prior of `surfaces` about their centroids, in the scans' axes."""
    return _fit_prior([(surface, 0.0) for surface in surfaces])


def learn_landmark_prior(surfaces: Sequence[RadialSurface], rng: np.random.Generator) -> ShapePrior:
    """Return the prior of `surfaces` in the frame that apex, base and posterior define."""
    return _fit_prior(
        [placement for surface in surfaces for placement in _simulate_landmark_frames(surface, rng)]
    )


def _simulate_landmark_frames(
    surface: RadialSurface, rng: np.random.Generator
) -> list[tuple[RadialSurface, float]]:
    """Return `surface` and its tilt under several simulated landmark placements, to model their scatter."""
    operator = SimulatedOperator(Mesh(surface.points, RAYS.faces), rng)
    placements = []
    for _ in range(LANDMARK_DRAWS):
        try:
            landmarks = operator.place_landmarks()
            placements.append((surface.to_frame(landmarks.compute_frame()), landmarks.tilt_radians))
        except PointError:
            continue  # A placement that the product would refuse teaches nothing.
    return placements


def _fit_prior(shapes: list[tuple[RadialSurface, float]]) -> ShapePrior:
    log_radii = np.array([surface.log_radii for surface, _ in shapes])
    tilts = np.tile([tilt for _, tilt in shapes], 2)
    learned = ShapePrior.from_samples(np.vstack([log_radii, log_radii[:, MIRRORED]]), tilts, MODE_COUNT)
    return ShapePrior.from_arrays(learned.to_arrays())
