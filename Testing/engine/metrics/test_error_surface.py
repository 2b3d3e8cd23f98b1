import numpy as np
import pytest
from pytest import approx

import prostate_ssm as pssm
from prostate_ssm.geometry.mesh import Mesh
from support import glands
from support.solids import create_ellipsoid, create_sphere_points


def test_each_vertex_holds_its_distance_to_the_reference():
    contour, reference = create_ellipsoid(19, (0, 0, 3)), create_ellipsoid(20)
    signed, absolute = (pssm.error_surface(contour, reference, signed) for signed in (True, False))
    expected = np.linalg.norm(Mesh.from_polydata(signed.surface).vertices, axis=1) - 20
    assert signed.errors_mm == approx(expected, abs=0.03)
    assert absolute.errors_mm == approx(np.abs(expected), abs=0.03)
    assert (signed.worst_mm, absolute.worst_mm) == approx((-4, 4), abs=0.03)
    assert signed.worst_point == approx([0, 0, -16], abs=0.01)
    assert signed.surface.GetPointData().GetScalars().GetName() == "error_mm"
    assert contour.GetPointData().GetNumberOfArrays() == 0


def test_the_scale_is_fixed_and_runs_from_cool_to_hot():
    for radius in (20.1, 30):
        errors = pssm.error_surface(create_ellipsoid(radius), create_ellipsoid(20))
        assert errors.range_mm == (0, 5)
    assert (errors.colours[0].argmax(), errors.colours[-1].argmax()) == (2, 0)
    assert pssm.error_surface(create_ellipsoid(21), create_ellipsoid(20), True, limit_mm=3).range_mm == (
        -3,
        3,
    )
    with pytest.raises(pssm.InputError, match="scale"):
        pssm.error_surface(create_ellipsoid(21), create_ellipsoid(20), limit_mm=0)


def test_against_points_the_surface_takes_their_errors():
    points = create_sphere_points(21)
    points.positions[1] = (0, 0, 24)
    errors = pssm.error_surface(create_ellipsoid(20), points, signed=True)
    assert np.median(errors.errors_mm) == approx(-1, abs=0.03)
    assert (errors.worst_mm, errors.errors_mm.min()) == approx((-4, -4), abs=0.03)
    assert errors.worst_point == approx([0, 0, 20], abs=0.1)
    assert pssm.error_surface(points, create_ellipsoid(20), signed=True).worst_mm == approx(4, abs=0.03)


def test_patches_of_one_colour_stay_close_to_the_exact_errors():
    contour, reference = (
        glands.create_ellipsoid((20, 18, 16)).to_polydata(),
        glands.create_ellipsoid((24, 18, 16)).to_polydata(),
    )
    exact, quick = (pssm.error_surface(contour, reference, True, patch_mm=size).errors_mm for size in (0, 3))
    assert len(np.unique(quick)) < len(exact) / 3
    assert 0 < np.abs(quick - exact).mean() < 0.3
    found = pssm.compare(contour, reference)
    assert np.abs(found.worst_point) == pytest.approx([24, 0, 0], abs=1)
