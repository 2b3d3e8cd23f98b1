import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from prostate_ssm.core.acquisition import check_acquisition
from prostate_ssm.errors import InputError, NoProstateError
from prostate_ssm.io.images import read_image
from prostate_ssm.io.read_errors import DamagedFileError
from support.errors import expect_option_required
from support.samples import (
    PATIENT,
    assert_same_image,
    create_circles,
    create_dicom_file,
    create_scan,
    edit_dataset,
    write_enhanced,
    write_rtstruct,
    write_series,
)

T2 = create_scan(size=(40, 48, 6))
SAGITTAL = create_scan(np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]]), size=(40, 48, 6))
CORONAL = create_scan(np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), size=(40, 48, 6))
T1 = {"SeriesDescription": "t1_tse_tra", "EchoTime": 11}
ADC = {"SeriesDescription": "ep2d_diff_ADC", "EchoTime": 63, "ScanningSequence": "EP"}


@pytest.fixture
def study(tmp_path):
    write_series(tmp_path, T2)
    write_series(tmp_path, SAGITTAL, 3, SeriesDescription="t2_tse_sag")
    write_series(tmp_path / "more", T2 * 2, 5, **T1)
    write_series(tmp_path / "more", T2 * 3, 6, **ADC)
    write_rtstruct(tmp_path / "RS.dcm", {"Prostate": create_circles(10, [0, 4])})
    (tmp_path / "README.txt").write_text("Exported for research. " * 20)
    return tmp_path


def test_slices_are_ordered_by_position_from_the_folder_or_any_one_file(tmp_path):
    files = write_series(tmp_path, T2)
    assert_same_image(read_image(tmp_path), T2)
    assert_same_image(read_image(files[2]), T2)


def test_a_real_oblique_series_matches_simpleitks_own_reading(data):
    directory = data / "formats/dicom_mr/ProstateX-0000_t2_tse_tra"
    image = read_image(directory.parent)
    assert_same_image(image, sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory))))
    check_acquisition(image, "mri")


def test_the_only_axial_t2_of_a_study_is_taken(study):
    assert_same_image(read_image(study), T2)


@pytest.mark.parametrize("series", [5, "5", "T1_TSE_TRA", "t1", "1.2.3.5"])
def test_a_series_can_be_chosen_by_number_description_or_uid(study, series):
    assert_same_image(read_image(study, series), T2 * 2)


def test_two_axial_t2_series_are_listed_without_patient_details(study):
    write_series(study, T2, 9, SeriesDescription="T2 ax repeat QUILLFEATHER MRN8675309")
    with pytest.raises(
        InputError, match=r"`series` argument: 4 't2_tse_tra' \(MR, axial, 6 images\); 9 'T2 ax re"
    ) as error:
        read_image(study)
    assert "quillfeather" not in str(error.value).lower() and PATIENT["PatientID"] not in str(error.value)


def test_a_study_without_an_axial_t2_is_listed(study):
    with pytest.raises(InputError, match=r"None of the 2 series.*5 't1_tse_tra'.*6 'ep2d_diff_ADC'"):
        read_image(study / "more")


def test_the_image_carries_no_patient_details(study):
    image = read_image(study)
    kept = " ".join(image.GetMetaData(key) for key in image.GetMetaDataKeys())
    assert "t2_tse_tra" in kept and not any(detail in kept for detail in PATIENT.values())


