"""Masks and names that would give a wrong volume if they were taken at their word."""

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_ssm as pssm
from support.errors import expect_option_required
from support.samples import GLAND_ML, create_ellipsoid, create_image_like, create_scan, write_segmentation

GRID = create_scan(spacing=(0.35, 0.35, 4.0), size=(200, 200, 18))
GLAND = create_ellipsoid(GRID)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 1, 4)])
def test_an_oblique_mask_that_lost_some_of_its_spacing_is_refused(tmp_path, spacing):
    mask = create_image_like(GRID, create_ellipsoid(GRID, radii=(24, 22, 24)).astype(np.uint8))
    mask.SetSpacing(spacing)
    sitk.WriteImage(mask, tmp_path / "a.nrrd")
    with pytest.raises(pssm.InputError, match="lost its spacing"):
        pssm.read_contour(tmp_path / "a.nrrd")


def test_its_scan_shows_a_lost_spacing_that_its_shape_does_not(tmp_path):
    grid = create_scan(spacing=(0.8, 0.8, 0.8), size=(70, 70, 70))
    mask = create_image_like(grid, create_ellipsoid(grid).astype(np.uint8))
    mask.SetSpacing((1, 1, 1))
    sitk.WriteImage(mask, tmp_path / "a.nrrd")
    with pytest.raises(pssm.InputError, match="lost its spacing"):
        pssm.read_contour(tmp_path / "a.nrrd", grid=grid)


@pytest.mark.parametrize("values", [(-1024, 0), (-1024, 1), (-1, 1)])
def test_a_negative_background_is_no_label(tmp_path, values):
    sitk.WriteImage(
        create_image_like(GRID, np.array(values, np.int16)[GLAND.astype(int)]), tmp_path / "a.nrrd"
    )
    assert pssm.read_contour(tmp_path / "a.nrrd").volume_ml == pytest.approx(GLAND_ML, rel=0.02)


@pytest.mark.parametrize(
    "name",
    [
        "CTVp",
        "GTVn",
        "SemVes",
        "FemHead_L",
        "LN_Pelvics",
        "SpaceOAR",
        "Prostate_PRV05",
        "Prostate+5",
        "Boost",
    ],
)
def test_a_planners_name_for_another_structure_is_not_the_gland(tmp_path, name):
    with expect_option_required("segment"):
        pssm.read_contour(write_segmentation(tmp_path / "a.seg.nrrd", GRID, [(name, GLAND)]))


@pytest.mark.parametrize("name", ["Prostate (no SV)", "Prostate w/o urethra"])
def test_a_name_that_says_what_it_leaves_out_is_the_gland(tmp_path, name):
    path = write_segmentation(tmp_path / "a.seg.nrrd", GRID, [(name, GLAND)])
    assert pssm.read_contour(path).volume_ml == pytest.approx(GLAND_ML, rel=0.02)
