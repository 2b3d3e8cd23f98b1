"""A structure's role is stored or unambiguous; otherwise the file is refused with the option to use."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

import prostate_ssm as pssm
from prostate_ssm.cli.main import main
from prostate_ssm.io.formats import SUFFIX_BY_FORMAT
from prostate_ssm.io.transforms import apply_registration
from support.samples import (
    CENTRE,
    create_circles,
    create_ellipsoid,
    create_image_like,
    create_scan,
    write_rtstruct,
    write_segmentation,
    write_series,
)

GRID = create_scan(np.eye(3), (1.0, 1.2, 2.0), (64, 72, 44))
GLAND = create_ellipsoid(GRID)
TRANSITION = GLAND & create_ellipsoid(GRID, CENTRE - [0, 8, 0], (17, 14, 19))
LESION = create_ellipsoid(GRID, np.add(CENTRE, [10, 6, 0]), (5, 5, 5))
VESICLES = create_ellipsoid(GRID, np.add(CENTRE, [0, 18, 26]), (18, 6, 8)) & ~GLAND
PROSTATE_CODE, PERIPHERAL_CODE = "SCT^41216001^Prostate", "SCT^279706003^Peripheral zone of prostate"


def create_contour(voxels):
    return pssm.Contour(create_image_like(GRID, voxels.astype(np.uint8)))


def get_voxels(contour):
    return sitk.GetArrayFromImage(contour.mask(GRID)) > 0


def write_labels(path, labels):
    sitk.WriteImage(create_image_like(GRID, labels.astype(np.uint8)), path)
    return path


def assert_requires_segment_option(path):
    with pytest.raises(pssm.OptionRequiredError) as raised:
        pssm.read_contour(path)
    assert raised.value.parameter == "segment" and raised.value.choices


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("series"), GRID)[0].parent


@pytest.fixture(scope="module")
def segmentation():
    """The names say the opposite of the roles."""
    return pssm.Segmentation(
        [
            create_contour(GLAND).with_zones(create_contour(TRANSITION)).named("Bladder"),
            create_contour(LESION).with_role("lesion").named("PZ"),
            create_contour(VESICLES).with_role("other").named("Prostate"),
        ]
    )


@pytest.mark.parametrize("format", ["seg.nrrd", "seg", "rtstruct"])
def test_stored_roles_outrank_names(tmp_path, series, segmentation, format):
    path, image = tmp_path / f"a{SUFFIX_BY_FORMAT[format]}", pssm.read_image(series)
    pssm.write_segmentation(segmentation, path, image, series, format=format)
    actual = pssm.read_segmentation(path, grid=image)
    assert [(contour.structure.name, contour.role) for contour in actual.structures] == [
        ("Bladder", "gland"),
        ("Transition zone", "zone"),
        ("Peripheral zone", "zone"),
        ("PZ", "lesion"),
        ("Prostate", "other"),
    ]
    expected = (GLAND, TRANSITION, GLAND & ~TRANSITION, LESION, VESICLES)
    for contour, voxels in zip(actual.structures, expected, strict=True):
        assert (get_voxels(contour) == voxels).all()
    assert actual.lesions == (actual.structures[3],) and actual.grid.size == GRID.GetSize()


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".ply", ".stl"])
def test_a_sidecar_file_keeps_its_role(tmp_path, segmentation, suffix):
    pssm.write_segmentation(segmentation, tmp_path / f"a{suffix}")
    for name, role in (("PZ", "lesion"), ("Prostate", "other")):
        assert_requires_segment_option(tmp_path / f"a_{name}{suffix}")
        assert pssm.read_contour(tmp_path / f"a_{name}{suffix}", 1).role == role


def test_dicom_codes_follow_the_role_and_not_the_copied_terminology(tmp_path, series):
    segments = [
        ("Prostate", GLAND, PROSTATE_CODE),
        ("PZ", GLAND & ~TRANSITION, PERIPHERAL_CODE),
        ("Lesion", LESION, PERIPHERAL_CODE),
        ("Segment_4", VESICLES, PERIPHERAL_CODE),
    ]
    segmentation = pssm.read_segmentation(write_segmentation(tmp_path / "a.seg.nrrd", GRID, segments))
    assert (get_voxels(segmentation.gland) == GLAND).all()
    for name in ("seg.dcm", "rtstruct.dcm"):
        pssm.write_segmentation(segmentation, tmp_path / name, pssm.read_image(series), series)
    items = pydicom.dcmread(tmp_path / "seg.dcm").SegmentSequence[3:]
    assert [item.SegmentedPropertyTypeCodeSequence[0].CodeMeaning for item in items] == ["Lesion", "Tissue"]
    observations = pydicom.dcmread(tmp_path / "rtstruct.dcm").RTROIObservationsSequence[3:]
    assert [item.RTROIInterpretedType for item in observations] == ["GTV", ""]


def test_convert_takes_lesions_by_default_and_lists_the_contents(tmp_path, segmentation, capsys):
    pssm.write_segmentation(segmentation, source := tmp_path / "a.seg.nrrd")
    for index, (options, roles) in enumerate(
        [([], ["lesion"]), (["--no-lesions"], []), (["--with", "Prostate"], ["lesion", "other"])]
    ):
        assert (
            main(["convert", str(source), "-o", str(output := tmp_path / f"{index}.seg.nrrd"), *options]) == 0
        )
        assert [structure.role for structure in pssm.read_segmentation(output).additional_structures] == roles
    assert (
        "Peripheral zone (zone), PZ (lesion).\nLeft out, unless named by --with: Prostate."
        in capsys.readouterr().out
    )


@given(st.tuples(*[st.floats(-0.9, 0.9)] * 3), st.floats(3, 10), st.booleans())
def test_a_gland_with_a_lesion_label_is_not_read_as_zones(tmp_path_factory, offset, radius_mm, is_swapped):
    lesion = create_ellipsoid(
        GRID, CENTRE + np.divide(offset, max(np.linalg.norm(offset), 1)) * [22, 17, 20], [radius_mm] * 3
    )
    labels = np.where(lesion, 2 - is_swapped, GLAND * (1 + is_swapped))
    assert_requires_segment_option(write_labels(tmp_path_factory.mktemp("labels") / "a.nrrd", labels))


def test_the_segment_option_declares_roles(tmp_path):
    path = write_labels(tmp_path / "a.nrrd", np.where(LESION, 2, GLAND))
    segmentation = pssm.read_segmentation(path, segment="1=gland, 2=lesion")
    assert (get_voxels(segmentation.gland) == GLAND).all() and not segmentation.gland.zones
    assert (get_voxels(*segmentation.lesions) == LESION).all()
    assert not pssm.read_contour(path, "1,2").zones
    assert (
        get_voxels(pssm.read_contour(path, "1=peripheral,2=transition").zones["transition"]) == LESION
    ).all()
    with pytest.raises(pssm.InputError, match="Unknown role 'tumor'"):
        pssm.read_contour(path, "1=gland,2=tumor")


@pytest.mark.parametrize(("background", "foreground"), [(1, 2), (2, 1), (255, 7)])
def test_a_nonzero_background_is_not_a_label(tmp_path, background, foreground):
    path = write_labels(tmp_path / "a.nrrd", np.where(GLAND, foreground, background))
    assert (get_voxels(pssm.read_contour(path)) == GLAND).all()


def test_an_inverted_mask_is_refused(tmp_path):
    with pytest.raises(pssm.InputError, match="invert the mask"):
        pssm.read_contour(write_labels(tmp_path / "a.nrrd", ~GLAND))


@pytest.mark.parametrize("name", ["Prostate markers", "Seeds in prostate", "Target 1", "Needle", "TZ biopsy"])
@pytest.mark.parametrize("has_target_volume", [False, True])
def test_an_ambiguous_name_is_not_the_gland(tmp_path, name, has_target_volume):
    structures = {name: create_circles(2, [0, 3])} | (
        {"CTV": create_circles(20, [-3, 0, 3])} if has_target_volume else {}
    )
    assert_requires_segment_option(write_rtstruct(tmp_path / "rs.dcm", structures))


@pytest.mark.parametrize("name", ["PZ target", "central line", "Segment_2"])
def test_an_ambiguous_name_beside_the_gland_is_not_a_zone(tmp_path, name):
    segments = [("Prostate", GLAND, PROSTATE_CODE), (name, VESICLES, PROSTATE_CODE)]
    gland = pssm.read_contour(write_segmentation(tmp_path / "a.seg.nrrd", GRID, segments))
    assert (get_voxels(gland) == GLAND).all() and not gland.zones


def test_a_segmentation_has_at_most_one_gland_and_only_its_own_zones(segmentation):
    assert pssm.Segmentation(segmentation.structures).structures == segmentation.structures
    with pytest.raises(pssm.InputError, match="2 glands"):
        pssm.Segmentation([create_contour(GLAND), create_contour(LESION)])
    with pytest.raises(pssm.InputError, match="not a zone of this gland"):
        pssm.Segmentation([create_contour(GLAND), segmentation.structures[1]])


def test_every_real_zonal_mask_has_its_zones(data):
    zonal_count = 0
    for pattern in ("mri/*_mask.nii.gz", "shapes/*.nii.gz", "prostatex-second-reader/*.nii.gz"):
        for path in sorted(data.glob(pattern)):
            labels = sitk.GetArrayFromImage(sitk.ReadImage(path))
            if labels.max() == 2:
                zonal_count += 1
                peripheral = pssm.read_contour(path).zones["peripheral"].shape
                assert np.array_equal(sitk.GetArrayViewFromImage(peripheral), labels == 1), path.name
    assert zonal_count == 33 + 40 + 94  # Three of the second reader's masks have a third label.


def write_named_labels(path, labels, names):
    image = create_image_like(GRID, labels.astype(np.uint8))
    for index, name in enumerate(names):
        for key, value in {"Name": name, "LabelValue": str(index + 1), "Layer": "0"}.items():
            image.SetMetaData(f"Segment{index}_{key}", value)
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("margin_mm", [2, 3, 5])
def test_a_gland_and_its_margin_are_not_zones(tmp_path, margin_mm):
    is_near = distance_transform_edt(~GLAND, GRID.GetSpacing()[::-1]) <= margin_mm
    assert_requires_segment_option(write_labels(tmp_path / "a.nii.gz", np.where(GLAND, 1, 2 * is_near)))


@pytest.mark.parametrize("segment", [None, "Prostate", 1])
@pytest.mark.parametrize("name", ["Lesion 18mm", "Tumor Gleason 3+4", "GTV", "Tumour bladder neck", "Target"])
def test_the_name_of_a_cut_out_does_not_change_the_gland(tmp_path, name, segment):
    path = write_named_labels(tmp_path / "a.seg.nrrd", np.where(LESION, 2, GLAND), ["Prostate", name])
    assert np.array_equal(get_voxels(pssm.read_contour(path, segment)), GLAND)


def test_a_label_map_is_read_with_its_sidecar_files(tmp_path):
    lesion, vesicles = create_contour(LESION).with_role("lesion"), create_contour(VESICLES).with_role("other")
    written = pssm.Segmentation([create_contour(GLAND), lesion, vesicles.named("Vesicles")])
    path, *_ = pssm.write_segmentation(written, tmp_path / "a.nii.gz", GRID)
    assert [contour.role for contour in pssm.read_segmentation(path).structures] == [
        "gland",
        "lesion",
        "other",
    ]
    actual = pssm.read_segmentation(path, others=[])
    assert np.array_equal(get_voxels(actual.lesions[0]), LESION) and actual.omitted_names == ("Vesicles",)
    assert pssm.read_segmentation(path, lesions=False, others=["Vesicles"]).omitted_names == ("Lesion",)


def test_a_sign_off_does_not_survive_a_zone_edited_in_place_or_a_new_role_as_the_gland():
    signed = create_contour(GLAND).with_zones(create_contour(TRANSITION)).signed_by("AB")
    assert signed.revalidate().review.signed
    assert not signed.zones["peripheral"].with_role("gland").review
    signed.transition_region.shape[:, :, :22] = 0
    assert not pssm.measure(signed).review


def test_a_transform_onto_an_unverifiable_scan_withdraws_the_sign_off(tmp_path):
    first, second = (
        create_image_like(GRID, np.random.default_rng(seed).random(GLAND.shape)) for seed in (0, 1)
    )
    signed = create_contour(GLAND).with_reference_image(first).signed_by("AB")
    sitk.WriteTransform(sitk.Euler3DTransform(), path := tmp_path / "identity.tfm")
    assert apply_registration(signed, path, first).review.signed
    assert not apply_registration(signed, path, second).review.signed
