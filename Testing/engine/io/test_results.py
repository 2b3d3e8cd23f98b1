from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from prostate_ssm.core.quality import Flag
from prostate_ssm.errors import InputError
from prostate_ssm.io.atomic import write_atomically
from prostate_ssm.io.contours import read_contour
from prostate_ssm.io.formats import RESULT_SUFFIXES
from prostate_ssm.io.images import read_image
from prostate_ssm.io.results import write_result
from support.errors import expect_option_required
from support.samples import (
    CENTRE,
    OBLIQUE,
    PATIENT,
    PROVENANCE,
    assert_is_the_gland,
    assert_same_image,
    create_result,
    create_scan,
    write_enhanced,
    write_series,
)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("series"), create_scan())[0].parent


@pytest.mark.parametrize("suffix", RESULT_SUFFIXES)
@pytest.mark.parametrize("flags", [(), (Flag.CUT_OFF,), (Flag.DOUBTFUL, Flag.CUT_OFF)], ids=len)
def test_every_format_keeps_place_flags_and_provenance(tmp_path, series, suffix, flags):
    path = tmp_path / f"new folder/gland{suffix}"
    write_result(create_result(flags), path, read_image(series), series)
    contour = read_contour(path)
    assert_is_the_gland(contour.shape)
    assert (contour.flags, contour.provenance) == (flags, PROVENANCE)
    assert list(path.parent.iterdir()) == [path]
    if suffix != ".dcm":
        assert not any(detail.encode() in path.read_bytes() for detail in PATIENT.values())


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".mha", ".vtp", ".ply", ".stl", ".nii"])
def test_an_awkward_model_name_costs_no_flag(tmp_path, suffix):
    name = 'Zürich | "A":\n<3 ' + "long " * 9 + "name"
    write_result(
        replace(create_result(), provenance=replace(PROVENANCE, model=name)), tmp_path / f"a{suffix}"
    )
    contour = read_contour(tmp_path / f"a{suffix}")
    assert contour.flags == create_result().flags
    assert contour.provenance.model.startswith(name[:1] if suffix in (".stl", ".nii") else name)


def test_a_mask_lies_on_the_grid_of_the_image_or_else_on_half_millimetres(tmp_path):
    write_result(create_result(), tmp_path / "a.seg.nrrd", create_scan())
    assert_same_image(sitk.ReadImage(tmp_path / "a.seg.nrrd"), create_result().mask(create_scan()))
    write_result(create_result(), tmp_path / "b.nii.gz")
    assert sitk.ReadImage(tmp_path / "b.nii.gz").GetSpacing() == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("axes", [np.eye(3), OBLIQUE], ids=["straight", "oblique"])
@pytest.mark.parametrize("offset_mm", [0, 1, 2, 3])
def test_mask_and_surface_volumes_agree_within_2_percent_on_4_mm_slices(tmp_path, axes, offset_mm):
    small_gland = create_result(centre=CENTRE + np.array([0, 0, offset_mm]), radii=(19, 15, 16))
    write_result(small_gland, tmp_path / "a.nrrd", create_scan(axes, (0.6, 0.6, 4), (100, 100, 16)))
    mask_ml = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nrrd")).sum() * 0.6 * 0.6 * 4 / 1000
    assert mask_ml == pytest.approx(small_gland.volume_ml, rel=0.02)


def assert_seg_refers_to_its_source(path, source, scan_image, gland):
    seg = highdicom.seg.segread(path)
    sources = [pydicom.dcmread(file) for file in sorted(source.iterdir())]
    sources.sort(key=lambda header: scan_image.TransformPhysicalPointToIndex(header.ImagePositionPatient)[2])
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == sources[0].SeriesInstanceUID
    for keyword in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert seg[keyword].value == sources[0][keyword].value
    frames = seg.get_pixels_by_source_instance(
        [source.SOPInstanceUID for source in sources], assert_missing_frames_are_empty=True
    )
    np.testing.assert_array_equal(frames[..., 0], sitk.GetArrayFromImage(gland.mask(scan_image)))
    volume = seg.get_volume(combine_segments=True)
    centre = volume.map_indices_to_reference(np.argwhere(volume.array)).mean(axis=0)
    np.testing.assert_allclose(
        centre, np.mean(np.reshape(gland.surface.GetBounds(), (3, 2)), axis=1), atol=0.25
    )
    return seg


def test_highdicom_finds_a_seg_on_the_slices_of_its_source_series(tmp_path, series):
    write_result(create_result(), tmp_path / "a.dcm", read_image(series), series)
    seg = assert_seg_refers_to_its_source(tmp_path / "a.dcm", series, create_scan(), create_result())
    described = seg.get_segment_description(1)
    assert (described.segment_label, described.segmented_property_type.value) == ("Prostate", "41216001")
    assert described.algorithm_type.value == "AUTOMATIC"
    assert seg.SeriesDescription == "Prostate (research), doubtful, cut-off"


