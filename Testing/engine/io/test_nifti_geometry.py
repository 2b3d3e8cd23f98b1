import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

import prostate_ssm as pssm
from prostate_ssm.errors import InputError
from support.samples import OBLIQUE, assert_same_image, create_result, create_scan, get_voxel_positions

SHIFT = from_matvec(np.eye(3), [5, -3, 2])
GLAND = create_result(resolution=16)


def write_scan(path, registration=SHIFT, codes=(1, 2), axes=OBLIQUE, byte_order="<", volume_count=1):
    """Write a scan whose sform is `registration` applied to its qform."""
    sitk.WriteImage(create_scan(axes, (2, 2, 4), (40, 40, 20)), path)
    source = nibabel.load(path, mmap=False)
    voxels = np.stack([source.get_fdata()] * volume_count, axis=-1).squeeze()
    image = nibabel.Nifti1Image(voxels, None, nibabel.Nifti1Header(endianness=byte_order))
    image.header.set_qform(source.affine, codes[0])
    image.header.set_sform(registration @ source.affine, codes[1])
    image.to_filename(path)
    return path


def assert_overlays(mask_path, scan_path):
    mask, image = nibabel.load(mask_path), nibabel.load(scan_path)
    np.testing.assert_allclose(mask.affine, image.affine, atol=1e-4)
    np.testing.assert_allclose(mask.get_qform(), image.get_qform(), atol=1e-4)
    itk_mask, itk_image = sitk.ReadImage(mask_path), sitk.ReadImage(scan_path)
    itk_image = itk_image[:, :, :, 0] if itk_image.GetDimension() == 4 else itk_image
    np.testing.assert_allclose(get_voxel_positions(itk_mask), get_voxel_positions(itk_image), atol=1e-3)


@settings(max_examples=30)
@given(
    st.tuples(*[st.floats(-5, 5)] * 6),
    st.sampled_from([(1, 1), (1, 2), (2, 1), (1, 4), (0, 2), (1, 0), (2, 2)]),
    st.sampled_from([1, -1]),
    st.sampled_from("<>"),
    st.sampled_from([1, 2]),
    st.sampled_from([".nii", ".nii.gz"]),
)
def test_mask_overlays_its_scan_in_nibabel_and_itk(
    tmp_path_factory, motion, codes, handedness, byte_order, volume_count, suffix
):
    directory = tmp_path_factory.mktemp("nifti")
    registration = from_matvec(Rotation.from_rotvec(motion[:3], degrees=True).as_matrix(), motion[3:])
    axes = OBLIQUE * [1, 1, handedness]
    path = write_scan(directory / "t2.nii", registration, codes, axes, byte_order, volume_count)
    pssm.write_result(GLAND, directory / f"gland{suffix}", pssm.read_image(path, volume=1))
    assert_overlays(directory / f"gland{suffix}", path)
    assert pssm.read_contour(directory / f"gland{suffix}").provenance == GLAND.provenance


def test_sform_of_an_affine_registration_is_kept(tmp_path):
    path = write_scan(
        tmp_path / "t2.nii", from_matvec([[1.05, 0.04, 0], [0, 0.96, 0], [0, 0, 1.1]], [1, 2, 3])
    )
    pssm.write_result(GLAND, tmp_path / "gland.nii", pssm.read_image(path))
    assert_overlays(tmp_path / "gland.nii", path)
    with pytest.raises(InputError, match="contradicts itself"):
        pssm.read_image(write_scan(tmp_path / "t2.nii", np.diag([2, 2, 2, 1])))


def test_mask_that_is_converted_without_its_scan_keeps_both_transforms(tmp_path):
    path = write_scan(tmp_path / "t2.nii")
    pssm.write_result(GLAND, tmp_path / "a.nii", pssm.read_image(path))
    pssm.write_result(pssm.read_contour(tmp_path / "a.nii"), tmp_path / "b.nii.gz")
    assert_overlays(tmp_path / "b.nii.gz", path)


def test_stored_transforms_are_not_applied_after_the_scan_has_moved(tmp_path):
    image = pssm.read_image(write_scan(tmp_path / "t2.nii"))
    image.SetOrigin(np.add(image.GetOrigin(), 3).tolist())
    pssm.write_result(GLAND, tmp_path / "gland.nii", image)
    assert sitk.ReadImage(tmp_path / "gland.nii").GetOrigin() == pytest.approx(image.GetOrigin(), abs=1e-3)


def test_mask_with_only_the_sform_of_its_scan_is_read_on_that_scan(tmp_path):
    image = pssm.read_image(path := write_scan(tmp_path / "t2.nii"))
    expected = GLAND.mask(image)
    nibabel.Nifti1Image(sitk.GetArrayFromImage(expected).T, nibabel.load(path).affine).to_filename(
        tmp_path / "a.nii"
    )
    assert_same_image(pssm.read_contour(tmp_path / "a.nii", grid=image).mask(image), expected)
