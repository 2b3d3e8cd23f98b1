import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from prostate_ssm.core.label_maps import extract_gland_mask
from prostate_ssm.errors import InputError
from prostate_ssm.geometry.grid import compute_mask_volume_ml
from prostate_ssm.geometry.isosurface import to_mesh
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.images import read_image
from prostate_ssm.io.read_errors import DamagedFileError
from support.errors import expect_option_required
from support.samples import (
    CENTRE,
    OBLIQUE,
    assert_is_the_gland,
    assert_same_image,
    create_circles,
    create_ellipsoid,
    create_image_like,
    create_scan,
    get_voxel_positions,
    write_rtstruct,
    write_segmentation,
    write_series,
)

GRID = create_scan(size=(64, 120, 30))
GLAND = create_ellipsoid(GRID)
INNER = GLAND & create_ellipsoid(GRID, CENTRE - [0, 4, 0], [15, 13, 17])
OUTER = GLAND & ~INNER
BLADDER = create_ellipsoid(GRID, CENTRE + np.array([0, -5, 34]), [24, 22, 18]) & ~GLAND
RECTUM = create_ellipsoid(GRID, CENTRE + np.array([0, 28, 0]), [13, 13, 40]) & ~GLAND & ~BLADDER
URETHRA = GLAND & (np.linalg.norm((get_voxel_positions(GRID) - CENTRE)[..., :2], axis=-1) < 3)
LESION = GLAND & create_ellipsoid(GRID, CENTRE + np.array([14, 9, 0]), [6, 6, 6])
NOTHING = np.zeros_like(GLAND)
PROSTATE_CODE = "SCT^41216001^Prostate"


def create_label_map(**regions):
    return create_image_like(
        GRID, sum(int(label[1:]) * region.astype(np.uint8) for label, region in regions.items())
    )


def assert_voxels(mask, expected):
    assert_same_image(mask, create_image_like(GRID, expected.astype(np.uint8)))


@pytest.mark.parametrize("value, kind", [(1, np.uint8), (255, np.uint8), (7, np.int16), (0.9999, np.float32)])
def test_the_only_label_is_the_gland(tmp_path, value, kind):
    sitk.WriteImage(create_image_like(GRID, (GLAND * value).astype(kind)), tmp_path / "mask.nii.gz")
    assert_voxels(read_contour(tmp_path / "mask.nii.gz").shape, GLAND)


def test_unnamed_zones_merge_into_the_gland():
    assert_voxels(extract_gland_mask(create_label_map(_1=OUTER, _2=INNER)), GLAND)


@pytest.mark.parametrize(
    "organ", [BLADDER, RECTUM, np.roll(BLADDER, 2, axis=0)], ids=["bladder", "rectum", "apart"]
)
def test_an_unnamed_organ_with_label_2_never_merges_even_where_it_touches(organ):
    with expect_option_required("segment", ["1", "2"]):
        extract_gland_mask(create_label_map(_1=GLAND, _2=organ))


def test_other_labels_are_listed_and_can_be_chosen():
    image = create_label_map(_1=OUTER, _2=INNER, _3=BLADDER)
    with expect_option_required("segment", ["1", "2", "3"]):
        extract_gland_mask(image)
    assert_voxels(extract_gland_mask(image, "1, 2"), GLAND)
    assert_voxels(extract_gland_mask(image, [1, 2]), GLAND)
    assert_voxels(extract_gland_mask(image, 3), BLADDER)


@pytest.mark.parametrize(
    "image, cause",
    [
        (GRID, "a scan and not a mask"),
        (create_image_like(GRID, GLAND * 0.7 + INNER * 0.2), "probability map"),
        (create_label_map(_1=NOTHING), "empty"),
        (create_scan(spacing=(0.05, 0.05, 0.3)) > 400, "cannot be millimetres"),
    ],
)
def test_an_image_that_is_no_mask_is_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        extract_gland_mask(image)


@pytest.mark.parametrize(
    "segments",
    [
        [("Bladder", BLADDER), ("Prostate", GLAND), ("Rectum", RECTUM)],
        [("Rectum", RECTUM), ("Segment_2", GLAND, PROSTATE_CODE)],
        [("Bladder", BLADDER, PROSTATE_CODE), ("prostate_MR", GLAND)],
        [("PZ", OUTER), ("TransitionZone", INNER), ("urinary bladder", BLADDER)],
        [("a", OUTER, "SCT^279706003^Peripheral"), ("b", INNER, "SRT^T-D0823^Zone"), ("Rectum", RECTUM)],
        [("Segment_1", OUTER), ("Segment_2", INNER)],
        [("Segment_1", GLAND), ("Segment_2", NOTHING)],
        [("Prostate PTV", GLAND | BLADDER), ("Prostate + 5mm", GLAND | RECTUM), ("Whole gland", GLAND)],
        [("Prostate", GLAND & ~LESION), ("Lesion 1", LESION)],
        [("Prostate", GLAND & ~LESION), ("Segment_2", LESION)],
        [("Prostate", GLAND & ~LESION), ("ROI A", LESION), ("Segment_3", BLADDER), ("Segment_4", RECTUM)],
        [("Prostate", OUTER), ("Segment_2", INNER)],
        [("Prostate", GLAND), ("Tumour", LESION | np.roll(LESION, 3, axis=2))],
        [("PZ", OUTER & ~URETHRA), ("TZ", INNER & ~URETHRA), ("Urethra", URETHRA)],
    ],
    ids=lambda segments: "+".join(segment[0] for segment in segments),
)
def test_the_gland_is_found_among_named_segments(tmp_path, segments):
    assert_voxels(read_contour(write_segmentation(tmp_path / "a.seg.nrrd", GRID, segments)).shape, GLAND)


