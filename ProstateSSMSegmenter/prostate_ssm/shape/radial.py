"""Gaussian distributions over gland shapes, represented as log-radii along fixed directions from a centre.

Such a surface is always closed and never self-intersects.
"""

from dataclasses import dataclass, replace

import numpy as np

from prostate_ssm.geometry.frame import Frame, normalize_vectors
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import cast_rays
from prostate_ssm.geometry.sphere import (
    DIRECTIONS,
    RAYS,
    compute_barycentric_weights,
    create_icosphere,
    upsample_values,
)


@dataclass(frozen=True)
class RadialSurface:
    """A star-shaped surface, given by its log-radius in millimetres along each of DIRECTIONS in `frame`."""

    frame: Frame
    log_radii: np.ndarray

    @property
    def radii(self) -> np.ndarray:
        return np.exp(self.log_radii)

    @property
    def points(self) -> np.ndarray:
        return self.frame.to_world(DIRECTIONS * self.radii[:, None])

    @property
    def centroid(self) -> np.ndarray:
        return Mesh(self.points, RAYS.faces).centroid

    @property
    def radius_mm(self) -> float:
        """Of the sphere with about the same volume."""
        return float(np.mean(self.radii**3) ** (1 / 3))

    def to_frame(self, frame: Frame) -> "RadialSurface":
        """Return the same surface resampled in `frame`, whose origin must lie inside it."""
        return RadialSurface.from_mesh(Mesh(self.points, RAYS.faces), frame)

    @classmethod
    def from_mesh(cls, mesh: Mesh, frame: Frame) -> "RadialSurface":
        """Return the outermost surface of `mesh` along the rays from the origin of `frame`."""
        exits = cast_rays(mesh, frame.origin, DIRECTIONS @ frame.axes.T)
        return cls(frame, np.log(np.fmax(exits, 0.3 * np.nanmedian(exits))))

    def to_mesh(self) -> Mesh:
        sphere = create_icosphere(4)
        radii = np.exp(upsample_values(self.log_radii))
        return Mesh(self.frame.to_world(sphere.vertices * radii[:, None]), sphere.faces)


@dataclass(frozen=True)
class Observations:
    """Points on the boundary, as log-radii between the fixed directions."""

    corners: np.ndarray
    weights: np.ndarray
    log_radii: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_points(cls, frame: Frame, points: np.ndarray, sd_mm: np.ndarray | float) -> "Observations":
        """Return `points` as observations of the log-radius in their directions, with noise `sd_mm`."""
        local = frame.to_local(points)
        radii = np.maximum(np.linalg.norm(local, axis=1), 1.0)
        return cls(
            *compute_barycentric_weights(normalize_vectors(local)), np.log(radii), (sd_mm / radii) ** 2
        )

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Interpolate `values`, which have one row for each fixed direction, at these observations."""
        return np.einsum("nk,nk...->n...", self.weights, values[self.corners])

    def compute_radial_offsets_mm(self, surface: RadialSurface) -> np.ndarray:
        """Return how far outside `surface` each observation lies, along its ray."""
        return np.exp(self.log_radii) - np.exp(self.interpolate(surface.log_radii))


@dataclass(frozen=True)
class ShapeDistribution:
    mean: RadialSurface
    covariance: np.ndarray

    def _project(self, observations: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the covariances of `observations` with the radii and with each other, and their
        residuals.
        """
        cross = observations.interpolate(self.covariance)
        gram = observations.interpolate(np.ascontiguousarray(cross.T))
        gram[np.diag_indices_from(gram)] += observations.variances
        return cross, gram, observations.log_radii - observations.interpolate(self.mean.log_radii)

    def compute_posterior_mean(self, observations: Observations) -> RadialSurface:
        """Return the posterior mean given `observations`, which is much cheaper than the whole posterior."""
        cross, gram, residual = self._project(observations)
        return replace(self.mean, log_radii=self.mean.log_radii + np.linalg.solve(gram, residual) @ cross)

    def compute_posterior_mean_from_rays(self, log_radii: np.ndarray, variances: np.ndarray) -> RadialSurface:
        """Return the posterior mean given one observed log-radius, with its variance, along each fixed
        direction.
        """
        pull = np.linalg.solve(self.covariance + np.diag(variances), log_radii - self.mean.log_radii)
        return replace(self.mean, log_radii=self.mean.log_radii + self.covariance @ pull)

    def compute_posterior(self, observations: Observations) -> "ShapeDistribution":
        cross, gram, residual = self._project(observations)
        gain = np.linalg.solve(gram, cross)
        mean = replace(self.mean, log_radii=self.mean.log_radii + residual @ gain)
        return ShapeDistribution(mean, self.covariance - cross.T @ gain)

    def compute_leave_one_out_errors(self, observations: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Return each observation's leave-one-out error in log-radius, and the predicted standard
        deviation.
        """
        _, gram, residual = self._project(observations)
        precision = np.linalg.inv(gram)
        return precision @ residual / np.diag(precision), np.diag(precision) ** -0.5

    @property
    def sd_mm(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0)) * self.mean.radii
