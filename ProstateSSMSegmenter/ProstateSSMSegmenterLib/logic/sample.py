"""The synthetic scan, made on the spot so that it needs no download."""

from collections.abc import Iterator
from contextlib import contextmanager

import SimpleITK as sitk

from prostate_ssm.simulation.phantom import create_synthetic_pelvis
from ProstateSSMSegmenterLib.scene.coordinates import convertMaskToLabelmap
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getShownVolume, removeNode
from ProstateSSMSegmenterLib.scene.scans import addScan
from ProstateSSMSegmenterLib.scene.segments import Segment, addSegmentation
from ProstateSSMSegmenterLib.scene.views import showVolume


def addSyntheticScan() -> tuple[Node, sitk.Image]:
    """Add and show the synthetic scan. Return its node and the mask of its true gland."""
    image, gland = create_synthetic_pelvis()
    volume = addScan(image, "SyntheticProstateT2")
    showVolume(volume, everywhere=True)
    return volume, gland


@contextmanager
def createTemporaryScan() -> Iterator[tuple[Node, Node]]:
    """Yield the synthetic scan and a segmentation of its gland, and then remove them and all nodes made
    meanwhile.
    """
    before, shown = getNodesByClass("vtkMRMLDisplayableNode"), getShownVolume()
    try:
        volume, gland = addSyntheticScan()
        truth = Segment.add(addSegmentation("SyntheticProstateTruth", volume))
        truth.setVoxels(convertMaskToLabelmap(gland))
        yield volume, truth.node
    finally:
        for node in getNodesByClass("vtkMRMLDisplayableNode"):
            if node not in before and not node.GetHideFromEditors():
                removeNode(node)
        if shown:
            showVolume(shown, everywhere=True)
