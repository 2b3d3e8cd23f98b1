from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from prostate_ssm.geometry.grid import create_grid_around, to_world
from prostate_ssm.geometry.isosurface import rasterize, to_mesh
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.metrics.compare import compare
from prostate_ssm.segmenting.image_evidence import get_landmark_prior
from prostate_ssm.shape.probe import Probe
from prostate_ssm.simulation.operator import SimulatedOperator
from support.glands import (
    SEMI_AXES,
    assert_is_valid_surface,
    create_ellipsoid,
    create_ellipsoid_landmarks,
    sample_points,
)

MARKS = create_ellipsoid_landmarks()


def compute_dice(result, gland):
    return compare(result, gland.to_polydata()).dice


def create_speckled_scan(gland, inside=1.0, outside=1.0, seed=0):
    mask = rasterize(gland, create_grid_around(create_ellipsoid(SEMI_AXES * 1.3).vertices, 0.8, 15))
    echo = np.where(sitk.GetArrayFromImage(mask), inside, outside)
    image = sitk.GetImageFromArray(np.random.default_rng(seed).rayleigh(echo))
    image.CopyInformation(mask)
    return image


def measure_indentation_mm(mesh):
    """How far the midline of the back lies in front of the gland's rearmost point, at half height."""
    x, y, _ = mesh.vertices[np.abs(mesh.vertices[:, 2]) < 3].T
    return y.max() - y[np.abs(x) < 2].max()


def test_a_probe_dents_the_back_and_keeps_the_volume():
    gland = create_ellipsoid(np.array([26.0, 16, 21]))
    light, firm = (Mesh(Probe(gap_mm=gap).deform_points(gland.vertices), gland.faces) for gap in (10, 4))
    assert measure_indentation_mm(firm) > measure_indentation_mm(light) + 1
    assert firm.volume_ml == pytest.approx(gland.volume_ml, rel=0.01)


def test_on_trus_the_gland_is_expected_to_be_dented_even_with_no_image():
    dented, plain = (pssm.fit_points(MARKS, modality=modality) for modality in ("trus", "mri"))
    assert measure_indentation_mm(to_mesh(dented.surface)) > 2 * measure_indentation_mm(
        to_mesh(plain.surface)
    )
    assert_is_valid_surface(dented)


def test_a_model_trained_on_trus_is_not_dented_twice():
    model = pssm.bundled_model()
    trained = replace(model, info=replace(model.info, modality=pssm.Modality.TRUS))
    assert get_landmark_prior(trained, pssm.Modality.TRUS) is model.landmark_prior
    assert get_landmark_prior(model, pssm.Modality.TRUS) is not model.landmark_prior


@pytest.mark.parametrize("outside", [2.0, 0.5])
def test_the_image_helps_whichever_side_is_brighter(outside):
    gland = create_ellipsoid(SEMI_AXES * [0.9, 1, 1])
    guided = pssm.fit_points(MARKS, image=create_speckled_scan(gland, outside=outside), modality="trus")
    assert compute_dice(guided, gland) > compute_dice(pssm.fit_points(MARKS, modality="trus"), gland) + 0.03


def test_the_gland_keeps_within_the_fan():
    image = create_speckled_scan(create_ellipsoid())
    voxels = sitk.GetArrayFromImage(image)
    x, y, _ = to_world(image, np.indices(voxels.shape).reshape(3, -1).T[:, ::-1]).T
    beyond = (np.abs(x) > 0.7 * (38 - y)).reshape(voxels.shape)
    fan = sitk.GetImageFromArray(np.where(beyond, 0, voxels + 0.01))
    fan.CopyInformation(image)
    within, free = (pssm.fit_points(MARKS, image=scan, modality="trus").mask(image) for scan in (fan, image))
    assert sitk.GetArrayFromImage(within)[beyond].sum() < 0.6 * sitk.GetArrayFromImage(free)[beyond].sum()


@pytest.mark.parametrize("outside", [1.0, 2.0, 0.5])
def test_noise_or_the_edge_of_something_else_does_little_harm(outside):
    gland = create_ellipsoid()
    other = Mesh(gland.vertices + np.array([14, -9, 6]), gland.faces)
    points = sample_points(gland, 7)
    misled = pssm.fit_points(
        MARKS, points, image=create_speckled_scan(other, outside=outside), modality="trus"
    )
    assert (
        compute_dice(misled, gland)
        > compute_dice(pssm.fit_points(MARKS, points, modality="trus"), gland) - 0.03
    )


def test_the_order_of_the_clicks_does_not_matter():
    fitter = pssm.PointFitter(create_speckled_scan(create_ellipsoid(), outside=2.0), "trus")
    points = sample_points(create_ellipsoid(), 6)
    forwards, backwards = (
        to_mesh(fitter.fit(MARKS, ordering).surface) for ordering in (points, points[::-1])
    )
    assert np.array_equal(forwards.vertices, backwards.vertices)


def test_the_evenly_spread_operator_clicks_far_from_the_clicks_so_far():
    operator = SimulatedOperator(create_ellipsoid(), np.random.default_rng(0))
    clicks = np.array([operator.click_largest_gap(np.array([[24.0, 0, 0]])) for _ in range(200)])
    assert clicks.mean(axis=0) == pytest.approx([-24, 0, 0], abs=0.3)
    assert clicks.std(axis=0) == pytest.approx(1, abs=0.15)
