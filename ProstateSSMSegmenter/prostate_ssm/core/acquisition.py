"""What DICOM headers say about how a scan was acquired, and whether a model was made for that."""

import re
from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk

from prostate_ssm.core.numbers import parse_number
from prostate_ssm.errors import NoProstateError

ACQUISITION_TAGS = {
    "Modality": "0008|0060",
    "ImageType": "0008|0008",
    "SeriesDescription": "0008|103e",
    "ScanningSequence": "0018|0020",
    "EchoTime": "0018|0081",
    "DiffusionBValue": "0018|9087",
    "ImageOrientationPatient": "0020|0037",
}
"""The headers that an image keeps as metadata, with their keys there. None identifies a patient."""

_DICOM_MODALITY = {"mri": "MR", "trus": "US"}
_MODALITY_NAMES = {"MR": "MRI", "US": "ultrasound", "CT": "CT", "PT": "PET", "NM": "nuclear medicine"}
_MIN_T2_ECHO_MS = 50


def check_acquisition(image: sitk.Image, modality: str) -> None:
    """Raise `NoProstateError` if the DICOM headers of `image` show that a `modality` model cannot segment
    it.
    """
    tags = {
        name: image.GetMetaData(key) for name, key in ACQUISITION_TAGS.items() if image.HasMetaDataKey(key)
    }
    if kind := describe_unsuitable_series(tags, modality):
        needed = "axial T2-weighted MRI" if modality == "mri" else "ultrasound"
        raise NoProstateError(f"The DICOM headers show that this series is {kind}; the model needs {needed}.")


def is_preferred(tags: Mapping[str, str], modality: str) -> bool:
    """Return whether `tags` describe an axial T2 series or, for the modality "trus", an ultrasound series."""
    is_t2 = _get_number(tags, "EchoTime") >= _MIN_T2_ECHO_MS or _matches_description(tags, "t2")
    return (
        tags.get("Modality") == _DICOM_MODALITY[modality]
        and (is_t2 or modality != "mri")
        and not describe_unsuitable_series(tags, modality)
    )


def describe_unsuitable_series(tags: Mapping[str, str], modality: str) -> str:
    """Return a description of the series if `tags` show that it does not suit `modality`, or else ""."""
    stated = tags.get("Modality", "").strip().upper()
    if stated in _MODALITY_NAMES and stated != _DICOM_MODALITY[modality]:
        return _MODALITY_NAMES[stated]
    if modality != "mri":
        return ""
    codes = set(re.findall(r"\w+", f"{tags.get('ImageType', '')} {tags.get('ScanningSequence', '')}".upper()))
    echo_ms = _get_number(tags, "EchoTime")
    # Descriptions are free text, as in "T2 matched to DWI", so one that says T2 is held against nothing.
    says_t2 = _matches_description(tags, "t2")
    if "LOCALIZER" in codes or _matches_description(tags, "locali[sz]er|scout|survey"):
        return "a localizer"
    if (
        codes & {"DIFFUSION", "ADC", "EADC", "TRACEW", "EP"}
        or _get_number(tags, "DiffusionBValue") > 0
        or (not says_t2 and _matches_description(tags, "dwi|e?adc|diff|dti|ep2d"))
    ):
        return "diffusion-weighted or echo-planar MRI"
    if 0 < echo_ms < _MIN_T2_ECHO_MS:
        return f"T1-weighted or other short-echo MRI (echo time {echo_ms:g} ms)"
    if not echo_ms and not says_t2 and _matches_description(tags, "t1|dce|dyn|vibe|lava|thrive|ktrans"):
        return "T1-weighted MRI"
    if codes & {"T2_MAP", "T1_MAP"} or _matches_description(tags, r"t[12][\W_]*map"):
        return "a relaxation map"
    return (
        "" if get_acquisition_plane(tags) in ("axial", "") else f"a {get_acquisition_plane(tags)} acquisition"
    )


def get_acquisition_plane(tags: Mapping[str, str]) -> str:
    """Return the nearest of "axial", "coronal" and "sagittal", or "" if `tags` have no orientation."""
    cosines = [parse_number(part) for part in tags.get("ImageOrientationPatient", "").split("\\")]
    if len(cosines) != 6 or None in cosines:
        return ""
    along_row, along_column = np.array(cosines).reshape(2, 3)
    return ("sagittal", "coronal", "axial")[np.abs(np.cross(along_row, along_column)).argmax()]


def _get_number(tags: Mapping[str, str], name: str) -> float:
    return parse_number(tags.get(name, "")) or 0.0


def _matches_description(tags: Mapping[str, str], pattern: str) -> bool:
    # "T2" is often run into its neighbours, as in AxT2 or sT2W.
    start = "" if pattern == "t2" else "(?<![a-z])"
    return bool(re.search(f"{start}(?:{pattern})", tags.get("SeriesDescription", "").casefold()))
