import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from prostate_ssm.errors import InputError
from prostate_ssm.io.images import read_image
from support.samples import create_dicom_file, create_item

VOXELS = np.random.default_rng(0).integers(0, 255, (12, 14, 16), np.uint8)
EIGEN = {"Manufacturer": "Eigen", "ManufacturerModelName": "Artemis"}


def create_region(x, y, units=3, form=1):
    units = {"PhysicalUnitsXDirection": units, "PhysicalUnitsYDirection": 3}
    return create_item(RegionSpatialFormat=form, PhysicalDeltaX=x, PhysicalDeltaY=y, **units)


def read(
    directory, private=None, sop_class=pydicom.uid.UltrasoundMultiFrameImageStorage, implicit=False, **tags
):
    dataset = create_dicom_file(sop_class, Modality="US", SeriesInstanceUID="1.5", **tags)
    dataset.set_pixel_data(VOXELS, "MONOCHROME2", 8)
    if private:
        group, creator, *element = private
        dataset.private_block(group, creator, create=True).add_new(*element)
    if implicit:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    dataset.save_as(directory / "us.dcm", enforce_file_format=True)
    return read_image(directory, modality="trus")


def test_an_enhanced_volume_is_placed_by_its_frames_and_not_by_a_stale_tag(tmp_path):
    shared = create_item(
        PixelMeasuresSequence=[create_item(PixelSpacing=[0.4, 0.3], SpacingBetweenSlices=1)],
        PlaneOrientationVolumeSequence=[create_item(ImageOrientationVolume=[1, 0, 0, 0, 1, 0])],
    )
    frames = [
        create_item(PlanePositionVolumeSequence=[create_item(ImagePositionVolume=[5, 6, -0.7 * k])])
        for k in range(12)
    ]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    image = read(tmp_path, sop_class=pydicom.uid.EnhancedUSVolumeStorage, **groups)
    assert (*image.GetSpacing(), *image.GetOrigin()) == pytest.approx((0.3, 0.4, 0.7, 5, 6, -7.7))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), VOXELS[::-1])


@pytest.mark.parametrize(
    "tags",
    [
        {
            "SequenceOfUltrasoundRegions": [create_region(0.5, 2, 4, 2), create_region(0.03, 0.04)],
            "SpacingBetweenSlices": 0.7,
        },
        {
            "SequenceOfUltrasoundRegions": [create_region(0.03, 0.04)],
            "PixelSpacing": [1, 1],
            "SliceThickness": 0.7,
        },
        {
            "PixelSpacing": [0.4, 0.3],
            "SliceThickness": 2,
            "SliceLocationVector": [7 * k / 10 for k in range(12)],
        },
        {"private": (0x200D, "Philips US Imaging DD 036", 3, "DS", [0.3, 0.4, 0.7]), "implicit": True},
    ],
    ids=["regions", "regions over a default", "frame locations", "Philips"],
)
def test_a_multi_frame_volume_gets_its_stated_spacing(tmp_path, tags):
    assert read(tmp_path, **tags).GetSpacing() == pytest.approx((0.3, 0.4, 0.7))


@pytest.mark.parametrize(
    "tags",
    [
        {"private": (0x1129, "Eigen, Inc", 0x16, "DS", 0.44), **EIGEN},
        {"private": (0x1129, "Eigen Artemis", 0x16, "DS", 0.44), "implicit": True, "PixelSpacing": [1, 1]},
        {"private": (0x1129, "Eigen, Inc", 0x16, "FD", 0.44), "implicit": True},
        {"PixelAspectRatio": [440, 440], **EIGEN},
    ],
)
def test_an_artemis_volume_is_a_centred_block_of_cubes(tmp_path, tags):
    image = read(tmp_path, **tags)
    assert image.GetSpacing() == pytest.approx((0.44,) * 3)
    assert image.TransformIndexToPhysicalPoint((8, 7, 6)) == pytest.approx((0, 0, 0))


@pytest.mark.parametrize(
    "tags, cause",
    [
        ({"SequenceOfUltrasoundRegions": [create_region(0.03, 0.04)], "FrameTime": 33}, "2D ultrasound"),
        (
            {"SequenceOfUltrasoundRegions": [create_region(0.03, 0.04), create_region(0.06, 0.06)]},
            "two pixel spacings",
        ),
        ({"PixelAspectRatio": [1, 1], **EIGEN}, "Eigen Artemis"),
        ({"private": (0x7FE1, "KRETZ_US", 1, "OB", b"KRETZFILE ")}, "GE Kretz"),
        ({"sop_class": "1.2.840.113543.6.6.1.3.10002"}, "Philips QLAB"),
    ],
)
def test_a_spacing_is_never_assumed(tmp_path, tags, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, **tags)


def test_a_clip_with_a_default_thickness_is_no_volume(tmp_path):
    with pytest.raises(InputError, match="picture or clip"):
        read(
            tmp_path, SequenceOfUltrasoundRegions=[create_region(0.03, 0.04)], SliceThickness=1, FrameTime=33
        )
