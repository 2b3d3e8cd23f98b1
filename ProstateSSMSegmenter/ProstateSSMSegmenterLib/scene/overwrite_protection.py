"""Undoing what Segment Editor changes in segments other than the selected one, where that affects a gland.

By default the editor overwrites all other segments, and some effects rewrite every visible one. This is
active from Slicer's start, so it imports the engine only once an effect is used.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import slicer
import vtk

from ProstateSSMSegmenterLib.scene.gland_registry import readGlandRegistry
from ProstateSSMSegmenterLib.scene.nodes import Node, getNodesByClass
from ProstateSSMSegmenterLib.scene.observers import Observation, Observers

if TYPE_CHECKING:
    from ProstateSSMSegmenterLib.scene.coordinates import Block
    from ProstateSSMSegmenterLib.scene.segments import Segment


@cache
def getOverwriteProtection() -> "OverwriteProtection":
    return OverwriteProtection()


class _Snapshot(NamedTuple):
    version: tuple[int, int]
    block: "Block | None"
    surface: vtk.vtkPolyData | None


class OverwriteProtection:
    """Keeps a snapshot of each protected segment for as long as an editor has an active effect."""

    def __init__(self) -> None:
        self._observers = Observers()
        self._snapshots: dict[Segment, _Snapshot] = {}
        self._acceptedChecksums: dict[Segment, set[int | None]] = defaultdict(set)
        """The shapes that each segment has had by intent, to which the editor's undo may return it."""
        self.importRoles: Callable[[Node], None] = lambda node: None
        """Called when an effect is activated on a segmentation that has no declared gland."""
        self._isPaused = False
        self._updateProtection()

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Accept whatever the block writes into any segment."""
        wasPaused, self._isPaused = self._isPaused, True
        try:
            yield
        finally:
            self._isPaused, self._snapshots = wasPaused, {}
            self._updateProtection()

    def restoreVoxels(self) -> None:
        """Restore each protected segment that has changed, and record the new shapes of the others."""
        if self._isPaused:
            return
        self._isPaused = True
        try:
            for segment, isProtected in _findEditedSegments().items():
                snapshot = self._snapshots.get(segment)
                if snapshot and snapshot.version == segment.version:
                    continue
                block = segment.getStoredBlock()
                checksum, accepted = _computeChecksum(block), self._acceptedChecksums[segment]
                if isProtected and snapshot and snapshot.block and checksum not in accepted:
                    _restoreSegment(segment, snapshot.block, snapshot.surface)
                    self._snapshots[segment] = snapshot._replace(version=segment.version)
                    continue
                if block:
                    accepted.add(checksum)
                if isProtected:
                    self._snapshots[segment] = _Snapshot(
                        segment.version, block, _copySurface(segment.storedSurface)
                    )
        finally:
            self._isPaused = False

    def _updateProtection(self) -> None:
        """Snapshot the protected segments of each active editor, and renew the observers."""
        if self._isPaused:
            return
        scene, editors = slicer.mrmlScene, getNodesByClass("vtkMRMLSegmentEditorNode")
        edited = {}
        if not scene.IsBatchProcessing():
            for node in {editor.GetSegmentationNode() for editor in editors if editor.GetActiveEffectName()}:
                if node and readGlandRegistry(node) is None:
                    self.importRoles(node)
            edited = _findEditedSegments()
            self._snapshots = {key: value for key, value in self._snapshots.items() if edited.get(key)}
            self.restoreVoxels()
        for segment in [segment for segment in self._acceptedChecksums if not segment.node.GetScene()]:
            del self._acceptedChecksums[segment]
        sceneEvents = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        editedEvent = slicer.vtkSegmentation.SourceRepresentationModified
        observations: list[Observation] = [
            *((scene, event, self._updateProtection) for event in sceneEvents),
            (scene, scene.EndImportEvent, _clearStaleEffects),
            *((editor, vtk.vtkCommand.ModifiedEvent, self._updateProtection) for editor in editors),
            *((segment.node, editedEvent, self.restoreVoxels) for segment in edited),
        ]
        self._observers.replace(observations)


def _findEditedSegments() -> "dict[Segment, bool]":
    """Return whether each segment is protected, in the segmentations with a gland that an effect is editing.

    Only the two zones, and structures that are neither gland nor zone, may overwrite one another.
    """
    isProtected: dict[Segment, bool] = {}
    for editor in getNodesByClass("vtkMRMLSegmentEditorNode"):
        node, selectedId = editor.GetSegmentationNode(), editor.GetSelectedSegmentID()
        if node and editor.GetActiveEffectName() and (registry := readGlandRegistry(node)):
            from ProstateSSMSegmenterLib.scene.segments import getSegments

            groups = {zoneId: f"zones of {key}" for key, zoneIds in registry.items() for zoneId in zoneIds}
            groups |= {glandId: glandId for glandId in registry}
            isProtected |= {s: groups.get(s.id) != groups.get(selectedId) for s in getSegments(node)}
    return isProtected


def _clearStaleEffects() -> None:
    """Clear the active effect that a loaded scene names, unless Segment Editor is open to end it later."""
    if not (slicer.util.mainWindow() and slicer.util.selectedModule() == "SegmentEditor"):
        for editor in getNodesByClass("vtkMRMLSegmentEditorNode"):
            editor.SetActiveEffectName("")


def _computeChecksum(block: "Block | None") -> int | None:
    if block is None:
        return None
    voxels, matrix = block
    return zlib.crc32(
        voxels.tobytes(), zlib.crc32(repr((voxels.shape, (matrix.round(3) + 0).tolist())).encode())
    )


def _copySurface(stored: vtk.vtkPolyData | None) -> vtk.vtkPolyData | None:
    """Return a deep copy of `stored`, since Slicer modifies a segment's representations in place."""
    if not stored:
        return None
    surface = vtk.vtkPolyData()
    surface.DeepCopy(stored)
    return surface


def _restoreSegment(segment: "Segment", block: "Block", surface: vtk.vtkPolyData | None) -> None:
    from ProstateSSMSegmenterLib.scene import coordinates

    segment.setVoxels(coordinates.createLabelmap(*block), _copySurface(surface))
