"""DICOM SEG as other programs write it."""

import copy

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from prostate_ssm.core.quality import Flag
from prostate_ssm.errors import InputError
from prostate_ssm.io.contours import read_contour
from prostate_ssm.metrics.measurements import measure
from support.errors import expect_option_required
from support.samples import (
    CENTRE,
    create_ellipsoid,
    create_image_like,
    create_scan,
    format_rounded,
    write_series,
)

GRID = create_scan(spacing=(2, 2, 4), size=(31, 27, 14))
GLAND = create_ellipsoid(GRID, radii=[22, 19, 40]) & (np.abs(np.arange(14) - 6.5) < 4)[:, None, None]
PROSTATE = highdicom.sr.CodedConcept("41216001", "SCT", "Prostate")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    empty = dict.fromkeys(["PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"])
    paths = write_series(tmp_path_factory.mktemp("t2"), GRID, SliceThickness=4, **empty)
    return [pydicom.dcmread(path) for path in paths]


@pytest.fixture
def read(sources, tmp_path):
    def read(voxels=GLAND, change=lambda seg: None, name="Prostate", code=PROSTATE, choice=None, **options):
        colour = highdicom.color.CIELabColor.from_rgb(200, 30, 90)
        described = highdicom.seg.SegmentDescription(1, name, code, code, "MANUAL", display_color=colour)
        names = ("1.2.8", 1, "1.2.9", 1, "maker", "model", "1", "1")
        seg = highdicom.seg.Segmentation(sources, voxels, "BINARY", [described], *names, **options)
        seg.save_as(tmp_path / "seg.dcm")
        change(seg := pydicom.dcmread(tmp_path / "seg.dcm"))
        seg.save_as(tmp_path / "seg.dcm")
        return read_contour(tmp_path / "seg.dcm", choice)

    return read


def assert_holds(contour, voxels):
    on_scan = sitk.Resample(contour.shape, GRID, interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(on_scan), voxels)
    assert contour.volume_ml == pytest.approx(voxels.sum() * 16 / 1000, rel=0.01)


def get_pixel_measures(seg):
    return seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]


def set_stale_spacing(seg):
    get_pixel_measures(seg).SpacingBetweenSlices = get_pixel_measures(seg).SliceThickness = 1


def round_positions(seg):
    turn = seg.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0]
    turn.ImageOrientationPatient = format_rounded(turn.ImageOrientationPatient, 2)
    for frame in seg.PerFrameFunctionalGroupsSequence:
        place = frame.PlanePositionSequence[0]
        place.ImagePositionPatient = format_rounded(place.ImagePositionPatient, 1)


def remove_references(seg):
    del get_pixel_measures(seg).SpacingBetweenSlices, get_pixel_measures(seg).SliceThickness
    del seg.DimensionIndexSequence, seg.FrameOfReferenceUID, seg.SourceImageSequence, seg.SOPInstanceUID
    del seg.SegmentSequence[0].SegmentedPropertyTypeCodeSequence, seg.SegmentSequence[0].SegmentAlgorithmType
    for frame in seg.PerFrameFunctionalGroupsSequence:
        del frame.FrameContentSequence, frame.DerivationImageSequence, frame.SegmentIdentificationSequence


def pad_frames_to_bytes(seg):
    seg.PixelData = np.packbits(seg.pixel_array.reshape(len(seg.pixel_array), -1), 1, "little").tobytes()


def list_only_used_images(seg):
    del seg.SourceImageSequence
    frames = seg.PerFrameFunctionalGroupsSequence
    used = [copy.deepcopy(frame.DerivationImageSequence[0].SourceImageSequence[0]) for frame in frames]
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = used


@pytest.mark.parametrize(
    "change",
    [set_stale_spacing, round_positions, remove_references, pad_frames_to_bytes, list_only_used_images],
)
def test_a_seg_keeps_its_voxels_and_is_not_cut_off_for_omitting_frames(read, change):
    gland = read(change=change)
    assert_holds(gland, GLAND)
    assert measure(gland).flags == ()


@pytest.mark.parametrize("slices", [[5], [4, 5], [4, 8], [3, 5, 9], [3, 4, 5, 9, 10]], ids=str)
def test_slices_between_frames_stay_empty(read, slices):
    voxels = GLAND & np.isin(np.arange(14), slices)[:, None, None]
    assert_holds(read(voxels), voxels)


@pytest.mark.parametrize("omits", [True, False])
@pytest.mark.parametrize("shift", [-20, 20, 0])
def test_a_gland_that_runs_off_its_scan_is_still_flagged(read, shift, omits):
    voxels = create_ellipsoid(GRID, CENTRE + np.array([0, 0, shift]), [18, 16, 20 if shift else 60])
    assert measure(read(voxels, omit_empty_frames=omits)).flags == (Flag.CUT_OFF,)
    assert measure(create_image_like(GRID, voxels.astype(np.uint8))).flags == (Flag.CUT_OFF,)


def test_one_frame_with_no_thickness_is_refused(read):
    with pytest.raises(InputError, match="one frame and no slice thickness"):
        read(GLAND & (np.arange(14) == 5)[:, None, None], remove_references)


def test_a_segment_coded_as_anything_else_needs_asking_for_and_keeps_its_codes_and_colour(read):
    code = highdicom.sr.CodedConcept("28231008", "SCT", "Cisterna chyli")
    with expect_option_required("segment"):
        read(name="Segment 1", code=code)
    structure = read(name="Lesion 2", code=code, choice="lesion 2").structure
    assert structure.type == ("SCT", "28231008", "Cisterna chyli")
    assert 255 * np.array(structure.colour) == pytest.approx([200, 30, 90], abs=0.01)