@given(st.tuples(*[st.floats(-1, 1)] * 3), st.sampled_from(["Lesion", "Segment_2"]))
def test_a_lesion_painted_over_the_gland_leaves_its_volume(tmp_path_factory, place, name):
    centre = CENTRE + 0.8 * np.array(place) / max(np.linalg.norm(place), 1) * [22, 17, 20]
    lesion = create_ellipsoid(GRID, centre, [7.5] * 3)
    path = tmp_path_factory.mktemp("lesion") / "a.seg.nrrd"
    write_segmentation(path, GRID, [("Prostate", GLAND & ~lesion), (name, lesion)])
    assert compute_mask_volume_ml(read_contour(path).shape) == pytest.approx(
        compute_mask_volume_ml(create_label_map(_1=GLAND)), abs=0.25
    )


@pytest.mark.parametrize(
    "segments, message",
    [
        ([("Prostate", GLAND), ("Prostate 2", INNER)], "not clear.*'Prostate'; 2 'Prostate 2'"),
        ([("Prostate expert", GLAND), ("Prostate MM", INNER), ("Bladder", BLADDER)], "not clear"),
        ([("PZ", OUTER), ("Bladder", BLADDER)], "not clear"),
        ([("PZ", OUTER), ("TZ", INNER), ("blob", BLADDER)], "not clear"),
        ([("Bladder", BLADDER), ("Segment_2", NOTHING)], "only segment.*'Bladder'"),
        ([("Prostate", NOTHING), ("Bladder", BLADDER)], "empty: nothing is drawn in the prostate"),
    ],
)
def test_segments_that_leave_a_doubt_are_listed(tmp_path, segments, message):
    with pytest.raises(InputError, match=message):
        read_contour(write_segmentation(tmp_path / "a.seg.nrrd", GRID, segments))


@pytest.mark.parametrize("choice", [" reader B, second ", "89837001", "urinary bladder", "2"])
def test_a_segment_in_a_second_layer_is_chosen_by_name_terminology_or_number(tmp_path, choice):
    segments = [("A", GLAND), ("Reader B, second", INNER, "SCT^89837001^Urinary bladder")]
    path = write_segmentation(tmp_path / "a.seg.nrrd", GRID, segments)
    assert_voxels(read_contour(path, choice).shape, INNER)
    with pytest.raises(InputError, match="No segment matches 'C'"):
        read_contour(path, "C")


@pytest.mark.parametrize(
    "name, urethra_below_apex", [("float_oblique", 0), ("negative_offset", 0), ("short", 77)]
)
def test_real_cropped_zones_merge_into_the_whole_gland(data, name, urethra_below_apex):
    path = data / f"formats/seg_nrrd/prostate_zones_cropped_{name}.seg.nrrd"
    stored = sitk.ReadImage(path)
    expected = (sitk.GetArrayFromImage(stored) > 0.5).astype(np.uint8)
    if urethra_below_apex:
        assert expected[0].sum() == urethra_below_apex
        expected[0] = 0
    assert_same_image(read_contour(path).shape, create_image_like(stored, expected))


def test_real_segmentations_in_one_and_two_layers_agree(data):
    one, two = (data / f"formats/seg_nrrd/{count}_layer_chest.seg.nrrd" for count in ("one", "two"))
    assert_same_image(read_contour(two, "ribs").shape, sitk.ReadImage(one) == 1)
    with pytest.raises(InputError, match="'right lung'"):
        read_contour(two)
    with pytest.raises(InputError, match="empty"):
        read_contour(data / "formats/seg_nrrd/empty_segments_1x1x1.seg.nrrd")


def test_a_segmentation_from_slicer_4_5_lies_around_the_structure_that_it_was_grown_from(data):
    grown = read_contour(data / "formats/seg_nrrd/legacy_4d_rectum.seg.nrrd", 1).shape
    rectum = read_contour(data / "formats/dicom_rtstruct/eclipse_prostate_phantom_no_images", "Rectum").shape
    covered = sitk.Resample(grown, rectum, interpolator=sitk.sitkNearestNeighbor)
    assert sitk.GetArrayFromImage(covered)[sitk.GetArrayFromImage(rectum) > 0].all()


