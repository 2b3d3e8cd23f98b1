"""Zones divide the gland, whatever is done to it."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import prostate_ssm as pssm
from prostate_ssm.io.formats import SUFFIX_BY_FORMAT
from support.samples import CENTRE, create_image_like, create_result, create_scan, write_series

GRID = create_scan(np.eye(3), (0.8, 0.8, 3.0), (90, 90, 22))


@pytest.fixture(scope="module")
def gland():
    """The transition zone takes up the front, and ends 6 mm behind the centre."""
    border = create_result(centre=CENTRE - [0, 8, 0], radii=(17, 14, 19))
    return create_result(()).with_metadata(transition_region=border).with_reference_image(GRID)


def get_voxels(contour, grid=GRID):
    return sitk.GetArrayFromImage(contour.mask(grid))


def find_zones_at(contour, offset):
    index = GRID.TransformPhysicalPointToIndex((CENTRE + offset).tolist())
    return [name for name, zone in contour.zones.items() if zone.mask(GRID)[index]]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_the_zones_divide_the_gland_on_any_grid(gland, seed):
    random = np.random.default_rng(seed)
    grid = create_scan(
        Rotation.random(rng=random).as_matrix(), random.uniform(1, 4, 3).tolist(), (50, 50, 50)
    )
    assert (sum(get_voxels(zone, grid) for zone in gland.zones.values()) == get_voxels(gland, grid)).all()


def test_new_tissue_joins_the_nearest_zone(gland):
    corrected = pssm.refine(gland, CENTRE + np.array([(0, -23, 1.5), (0, 22, 1.5)]), image=GRID)
    assert (find_zones_at(corrected, [0, -21, 1.5]), find_zones_at(corrected, [0, 20, 1.5])) == (
        ["transition"],
        ["peripheral"],
    )
    assert sum(zone.volume_ml for zone in corrected.zones.values()) == pytest.approx(corrected.volume_ml)


def test_a_zone_point_moves_the_border_and_not_the_gland(gland):
    corrected = pssm.refine(gland.signed_by("AB"), [np.add(CENTRE, [0, 11, 1.5])], ["zone 1"], image=GRID)
    assert (find_zones_at(gland, [0, 9.5, 1.5]), find_zones_at(corrected, [0, 9.5, 1.5])) == (
        ["peripheral"],
        ["transition"],
    )
    assert find_zones_at(corrected, [0, 12.5, 1.5]) == ["peripheral"] and find_zones_at(
        corrected, [0, -16, 1.5]
    ) == ["transition"]
    assert (get_voxels(corrected) == get_voxels(gland)).all() and not corrected.review
    origins = [contour.provenance.origin for contour in (corrected, corrected.zones["transition"])]
    assert origins == ["automatic", "semi-automatic"]


def test_a_zone_point_on_a_gland_without_zones_is_refused():
    with pytest.raises(pssm.PointError, match="has none"):
        pssm.refine(create_result(), [CENTRE], ["zone"])


@pytest.mark.parametrize("format", ["seg.nrrd", "nii.gz", "seg", "rtstruct"])
def test_zones_come_back_from_a_file_with_their_figures(gland, tmp_path, format):
    path, series = tmp_path / f"a{SUFFIX_BY_FORMAT[format]}", write_series(tmp_path / "t2", GRID)[0].parent
    pssm.write_result(gland.signed_by("AB"), path, source=series, format=format, grid=pssm.read_image(series))
    again = pssm.read_contour(path)
    assert pssm.measure(again, 6).table() == pssm.measure(gland, 6).table() and again.review.signed
    assert pssm.measure(again, 6).transition_psa_density == pytest.approx(
        6 / gland.zones["transition"].volume_ml
    )
    assert [zone.dice for zone in pssm.compare(again, gland).zones.values()] == pytest.approx([1, 1])


@pytest.mark.parametrize("labels", [(1, 2), (2, 1)])
def test_of_two_unnamed_labels_the_one_behind_is_the_peripheral_zone(gland, tmp_path, labels):
    label_map = sum(
        label * get_voxels(zone) for label, zone in zip(labels, gland.zones.values(), strict=True)
    )
    sitk.WriteImage(create_image_like(GRID, label_map), tmp_path / "a.nrrd")
    assert (
        get_voxels(pssm.read_contour(tmp_path / "a.nrrd").zones["peripheral"])
        == get_voxels(gland.zones["peripheral"])
    ).all()


def test_what_is_erased_from_the_gland_does_not_come_back_through_its_zones(gland, tmp_path):
    pssm.write_result(gland, path := tmp_path / "a.seg.nrrd")
    image = sitk.ReadImage(path)
    layers = sitk.GetArrayFromImage(image)
    layers[:8, ..., 0] = 0
    edited = create_image_like(GRID, layers)
    for key in image.GetMetaDataKeys():
        edited.SetMetaData(key, image.GetMetaData(key))
    sitk.WriteImage(edited, path)
    assert (get_voxels(pssm.read_contour(path)) == layers[..., 0]).all()
