"""A segment's or a structure's codes and colour, as the tags that Slicer gives a segment."""

import numpy as np
import pydicom

from prostate_ssm.core.structure import Code, Structure
from prostate_ssm.core.tags import COLOUR, TERMINOLOGY, format_terminology
from prostate_ssm.io.dicom.files import get_first_item

_D65_WHITE = np.array([0.95047, 1, 1.08883])
_XYZ_TO_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])


def get_code(item: pydicom.Dataset, sequence: str) -> Code:
    """Return the scheme, value and meaning of the first item of `sequence`. Missing parts are empty."""
    code = get_first_item([item], sequence)
    scheme, value, meaning = (
        str(part or "").replace("^", " ").replace("~", " ")
        for part in (
            code.get("CodingSchemeDesignator"),
            code.get("CodeValue") or code.get("LongCodeValue"),
            code.get("CodeMeaning"),
        )
    )
    return scheme, value, meaning


def create_display_tags(category: Code, kind: Code, rgb: np.ndarray) -> dict[str, str]:
    """Return Slicer's terminology and colour tags. `rgb` has values from 0 to 1, or is empty."""
    return {
        TERMINOLOGY: format_terminology(Structure("", (0, 0, 0), category, kind)),
        COLOUR: " ".join(f"{part:.6f}" for part in rgb),
    }


def convert_cielab_to_rgb(stored: np.ndarray) -> np.ndarray:
    """Return the 16-bit DICOM CIELab colour `stored` as sRGB from 0 to 1, rounded to 8 bits."""
    if stored.size != 3:
        return stored[:0]
    lightness, a, b = stored / 65535 * [100, 255, 255] - [0, 128, 128]
    roots = (lightness + 16) / 116 + np.array([a / 500, 0, -b / 200])
    xyz = _D65_WHITE * np.where(roots > 6 / 29, roots**3, 108 / 841 * (roots - 4 / 29))
    linear = np.clip(_XYZ_TO_SRGB @ xyz, 0, 1)
    return (
        np.rint(255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)) / 255
    )
