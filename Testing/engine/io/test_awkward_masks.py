"""Masks with rounded or lost headers, odd values, or another organ in them."""

import struct

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prostate_ssm.core.label_maps import extract_gland_mask
from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from support.errors import expect_option_required
from support.samples import (
    GLAND_ML,
    create_ellipsoid,
    create_image_like,
    create_scan,
    get_voxel_positions,
    write_segmentation,
)

GRID = create_scan()
GLAND = create_ellipsoid(GRID)
QFORM_CODE, SROW = 252, 280


def create_mask(spacing, size, **shape):
    grid = create_scan(np.eye(3), spacing, size)
    return create_image_like(grid, create_ellipsoid(grid, **shape).astype(np.uint8))


@settings(max_examples=20)
@given(st.tuples(*[st.floats(-180, 180)] * 3), st.integers(2, 5), st.integers(0, 1))
def test_a_rounded_affine_is_read_in_place(tmp_path_factory, angles, places, qform_code):
    image = create_scan(
        Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), (0.625, 0.625, 3.6), (9, 9, 9)
    )
    sitk.WriteImage(image, path := tmp_path_factory.mktemp("nifti") / "a.nii")
    content = bytearray(path.read_bytes())
    struct.pack_into("12f", content, SROW, *np.round(struct.unpack_from("12f", content, SROW), places))
    struct.pack_into("h", content, QFORM_CODE, qform_code)
    path.write_bytes(content)
    found = read_image(path)
    assert found.GetSpacing() == pytest.approx(image.GetSpacing(), rel=1e-4)
    assert np.abs(get_voxel_positions(found) - get_voxel_positions(image)).max() < 0.15


@pytest.mark.parametrize("outside, inside", [(0, 0.5), (0, 1 / 255), (-0.2, 4.7), (0.1, 0.9), (0, -0.3)])
def test_a_mask_may_have_any_two_values(outside, inside):
    mask = extract_gland_mask(create_image_like(GRID, np.where(GLAND, inside, outside).astype(np.float32)))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask), GLAND)


@pytest.mark.parametrize(
    "spacing, size, lost",
    [
        ((0.6, 0.6, 3), (90, 90, 20), (1, 1, 1)),
        ((1.25, 1.25, 3.6), (160, 160, 24), (1, 1, 1)),
        ((0.6, 0.6, 3), (90, 90, 20), (0.6, 0.6, 1)),
        ((0.33,) * 3, (140, 110, 126), (1, 1, 1)),
    ],
    ids=["MRI", "coarse MRI", "slices alone", "ultrasound"],
)
def test_a_mask_that_lost_its_spacing_is_refused(spacing, size, lost):
    mask = create_mask(spacing, size)
    mask.SetSpacing(lost)
    with pytest.raises(InputError, match="lost its spacing"):
        extract_gland_mask(mask)


def test_a_label_chosen_among_several_has_lost_its_spacing_too():
    labels = create_mask((0.8, 0.8, 3), (90, 90, 20))
    labels[0, 0, 0] = 2
    labels.SetSpacing((1, 1, 1))
    with pytest.raises(InputError, match="lost its spacing"):
        extract_gland_mask(labels, 1)


def test_real_masks_are_refused_without_their_spacing_and_read_at_a_true_millimetre(data):
    for path in [
        *sorted(data.glob("mri/*_mask.nii.gz"))[::9],
        data / "mri/PROMISE12-42_mask.nii.gz",
        *sorted(data.glob("trus-shapes/*.gz"))[::9],
    ]:
        mask = sitk.ReadImage(path) > 0
        size = [round(count * step) for count, step in zip(mask.GetSize(), mask.GetSpacing(), strict=True)]
        place = mask.GetOrigin(), (1, 1, 1), mask.GetDirection()
        extract_gland_mask(sitk.Resample(mask, size, sitk.Transform(), sitk.sitkNearestNeighbor, *place))
        if path.parent.name == "mri":
            mask.SetSpacing((1, 1, 1))
            with pytest.raises(InputError, match="lost its spacing"):
                extract_gland_mask(mask)


def test_a_gland_and_a_flat_lesion_on_true_millimetres_are_read(tmp_path):
    grid = create_scan(np.eye(3), (1, 1, 1), (60, 60, 50))
    segments = [("Prostate", create_ellipsoid(grid)), ("Lesion", create_ellipsoid(grid, radii=[16, 14, 3]))]
    path = write_segmentation(tmp_path / "a.seg.nrrd", grid, segments)
    assert read_contour(path).volume_ml == pytest.approx(GLAND_ML, rel=0.01)
    assert read_contour(path, "Lesion").volume_ml == pytest.approx(2.8, rel=0.05)


@pytest.mark.parametrize(
    "segment",
    [("Bladder",), ("left_kidney",), ("PTV",), ("Lesion 1",), ("PZ",), ("Segment_1", "SCT^4596009^Larynx")],
    ids=str,
)
def test_a_lone_segment_that_is_not_the_gland_needs_asking_for(tmp_path, segment):
    path = write_segmentation(tmp_path / "a.seg.nrrd", GRID, [(segment[0], GLAND, *segment[1:])])
    with expect_option_required("segment"):
        read_contour(path)
    assert read_contour(path, segment[0]).volume_ml == pytest.approx(GLAND_ML, rel=0.02)


@pytest.mark.parametrize("name", ["Segment_1", "Reader A", "Prostata", "Prostate_T2_manual"])
def test_a_lone_segment_with_nothing_against_it_is_the_gland(tmp_path, name):
    contour = read_contour(write_segmentation(tmp_path / "a.seg.nrrd", GRID, [(name, GLAND)]))
    assert contour.role == "gland"
