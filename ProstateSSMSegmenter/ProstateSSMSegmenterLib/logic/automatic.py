"""Automatic segmentation, split so that its slow part can run in another thread."""

from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk
from slicer.i18n import tr as _

from prostate_ssm.core.acquisition import ACQUISITION_TAGS
from prostate_ssm.core.contour import Contour
from prostate_ssm.errors import InputError
from prostate_ssm.progress import Progress
from prostate_ssm.segmenting.automatic import segment
from ProstateSSMSegmenterLib.logic.models import chooseModel
from ProstateSSMSegmenterLib.scene.case import getModality
from ProstateSSMSegmenterLib.scene.coordinates import copyVolumeImage
from ProstateSSMSegmenterLib.scene.dicom import getAcquisitionTags
from ProstateSSMSegmenterLib.scene.nodes import Node, isScan


def readScanImage(volume: Node | None) -> sitk.Image:
    if not isScan(volume):
        raise InputError(_("Choose a scan: an MRI or ultrasound volume."))
    image = copyVolumeImage(volume)
    for name, value in getAcquisitionTags(volume).items():
        image.SetMetaData(ACQUISITION_TAGS[name], value)
    return image


def describeModalityConflict(volume: Node, modelPath: str | Path | None) -> str:
    """Return why the model at `modelPath` cannot segment `volume`, or "" if it can."""
    trainedFor = chooseModel(modelPath=modelPath).info.modality if modelPath else "mri"
    if trainedFor == getModality(volume):
        return ""
    if trainedFor == "mri":
        return _("On TRUS, place points below. Automatic segmentation needs your site's own TRUS model.")
    return _("The model chosen under Advanced was trained for TRUS, and this scan is MRI.")


def prepareSegmentation(
    volume: Node, method: str | None, modelPath: str | Path | None, zones: bool = False
) -> Callable[[Progress], Contour]:
    """Copy what is needed from the scene, and return the work that remains."""
    image = readScanImage(volume)
    return lambda progress: segment(image, method, chooseModel(method, modelPath), progress, zones)
