"""The `content` of record format 3, which changed with the scan's axis order and file format."""

import hashlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from prostate_ssm.cohort.identity import compute_series_digest


def is_format_3_content(content: str) -> bool:
    return content.isalnum()


def compute_format_3_content(path: Path, image: sitk.Image) -> str:
    geometry = np.array(
        [*image.GetSize(), *image.GetSpacing(), *image.GetOrigin(), *image.GetDirection()], "f4"
    )
    digest = hashlib.sha256(np.rint(geometry.astype(float) * 100).astype("<i8").tobytes())
    for plane in sitk.GetArrayViewFromImage(image):
        digest.update(plane.astype("<f4").tobytes())
    return digest.hexdigest()[:32] + compute_series_digest(path, image, digest.hexdigest()[:32])
