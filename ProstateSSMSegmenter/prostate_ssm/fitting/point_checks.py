"""Validation of clicked points, and detection of outliers among them."""

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from prostate_ssm.errors import PointError
from prostate_ssm.geometry.grid import to_index
from prostate_ssm.geometry.landmarks import LANDMARK_NAMES, Landmarks, PointSet
from prostate_ssm.shape.radial import Observations, RadialSurface, ShapeDistribution

LANDMARK_SPAN_MM = (10.0, 140.0)
"""Apex to base: a 313 mL gland measures under 100."""
MAX_POSTERIOR_DEPTH_MM = 65.0
MAX_BEYOND_GLAND_MM = 35.0
MAX_BEYOND_IMAGE_MM = 15.0


def check_landmarks(landmarks: Landmarks) -> None:
    """Raise `PointError` if the landmarks are too close together or too far apart for a prostate."""
    frame = landmarks.compute_frame()
    span = float(np.linalg.norm(landmarks.base - landmarks.apex))
    if span < LANDMARK_SPAN_MM[0]:
        raise PointError(f"The apex and base landmarks are only {span:.0f} mm apart: too close for a gland.")
    _, depth, height = frame.to_local(landmarks.posterior)
    if span > LANDMARK_SPAN_MM[1]:
        raise _create_distance_error(
            f"The {'apex' if height > 0 else 'base'} landmark", span, "the other end"
        )
    if depth > MAX_POSTERIOR_DEPTH_MM or abs(height) > span / 2 + 15:
        raise _create_distance_error(
            "The posterior landmark", np.hypot(depth, height), "the middle of apex and base"
        )


def check_apex_below_base(landmarks: Landmarks) -> None:
    """Raise `PointError` if the apex is superior to the base. Only MRI headers give that direction
    reliably.
    """
    if landmarks.base[2] < landmarks.apex[2]:
        raise PointError(
            "The apex landmark lies above the base: they look swapped. The base is at the bladder."
        )


def check_near_image(landmarks: Landmarks, points: PointSet, image: sitk.Image) -> None:
    """Raise `PointError` for a landmark or point that lies far outside `image`."""
    indices = to_index(image, np.vstack([landmarks.positions, points.positions]))
    beyond = np.linalg.norm(
        (indices - indices.clip(0, np.array(image.GetSize()) - 1)) * image.GetSpacing(), axis=1
    )
    names = [
        *(f"The {name} landmark" for name in LANDMARK_NAMES),
        *(f"Point {name}" for name in points.labels),
    ]
    if beyond.max() > MAX_BEYOND_IMAGE_MM:
        raise PointError(
            f"{names[beyond.argmax()]} lies {beyond.max():.0f} mm outside the image: "
            "was it placed on another scan, or saved as RAS and read as LPS?"
        )


def is_mostly_blank(points: np.ndarray, image: sitk.Image) -> bool:
    """Return whether most of `points` lie outside `image` or in its padding, as outside an ultrasound's
    fan.
    """
    indices = np.rint(to_index(image, points)).astype(int)
    within = indices[((indices >= 0) & (indices < image.GetSize())).all(axis=1)]
    values = sitk.GetArrayViewFromImage(image)[tuple(within.T[::-1])]
    padding = np.unique(values, return_counts=True)[1].max(initial=0)
    return bool(len(values) - padding < len(points) / 2)


def check_near_gland(points: PointSet, from_landmarks: RadialSurface) -> None:
    """Raise `PointError` for a point far outside the surface that the landmarks alone give."""
    beyond = Observations.from_points(from_landmarks.frame, points.positions, 0.0).compute_radial_offsets_mm(
        from_landmarks
    )
    if beyond.max(initial=0) > max(MAX_BEYOND_GLAND_MM, from_landmarks.radius_mm):
        raise _create_distance_error(
            f"Point {points.labels[int(beyond.argmax())]}", beyond.max(), "the gland that the landmarks mark"
        )


def _create_distance_error(description: str, distance_mm: float, reference: str) -> PointError:
    return PointError(
        f"{description} is {distance_mm:.0f} mm from {reference}, too far for a prostate: move or delete it."
    )


MANUAL_SET_SIZE = 60
"""From this many points on, neighbours are close enough to contradict one another."""
CONTRADICTION_MM = 5.0
CONTRADICTION_SD = 3.0
ROUGHNESS_MM = 1.0
SUPPORT_MM = 6.0


def find_outliers(distribution: ShapeDistribution, points: np.ndarray, trusted: int) -> np.ndarray:
    """Return a mask of the isolated `points` that lie far from the surface fitted to the others.

    The first `trusted` points are never outliers. Nor are those of a median lobe, since they have neighbours.
    """
    is_outlier = np.zeros(len(points), bool)
    if len(points) < MANUAL_SET_SIZE:
        return is_outlier
    is_isolated = KDTree(points).query(points, k=3)[0][:, 2] > SUPPORT_MM
    is_isolated[:trusted] = False
    while (is_isolated & ~is_outlier).any():
        kept = np.flatnonzero(~is_outlier)
        observations = Observations.from_points(distribution.mean.frame, points[kept], ROUGHNESS_MM)
        errors, sd = distribution.compute_leave_one_out_errors(observations)
        off_mm = np.exp(observations.log_radii) * np.abs(1 - np.exp(-errors))
        score = np.abs(errors) / sd * (is_isolated[kept] & (off_mm > CONTRADICTION_MM))
        suspects = np.flatnonzero(score > CONTRADICTION_SD)
        if not len(suspects):
            break
        # A slip makes its good neighbours look wrong, so only the worst of each neighbourhood goes at once.
        rays = points[kept[suspects]] - distribution.mean.frame.origin
        rays /= np.linalg.norm(rays, axis=1, keepdims=True) + 1e-9
        worst_nearby = np.where(rays @ rays.T > 0.85, score[suspects], 0).max(axis=1)
        is_outlier[kept[suspects[score[suspects] >= worst_nearby]]] = True
    if is_outlier.any():
        # Where the surface runs steeply to its ray, a point can be far along the ray and yet close to it.
        inlier_surface = distribution.compute_posterior_mean(
            Observations.from_points(distribution.mean.frame, points[~is_outlier], ROUGHNESS_MM)
        )
        is_outlier[is_outlier] = (
            KDTree(inlier_surface.to_mesh().vertices).query(points[is_outlier])[0] > CONTRADICTION_MM
        )
    return is_outlier