def test_every_real_zone_mask_is_taken_as_one_gland(data):
    for path in sorted(data.glob("shapes/*.nii.gz")):
        labelled = sitk.GetArrayFromImage(sitk.ReadImage(path))
        assert sitk.GetArrayFromImage(read_contour(path).shape).sum() == np.count_nonzero(labelled)


HEIGHTS = np.arange(-14, 15, 4)
CYLINDER_ML = np.pi * 20**2 * 32 / 1000


@pytest.mark.parametrize(
    "grid", [None, create_scan(), create_scan(np.eye(3))], ids=["alone", "own scan", "other scan"]
)
def test_an_oblique_rtstruct_gives_the_prostate_alone(tmp_path, grid):
    structures = {
        "BODY": create_circles(200, HEIGHTS),
        "Prostate": create_circles(20, HEIGHTS),
        "PTV": create_circles(27, HEIGHTS),
    }
    mask = read_contour(write_rtstruct(tmp_path / "rs.dcm", structures), grid=grid).shape
    assert compute_mask_volume_ml(mask) == pytest.approx(CYLINDER_ML, rel=0.01)
    np.testing.assert_allclose(to_mesh(mask).centroid, CENTRE, atol=0.1)
    np.testing.assert_allclose(mask.GetDirection()[2::3], OBLIQUE[:, 2], atol=1e-4)


def test_an_rtstruct_keeps_its_holes_and_fills_a_skipped_slice(tmp_path):
    heights = np.delete(HEIGHTS, 3)
    path = write_rtstruct(
        tmp_path / "rs.dcm", {"Prostate": create_circles(20, heights) + create_circles(10, heights)}
    )
    assert compute_mask_volume_ml(read_contour(path).shape) == pytest.approx(0.75 * CYLINDER_ML, rel=0.01)


@pytest.mark.parametrize("open_ended", [False, True])
def test_a_truncated_rtstruct_is_refused(tmp_path, open_ended):
    path = write_rtstruct(tmp_path / "rs.dcm", {"Prostate": create_circles(20, HEIGHTS)})
    dataset = pydicom.dcmread(path)
    dataset["ROIContourSequence"].is_undefined_length = open_ended
    dataset.save_as(path)
    path.write_bytes(path.read_bytes()[:-6000])
    with pytest.raises(DamagedFileError):
        read_contour(path)


def test_a_real_rtstruct_has_the_volume_of_its_polygons(data):
    directory = data / "formats/dicom_rtstruct/ldr_prostate_phantom"
    with expect_option_required("segment", ["0 'Urethra'", "1 'Rectum'", "2 'Target'"]):
        read_contour(directory)
    area = 0
    for outline in pydicom.dcmread(directory / "RTStructure.dcm").ROIContourSequence[2].ContourSequence:
        x, y, _ = np.reshape(outline.ContourData, (-1, 3)).T
        area += abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    for grid in (None, read_image(directory)):
        assert compute_mask_volume_ml(read_contour(directory, "target", grid).shape) == pytest.approx(
            area * 2 / 1000, rel=0.003
        )


def test_an_empty_prostate_in_a_real_rtstruct_is_not_replaced_by_another_structure(data):
    with pytest.raises(InputError, match="nothing is drawn in the prostate, segment 8"):
        read_contour(data / "formats/dicom_rtstruct/eclipse_prostate_phantom_no_images/RS.dcm")


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_zones_in_a_dicom_seg_merge_without_the_bladder(tmp_path, kind):
    empty = dict.fromkeys(["PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"])
    sources = [pydicom.dcmread(path) for path in write_series(tmp_path, GRID, SliceThickness=4, **empty)]
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    described = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(["Bladder", "Peripheral zone", "Transition zone"], 1)
    ]
    voxels = np.stack([BLADDER, OUTER, INNER], axis=-1).astype(np.uint8)
    names = ("1.2.8", 1, "1.2.9", 1, "maker", "model", "1", "1")
    highdicom.seg.Segmentation(sources, voxels, kind, described, *names).save_as(tmp_path / "seg.dcm")
    mask = read_contour(tmp_path / "seg.dcm").shape
    assert_is_the_gland(mask)
    assert_voxels(sitk.Resample(mask, GRID, interpolator=sitk.sitkNearestNeighbor), GLAND)


def test_a_real_dicom_seg_matches_its_expected_mask(data):
    directory = data / "formats/dicom_seg/dcmqi_liver_NOT_PROSTATE"
    expected = sitk.ReadImage(directory / "liver_seg.nrrd") != 0
    mask = read_contour(directory / "liver.dcm", "liver").shape
    assert_same_image(sitk.Resample(mask, expected, interpolator=sitk.sitkNearestNeighbor), expected)
    with pytest.raises(InputError, match="'GREEN'; 2 'ORANGE'"):
        read_contour(directory / "partial_overlaps.dcm")
    assert compute_mask_volume_ml(read_contour(directory / "partial_overlaps.dcm", "green").shape) > 1


def test_a_dicom_slice_is_not_taken_for_a_contour(tmp_path):
    with pytest.raises(InputError, match="not a segmentation"):
        read_contour(write_series(tmp_path, create_scan()[:, :, :2])[0])
