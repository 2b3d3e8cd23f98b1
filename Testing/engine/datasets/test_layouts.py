import json

import pytest
import SimpleITK as sitk

from prostate_ssm.datasets.listing import read_cases
from prostate_ssm.datasets.scans import find_scans
from prostate_ssm.io.images import read_image
from support.errors import expect_option_required
from support.samples import assert_same_image, create_scan

T2 = create_scan(size=(40, 48, 6))


def write_files(directory, names, image=T2):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, directory / name)


def list_pairs(directory):
    return [
        (case.name, *(path.relative_to(directory).as_posix() for path in (case.image_path, case.mask_path)))
        for case in read_cases(directory)
    ]


def list_scans(directory):
    return [candidate.path.relative_to(directory).as_posix() for candidate in find_scans([directory])[0]]


@pytest.mark.parametrize("prefix", ["", "imagesTr/"])
def test_monai_label_datastore_trains_on_final_labels_and_segments_only_scans(tmp_path, prefix):
    names = [
        "a.nii",
        "b.nii",
        "labels/final/a.nii",
        "labels/original/a.nii",
        "labels/original/b.nii",
        "labels/v2/a.nii",
    ]
    write_files(tmp_path, [prefix + name for name in names])
    assert list_pairs(tmp_path) == [("a", f"{prefix}a.nii", f"{prefix}labels/final/a.nii")]
    assert list_scans(tmp_path) == [f"{prefix}a.nii", f"{prefix}b.nii"]


def test_site_directories_under_images_and_labels_are_paired(tmp_path):
    write_files(tmp_path, ["images/north/1.nii", "labels/north/1.nii"])
    assert list_pairs(tmp_path) == [("north/1", "images/north/1.nii", "labels/north/1.nii")]


@pytest.mark.parametrize("t2_index", [0, 1])
def test_decathlon_description_selects_the_t2_volume(tmp_path, t2_index):
    volumes = [T2 * 2, T2] if t2_index else [T2, T2 * 2]
    write_files(tmp_path, ["imagesTr/case_0002.nii.gz"], sitk.JoinSeries(volumes))
    write_files(tmp_path, ["labelsTr/case_0002.nii.gz"])
    (case,) = read_cases(tmp_path)
    with expect_option_required("volume"):
        case.read_image()
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {t2_index: "T2", 1 - t2_index: "ADC"}}))
    assert read_cases(tmp_path) == [case] and list_scans(tmp_path) == ["imagesTr/case_0002.nii.gz"]
    assert_same_image(case.read_image(), T2)
    assert_same_image(read_image(case.image_path, volume=2 - t2_index), T2 * 2)


@pytest.mark.parametrize(
    "description", ['{"modality": {"0": "T2", "1": "T2 cor"}}', '{"modality": 3}', "[]", "{"]
)
def test_ambiguous_or_invalid_description_selects_no_volume(tmp_path, description):
    write_files(tmp_path, ["imagesTr/a.nii"], sitk.JoinSeries([T2, T2 * 2]))
    (tmp_path / "dataset.json").write_text(description)
    with expect_option_required("volume"):
        read_image(tmp_path / "imagesTr/a.nii")


@pytest.mark.parametrize("t2_index", [0, 1])
def test_nnunet_description_selects_the_t2_file(tmp_path, t2_index):
    write_files(tmp_path, ["imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii"])
    (tmp_path / "dataset.json").write_text(
        json.dumps({"channel_names": {t2_index: "T2W", 1 - t2_index: "ADC"}})
    )
    assert list_pairs(tmp_path) == [("a", f"imagesTr/a_000{t2_index}.nii", "labelsTr/a.nii")]
    assert list_scans(tmp_path) == [f"imagesTr/a_000{t2_index}.nii"]
