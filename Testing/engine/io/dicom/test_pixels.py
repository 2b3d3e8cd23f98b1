import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from prostate_ssm.errors import InputError
from prostate_ssm.io.images import read_image
from support.samples import (
    create_dicom_file,
    create_item,
    create_scan,
    edit_dataset,
    write_enhanced,
    write_series,
)

IMAGE = create_scan(size=(40, 48, 6))
STORED = sitk.GetArrayFromImage(IMAGE)
INDICES = np.random.default_rng(0).integers(0, 256, (12, 14, 16), np.uint8)
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLSLossless,
]


def read_voxels(path, **options):
    return sitk.GetArrayFromImage(read_image(path, **options))


def save_dataset(dataset, path, syntax):
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def create_ultrasound(pixels, interpretation):
    dataset = create_dicom_file(
        uid.UltrasoundMultiFrameImageStorage, Modality="US", PixelSpacing=[0.5, 0.5], SpacingBetweenSlices=0.5
    )
    dataset.set_pixel_data(pixels, interpretation, 8 * pixels.itemsize)
    return dataset


def add_palette(dataset, tables, first_index=0, prefix=""):
    for channel, table in zip(("Red", "Green", "Blue"), tables, strict=True):
        descriptor = [256 if prefix else len(table) % 2**16, first_index, 8 * table.itemsize]
        dataset.add_new(f"{channel}PaletteColorLookupTableDescriptor", "US", descriptor)
        dataset.add_new(f"{prefix}{channel}PaletteColorLookupTableData", "OW", table.tobytes())
    return dataset


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.sampled_from([0.25, 1, 3, 7.5]), st.integers(-999, 999)), min_size=6, max_size=6),
    st.sampled_from(SYNTAXES),
)
def test_each_frame_has_its_own_rescale(tmp_path_factory, rescales, syntax):
    path = write_enhanced(tmp_path_factory.mktemp("enhanced") / "mr.dcm", IMAGE)
    dataset = pydicom.dcmread(path)
    for group, (slope, intercept) in zip(
        dataset.PerFrameFunctionalGroupsSequence, rescales[::-1], strict=True
    ):
        group.PixelValueTransformationSequence = [create_item(RescaleSlope=slope, RescaleIntercept=intercept)]
    expected = [
        plane * float(slope) + intercept for plane, (slope, intercept) in zip(STORED, rescales, strict=True)
    ]
    np.testing.assert_array_equal(read_voxels(save_dataset(dataset, path, syntax)), expected)


def test_shared_rescale_takes_precedence_over_top_level_rescale(tmp_path):
    dataset = pydicom.dcmread(path := write_enhanced(tmp_path / "mr.dcm", IMAGE))
    dataset.RescaleSlope, dataset.RescaleIntercept = 9, 9
    transformation = create_item(RescaleSlope=2, RescaleIntercept=0)
    dataset.SharedFunctionalGroupsSequence[0].PixelValueTransformationSequence = [transformation]
    dataset.save_as(path)
    np.testing.assert_array_equal(read_voxels(path), 2 * STORED)


@pytest.mark.parametrize("interpretation", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_12_bit_values_are_sign_extended_and_monochrome1_is_inverted(tmp_path, interpretation, dtype):
    is_signed = dtype is np.int16
    values = STORED - 400 * is_signed
    for path, plane in zip(write_series(tmp_path, IMAGE), values, strict=True):
        with_overlay_bit = plane & 0x0FFF | 0x2000
        pixels = {
            "PixelData": with_overlay_bit.astype(dtype).tobytes(),
            "PixelRepresentation": int(is_signed),
        }
        edit_dataset(path, PhotometricInterpretation=interpretation, BitsStored=12, HighBit=11, **pixels)
    expected = values if interpretation == "MONOCHROME2" else (-1 if is_signed else 4095) - values
    np.testing.assert_array_equal(read_voxels(tmp_path), expected)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless], ids=["native", "RLE"])
@pytest.mark.parametrize(
    "table",
    [
        np.arange(256, dtype=np.uint16) * 257,
        np.arange(256, dtype=np.uint16),
        np.arange(256, dtype=np.uint8)[::-1],
        np.random.default_rng(1).permutation(256).astype(np.uint16) << 8,
    ],
    ids=["16-bit", "low byte only", "8-bit inverted", "permuted"],
)
def test_grey_palette_is_applied(tmp_path, table, syntax):
    dataset = add_palette(create_ultrasound(INDICES, "PALETTE COLOR"), [table] * 3)
    np.testing.assert_array_equal(
        read_voxels(save_dataset(dataset, tmp_path / "us.dcm", syntax)), table[INDICES]
    )


def test_palette_clamps_indices_outside_its_range(tmp_path):
    table = np.arange(100, dtype=np.uint16) * 600
    dataset = add_palette(create_ultrasound(INDICES.astype(np.uint16), "PALETTE COLOR"), [table] * 3, 50)
    voxels = read_voxels(save_dataset(dataset, tmp_path / "us.dcm", SYNTAXES[0]))
    np.testing.assert_array_equal(voxels, table[INDICES.clip(50, 149) - 50])


def test_segmented_palette_is_applied(tmp_path):
    linear_ramp = np.array([0, 1, 0, 1, 255, 65535], np.uint16)
    dataset = add_palette(create_ultrasound(INDICES, "PALETTE COLOR"), [linear_ramp] * 3, prefix="Segmented")
    voxels = read_voxels(save_dataset(dataset, tmp_path / "us.dcm", SYNTAXES[0]))
    np.testing.assert_array_equal(voxels, INDICES.astype(int) * 257)


@pytest.mark.parametrize("interpretation", ["PALETTE COLOR", "RGB"])
def test_tinted_ultrasound_is_read_as_luminance(tmp_path, interpretation):
    sepia = np.outer([1, 0.8, 0.5], np.arange(256)).astype(np.uint8)
    dataset = create_ultrasound(sepia.T[INDICES] if interpretation == "RGB" else INDICES, interpretation)
    voxels = read_voxels(save_dataset(add_palette(dataset, sepia), tmp_path / "us.dcm", SYNTAXES[0]))
    np.testing.assert_allclose(voxels, INDICES * (0.299 + 0.587 * 0.8 + 0.114 * 0.5), atol=1.2)


def test_colour_mri_and_missing_palette_name_photometric_interpretation(tmp_path):
    colour_map = create_ultrasound(np.stack([INDICES, ~INDICES, INDICES], axis=-1), "RGB")
    colour_map.Modality, colour_map.SeriesInstanceUID = "MR", "1.5"
    for dataset in (colour_map, create_ultrasound(INDICES, "PALETTE COLOR")):
        with pytest.raises(InputError, match=r"us\.dcm: PhotometricInterpretation \(0028,0004\)"):
            read_image(save_dataset(dataset, tmp_path / "us.dcm", SYNTAXES[0]))


def test_undecodable_transfer_syntax_is_named(tmp_path):
    dataset = create_ultrasound(INDICES, "MONOCHROME2")
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([bytes(64)]), uid.MPEG4HP41
    dataset["PixelData"].is_undefined_length = True
    dataset.save_as(tmp_path / "us.dcm", enforce_file_format=True)
    with pytest.raises(InputError, match=r"transfer syntax \(MPEG-4"):
        read_image(tmp_path)
