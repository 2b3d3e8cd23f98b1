"""Applying a user's registration to transfer a contour to another scan."""

from functools import partial

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.contour import Contour
from prostate_ssm.core.review import Review
from prostate_ssm.core.subject import Subject
from prostate_ssm.core.transforms import transform_contour
from prostate_ssm.errors import InputError, OptionRequiredError
from prostate_ssm.io.native_path import use_native_path
from prostate_ssm.io.paths import AnyPath, require_file
from prostate_ssm.io.read_errors import translate_read_errors

_PROBE_DISTANCE_MM, _MAX_ITERATIONS = 30.0, 20


def apply_registration(contour: Contour, path: AnyPath, scan: sitk.Image | None) -> Contour:
    """Return `contour` transformed onto `scan`.

    As in ITK, the file `path` maps the scan's points to the contour's.
    """
    if scan is None:
        raise OptionRequiredError("A transform needs the scan that it leads to.", "Give it with", "image")
    subject = Subject.from_image(scan)
    contour.subject.require_same(subject, "The contour and the scan", is_registered=True)
    if contour.subject.scan.contradicts(subject.scan) and not (contour.subject and subject):
        contour = contour.with_metadata(review=Review())  # No header shows that this is the same patient.
    path = require_file(path)
    with translate_read_errors(path, "a transform"), use_native_path(path) as native_path:
        placed = transform_contour(contour, partial(_invert_points, sitk.ReadTransform(native_path)))
    return placed.with_claims_for_volume(contour.volume_ml).with_metadata(subject=subject)


def _invert_points(transform: sitk.Transform, points: np.ndarray) -> np.ndarray:
    """Return the preimages of `points` under `transform`, found iteratively since ITK cannot invert a
    warp.
    """

    def transform_points(positions: np.ndarray) -> np.ndarray:
        return np.array([transform.TransformPoint(place) for place in positions.tolist()])

    steps = transform_points(points.mean(axis=0) + np.vstack([np.zeros(3), _PROBE_DISTANCE_MM * np.eye(3)]))
    back, found = _PROBE_DISTANCE_MM * np.linalg.inv(steps[1:] - steps[0]), points
    for _ in range(_MAX_ITERATIONS):
        if np.abs(residuals := points - transform_points(found)).max() < 1e-5:
            break
        found = found + residuals @ back
    if np.abs(residuals).max() > 0.1:
        raise InputError("The transform folds the space around the contour, so it cannot carry it.")
    return found
