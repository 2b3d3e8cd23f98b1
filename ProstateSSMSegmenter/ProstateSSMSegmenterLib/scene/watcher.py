"""Contours and points move with their scan, and are drawn on no other.

This holds whichever module is open, so it is watched from Slicer's start and imports nothing heavy.
"""

from functools import cache
from typing import NamedTuple

import slicer
import vtk

from ProstateSSMSegmenterLib.scene.loaded_results import associateLoadedResults, declareStoredGland
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass, getShownScans
from ProstateSSMSegmenterLib.scene.observers import Observation, Observers
from ProstateSSMSegmenterLib.scene.overwrite_protection import getOverwriteProtection
from ProstateSSMSegmenterLib.scene.visibility import Reason, excludeFromViews, setHidden
from ProstateSSMSegmenterLib.scene.volume_association import (
    ASSOCIATED_EVENT,
    getAssociatedNodes,
    getAssociatedScans,
    getReferenceVolume,
)


@cache
def watchScene() -> "_Watcher":
    return _Watcher()


class _Pose(NamedTuple):
    parent: Node | None
    grid: tuple[float, ...]

    @classmethod
    def fromVolume(cls, volume: Node) -> "_Pose":
        matrix = vtk.vtkMatrix4x4()
        volume.GetIJKToRASMatrix(matrix)
        return cls(volume.GetParentTransformNode(), tuple(slicer.util.arrayFromVTKMatrix(matrix).ravel()))


class _Watcher:
    def __init__(self) -> None:
        self._observers = Observers()
        self._poses: dict[Node, _Pose] = {}
        self._shown: dict[Node, list[Node]] | None = None
        getOverwriteProtection().importRoles = declareStoredGland
        self._onSceneChanged()

    def _updateObservers(self) -> None:
        """Renew the observers of the scene, the slice views, the scans and their associated nodes."""
        scene, nodes = slicer.mrmlScene, getAssociatedNodes()
        scans = {scan for node in nodes for scan in getAssociatedScans(node)}
        self._poses = {scan: self._poses.get(scan) or _Pose.fromVolume(scan) for scan in scans}
        observations: list[Observation] = [
            (scene, scene.EndBatchProcessEvent, self._onSceneChanged),
            (scene, ASSOCIATED_EVENT, self._onAssociated),
            (scene, scene.NodeRemovedEvent, self._onNodeRemoved),
            *(
                (node, vtk.vtkCommand.ModifiedEvent, self._onViewsChanged)
                for node in getNodesByClass("vtkMRMLSliceCompositeNode")
            ),
            *((scan, scan.TransformModifiedEvent, self._followScans) for scan in scans),
        ]
        edited = slicer.vtkSegmentation.SourceRepresentationModified
        observations += [(node, edited, self._onEdited) for node in nodes if getReferenceVolume(node)]
        self._observers.replace(observations)

    def _onAssociated(self) -> None:
        self._updateObservers()
        if not slicer.mrmlScene.IsBatchProcessing():
            for node in getAssociatedNodes():
                if node.GetDisplayVisibility():
                    _restrictToOwnViews(node, self._shown or {})

    def _onSceneChanged(self) -> None:
        self._shown = None
        self._updateObservers()
        self._onViewsChanged()

    def _onNodeRemoved(self) -> None:
        if not slicer.mrmlScene.IsBatchProcessing() and not all(scan.GetScene() for scan in self._poses):
            self._onSceneChanged()

    def _onViewsChanged(self) -> None:
        """Update the contours' visibility only if the shown scans changed, so that the user can still show
        any.
        """
        shown = getShownScans()
        if shown != self._shown and not slicer.mrmlScene.IsBatchProcessing():
            self._shown = shown
            associateLoadedResults()
            for node in getAssociatedNodes():
                setHidden(node, Reason.OTHER_SCAN, not _restrictToOwnViews(node, shown))

    def _followScans(self) -> None:
        """Apply each change of a scan's parent transform, hardening included, to its associated nodes."""
        for scan, before in list(self._poses.items()):
            if scan.GetParentTransformNode() is before.parent or slicer.mrmlScene.IsBatchProcessing():
                continue
            current = self._poses[scan] = _Pose.fromVolume(scan)
            for node in getAssociatedNodes():
                if getAssociatedScans(node) != [scan] or node.GetParentTransformNode() is not before.parent:
                    continue
                if current.parent is None and current.grid != before.grid:
                    node.HardenTransform()
                    if getReferenceVolume(node):
                        from ProstateSSMSegmenterLib.scene.segment_writing import updateTagsAfterHardening

                        updateTagsAfterHardening(node)
                elif getReferenceVolume(node) in (scan, None):
                    node.SetAndObserveTransformNodeID(scan.GetTransformNodeID())

    def _onEdited(self) -> None:
        """Slicer's own export must not call a contour automatic once it has been painted over."""
        from ProstateSSMSegmenterLib.scene.segment_writing import updateAlgorithmType
        from ProstateSSMSegmenterLib.scene.segments import getSegments

        getOverwriteProtection().restoreVoxels()
        for node in (
            () if slicer.mrmlScene.IsBatchProcessing() else filter(getReferenceVolume, getAssociatedNodes())
        ):
            for segment in getSegments(node):
                updateAlgorithmType(segment)


def _restrictToOwnViews(node: Node, shown: dict[Node, list[Node]]) -> bool:
    """Hide `node` in the views that show other scans. Return False if that would leave no view."""
    from ProstateSSMSegmenterLib.scene.subjects import findForeignViews

    scans = list(filter(None, (*getAssociatedScans(node), getReferenceVolume(node))))
    # In Segment Editor the user may paint on another series, which files without headers cannot tie to it.
    editors = (
        candidate
        for candidate in getNodesByClass("vtkMRMLSegmentEditorNode")
        if candidate.GetSegmentationNode() is node
    )
    foreign = findForeignViews(
        [*scans, *filter(None, (editor.GetSourceVolumeNode() for editor in editors))], shown
    )
    hasOwnView = bool(scans) and (not foreign or len(foreign) < len(shown))
    excludeFromViews(node, foreign if hasOwnView else [])
    return hasOwnView
