"""Working beside Segment Editor."""

import slicer

from ProstateSSMSegmenterLib.scene.nodes import Node

_EDITOR = "SegmentEditor"


def openInSegmentEditor(segmentation: Node, segmentId: str, volume: Node) -> None:
    """Open Segment Editor on the segment `segmentId` of `segmentation`, with `volume` as its source."""
    editor = slicer.mrmlScene.GetSingletonNode(_EDITOR, "vtkMRMLSegmentEditorNode")
    if editor is None:
        editor = slicer.vtkMRMLSegmentEditorNode()
        editor.SetSingletonTag(_EDITOR)
        editor = slicer.mrmlScene.AddNode(editor)
    editor.SetAndObserveSegmentationNode(segmentation)
    editor.SetAndObserveSourceVolumeNode(volume)
    labelmap = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()
    segmentation.GetDisplayNode().SetPreferredDisplayRepresentationName2D(labelmap)
    slicer.util.selectModule(_EDITOR)
    # The editor selects the first segment when it sees a new segmentation.
    editor.SetSelectedSegmentID(segmentId)


def clearEditorHistory(segmentation: Node) -> None:
    """Clear Segment Editor's undo history of `segmentation`, which would otherwise undo what was written
    since.
    """
    module = getattr(slicer.modules, f"{_EDITOR}Widget", None)
    if module and module.editor.segmentationNode() is segmentation:
        module.editor.setUndoEnabled(True)  # Which starts an empty history.
