"""The scene's scans: listing, choosing, adding and removing them."""

import numpy as np
import SimpleITK as sitk
import slicer

from prostate_ssm.core.acquisition import describe_unsuitable_series, is_preferred
from ProstateSSMSegmenterLib.scene.case import Case
from ProstateSSMSegmenterLib.scene.coordinates import getIjkToRasMatrix, getVoxelArray, toVoxels
from ProstateSSMSegmenterLib.scene.dicom import getAcquisitionTags
from ProstateSSMSegmenterLib.scene.hierarchy import areInSameStudy, removeFromStudy
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getUniqueName, isScan, removeNode
from ProstateSSMSegmenterLib.scene.volume_association import (
    associateWithScan,
    getAssociatedScans,
    getReferenceVolume,
)


def listSceneScans() -> list[Node]:
    volumes = (node for node in getNodesByClass("vtkMRMLScalarVolumeNode") if not node.GetHideFromEditors())
    return [v for v in volumes if isScan(v) and v.GetImageData() and v.GetImageData().GetNumberOfPoints()]


def choosePreferredScan(scan: Node, scans: list[Node]) -> Node:
    """Return `scan`, unless its headers show that it is unsuitable and its study has an axial T2 among
    `scans`.
    """
    tags = getAcquisitionTags(scan)
    if tags.get("Modality") != "MR" or not describe_unsuitable_series(tags, "mri"):
        return scan
    study = (other for other in scans if areInSameStudy(scan, other))
    return next((other for other in study if is_preferred(getAcquisitionTags(other), "mri")), scan)


_HEADROOM = 0.15


def addScan(image: sitk.Image, name: str) -> Node:
    volume = slicer.util.addVolumeFromArray(
        sitk.GetArrayFromImage(image), getIjkToRasMatrix(image), getUniqueName(name)
    )
    removeFromStudy(volume)
    return volume


def setWindowFromRegion(volume: Node, points: np.ndarray) -> None:
    """Set the window of `volume` from the bounding box of the LPS `points`.

    Near a coil, Slicer's own is too dark.
    """
    indices = toVoxels(volume, points)[:, ::-1].clip(0).round().astype(int)
    box = getVoxelArray(volume.GetImageData())[
        tuple(map(slice, indices.min(axis=0), indices.max(axis=0) + 1))
    ]
    low, high = np.percentile(box, [0.5, 98]).tolist() if box.size else (0, 0)
    if high > low:
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevelMinMax(low, high + _HEADROOM * (high - low))


def removeScan(volume: Node) -> None:
    """Remove `volume` with its case's contours and points.

    Other segmentations on it stay, hidden over other scans.
    """
    for node in getNodesByClass("vtkMRMLSegmentationNode"):
        if getReferenceVolume(node) is volume:
            associateWithScan(node, volume)
    for case in (candidate for candidate in Case.getAll() if candidate.volume is volume):
        own = case.fit.points, case.output.segmentation, case.compared.errorModel, case.extras.classification
        slicer.mrmlScene.RemoveNode(case.node)
        for node in own:
            if node and getAssociatedScans(node) in ([], [volume]):
                removeNode(node)
    removeNode(volume)
