"""Fitting the level-set shape and its affine pose to a classification.

The agreement between two labellings is, but for a constant, the number of foreground votes inside the shape
less the number of background votes inside it. That sum is taken over the shape's own lattice, with a
smoothed step at the zero level, so that it has a gradient in every parameter.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize, special

from prostate_ssm.levelset.shape import MODE_LIMIT_SD, LevelSetShape

STEP_WIDTH = 0.03
# How far a gland's pose strays from the start: the matrix's entries, and the shift in radii.
POSE_SD = 0.08
# Settles what the votes leave open, such as the part of a gland beyond the last slice.
REGULARIZATION = 0.003
MAX_ITERATIONS = 30


@dataclass(frozen=True)
class ShapeParameters:
    """The weights of the modes, and the affine map (3, 4) from the shape's lattice into a region."""

    weights: np.ndarray
    pose: np.ndarray

    @classmethod
    def create_initial(cls, shape: LevelSetShape) -> "ShapeParameters":
        return cls(np.zeros(len(shape.modes)), np.eye(3, 4))

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        return points @ self.pose[:, :3].T + self.pose[:, 3]

    def contains(self, shape: LevelSetShape, points: np.ndarray) -> np.ndarray:
        aligned = (points - self.pose[:, 3]) @ np.linalg.inv(self.pose[:, :3]).T
        indices = (aligned.T[::-1] + shape.reach) / shape.step
        return ndimage.map_coordinates(shape.instance(self.weights), indices, order=1, cval=1) < 0


class Agreement:
    """The cost of a placement, given votes (1 foreground, -1 background, 0 unseen) on a cubic lattice."""

    def __init__(self, shape: LevelSetShape, votes: np.ndarray, reach: float) -> None:
        reachable = shape.mean < MODE_LIMIT_SD * np.linalg.norm(shape.modes, axis=0) + 4 * STEP_WIDTH
        self.mean, self.modes = shape.mean[reachable], shape.modes[:, reachable]
        self.nodes = np.insert(shape.nodes[reachable], 3, 1, axis=1).T.astype(np.float32)
        self.votes = ndimage.gaussian_filter(votes.astype(np.float32), 0.6)
        self.reach, self.step = reach, shape.step

    @staticmethod
    def pack(shape_parameters: ShapeParameters) -> np.ndarray:
        return np.concatenate(
            [(shape_parameters.pose - np.eye(3, 4)).ravel() / POSE_SD, shape_parameters.weights]
        )

    @staticmethod
    def unpack(parameters: np.ndarray) -> ShapeParameters:
        return ShapeParameters(parameters[12:], np.eye(3, 4) + POSE_SD * parameters[:12].reshape(3, 4))

    def compute_cost(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the regularization minus the agreement for `parameters`, in unit-gland volumes, and its
        gradient.
        """
        shape_parameters = self.unpack(parameters)
        matrix = shape_parameters.pose[:, :3]
        inside = special.expit(
            -(self.mean + shape_parameters.weights.astype(np.float32) @ self.modes) / STEP_WIDTH
        )
        per_unit = (len(self.votes) - 1) / (2 * self.reach)
        indices = (shape_parameters.pose.astype(np.float32) @ self.nodes + self.reach) * per_unit
        votes, slopes = _interpolate(self.votes, indices)
        cell = np.linalg.det(matrix) * self.step**3 / (4 / 3 * np.pi)
        agreement = cell * float(inside @ votes)
        by_pose = cell * per_unit * ((slopes * inside) @ self.nodes.T)
        by_pose[:, :3] += agreement * np.linalg.inv(matrix).T
        by_weight = -cell / STEP_WIDTH * (self.modes @ (inside * (1 - inside) * votes))
        gradient = np.concatenate([POSE_SD * by_pose.ravel(), by_weight])
        return (
            REGULARIZATION * parameters @ parameters - agreement,
            2 * REGULARIZATION * parameters - gradient,
        )


def fit_shape(
    shape: LevelSetShape, votes: np.ndarray, reach: float, start: ShapeParameters
) -> ShapeParameters:
    """Return the mode weights and pose that jointly agree best with `votes` on a cube of half-width
    `reach`.
    """
    agreement = Agreement(shape, votes, reach)
    best = optimize.minimize(
        agreement.compute_cost,
        agreement.pack(start),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-MODE_LIMIT_SD, MODE_LIMIT_SD),
        options={"maxiter": MAX_ITERATIONS, "ftol": 1e-5},
    )
    return agreement.unpack(best.x)


def _interpolate(cube: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the trilinear values of `cube` at `indices` (3, n), and the exact gradients that line searches
    need.
    """
    size = len(cube)
    clipped = np.clip(indices, 0, size - 1.001)
    low = np.floor(clipped)
    x, y, z = clipped - low
    first = (np.array([1, size, size**2], np.float32) @ low).astype(int)
    offsets = np.ravel_multi_index(tuple(np.indices((2, 2, 2))), cube.shape)
    corners = cube.take(offsets[..., None] + first)

    def interpolate_pair(pair: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return pair[0] + fraction * (pair[1] - pair[0])

    square = interpolate_pair(corners, z)
    line = interpolate_pair(square, y)
    slopes = [
        line[1] - line[0],
        interpolate_pair(square[1] - square[0], x),
        interpolate_pair(interpolate_pair(corners[1] - corners[0], y), x),
    ]
    return interpolate_pair(line, x), slopes * (clipped == indices)
