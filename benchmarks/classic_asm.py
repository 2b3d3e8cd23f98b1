"""The classic multi-resolution active shape model, which levelset.py runs as a comparator.

Landmarks have a linear shape model under a similarity transform. Each moves along its normal to the place
whose profile of normalised gradients has the least Mahalanobis distance from its training profiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import linalg, ndimage

from prostate_ssm.appearance.locator import Location
from prostate_ssm.appearance.preprocessing import PreprocessedImage
from prostate_ssm.appearance.quantized_volume import create_centred_axes
from prostate_ssm.core.contour import Contour
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.datasets.case import LabelledCase
from prostate_ssm.geometry.isosurface import extract_largest_component, extract_mask_surface
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.mesh_queries import cast_rays
from prostate_ssm.geometry.sphere import DIRECTIONS, RAYS
from prostate_ssm.levelset.shape import MODE_LIMIT_SD

STEPS_MM = (4.0, 2.0, 1.0)
PROFILE_REACH = 4
SEARCH_REACH = 2
KEPT_VARIANCE = 0.95
MOST_ITERATIONS = 10
SETTLED_SHARE = 0.9
WINDOW_MM = 80.0


class Level:
    """The scan at one resolution, around a place in its frame."""

    def __init__(self, scan: PreprocessedImage, centre: np.ndarray, step_mm: float) -> None:
        axes = create_centred_axes(centre, np.full(3, WINDOW_MM), step_mm)
        self.values = scan.resample(axes, step_mm / 2)[0]
        self.corner = np.array([axis[0] for axis in axes])
        self.step_mm = step_mm

    def sample_profiles(self, landmarks: np.ndarray, search: int) -> np.ndarray:
        """For each landmark, a profile at each of the 2 × search + 1 places along its normal."""
        reach = PROFILE_REACH + search
        along = np.arange(-reach, reach + 1)[:, None] * Mesh(landmarks, RAYS.faces).vertex_normals[:, None]
        indices = (landmarks[:, None] - self.corner) / self.step_mm + along
        samples = ndimage.map_coordinates(self.values, indices.T[::-1], order=1, mode="nearest").T
        slopes = np.lib.stride_tricks.sliding_window_view(np.diff(samples), 2 * PROFILE_REACH, axis=1)
        return slopes / (np.abs(slopes).sum(axis=2, keepdims=True) + 1e-6)


@cache
def prepare_example(case: LabelledCase) -> tuple[np.ndarray, np.ndarray]:
    """A case's landmarks in its scan's frame, and their profiles at each level."""
    scan, gland = (
        PreprocessedImage(case.read_image()),
        extract_largest_component(extract_mask_surface(case.read_mask())),
    )
    centre = scan.frame.to_local(gland.centroid)
    radii = cast_rays(gland, gland.centroid, DIRECTIONS @ scan.frame.axes.T)
    landmarks = centre + DIRECTIONS * np.nan_to_num(radii, nan=np.nanmedian(radii))[:, None]
    return landmarks, np.array(
        [Level(scan, centre, step).sample_profiles(landmarks, 0)[:, 0] for step in STEPS_MM]
    )


def fit_similarity(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and shift for which `source @ matrix + shift` best meets the target."""
    centred = source - source.mean(axis=0)
    rotation, size = linalg.orthogonal_procrustes(centred, target - target.mean(axis=0))
    matrix = rotation * size / np.square(centred).sum()
    return matrix, target.mean(axis=0) - source.mean(axis=0) @ matrix


def align_landmarks(landmarks: np.ndarray, mean: np.ndarray) -> np.ndarray:
    matrix, shift = fit_similarity(mean, landmarks)
    return (landmarks - shift) @ np.linalg.inv(matrix)


@dataclass(frozen=True)
class ActiveShapeModel:
    mean: np.ndarray
    modes: np.ndarray
    deviations: np.ndarray
    mean_position: np.ndarray
    profile_means: np.ndarray
    profile_precisions: np.ndarray

    @classmethod
    def train(cls, cases: Sequence[LabelledCase]) -> "ActiveShapeModel":
        scans = [case for case in cases if case.image_path]
        outlines = np.array([prepare_example(case)[0] for case in scans if case.spacing_known])
        position = outlines.mean(axis=(0, 1))
        mean = outlines.mean(axis=0) - position
        for _ in range(3):
            shapes = np.array([align_landmarks(outline, mean) for outline in outlines])
            mean = shapes.mean(axis=0)
        _, spread, modes = np.linalg.svd((shapes - mean).reshape(len(shapes), -1), full_matrices=False)
        count = np.searchsorted(np.cumsum(spread**2), KEPT_VARIANCE * np.sum(spread**2)) + 1
        profiles = np.array([prepare_example(case)[1] for case in scans])
        centred = profiles - profiles.mean(axis=0)
        covariances = np.einsum("clni,clnj->lnij", centred, centred) / (len(scans) - 1)
        precisions = np.linalg.inv(covariances + 1e-4 * np.eye(2 * PROFILE_REACH))
        deviations = spread[:count] / np.sqrt(len(shapes) - 1)
        return cls(mean, modes[:count], deviations, position, profiles.mean(axis=0), precisions)

    def segment(self, image: sitk.Image, start: Location | None = None) -> Contour:
        """Starts from the training glands' mean place and size in the field of view, unless told where."""
        scan = PreprocessedImage(image)
        landmarks = self.mean + self.mean_position
        if start is not None:
            radius_mm = np.cbrt(Mesh(self.mean, RAYS.faces).volume_ml * 750 / np.pi)
            landmarks = self.mean * start.radius_mm / radius_mm + scan.frame.to_local(start.centre)
        for step, means, precisions in zip(
            STEPS_MM, self.profile_means, self.profile_precisions, strict=True
        ):
            level = Level(scan, landmarks.mean(axis=0), step)
            for _ in range(MOST_ITERATIONS):
                errors = level.sample_profiles(landmarks, SEARCH_REACH) - means[:, None]
                moves = ((errors @ precisions) * errors).sum(axis=2).argmin(axis=1) - SEARCH_REACH
                normals = Mesh(landmarks, RAYS.faces).vertex_normals
                landmarks = self.project_to_model(landmarks + step * moves[:, None] * normals)
                if np.mean(np.abs(moves) <= SEARCH_REACH / 2) >= SETTLED_SHARE:
                    break
        surface = Mesh(scan.frame.to_world(landmarks), RAYS.faces).to_polydata()
        return Contour(surface, Provenance())

    def project_to_model(self, target: np.ndarray) -> np.ndarray:
        shape, limit = self.mean, MODE_LIMIT_SD * self.deviations
        for _ in range(3):
            weights = np.clip(
                self.modes @ (align_landmarks(target, shape) - self.mean).ravel(), -limit, limit
            )
            shape = self.mean + (weights @ self.modes).reshape(-1, 3)
        matrix, shift = fit_similarity(shape, target)
        return shape @ matrix + shift
