"""Out-of-fold scoring of partly trained networks, from which the quality estimate is calibrated."""

import numpy as np

from prostate_ssm.appearance.network import Network
from prostate_ssm.boundary.edge import EDGE_SETTINGS, BoundaryPredictor
from prostate_ssm.boundary.fusion import FusedLogits
from prostate_ssm.boundary.slices import SLICE_SETTINGS
from prostate_ssm.fitting.calibration import OutOfFoldScore
from prostate_ssm.fitting.image_fit import fit_to_image
from prostate_ssm.geometry.frame import Frame
from prostate_ssm.learning.examples import Example
from prostate_ssm.learning.locator import CENTRE_ERROR_MM, RADIUS_ERROR
from prostate_ssm.shape.prior import ShapePrior
from prostate_ssm.shape.radial import RadialSurface


def score_out_of_fold(
    example: Example, prior: ShapePrior, edge: Network, slices: Network, rng: np.random.Generator
) -> OutOfFoldScore:
    """Segment the held-out `example` with the `edge` and `slices` networks, and score it against its
    labels.
    """
    feature_maps = example.feature_maps
    # The locator learns from every scan, so a start is misplaced about as it would misplace a new one.
    frame = Frame(example.centroid + rng.normal(0, CENTRE_ERROR_MM), np.eye(3))
    size = np.log(example.radius_mm / RadialSurface(frame, prior.mean).radius_mm) + rng.normal(
        0, RADIUS_ERROR
    )
    distribution = fit_to_image(
        RadialSurface(frame, prior.mean + size),
        prior,
        BoundaryPredictor((edge,), EDGE_SETTINGS, feature_maps),
    )
    outline = FusedLogits.from_networks(distribution, [slices], SLICE_SETTINGS, feature_maps)
    predicted = outline.log_odds > 0
    # Volumes are counted in voxels of the labels, as the nodes may not hold the whole reference.
    voxel_ratio = outline.nodes.spacing.prod() / example.labels.spacing.prod()
    intersection = np.count_nonzero(example.labels.sample(outline.nodes.positions[predicted])) * voxel_ratio
    volume, true_volume = (
        max(np.count_nonzero(predicted), 1) * voxel_ratio,
        np.count_nonzero(example.labels.voxels),
    )
    return OutOfFoldScore(
        outline.uncertainty_features, 2 * intersection / (volume + true_volume), true_volume / volume
    )
