"""A sign-off or "automatic" holds for these structures, on this geometry, of this scan."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.core.subject import Subject
from prostate_ssm.io.formats import SUFFIX_BY_FORMAT
from support.samples import (
    CENTRE,
    OBLIQUE,
    PATIENT,
    create_ellipsoid,
    create_image_like,
    create_result,
    create_scan,
    write_series,
)

IMAGE = create_scan()
OTHER_PATIENT = {"PatientID": "2", "PatientName": "Phantom^Two", "FrameOfReferenceUID": "1.2.77"}


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("series"), IMAGE)[0].parent


@pytest.fixture(scope="module")
def other_series(tmp_path_factory):
    """On the same grid, with the same histogram."""
    mirrored = create_image_like(IMAGE, sitk.GetArrayFromImage(IMAGE)[..., ::-1].copy())
    return write_series(tmp_path_factory.mktemp("other"), mirrored, **OTHER_PATIENT)[0].parent


@pytest.fixture
def signed(series):
    transition = create_result(centre=CENTRE - [0, 8, 0], radii=(17, 14, 19))
    return (
        create_result(()).with_zones(transition).with_reference_image(pssm.read_image(series)).signed_by("AB")
    )


def assert_has_no_claims(contour):
    assert not contour.review and not contour.provenance.is_automatic


def convert(*arguments):
    return main(["convert", *map(str, arguments)])


@pytest.mark.parametrize("format", SUFFIX_BY_FORMAT)
def test_no_format_is_approved_on_another_patients_series(tmp_path, series, other_series, signed, format):
    path = tmp_path / f"a{SUFFIX_BY_FORMAT[format]}"
    pssm.write_result(signed, path, pssm.read_image(series), series, format=format)
    exit_code = convert(path, "--image", other_series, "-o", tmp_path / "other-RS.dcm")
    if format == "stl":  # It has no room for a digest.
        assert pydicom.dcmread(tmp_path / "other-RS.dcm").ApprovalStatus == "UNAPPROVED"
    else:
        assert exit_code == 1 and not (tmp_path / "other-RS.dcm").exists()
        assert convert(path, "--image", series, "-o", tmp_path / "RS.dcm") == 0
        assert pydicom.dcmread(tmp_path / "RS.dcm").ApprovalStatus == "APPROVED"


def test_a_result_of_a_converted_copy_matches_its_series_and_no_other(tmp_path, series, other_series):
    sitk.WriteImage(sitk.DICOMOrient(sitk.Cast(IMAGE, sitk.sitkFloat32), "RAS"), tmp_path / "t2.nii.gz")
    gland = create_result(()).with_reference_image(pssm.read_image(tmp_path / "t2.nii.gz")).signed_by("AB")
    pssm.write_result(gland, tmp_path / "RS.dcm", source=series)
    assert pydicom.dcmread(tmp_path / "RS.dcm").ApprovalStatus == "APPROVED"
    with pytest.raises(pssm.OtherSubjectError, match="another scan"):
        pssm.write_result(gland, tmp_path / "other.dcm", source=other_series)
    with pytest.raises(pssm.OtherSubjectError, match="another scan"):
        pssm.measure(gland, image=pssm.read_image(other_series))


def test_a_transform_or_the_registered_argument_admits_another_scan(tmp_path, other_series, signed):
    pssm.write_result(signed, path := tmp_path / "a.seg.nrrd")
    sitk.WriteTransform(sitk.TranslationTransform(3), str(identity := tmp_path / "identity.tfm"))
    assert convert(path, "--image", other_series, "--transform", identity, "-o", tmp_path / "b.seg.nrrd") == 0
    image = pssm.read_image(other_series)
    pssm.write_result(pssm.read_contour(path), tmp_path / "c.seg.nrrd", image, registered=True)
    for name in ("b.seg.nrrd", "c.seg.nrrd"):
        assert pssm.read_contour(tmp_path / name).subject.scan == Subject.from_image(image).scan


def test_a_result_stores_no_patient_detail_or_uid(tmp_path, signed):
    pssm.write_result(signed, path := tmp_path / "a.seg.nrrd")
    assert pssm.read_contour(path).subject.scan == signed.subject.scan
    assert not any(text.encode() in path.read_bytes() for text in (*PATIENT.values(), "1.2.4"))


@given(st.permutations(range(3)), st.lists(st.booleans(), min_size=3, max_size=3), st.floats(0.1, 50))
def test_the_voxel_digest_is_invariant_to_axis_order_and_rescaling(order, flips, slope):
    copy = sitk.PermuteAxes(sitk.Flip(sitk.Cast(IMAGE, sitk.sitkFloat32) * slope - 7, flips), order)
    assert Subject.from_image(copy).scan.voxels == Subject.from_image(IMAGE).scan.voxels != ""


@pytest.mark.parametrize(
    ("spacing", "is_kept"), [((0.55, 0.45, 1.0), True), ((1.5, 1.5, 4.0), False), ((0.5, 0.5, 5.0), False)]
)
def test_only_resampling_to_a_grid_that_is_no_coarser_keeps_the_claims(tmp_path, signed, spacing, is_kept):
    grid = sitk.Cast(
        create_scan(spacing=spacing, size=tuple(int(70 / step) for step in spacing)) * 0, sitk.sitkUInt8
    )
    pssm.write_result(signed, tmp_path / "a.seg.nrrd")
    for index, contour in enumerate((signed, pssm.read_contour(tmp_path / "a.seg.nrrd"))):
        pssm.write_result(contour, path := tmp_path / f"{index}.seg.nrrd", grid)
        actual = pssm.read_contour(path)
        assert bool(actual.review) == actual.provenance.is_automatic == is_kept


def test_an_edit_of_the_shape_in_place_withdraws_the_claims(tmp_path, signed):
    pssm.write_result(signed, tmp_path / "a.seg.nrrd")
    mask = pssm.read_contour(tmp_path / "a.seg.nrrd")
    assert mask.volume_ml == pytest.approx(signed.volume_ml)
    mask.shape[:, :, 11:] = 0
    assert pssm.measure(mask).volume_ml < 0.9 * signed.volume_ml
    assert not mask.signed_by("CD").provenance.is_automatic
    signed.shape.GetPoints().SetPoint(0, CENTRE)
    for index, contour in enumerate((mask, signed)):
        assert_has_no_claims(pssm.measure(contour))
        pssm.write_result(contour, tmp_path / f"{index}.seg.nrrd")
        assert_has_no_claims(pssm.read_contour(tmp_path / f"{index}.seg.nrrd"))


@pytest.mark.parametrize("change", ["", "spacing", "origin", "direction"])
def test_a_nifti_that_lost_its_extension_is_automatic_only_on_its_own_geometry(tmp_path, signed, change):
    pssm.write_result(signed, tmp_path / "a.nii.gz")
    image = sitk.ReadImage(tmp_path / "a.nii.gz")
    if change:
        values = {"spacing": (1.2, 1.0, 4.0), "origin": (1, 2, 3), "direction": np.eye(3).ravel().tolist()}
        getattr(image, f"Set{change.title()}")(values[change])
    sitk.WriteImage(image, tmp_path / "b.nii.gz")
    assert pssm.read_contour(tmp_path / "b.nii.gz").provenance.is_automatic == (not change)


def test_a_zone_extended_by_another_program_enlarges_the_gland_and_is_backed_up(tmp_path, signed):
    pssm.write_result(signed, path := tmp_path / "a.seg.nrrd")
    image = sitk.ReadImage(path)
    layers = sitk.GetArrayFromImage(image)
    added = ndimage.binary_dilation(layers[..., 1] == 3) & (layers[..., 0] == 0)
    layers[..., 1][added] = 3
    edited = create_image_like(IMAGE, layers)
    for key in filter(lambda key: key.startswith("Segment"), image.GetMetaDataKeys()):
        edited.SetMetaData(key, image.GetMetaData(key))
    sitk.WriteImage(edited, path)
    assert_has_no_claims(actual := pssm.read_contour(path))
    assert (sitk.GetArrayFromImage(actual.shape) == layers[..., 0] | added).all()
    content = path.read_bytes()
    pssm.write_result(create_result(), path, overwrite=True)
    assert (tmp_path / "a-earlier.seg.nrrd").read_bytes() == content


def test_overwriting_backs_up_work_but_not_an_automatic_result(tmp_path, signed):
    automatic, path = create_result(()).with_reference_image(IMAGE), tmp_path / "a.seg.nrrd"
    backups = []
    for contour in (automatic, signed, automatic, automatic):
        pssm.write_result(contour, path, overwrite=True, on_backup=lambda *paths: backups.append(paths))
    assert backups == [(path, tmp_path / "a-earlier.seg.nrrd")]
    assert pssm.read_contour(backups[0][1]).review == signed.review


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".nii.gz"])
def test_overwriting_leaves_no_sidecar_of_the_replaced_result(tmp_path, signed, suffix):
    lesion = create_result((), radii=(6, 6, 6)).with_role("lesion").signed_by("AB")
    pssm.write_result(signed, path := tmp_path / f"a{suffix}", others=[lesion])
    pssm.write_result(create_result(), unrelated := tmp_path / f"a_2{suffix}")
    pssm.write_result(create_result(), path, overwrite=True)
    assert {path for path in tmp_path.iterdir() if "-earlier" not in path.name} == {path, unrelated}
    assert (tmp_path / f"a_Lesion-earlier{suffix}").exists()


def test_a_file_without_a_checksum_is_still_backed_up_after_conversion(tmp_path):
    mask = create_image_like(IMAGE, create_ellipsoid(IMAGE).astype(np.uint8))
    mask.SetMetaData("ProstateSSM", "prostate-ssm 0.1.0|boundary-ssm||site")
    sitk.WriteImage(mask, tmp_path / "old.nrrd")
    pssm.write_result(pssm.read_contour(tmp_path / "old.nrrd"), path := tmp_path / "a.seg.nrrd")
    pssm.write_result(create_result(), path, overwrite=True)
    assert (tmp_path / "a-earlier.seg.nrrd").exists()


@given(st.integers(0, 2), st.booleans(), st.integers(0, 3))
def test_a_halved_gland_is_cut_off_however_it_is_cropped(axis, is_flipped, margin):
    inside = np.moveaxis(create_ellipsoid(IMAGE), axis, 0)[:: -1 if is_flipped else 1].copy()
    inside[len(inside) // 2 :] = False
    voxels = np.moveaxis(inside[:: -1 if is_flipped else 1], 0, axis).astype(np.uint8)
    (box,) = ndimage.find_objects(voxels)
    mask = sitk.ConstantPad(create_image_like(IMAGE, voxels)[box[::-1]], [margin] * 3, [margin] * 3)
    assert pssm.measure(mask, 6).psa_density is None


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".seg.nrrd"])
def test_the_cut_off_flag_survives_conversion(tmp_path, suffix):
    mask = create_image_like(IMAGE, create_ellipsoid(IMAGE).astype(np.uint8))[:, :, :12]
    assert pssm.measure(mask).flags == ("cut-off",)
    pssm.write_result(mask, path := tmp_path / f"a{suffix}", IMAGE)
    assert pssm.measure(pssm.read_contour(path)).flags == ("cut-off",)


def test_stl_has_the_diameters_of_the_result(tmp_path, signed):
    pssm.write_result(signed, tmp_path / "a.stl")
    actual = pssm.measure(pssm.read_contour(tmp_path / "a.stl")).diameters
    for name, expected in pssm.measure(signed).diameters.items():
        assert actual[name].length_mm == pytest.approx(expected.length_mm, abs=0.3)


def test_refine_without_an_image_follows_the_slices_of_the_contours_scan(signed):
    end = [CENTRE + OBLIQUE[:, 2] * 14]
    actual, expected = (pssm.refine(signed, ends=end, image=image).mask(IMAGE) for image in (None, IMAGE))
    assert np.array_equal(sitk.GetArrayViewFromImage(actual), sitk.GetArrayViewFromImage(expected))
    assert not sitk.GetArrayViewFromImage(actual)[12:].any()


@pytest.mark.parametrize("shift_mm", [0.2, 6])
def test_kept_outlines_that_cross_are_refused(signed, shift_mm):
    (outline,) = pssm.slice_outlines(signed, CENTRE + OBLIQUE[:, 2])
    with pytest.raises(pssm.PointError, match="crosses or repeats"):
        pssm.refine(signed, kept=[outline, outline + shift_mm * OBLIQUE[:, 0]])


def test_a_consensus_keeps_the_modality_the_landmarks_and_the_scan():
    landmarks = pssm.Landmarks(*CENTRE + np.array([(0, -17, 0), (0, 17, 0), (0, 0, -20)]))
    gland = (
        create_result(())
        .with_metadata(modality=pssm.Modality.TRUS, landmarks=landmarks)
        .with_reference_image(IMAGE)
    )
    merged = pssm.consensus([gland, gland.with_geometry(create_result(radii=(23, 17, 20)).shape)]).result
    assert pssm.measure(merged).diameters["longitudinal"].length_mm == pytest.approx(34, abs=1.5)
    assert (merged.modality, merged.grid, merged.subject) == (gland.modality, gland.grid, gland.subject)


def test_points_off_the_boundary_are_not_compared():
    positions = CENTRE + np.array([(22, 0, 0), (0, 17, 0), (0, 0, 20), (0, 30, 0), (0, 0, 0)])
    points = pssm.PointSet(positions, ["1", "2", "3", "outside 4", "inside"])
    assert pssm.compare(points, create_result()).asd_mm < 0.1


def test_a_mask_saved_from_a_bare_array_is_refused_unless_its_scan_agrees(tmp_path):
    grid = sitk.GetImageFromArray(sitk.GetArrayFromImage(create_scan(size=(50, 50, 50))))
    sitk.WriteImage(
        create_image_like(grid, create_ellipsoid(grid, np.full(3, 25)).astype(np.uint8)),
        path := tmp_path / "a.nii.gz",
    )
    with pytest.raises(pssm.InputError, match="lost its spacing"):
        pssm.read_contour(path)
    assert pssm.read_contour(path, grid=grid).volume_ml == pytest.approx(create_result().volume_ml, rel=0.01)
