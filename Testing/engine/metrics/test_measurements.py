import numpy as np
import pytest
from pytest import approx

import prostate_ssm as pssm
from prostate_ssm.core.provenance import Provenance
from support.solids import create_ellipsoid, create_rotation, rasterize_surface

RADII = (25, 20, 20)


def get_lengths(gland):
    return [gland.diameters[name].length_mm for name in ("transverse", "ap", "longitudinal")]


def test_four_by_four_by_five_centimetres_is_41_6_ml():
    gland = pssm.measure(create_ellipsoid(RADII, (5, -7, 30)), psa=6.3)
    assert gland.ellipsoid_volume_ml == approx(41.6, abs=0.05)
    assert gland.volume_ml == approx(4 / 3 * np.pi * 10, rel=0.003)
    assert gland.psa_density == approx(6.3 / gland.volume_ml)
    assert ("PSA density (segmented volume)", "0.151 ng/mL/mL") in gland.table()
    ends = [[*gland.diameters[name].start, *gland.diameters[name].end] for name in gland.diameters]
    expected = [[5, -27, 30, 5, 13, 30], [5, -7, 10, 5, -7, 50], [-20, -7, 30, 30, -7, 30]]
    assert np.array(ends) == approx(np.array(expected), abs=0.05)


def test_a_stray_island_stretches_no_diameter():
    mask = rasterize_surface(create_ellipsoid((25, 18, 21)), margin_mm=12)
    mask[1, mask.GetHeight() // 2, mask.GetDepth() // 2] = 1
    assert get_lengths(pssm.measure(mask)) == approx([50, 36, 42], abs=0.6)


def test_on_trus_the_landmarks_give_the_planes():
    turn = create_rotation((0.6, 0, 0.8), 50)
    marks = pssm.Landmarks(*np.array([(0, 0, -21), (0, 0, 21), (0, 18, 0)]) @ turn.T)
    result = pssm.Contour(create_ellipsoid((25, 18, 21), turn=turn), Provenance("any"), landmarks=marks)
    assert get_lengths(pssm.measure(result, modality="trus")) == approx([50, 36, 42], abs=0.05)
    assert get_lengths(pssm.measure(result, modality="mri")) == get_lengths(pssm.measure(result.surface))
    without = pssm.measure(result.surface, modality="trus")
    assert (without.diameters, without.ellipsoid_volume_ml) == ({}, None)
    assert "need the three landmarks" in without.table()[1][1]


def test_psa_density_is_withheld_when_the_gland_is_cut_off():
    mask = rasterize_surface(create_ellipsoid(RADII), 1.0)
    short = mask[:, :, :38]
    flagged = pssm.Contour(create_ellipsoid(RADII), Provenance("any"), (pssm.Flag.CUT_OFF,))
    for gland in (
        pssm.measure(short, 5),
        pssm.measure(flagged, 5),
        pssm.measure(create_ellipsoid(RADII), 5, image=short),
    ):
        assert gland.psa_density is None
        assert gland.table()[-1][1] == "withheld: the gland is cut off"


def test_a_mask_cropped_tight_around_the_gland_is_not_cut_off():
    tight = rasterize_surface(create_ellipsoid(RADII, (1.5, 1.5, 1.5)), 3.0, margin_mm=0)[1:-1, 1:-1, 1:-1]
    assert pssm.measure(tight, 5).psa_density == approx(5 / 41.9, rel=0.03)


@pytest.mark.parametrize("psa", [-1, np.nan, np.inf])
def test_an_impossible_psa_is_refused(psa):
    with pytest.raises(pssm.InputError, match="PSA"):
        pssm.measure(create_ellipsoid(RADII), psa)
