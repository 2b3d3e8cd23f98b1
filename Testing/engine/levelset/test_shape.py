import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prostate_ssm.errors import InputError
from prostate_ssm.levelset.fit import Agreement, ShapeParameters, fit_shape
from prostate_ssm.levelset.shape import create_node_cube
from prostate_ssm.levelset.shape_training import MAP_REACH, MAP_SIZE, MAP_STEP, Gland, learn_shape

REACH = 1.7
NODES = create_node_cube(35, REACH)


def create_blob(radii=(20, 20, 20), taper=0.0, bend=0.0):
    x, y, z = np.moveaxis(create_node_cube(71, 35) / radii, -1, 0)
    inside = (x / np.maximum(1 + taper * z, 0.1)) ** 2 + (y + bend * x**2) ** 2 + z**2 < 1
    return sitk.GetImageFromArray(inside.astype(np.uint8))


@pytest.fixture(scope="module")
def shape():
    masks = [create_blob(taper=taper, bend=bend) for taper in (-0.3, 0, 0.3) for bend in (-0.3, 0.3)]
    return learn_shape([Gland.from_mask(mask) for mask in masks])


def test_a_balls_map_is_its_signed_distance_in_radii():
    exact = np.linalg.norm(create_node_cube(MAP_SIZE, MAP_REACH), axis=-1) - 1
    error = Gland.from_mask(create_blob()).compute_distance_map(np.eye(3)) - exact
    assert np.abs(error).max() < MAP_STEP
    assert abs(error[np.abs(exact) < 0.15].mean()) < 0.015


def test_alignment_removes_size_stretch_and_shear():
    sheared = create_blob((28, 14, 18))
    sheared.SetDirection(Rotation.from_euler("z", 20, degrees=True).as_matrix().ravel())
    turned = sitk.Resample(sheared, size=[100] * 3, outputOrigin=[-30, -5, -10])
    ball, aligned = (
        Gland.from_mask(mask).compute_distance_map(np.eye(3)) for mask in (create_blob(), turned)
    )
    assert np.abs(aligned - ball).mean() < 0.02


def test_axis_order_and_stray_voxels_do_not_change_a_training_shape():
    mask = create_blob((24, 18, 20), taper=0.3)
    untidy = sitk.Image(mask)
    untidy[0, 0, 0] = 1
    first, second = (Gland.from_mask(variant) for variant in (mask, sitk.DICOMOrient(untidy, "IRA")))
    assert second.stretch == pytest.approx(first.stretch)
    assert (
        np.abs(first.compute_distance_map(np.eye(3)) - second.compute_distance_map(np.eye(3))).mean() < 1e-3
    )


def test_modes_are_orthogonal_and_ordered(shape):
    flat = shape.modes.reshape(len(shape.modes), -1)
    products = flat @ flat.T
    assert np.allclose(products, np.diag(np.sort(np.diag(products))[::-1]), atol=1e-3)


def test_weights_are_held_within_three_deviations(shape):
    expected = shape.mean + 3 * shape.modes[0] - 3 * shape.modes[1]
    assert np.allclose(shape.instance([7, -9]), expected, atol=1e-5)


@pytest.mark.parametrize("weights", [[np.nan], np.zeros(99), np.zeros((1, 1))])
def test_impossible_weights_are_refused(shape, weights):
    with pytest.raises(InputError, match="mode weights"):
        shape.instance(weights)


@given(seed=st.integers(0, 999))
def test_the_gradient_is_the_slope_of_the_cost(shape, seed):
    rng = np.random.default_rng(seed)
    agreement = Agreement(shape, np.where(np.linalg.norm(NODES - 0.2, axis=-1) < 1, 1, -1), REACH)
    at, direction = rng.uniform(-1, 1, (2, 12 + len(shape.modes)))
    ahead, behind = (agreement.compute_cost(at + step * direction)[0] for step in (0.01, -0.01))
    assert agreement.compute_cost(at)[1] @ direction == pytest.approx((ahead - behind) / 0.02, abs=2e-3)


def test_the_fit_recovers_shape_and_pose_from_votes_of_which_a_tenth_are_wrong(shape):
    weights = np.zeros(len(shape.modes))
    weights[0] = 1.5
    truth = ShapeParameters(weights, np.array([[1.15, 0.05, 0, 0.15], [0, 0.9, 0.1, -0.1], [0, 0, 1, 0.1]]))
    points = NODES.reshape(-1, 3)
    inside = truth.contains(shape, points)
    votes = np.where(inside ^ (np.random.default_rng(0).random(len(points)) < 0.1), 1, -1)
    fitted = fit_shape(shape, votes.reshape(NODES.shape[:3]), REACH, ShapeParameters.create_initial(shape))
    assert (fitted.contains(shape, points) ^ inside).sum() < 0.1 * inside.sum()
    assert fitted.weights[0] > 1
    found, expected = (
        parameters.transform_points(shape.extract_surface(parameters.weights).centroid)
        for parameters in (fitted, truth)
    )
    assert found == pytest.approx(expected, abs=0.03)
