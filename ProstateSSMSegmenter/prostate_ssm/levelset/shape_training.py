"""Learning the level-set shape model: affine alignment, signed distance maps and their PCA."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import linalg, ndimage

from prostate_ssm.geometry.frame import Frame
from prostate_ssm.geometry.grid import find_bounding_box, get_voxel_steps, to_index, to_world
from prostate_ssm.levelset.shape import LevelSetShape

MAP_SIZE, MAP_REACH = 33, 1.6
MAP_STEP = 2 * MAP_REACH / (MAP_SIZE - 1)
KEPT_VARIANCE = 0.95
MAX_MODE_COUNT = 20


@dataclass(frozen=True)
class Gland:
    """A training mask with the moments that align it."""

    mask: sitk.Image
    frame: Frame
    """At the centroid, along the scan's axes."""
    radius_mm: float
    stretch: np.ndarray
    """The symmetric matrix of determinant 1 that gives a sphere the gland's second moments."""

    @classmethod
    def from_mask(cls, mask: sitk.Image) -> "Gland":
        """Create a gland from the largest connected component of `mask`, since stray voxels would distort the
        moments.
        """
        box = find_bounding_box(sitk.GetArrayViewFromImage(mask))
        pieces = sitk.ConnectedComponent(mask[box[::-1]])
        body = sitk.ConstantPad(sitk.RelabelComponent(pieces) == 1, [1] * 3, [1] * 3)
        axes, _ = linalg.polar(np.reshape(sitk.DICOMOrient(body, "LPS").GetDirection(), (3, 3)))
        points = to_world(body, np.argwhere(sitk.GetArrayViewFromImage(body))[:, ::-1])
        steps = get_voxel_steps(body)
        # A voxel's own extent keeps the moments of a mask on a single slice invertible.
        moments = axes.T @ (np.cov(points.T, bias=True) + steps @ steps.T / 12) @ axes
        root = linalg.sqrtm(moments)
        radius_mm = np.cbrt(len(points) * abs(np.linalg.det(steps)) * 3 / (4 * np.pi))
        return cls(body, Frame(points.mean(axis=0), axes), radius_mm, root / np.cbrt(np.linalg.det(root)))

    def contains(self, points: np.ndarray) -> np.ndarray:
        voxels = sitk.GetArrayFromImage(self.mask).astype(np.float32)
        return ndimage.map_coordinates(voxels, to_index(self.mask, points).T[::-1], order=1) > 0.5

    def compute_distance_map(self, mean_stretch: np.ndarray) -> np.ndarray:
        """Return the signed distance map after the affine transform that gives this gland the moments
        `mean_stretch`.
        """
        to_patient = self.radius_mm * self.frame.axes @ self.stretch @ np.linalg.inv(mean_stretch)
        step = MAP_STEP / 2
        aligned = sitk.Resample(
            self.mask,
            size=[2 * MAP_SIZE - 1] * 3,
            transform=sitk.AffineTransform(to_patient.ravel().tolist(), self.frame.origin.tolist()),
            outputOrigin=[-MAP_REACH] * 3,
            outputSpacing=[step] * 3,
            outputPixelType=sitk.sitkFloat32,
        )
        distances = sitk.SignedMaurerDistanceMap(aligned > 0.5, squaredDistance=False, useImageSpacing=True)
        # The filter measures from the outermost voxels' centres, which lie just inside the surface.
        return sitk.GetArrayFromImage(distances)[::2, ::2, ::2] - np.float32(0.4 * step)


def learn_shape(glands: Sequence[Gland]) -> LevelSetShape:
    mean_stretch = np.mean([gland.stretch for gland in glands], axis=0)
    mean_stretch /= np.cbrt(np.linalg.det(mean_stretch))
    maps = np.array([gland.compute_distance_map(mean_stretch) for gland in glands])
    mean = maps.mean(axis=0)
    _, spread, vectors = np.linalg.svd((maps - mean).reshape(len(maps), -1), full_matrices=False)
    variance = np.cumsum(spread**2)
    count = min(int(np.searchsorted(variance, KEPT_VARIANCE * variance[-1])) + 1, MAX_MODE_COUNT)
    modes = vectors[:count] * spread[:count, None] / max(len(maps) - 1, 1) ** 0.5
    radius_mm = float(np.median([gland.radius_mm for gland in glands]))
    return LevelSetShape(mean, modes.reshape(count, *mean.shape), radius_mm, MAP_REACH)
