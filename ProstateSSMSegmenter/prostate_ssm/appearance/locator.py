"""Detection of the gland in a whole scan by its appearance."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.network import Network, sigmoid
from prostate_ssm.appearance.patterns import create_lattice, create_offsets, create_square_pattern
from prostate_ssm.appearance.preprocessing import CoarseFeatureMaps, PreprocessedImage
from prostate_ssm.appearance.quantized_volume import Axes, QuantizedVolume, create_centred_axes
from prostate_ssm.appearance.suitability import is_computed_map, require_axial_stack
from prostate_ssm.appearance.texture_maps import CHANNEL_COUNT
from prostate_ssm.core.model import Arrays
from prostate_ssm.core.settings import LEGACY_DEFAULT, Pattern, Settings
from prostate_ssm.errors import NoProstateError

NEIGHBOUR_COUNT = 27
"""The network says of each node of a small cube around its position whether it is gland."""
MIN_CONFIDENCE_FOR_NOISY_T2 = 0.97
"""A scan with the grain of an ADC map needs this confidence, so that a noisy T2 is only flagged."""


@dataclass(frozen=True, eq=False)
class LocatorSettings(Settings):
    near: Pattern
    far: Pattern
    texture: Pattern
    edge: Pattern
    search_mm: float = 10.0
    map_mm: float = 4.0
    min_confidence: float = 0.86
    min_radius_mm: float = 11.5
    max_radius_mm: float = 55.0
    """Of spheres of about 6 and 700 mL."""
    zooms: tuple[float, ...] = (1.0, 1.6)
    """A gland far larger than any in training is found by looking from farther away."""
    candidate_count: int = field(default=3, metadata={LEGACY_DEFAULT: 1})
    """The strongest region of the sparse search is at times fat in a corner."""
    map_stride: int = field(default=2, metadata={LEGACY_DEFAULT: 1})
    """The network speaks for its neighbours too, so it need not look from every node."""

    @property
    def neighbours(self) -> np.ndarray:
        """The 27 offsets, in mm, at which the network predicts the gland around each position."""
        return create_lattice(*[create_offsets(3, self.map_mm)] * 3)

    @property
    def feature_count(self) -> int:
        return len(self.near) + len(self.far) + CHANNEL_COUNT * len(self.texture) + len(self.edge)

    def compute_features(
        self, overview: CoarseFeatureMaps, positions: np.ndarray, axes: np.ndarray
    ) -> np.ndarray:
        texture = overview.texture.sample(positions, axes, self.texture)
        # A mirror swaps the two diagonal directions of the grain.
        texture[..., -1] *= np.sign(axes[..., 0, :1]).astype(np.float32)
        return np.hstack(
            [
                overview.medium.sample(positions, axes, self.near),
                overview.broad.sample(positions, axes, self.far),
                texture.reshape(len(positions), -1),
                overview.covered.sample(positions, axes, self.edge) - 1,
            ]
        )


LOCATOR_SETTINGS = LocatorSettings(
    near=create_square_pattern((7, 3, [0]), (5, 4.5, [-8, -4, 4, 8])),
    far=create_square_pattern((7, 7, [-13, 0, 13]), (6, 17, [-24, -7, 7, 24])),
    texture=create_square_pattern((5, 5, [0]), (3, 9, [-8, 8]), (4, 17, [0])),
    edge=create_square_pattern((3, 20, [-14, 0, 14])),
)


@dataclass(frozen=True)
class Location:
    centre: np.ndarray
    """In LPS millimetres."""
    radius_mm: float
    """Of the sphere with the gland's volume."""
    confidence: float
    """Mean probability of gland in the core of the region found."""
    probability: QuantizedVolume
    """Of gland, in the scan's frame."""
    is_unlike_t2: bool = False


