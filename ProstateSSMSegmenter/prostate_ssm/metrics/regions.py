"""Regions of the gland: its thirds from apex to base, and its six sides."""

from dataclasses import dataclass

import numpy as np

from prostate_ssm.geometry.landmarks import Landmarks
from prostate_ssm.geometry.mesh import Mesh

THIRDS = ("apex", "mid_gland", "base")


@dataclass(frozen=True)
class Thirds:
    """Two planes across `axis`. What lies beyond the reference's ends counts as apex or base."""

    axis: np.ndarray
    cuts_mm: np.ndarray

    @classmethod
    def from_reference(cls, reference: np.ndarray, landmarks: Landmarks | None) -> "Thirds":
        axis = landmarks.compute_frame().axes[:, 2] if landmarks else np.array([0.0, 0.0, 1.0])
        heights = reference @ axis
        return cls(axis, np.linspace(heights.min(), heights.max(), 4)[1:3])

    def assign_points(self, points: np.ndarray) -> np.ndarray:
        """Return the index in THIRDS of each of `points`."""
        return np.searchsorted(self.cuts_mm, points @ self.axis)

    def count_voxels(self, heights: np.ndarray, thickness_mm: float) -> np.ndarray:
        """Return the number of voxels at `heights` in each third.

        A voxel that a plane cuts is divided in proportion.
        """
        below = [np.clip((cut - heights) / thickness_mm + 0.5, 0, 1).sum() for cut in self.cuts_mm]
        return np.diff([0, *below, len(heights)])

    def compute_volumes_ml(self, solid: Mesh) -> np.ndarray:
        """Return the exact volume of `solid` in each third, by the divergence theorem."""
        a, b, c = solid.vertices[solid.faces.T]
        projected_areas = np.cross(b - a, c - a) @ self.axis / 2
        low, middle, high = np.sort([a @ self.axis, b @ self.axis, c @ self.axis], axis=0)
        below = []
        for cut in self.cuts_mm:
            tip, spill = np.clip(cut, low, middle) - low, high - np.clip(cut, middle, high)
            lower = tip**3 / np.maximum(3 * (high - low) * (middle - low), 1e-12)
            upper = spill**3 / np.maximum(3 * (high - low) * (high - middle), 1e-12)
            depths = np.where(cut <= middle, lower, cut - (low + middle + high) / 3 + upper)
            below.append(-projected_areas @ depths / 1000)
        return np.diff([0, *below, solid.volume_ml])


SECTORS = ("left", "right", "rectum", "front", "bladder", "apex")
"""Along and against each axis in turn: left, posterior, superior."""


def assign_sectors(points: np.ndarray, reference: np.ndarray, landmarks: Landmarks | None) -> np.ndarray:
    """Return the index in SECTORS of the face of the bounding box of `reference` towards which each of
    `points` lies.
    """
    axes = landmarks.compute_frame().axes if landmarks else np.eye(3)
    low, high = (reference @ axes).min(axis=0), (reference @ axes).max(axis=0)
    offsets = (points @ axes - (low + high) / 2) / np.maximum(high - low, 1e-6)
    axis = np.abs(offsets).argmax(axis=1)
    return 2 * axis + (np.take_along_axis(offsets, axis[:, None], axis=1)[:, 0] < 0)
