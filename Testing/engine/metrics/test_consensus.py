import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

import prostate_ssm as pssm
from prostate_ssm.core.provenance import Provenance
from prostate_ssm.geometry.grid import create_grid_around
from prostate_ssm.geometry.isosurface import rasterize, to_mesh
from prostate_ssm.geometry.mesh import Mesh
from prostate_ssm.geometry.topology import is_closed
from support.solids import create_ellipsoid, create_sphere_points, rasterize_surface

RADII = np.array([24, 19, 21])
CAREFUL = [create_ellipsoid(RADII, centre) for centre in ((1, 0, 0), (-0.5, 0.9, 0), (-0.5, -0.9, 0))]


def with_a_bulge():
    mesh = to_mesh(create_ellipsoid(RADII))
    height = 15 * np.exp(-np.sum((mesh.vertices - (0, 0, 21)) ** 2, axis=1) / 10**2)
    return Mesh(mesh.vertices + height[:, None] * mesh.vertex_normals, mesh.faces).to_polydata()


@pytest.mark.parametrize("radii", [(20, 22), (16, 24)])
def test_two_contours_meet_half_way(radii):
    merged = pssm.consensus([create_ellipsoid(radius) for radius in radii])
    assert np.linalg.norm(to_mesh(merged.result.surface).vertices, axis=1) == approx(np.mean(radii), abs=0.05)
    assert merged.weights == approx((0.5, 0.5))
    assert merged.distances_mm == approx([np.ptp(radii) / 2] * 2, abs=0.05)


@pytest.mark.parametrize(
    "wild",
    [
        create_ellipsoid(RADII, (12, 9, 0)),
        create_ellipsoid(RADII * 1.6),
        create_ellipsoid(RADII * 0.3),
        with_a_bulge(),
    ],
)
def test_one_wild_contour_among_four_barely_moves_it(wild):
    merged = pssm.consensus([*CAREFUL, wild])
    moved = pssm.compare(merged.result, pssm.consensus(CAREFUL).result)
    assert moved.asd_mm < 0.05
    assert moved.hausdorff_mm < 0.25
    assert merged.weights[3] < min(merged.weights[:3]) / 3
    assert sum(merged.weights) == approx(1)


def test_it_agrees_with_voxel_staple_and_yields_less_to_a_wild_contour():
    contours = [*CAREFUL, create_ellipsoid(RADII, (12, 9, 0))]
    grid = create_grid_around(np.array([RADII, -RADII]), 0.7, margin_mm=15)
    staple = sitk.STAPLE([rasterize(to_mesh(contour), grid) for contour in contours]) > 0.5
    merged, truth = (
        pssm.consensus(contours).result.mask(grid),
        rasterize(to_mesh(create_ellipsoid(RADII)), grid),
    )
    assert pssm.compare(merged, staple).dice > 0.975
    assert pssm.compare(merged, truth).dice > pssm.compare(staple, truth).dice


def test_the_order_of_the_contours_does_not_matter():
    contours = [
        create_ellipsoid(RADII),
        create_ellipsoid(RADII + 1, (1, 0, 0)),
        create_ellipsoid(RADII, (0, 0, 3)),
    ]
    forwards, backwards = pssm.consensus(contours), pssm.consensus(contours[::-1])
    assert forwards.weights == approx(backwards.weights[::-1])
    assert to_mesh(forwards.result.surface).vertices == approx(to_mesh(backwards.result.surface).vertices)


def test_a_shape_that_no_centre_can_see_is_kept():
    z, y, x = np.ogrid[-14:15, -32:33, -32:33]
    masks = [
        sitk.GetImageFromArray((np.hypot(np.hypot(x, y) - 20, z) < radius).astype(np.uint8))
        for radius in (7.5, 8, 8.5)
    ]
    merged = pssm.consensus(masks).result
    assert pssm.compare(merged.mask(masks[1]), masks[1]).dice > 0.97
    assert is_closed(to_mesh(merged.surface))


def test_masks_surfaces_and_points_merge_and_flags_carry_over():
    flagged = pssm.Contour(create_ellipsoid(20), Provenance("any"), (pssm.Flag.CUT_OFF,))
    merged = pssm.consensus(
        [rasterize_surface(create_ellipsoid(20)), flagged, create_sphere_points(20)]
    ).result
    assert merged.volume_ml == approx(33.5, rel=0.01)
    assert merged.flags == (pssm.Flag.CUT_OFF,)


def test_a_contour_elsewhere_is_named_and_left_out():
    merged = pssm.consensus([*CAREFUL, create_ellipsoid(RADII, (200, 0, 0))], names=list("ABCD"))
    assert merged.weights[3] == 0
    assert "contour D overlaps no other" in merged.notes[0]
    with pytest.raises(pssm.NoOverlapError, match="RAS"):
        pssm.consensus([create_ellipsoid(20, (30, 30, 0)), create_ellipsoid(20, (-30, -30, 0))])


def test_one_contour_is_no_consensus():
    with pytest.raises(pssm.InputError, match="at least two"):
        pssm.consensus(CAREFUL[:1])