@dataclass(frozen=True)
class Locator:
    network: Network
    settings: LocatorSettings

    def find(self, scan: PreprocessedImage, modality: str = "mri") -> Location:
        for location in self.iter_detections(scan, modality):
            return location
        raise create_not_found_error(modality)

    def iter_detections(self, scan: PreprocessedImage, modality: str) -> Iterator[Location]:
        """Yield each location in `scan` that passes the confidence and size limits, the most probable
        first.
        """
        if modality == "mri":
            require_axial_stack(scan)
        for zoom in self.settings.zooms:
            smallest, largest = self.settings.min_radius_mm * zoom**2, self.settings.max_radius_mm
            for found in self.iter_candidates(scan, zoom):
                if found.confidence >= self.settings.min_confidence and smallest < found.radius_mm < largest:
                    yield _validate_t2_location(found, scan) if modality == "mri" else found

    def iter_candidates(self, scan: PreprocessedImage, zoom: float) -> Iterator[Location]:
        """Search the whole `scan` sparsely, and yield a refined location for each of the strongest
        regions.
        """
        axes = create_centred_axes(np.zeros(3), scan.half_size_mm, self.settings.search_mm * zoom)
        probability = self._predict_probabilities(scan, axes, zoom)[..., NEIGHBOUR_COUNT // 2]
        for region in _iter_strongest_regions(probability, self.settings.candidate_count):
            if location := self._refine_candidate(scan, create_lattice(*axes)[region.ravel()], zoom):
                yield location

    def _refine_candidate(self, scan: PreprocessedImage, points: np.ndarray, zoom: float) -> Location | None:
        """Return the gland's location from a fine probability map around `points`, or None if it shows
        none.
        """
        low, high = points.min(axis=0), points.max(axis=0)
        margin_mm = (self.settings.search_mm + 3) * zoom
        half_size = np.minimum((high - low) / 2 + margin_mm, 1.5 * self.settings.max_radius_mm)
        axes = create_centred_axes((low + high) / 2, half_size, self.settings.map_mm * zoom)
        probability = self._compute_probability_map(scan, axes, zoom)
        region = next(_iter_strongest_regions(probability, 1), None)
        if region is None:
            return None
        weights = probability[region]
        centre = weights @ create_lattice(*axes)[region.ravel()] / weights.sum()
        return Location(
            scan.frame.to_world(centre),
            self.settings.map_mm * zoom * (weights.size * 3 / (4 * np.pi)) ** (1 / 3),
            float(np.sort(weights)[weights.size // 2 :].mean()),
            QuantizedVolume.from_values(probability, axes),
        )

    def _predict_probabilities(self, scan: PreprocessedImage, axes: Axes, zoom: float) -> np.ndarray:
        """Return the network's probabilities at the nodes of `axes`, as [z, y, x, neighbour]."""
        positions, pose = create_lattice(*axes), zoom * np.eye(3)
        batches = np.array_split(positions, len(positions) // 512 + 1)
        logits = [
            self.network.compute_logits(self.settings.compute_features(scan.overview, batch, pose))
            for batch in batches
        ]
        return sigmoid(np.vstack(logits)).reshape(*(len(axis) for axis in axes[::-1]), -1)

    def _compute_probability_map(self, scan: PreprocessedImage, axes: Axes, zoom: float) -> np.ndarray:
        """Return each node's probability of gland, averaged over the predictions from its neighbours."""
        stride = self.settings.map_stride
        votes = self._predict_probabilities(scan, [axis[::stride] for axis in axes], zoom)
        depth, height, width = (len(axis) for axis in axes[::-1])
        total, looked = np.zeros((2, depth + 2, height + 2, width + 2), np.float32)
        for neighbour, (k, j, i) in enumerate(product(range(3), repeat=3)):
            nodes = np.s_[k : k + depth : stride, j : j + height : stride, i : i + width : stride]
            total[nodes] += votes[..., neighbour]
            looked[nodes] += 1
        return total[1:-1, 1:-1, 1:-1] / (looked[1:-1, 1:-1, 1:-1].clip(1) if stride > 1 else NEIGHBOUR_COUNT)

    def to_arrays(self) -> Arrays:
        return self.network.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: LocatorSettings) -> "Locator":
        return cls(Network.from_arrays(arrays, settings.feature_count, NEIGHBOUR_COUNT), settings)


def create_not_found_error(modality: str) -> NoProstateError:
    needed = {
        "mri": "an axial T2 MRI that covers the gland; T1, diffusion, CT and ultrasound are not supported",
        "trus": "a 3D TRUS volume that covers the gland, oriented like its training scans",
    }
    return NoProstateError(f"No prostate was found in this image. The model needs {needed[modality]}.")


def _validate_t2_location(location: Location, scan: PreprocessedImage) -> Location:
    """Return `location`, marked as unlike T2 if the scan looks like a computed map; raise if also
    uncertain.
    """
    if not is_computed_map(scan, location.centre):
        return location
    if location.confidence < MIN_CONFIDENCE_FOR_NOISY_T2:
        raise NoProstateError("This looks like an ADC or other computed map: the model needs the axial T2.")
    return replace(location, is_unlike_t2=True)


def _iter_strongest_regions(probability: np.ndarray, count: int) -> Iterator[np.ndarray]:
    regions = sitk.ConnectedComponent(sitk.GetImageFromArray((probability > 0.4).astype(np.uint8)))
    labels = sitk.GetArrayFromImage(regions)
    strengths = np.bincount(labels.ravel(), probability.ravel() ** 3)[1:]
    return (labels == index + 1 for index in np.argsort(-strengths, kind="stable")[:count])
