"""Reading a scan."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from prostate_ssm.core.acquisition import ACQUISITION_TAGS
from prostate_ssm.core.image_validation import split_volumes, validate_image
from prostate_ssm.io.nifti_geometry import GEOMETRY_KEY
from prostate_ssm.io.paths import VOLUME_SUFFIXES, AnyPath, get_suffix, require_path
from prostate_ssm.io.read_errors import JSON_ERRORS, prefix_errors_with_path
from prostate_ssm.io.volume_file import read_volume_file


def read_image(
    path: AnyPath, series: str | int | None = None, volume: int | None = None, modality: str = "mri"
) -> sitk.Image:
    """Read a scan as one 3D volume of finite grey values.

    Parameters
    ----------
    path
        A NIfTI, NRRD or MetaImage file, a DICOM directory, or any file of a DICOM series.
    series
        A DICOM series' number, description or UID. The default is the one that suits `modality`.
    volume
        The volume of a 4D image, counted from 1. A Decathlon image gives its T2 by default.
    modality
        "mri" or "trus".

    Returns
    -------
    SimpleITK.Image
        The scan. Its metadata holds no patient detail.

    Raises
    ------
    OptionRequiredError
        If there are several series or volumes, and the arguments do not select one.
    InputError
        If the file cannot be read, or its geometry is inconsistent.
    """
    path = require_path(path)
    if path.is_dir() or get_suffix(path) not in VOLUME_SUFFIXES:
        from prostate_ssm.io.dicom.image import read_dicom_image

        image, volume = read_dicom_image(path, series, volume, modality), None
    else:
        image = read_volume_file(path)
        for key in set(image.GetMetaDataKeys()) - {*ACQUISITION_TAGS.values(), GEOMETRY_KEY}:
            image.EraseMetaData(key)
        channel = get_declared_channel(path, modality) if volume is None else None
        if channel is not None and image.GetDimension() > 3 and len(split_volumes(image)) > 1:
            volume = channel + 1
    with prefix_errors_with_path(path):
        return validate_image(image, volume)


_CHANNEL_NAME_PATTERNS = {"mri": r"t2(?![\W_]*(map|star|\*))", "trus": r"\b(tr)?us\b|ultrasound"}


def get_declared_channel(image_path: Path, modality: str) -> int | None:
    """Return the index of the only channel that dataset.json declares as T2, or for "trus" as ultrasound.

    The result is None unless `image_path` is in an imagesTr or imagesTs directory beside such a file.
    """
    directory = Path(os.path.abspath(image_path)).parent
    if directory.name.casefold() not in ("imagestr", "imagests"):
        return None
    with suppress(OSError, ValueError, *JSON_ERRORS):
        description = json.loads(directory.with_name("dataset.json").read_bytes())
        channel_names = description.get("channel_names") or description["modality"]
        pattern = re.compile(_CHANNEL_NAME_PATTERNS[modality], re.IGNORECASE)
        (index,) = (int(key) for key, name in channel_names.items() if pattern.search(name))
        return index
    return None