def test_a_seg_of_a_real_oblique_series_refers_to_it(tmp_path, data):
    source = data / "formats/dicom_mr/ProstateX-0000_t2_tse_tra"
    image = read_image(source)
    gland = create_result(centre=image.TransformIndexToPhysicalPoint((200, 180, 8)))
    write_result(gland, tmp_path / "a.dcm", image, source)
    assert_seg_refers_to_its_source(tmp_path / "a.dcm", source, image, gland)


def test_a_seg_of_a_multi_frame_file_lies_in_the_right_place(tmp_path):
    source = write_enhanced(tmp_path / "mr.dcm", create_scan()[:, :, 2:])
    write_result(create_result(), tmp_path / "seg.dcm", read_image(source), source)
    assert_is_the_gland(read_contour(tmp_path / "seg.dcm").shape)


@pytest.mark.filterwarnings("ignore:Invalid value for VR", "ignore:The value length")
@pytest.mark.parametrize(
    "attributes",
    [
        {"ImageOrientationPatient": OBLIQUE.T[:2].round(3).ravel().tolist()},
        {"PatientName": "", "PatientID": "", "PatientBirthDate": ""},
        {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "ANON", "StudyID": "1" * 30},
        {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Jörg"},
    ],
    ids=["rounded axes", "deleted details", "invalid details", "accents"],
)
def test_a_series_from_a_rough_export_can_still_be_written_to(tmp_path, caplog, attributes):
    write_series(tmp_path, create_scan(), **attributes)
    caplog.clear()
    for name in ("a.dcm", "a.nii"):
        write_result(create_result(), tmp_path / name, read_image(tmp_path), tmp_path)
        assert_is_the_gland(read_contour(tmp_path / name).shape)
    assert not caplog.text, "header values must stay out of the log"
    assert pydicom.dcmread(tmp_path / "a.dcm").PatientName == (PATIENT | attributes)["PatientName"]


def test_a_seg_refers_to_the_series_that_was_chosen(tmp_path):
    for number in (4, 5):
        write_series(tmp_path / "study", create_scan(), number)
    write_result(create_result(), tmp_path / "a.dcm", read_image(tmp_path / "study", 5), tmp_path / "study")
    assert pydicom.dcmread(tmp_path / "a.dcm").ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.5"


SHEARED = create_scan(np.array([[1, 0, 0], [0, 1, 0.28], [0, 0, 0.96]]))


@pytest.mark.parametrize(
    "name, gland, grid, cause",
    [
        ("a.obj", create_result(), None, "no known ending"),
        ("a.dcm", create_result(), create_scan(), "must be given as DICOM"),
        ("a.nii", create_result(centre=(300, 0, 0)), create_scan(), "outside the image"),
        ("a.nii", create_result(), SHEARED, "sheared"),
    ],
)
def test_a_result_that_cannot_be_written_rightly_leaves_nothing(tmp_path, name, gland, grid, cause):
    with pytest.raises(InputError, match=cause):
        write_result(gland, tmp_path / name, grid)
    assert not list(tmp_path.iterdir())


def test_replacing_a_file_has_to_be_asked_for(tmp_path):
    path = tmp_path / "a.stl"
    path.write_text("earlier work")
    with expect_option_required("overwrite"):
        write_result(create_result(), path)
    assert path.read_text() == "earlier work"
    write_result(create_result(), path, overwrite=True)
    assert_is_the_gland(read_contour(path).shape)


def test_an_input_is_never_overwritten_under_any_of_its_names(tmp_path):
    source = tmp_path / "scan.nii"
    source.write_text("the scan")
    (tmp_path / "link.nii").symlink_to(source)
    for given, output in (
        (source, tmp_path / "link.nii"),
        (tmp_path / "link.nii", tmp_path / "x/../scan.nii"),
    ):
        (tmp_path / "x").mkdir(exist_ok=True)
        with pytest.raises(InputError, match="is an input"):
            write_result(create_result(), output, source=given, overwrite=True)
    assert source.read_text() == "the scan"


def test_a_slice_of_the_source_series_is_never_overwritten(tmp_path):
    first = write_series(tmp_path, create_scan())[0].rename(tmp_path / "1.dcm")
    with pytest.raises(InputError, match="part of a scan"):
        write_result(create_result(), first, read_image(tmp_path), tmp_path, overwrite=True)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path, overwrite=True) as temporary:
        temporary.write_text("half of the n")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_file_that_appears_during_a_write_is_kept(tmp_path):
    path = tmp_path / "a.csv"
    with expect_option_required("overwrite"), write_atomically(path) as temporary:
        temporary.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"