@pytest.mark.parametrize(
    "image, attributes, cause",
    [
        (T2, T1, r"T1-weighted.*echo time 11 ms"),
        (T2, {"SeriesDescription": "AX T1 post", "EchoTime": ""}, "T1-weighted"),
        (T2, ADC, "diffusion"),
        (T2, {"SeriesDescription": "", "DiffusionBValue": 800.0}, "diffusion"),
        (T2, {"SeriesDescription": "", "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "diffusion"),
        (T2, {"SeriesDescription": "T2 map"}, "relaxation map"),
        (T2, {"Modality": "CT"}, "is CT"),
        (T2, {"Modality": "US"}, "is ultrasound"),
        (SAGITTAL, {}, "sagittal"),
        (CORONAL, {}, "coronal"),
    ],
)
def test_a_series_that_is_not_axial_t2_is_refused_for_the_mri_model(tmp_path, image, attributes, cause):
    write_series(tmp_path, image, **attributes)
    with pytest.raises(NoProstateError, match=f"{cause}.*needs axial T2"):
        check_acquisition(read_image(tmp_path), "mri")


@pytest.mark.parametrize(
    "attributes",
    [
        {"SeriesDescription": "AxT2 matched to DWI"},
        {"SeriesDescription": "prostate hi-res"},
        {"SeriesDescription": "sT2W_TSE", "EchoTime": ""},
        {"SeriesDescription": "", "EchoTime": "", "ScanningSequence": ""},
    ],
)
def test_a_t2_with_odd_or_stripped_headers_is_accepted(tmp_path, attributes):
    write_series(tmp_path, T2, **attributes)
    check_acquisition(read_image(tmp_path), "mri")
    with pytest.raises(NoProstateError, match="is MRI; the model needs ultrasound"):
        check_acquisition(read_image(tmp_path), "trus")


def test_a_missing_slice_is_located(tmp_path):
    write_series(tmp_path, T2)[2].unlink()
    with pytest.raises(InputError, match=r"missing slices.*gap of 8 mm after slice 2, where others are 4 mm"):
        read_image(tmp_path)


@pytest.mark.parametrize("length", [0, 100, 200, 600, -500])
def test_a_truncated_end_slice_is_not_left_out_in_silence(tmp_path, length):
    last = write_series(tmp_path, T2)[-1]
    last = last.rename(last.with_suffix(".dcm"))
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(InputError, match=f"{last.name}.*truncated"):
        read_image(tmp_path)


def test_copies_a_scanners_records_and_a_picture_of_the_slice_plan_change_nothing(tmp_path):
    record = create_dicom_file(pydicom.uid.RawDataStorage, Modality="MR", SeriesInstanceUID="1.2.3.4")
    record.save_as(tmp_path / "XX_0001", enforce_file_format=True)
    shutil.copy(write_series(tmp_path, T2)[1], tmp_path / "copy.dcm")
    write_series(tmp_path, SAGITTAL[:, :, :1], first_instance=0)
    assert_same_image(read_image(tmp_path), T2)


def test_the_user_picks_one_of_the_volumes_in_a_series(tmp_path):
    write_series(tmp_path, T2)
    write_series(tmp_path, T2 * 2, first_instance=7)
    assert_same_image(read_image(tmp_path, volume=2), T2 * 2)
    with expect_option_required("volume"):
        read_image(tmp_path)


def test_a_sheared_stack_is_refused(tmp_path):
    for k, path in enumerate(write_series(tmp_path, create_scan(np.eye(3), size=(40, 48, 6)))):
        edit_dataset(path, ImagePositionPatient=[0, k, 4 * k])
    with pytest.raises(InputError, match="sheared"):
        read_image(tmp_path)


def test_each_slice_is_rescaled_by_its_own_slope(tmp_path):
    edit_dataset(write_series(tmp_path, T2)[3], RescaleSlope=2.5, RescaleIntercept=0)
    image = read_image(tmp_path)
    assert (image[7, 8, 2], image[7, 8, 3]) == (T2[7, 8, 2], 2.5 * T2[7, 8, 3])


def test_compressed_slices_are_decoded_and_truncated_ones_refused(tmp_path):
    for path in write_series(tmp_path, T2):
        dataset = pydicom.dcmread(path)
        dataset.compress(pydicom.uid.RLELossless)
        dataset.save_as(path)
    assert_same_image(read_image(tmp_path), T2)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(DamagedFileError):
        read_image(tmp_path)


def test_an_enhanced_multi_frame_file_is_read(tmp_path):
    image = read_image(write_enhanced(tmp_path / "mr.dcm", T2))
    assert_same_image(image, T2)
    assert image.GetMetaData("0018|0081") == "104.0"


def test_multi_frame_rgb_ultrasound_needs_a_spacing(tmp_path):
    grey = np.random.default_rng(0).integers(0, 255, (30, 40, 50), np.uint8)
    dataset = create_dicom_file(
        pydicom.uid.UltrasoundMultiFrameImageStorage, Modality="US", SeriesInstanceUID="1.5"
    )
    dataset.set_pixel_data(np.stack([grey] * 3, axis=-1), "RGB", 8)
    dataset.save_as(tmp_path / "us.dcm", enforce_file_format=True)
    with pytest.raises(InputError, match="lack slice positions or pixel spacing"):
        read_image(tmp_path)
    edit_dataset(tmp_path / "us.dcm", PixelSpacing=[0.8, 0.7], SpacingBetweenSlices=1.5)
    image = read_image(tmp_path, modality="trus")
    assert image.GetSpacing() == (0.7, 0.8, 1.5)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), grey)
