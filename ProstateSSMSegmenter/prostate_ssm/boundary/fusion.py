"""Fusion of the shape model's and the slice networks' log-odds, and the uncertainty of the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prostate_ssm.appearance.network import Network, sigmoid
from prostate_ssm.appearance.preprocessing import FeatureMaps
from prostate_ssm.boundary.slice_grid import SliceGrid
from prostate_ssm.boundary.slices import SliceSettings, predict_slice_logits
from prostate_ssm.core.quality import Position
from prostate_ssm.fitting.image_fit import compute_relative_uncertainty
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.shape.radial import ShapeDistribution

LOGITS_PER_SD = 1.7
"""The logistic curve of this slope is nearest the normal distribution."""
UNCERTAIN_SLICE_COUNT = 3
UNCERTAINTY_FEATURE_COUNT = 3


@dataclass(frozen=True)
class FusedLogits:
    """The log-odds of gland at the nodes, from the shape model, from the slice networks, and fused."""

    distribution: ShapeDistribution
    nodes: SliceGrid
    by_shape: np.ndarray
    by_slices: np.ndarray
    log_odds: np.ndarray

    @classmethod
    def from_networks(
        cls,
        distribution: ShapeDistribution,
        networks: Sequence[Network],
        settings: SliceSettings,
        feature_maps: FeatureMaps,
    ) -> "FusedLogits":
        """Return the weighted mean of the shape model's and the slice networks' logits near the surface."""
        zoom = settings.compute_zoom(distribution.mean.radius_mm)
        nodes = SliceGrid.from_surface(distribution.mean, feature_maps, pixel_mm=zoom)
        by_shape = LOGITS_PER_SD * nodes.depth_mm / nodes.interpolate_rays(distribution.sd_mm)
        band = np.abs(nodes.depth_mm) < settings.band_mm * zoom
        logits, pixels = predict_slice_logits(networks, settings, feature_maps, nodes, band)
        votes = logits[:, : len(settings.patch)].ravel()
        by_slices = nodes.average_samples(pixels.reshape(-1, 3), votes, nodes.depth_mm.clip(-6, 6))
        log_odds = settings.weight * by_slices + (1 - settings.weight) * by_shape
        return cls(distribution, nodes, by_shape, by_slices, log_odds)

    @property
    def is_empty(self) -> bool:
        return not (self.log_odds > 0.1).any()

    def extract_surface(self, volume_factor: float = 1.0) -> Mesh:
        """Return the surface, with the threshold shifted to scale its volume by `volume_factor`."""
        values = self.log_odds.ravel()
        outside = len(values) - round(np.count_nonzero(values > 0) * volume_factor)
        rank = int(np.clip(outside - 1, 0, len(values) - 2))
        return self.nodes.extract_main_surface(self.log_odds - np.partition(values, rank)[rank])

    @cached_property
    def _error_probability(self) -> np.ndarray:
        """The chance that each node is labelled wrongly."""
        return sigmoid(-np.abs(self.log_odds))

    @property
    def uncertainty_features(self) -> np.ndarray:
        """The logarithms of the expected error, the two models' disagreement, and the boundary's relative
        uncertainty.
        """
        volume = max(int(np.count_nonzero(self.log_odds > 0)), 1)
        disputed = np.count_nonzero((self.by_shape > 0) != (self.by_slices > 0))
        return np.log(
            np.array(
                [
                    self._error_probability.sum() / volume,
                    disputed / volume,
                    compute_relative_uncertainty(self.distribution),
                ]
            )
            + 1e-3
        )

    @property
    def uncertain_positions(self) -> tuple[Position, ...]:
        """The most uncertain node on each of the slices with the largest expected error."""
        worst = np.argsort(-self._error_probability.sum(axis=(1, 2)), kind="stable")[:UNCERTAIN_SLICE_COUNT]
        local = np.array(
            [self.nodes.positions[k].reshape(-1, 3)[self._error_probability[k].argmax()] for k in worst]
        )
        return tuple((x, y, z) for x, y, z in self.nodes.frame.to_world(local).tolist())
