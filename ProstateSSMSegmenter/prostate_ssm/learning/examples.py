"""Training scans, each prepared once in several simulated augmentations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from prostate_ssm.appearance.patterns import create_offsets
from prostate_ssm.appearance.preprocessing import (
    CoarseFeatureMaps,
    FeatureMaps,
    PreprocessedImage,
    RoiFeatureMaps,
    reorient_to_lps,
)
from prostate_ssm.appearance.quantized_volume import QuantizedVolume
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.grid import create_grid_around
from prostate_ssm.geometry.isosurface import extract_largest_component, extract_mask_surface, rasterize
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.learning.augment import augment_scan
from prostate_ssm.learning.negatives import create_negative_example
from prostate_ssm.progress import Progress

MAX_AUGMENTATIONS = 10
VIEW_BUDGET = 900
"""Views kept in memory at most, at about 3.5 MB each."""
PERIPHERAL, TRANSITION = 1, 2
"""Labels. A gland without zones is all 1."""


@dataclass(frozen=True)
class AugmentedSample:
    """One augmentation of a scan.

    Its volumes are in its own frame, which is offset by `shift` from its example's.
    """

    shift: np.ndarray
    half_size_mm: np.ndarray
    overview: CoarseFeatureMaps
    roi_maps: RoiFeatureMaps | None


@dataclass(frozen=True)
class Labels:
    """The reader's voxels [z, y, x], centred on the origin of the scan's frame."""

    voxels: np.ndarray
    spacing: np.ndarray

    @property
    def _last(self) -> np.ndarray:
        return np.array(self.voxels.shape[::-1]) - 1

    def sample(self, points: np.ndarray) -> np.ndarray:
        """Return the label nearest each of `points`.

        Outside the scan, the nearest border voxel's label applies.
        """
        index = np.rint(points / self.spacing + self._last / 2).astype(np.intp)
        flat = np.ravel_multi_index(np.moveaxis(index, -1, 0)[::-1], self.voxels.shape, mode="clip")
        return self.voxels.take(flat)

    @property
    def slices(self) -> np.ndarray:
        """The position of each slice across the stack, in mm from its centre."""
        return create_offsets(len(self.voxels), self.spacing[2])

    def snap_to_slices(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [points[:, :2], self.slices[np.abs(points[:, 2:] - self.slices).argmin(axis=1)]]
        )


@dataclass(frozen=True)
class Example:
    """A gland, in the frame of its scan, with its augmentations. The first view is the scan as it is."""

    gland: Mesh
    labels: Labels
    views: list[AugmentedSample]
    negatives: list[AugmentedSample]

    @classmethod
    def prepare(cls, case: LabelledCase, augmentations: int, modality: str, seed: int) -> "Example":
        """Read `case`, and create its labels, `augmentations` views, and negative examples for MRI."""
        image, gland, transition = case.read_image(), read_gland(case)[0], case.read_transition()
        # Seeded by the case and not by its index in a list, so that folds can share it.
        rng = np.random.default_rng([seed, len(gland.faces)])
        plain = PreprocessedImage(image)
        labels = sitk.GetArrayFromImage(rasterize(gland, plain.field_of_view))
        if transition:
            labels += labels & sitk.GetArrayFromImage(
                rasterize(extract_mask_surface(transition), plain.field_of_view)
            )
        image = reorient_to_lps(image)
        varied = (PreprocessedImage(augment_scan(image, gland, rng)) for _ in range(augmentations - 1))
        views = [_create_sample(scan, plain.frame, gland) for scan in (plain, *varied)]
        unlike_t2 = [
            create_negative_example(image, gland, rng)
            for _ in range(-(-augmentations // 4) if modality == "mri" else 0)
        ]
        negatives = [
            _create_sample(PreprocessedImage(augment_scan(negative, gland, rng)), plain.frame)
            for negative in unlike_t2
        ]
        local = Mesh(plain.frame.to_local(gland.vertices), gland.faces)
        return cls(local, Labels(labels, plain.spacing), views, negatives)

    @cached_property
    def has_zones(self) -> bool:
        return bool(self.labels.voxels.max() == TRANSITION)

    @property
    def feature_maps(self) -> FeatureMaps:
        """The feature maps of the unaugmented scan, whose frame serves as the world frame."""
        view, frame = self.views[0], Frame(np.zeros(3), np.eye(3))
        assert view.roi_maps
        return FeatureMaps(frame, view.half_size_mm, self.labels.slices, view.overview, view.roi_maps)

    @cached_property
    def centroid(self) -> np.ndarray:
        return self.gland.centroid

    @cached_property
    def radius_mm(self) -> float:
        return (self.gland.volume_ml * 750 / np.pi) ** (1 / 3)

    @cached_property
    def inside(self) -> QuantizedVolume:
        """The gland's mask on a 1 mm grid."""
        grid = create_grid_around(self.gland.vertices, spacing_mm=1.0)
        axes = [
            origin + np.arange(count) for origin, count in zip(grid.GetOrigin(), grid.GetSize(), strict=True)
        ]
        return QuantizedVolume.from_values(sitk.GetArrayFromImage(rasterize(self.gland, grid)), axes)

    @cached_property
    def _cumulative_area(self) -> np.ndarray:
        """The cumulative area of the vertices, excluding those where the scan truncates the outline."""
        view = self.views[0]
        within = (np.abs(self.gland.vertices) < view.half_size_mm - 0.5).all(axis=1)
        return np.cumsum(self.gland.vertex_areas * within)

    def sample_boundary_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        area = self._cumulative_area
        return self.gland.vertices[np.searchsorted(area, rng.random(count) * area[-1])]


ExampleCache = dict[tuple[LabelledCase, int, str, int], Example]
"""Examples by the arguments that they were prepared with."""


def _create_sample(
    scan: PreprocessedImage, example_frame: Frame, gland: Mesh | None = None
) -> AugmentedSample:
    roi_maps = scan.compute_roi_maps(gland.vertices) if gland else None
    return AugmentedSample(
        scan.frame.to_local(example_frame.origin), scan.half_size_mm, scan.overview, roi_maps
    )


def read_gland(case: LabelledCase) -> tuple[Mesh, np.ndarray]:
    """Return the largest component of the mask of `case` as a mesh, and its grid's axes ordered nearest to
    LPS.
    """
    mask = case.read_mask()
    axes = np.reshape(sitk.DICOMOrient(mask, "LPS").GetDirection(), (3, 3))
    return extract_largest_component(extract_mask_surface(mask)), axes


def prepare_examples(
    cases: Sequence[LabelledCase],
    modality: str,
    seed: int,
    progress: Progress,
    prepared: ExampleCache | None = None,
) -> dict[LabelledCase, Example]:
    """Return the augmented training example of each case that has a scan. `prepared` is a cache."""
    scans = [case for case in cases if case.image_path]
    if not scans:
        raise InputError("Training needs at least one case with both a scan and a mask.")
    augmentations = int(np.clip(VIEW_BUDGET // len(scans), 1, MAX_AUGMENTATIONS))
    examples, prepared = {}, {} if prepared is None else prepared
    for index, case in enumerate(scans):
        progress(index / len(scans), "Preparing the scans")
        key = case, augmentations, modality, seed
        try:
            examples[case] = prepared[key] = prepared.get(key) or Example.prepare(*key)
        except NoProstateError as error:
            raise InputError(f"Case {case.name} cannot be trained on. {error}") from error
    return examples
