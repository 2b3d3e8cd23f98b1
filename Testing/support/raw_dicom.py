"""Editing DICOM files below the level at which pydicom validates and transcodes."""

import pydicom
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from support.samples import write_enhanced


def write_raw_values(paths, vr=None, **values):
    """Store each of `values` as these exact bytes in each file. None deletes the attribute."""
    for path in paths:
        dataset = pydicom.dcmread(path)
        for keyword, value in values.items():
            tag = Tag(keyword)
            dataset.pop(tag, None)
            if value is not None:
                padded = value.ljust(len(value) + len(value) % 2)
                dataset[tag] = RawDataElement(
                    tag, vr or dictionary_VR(tag), len(padded), padded, 0, False, True
                )
        dataset.save_as(path)


def read_raw_value(path, keyword):
    """Return the stored bytes of an attribute without padding, or None if it is absent."""
    element = pydicom.dcmread(path).get_item(keyword)
    return None if element is None else (element.value or b"").rstrip(b" ")


def write_concatenation(directory, images, split_indices):
    """Write `images` as one Enhanced MR image, split into files before the frames at `split_indices`."""
    directory.mkdir(exist_ok=True)
    volumes = [pydicom.dcmread(write_enhanced(directory / "whole", image)) for image in images]
    (directory / "whole").unlink()
    groups = [group for volume in volumes for group in volume.PerFrameFunctionalGroupsSequence]
    frames = [frame.tobytes() for volume in volumes for frame in volume.pixel_array]
    dataset, paths = volumes[0], []
    bounds = list(zip([0, *split_indices], [*split_indices, len(frames)], strict=True))
    for number, (start, stop) in enumerate(bounds, 1):
        dataset.SOPInstanceUID, dataset.ConcatenationUID, dataset.InstanceNumber = (
            f"1.2.9.{number}",
            "1.2.8",
            1,
        )
        dataset.InConcatenationNumber, dataset.InConcatenationTotalNumber = number, len(bounds)
        dataset.ConcatenationFrameOffsetNumber, dataset.NumberOfFrames = start, stop - start
        dataset.PerFrameFunctionalGroupsSequence, dataset.PixelData = (
            groups[start:stop],
            b"".join(frames[start:stop]),
        )
        paths.append(directory / f"{99 - number}.dcm")  # The names sort in the opposite order.
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths
