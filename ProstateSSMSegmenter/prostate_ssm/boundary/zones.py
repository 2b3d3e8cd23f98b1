"""The border between the zones: a shape model of their layout in the gland, fitted to learned appearance."""

from dataclasses import dataclass

import numpy as np

from prostate_ssm.appearance.network import Network
from prostate_ssm.appearance.preprocessing import FeatureMaps
from prostate_ssm.boundary.slice_grid import SliceGrid
from prostate_ssm.boundary.slices import SliceSettings, predict_slice_logits
from prostate_ssm.core.model import Arrays, get_validated_array, prefix_arrays, select_prefixed_arrays
from prostate_ssm.core.settings import Settings
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.sphere import DIRECTIONS
from prostate_ssm.shape.radial import RadialSurface


@dataclass(frozen=True, eq=False)
class ZoneSettings(Settings):
    """Where a layout is sampled, and how it is weighed against the network's log-odds."""

    shells: tuple[float, ...] = (0.18, 0.36, 0.48, 0.59, 0.69, 0.77, 0.86, 0.93)
    """Shares of the gland's radius along each ray."""
    noise_variance: float = 10.0
    layout_weight: float = 1.5
    threshold: float = 0.7
    """The peripheral zone is thin, and would lose too much to an even call."""
    beyond_mm: float = 3.0
    """Farther outside the gland the layout alone decides, for corrections that reach there."""

    def compute_layout_positions(self, gland: RadialSurface) -> np.ndarray:
        """Return the LPS positions [ray, shell, 3] at which the layout of `gland` is sampled."""
        return gland.frame.to_world(DIRECTIONS[:, None] * np.outer(gland.radii, self.shells)[..., None])


ZONE_SETTINGS = ZoneSettings()


@dataclass(frozen=True)
class ZoneModel:
    """A layout is 1 in the transition zone and -1 in the peripheral zone, on shells that follow the gland."""

    network: Network
    """Gives the transition zone's logits, and then the peripheral zone's."""
    mean: np.ndarray
    modes: np.ndarray

    def predict_transition_surface(
        self, settings: ZoneSettings, slices: SliceSettings, feature_maps: FeatureMaps, nodes: SliceGrid
    ) -> Mesh:
        """Return a closed surface around the transition zone, which extends beyond the capsule where the zone
        reaches it.
        """
        logits, pixels = predict_slice_logits(
            [self.network], slices, feature_maps, nodes, nodes.depth_mm > -settings.beyond_mm
        )
        transition, peripheral = (part[:, : len(slices.patch)] for part in np.split(logits, 2, axis=1))
        predicted = nodes.average_samples(pixels.reshape(-1, 3), (transition - peripheral).ravel(), 0.0)
        log_odds = (
            predicted
            + settings.layout_weight * self._fit_layout(settings, nodes, predicted)
            - settings.threshold
        )
        log_odds.flat[log_odds.argmax()] = max(log_odds.max(), 1)  # A surface needs an inside.
        return nodes.extract_main_surface(log_odds)

    def _fit_layout(self, settings: ZoneSettings, nodes: SliceGrid, predicted: np.ndarray) -> np.ndarray:
        """Return the most probable layout at `nodes`, given the network's `predicted` log-odds."""
        points = nodes.frame.to_local(settings.compute_layout_positions(nodes.surface))
        residual = np.tanh(nodes.sample_nearest(predicted, points) / 2).ravel() - self.mean
        gram = self.modes @ self.modes.T + settings.noise_variance * np.eye(len(self.modes))
        layout = self.mean + np.linalg.solve(gram, self.modes @ residual) @ self.modes
        between = np.convolve(settings.shells, [0.5, 0.5], "valid")
        shell = np.searchsorted(
            between, nodes.centre_distance_mm / (nodes.centre_distance_mm + nodes.depth_mm)
        )
        return nodes.interpolate_rays(layout.reshape(len(DIRECTIONS), -1), shell)

    def to_arrays(self) -> Arrays:
        layout = {"mean": self.mean.astype(np.float16), "modes": self.modes.astype(np.float16)}
        return prefix_arrays(network=self.network.to_arrays(), layout=layout)

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: ZoneSettings, slices: SliceSettings) -> "ZoneModel":
        count = len(DIRECTIONS) * len(settings.shells)
        return cls(
            Network.from_arrays(
                select_prefixed_arrays(arrays, "network"), slices.feature_count, 2 * len(slices.labelled)
            ),
            get_validated_array(arrays, "layout.mean", count).astype(float),
            get_validated_array(arrays, "layout.modes", None, count).astype(float),
        )
