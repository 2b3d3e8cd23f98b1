"""Synthetic DICOM studies for the tests that load them into Slicer."""

import pydicom
import SimpleITK as sitk

from support import samples


def write_study(directory, image, **headers):
    """Slicer's database outlasts a test, so each study has UIDs of its own."""
    uids = {
        "StudyInstanceUID": pydicom.uid.generate_uid()[:50],
        "FrameOfReferenceUID": pydicom.uid.generate_uid(),
    }
    for k, path in enumerate(
        samples.write_series(directory, sitk.Cast(image, sitk.sitkUInt16), **uids | headers)
    ):
        path.rename(path.with_name(f"{k:03}.dcm"))
    return directory
