"""Segment Editor: the real one in desktop Slicer, and in the host its logic without its widget."""

import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

import host


class SegmentEditor:
    """The members of qMRMLSegmentEditorWidget that the module and these helpers use."""

    def __init__(self):
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetMaximumNumberOfUndoStates(10)

    def segmentationNode(self):
        return self.logic.GetSegmentationNode()

    def setUndoEnabled(self, enabled):
        if enabled:
            self.logic.ClearUndoState()


def _get_editor():
    editor = slicer.modules.SegmentEditorWidget.editor
    if not host.IN_DESKTOP_SLICER:
        editor.logic.SetSegmentEditorNode(_get_editor_node())
    return editor


def _get_editor_node():
    return slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")


def add_segment(name=""):
    """Press Add, which copies the last segment's terminology, and type a name. Returns the segment's ID."""
    editor, selection = _get_editor(), _get_editor_node()
    if host.IN_DESKTOP_SLICER:
        slicer.util.findChild(editor, "AddSegmentButton").click()
    else:
        editor.logic.AddEmptySegment("", 0)
    segment_id = selection.GetSelectedSegmentID()
    if name:
        selection.GetSegmentationNode().GetSegmentation().GetSegment(segment_id).SetName(name)
    return segment_id


def select_segment(segment_id):
    _get_editor_node().SetSelectedSegmentID(segment_id)


def apply_effect(name, **parameters):
    """Apply one of the real editor's effects to the selected segment. Only desktop Slicer has them."""
    editor = _get_editor()
    editor.setActiveEffectByName(name)
    for key, value in parameters.items():
        editor.activeEffect().setParameter(key, value)
    effect = editor.activeEffect().self()
    if hasattr(effect, "onPreview"):
        effect.onPreview()
    effect.onApply()


def paint(voxels, new_segment=None, erase=False):
    """A stroke with the editor's defaults, which overwrite all other segments. Returns the segment's ID."""
    editor, selection = _get_editor(), _get_editor_node()
    node, volume = selection.GetSegmentationNode(), selection.GetSourceVolumeNode()
    if new_segment is not None:
        add_segment(new_segment)
    stroke, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    stroke.SetImageToWorldMatrix(matrix)
    stroke.SetDimensions(voxels.shape[::-1])
    stroke.GetPointData().SetScalars(numpy_to_vtk(voxels.astype("uint8").ravel(), deep=True))
    if host.IN_DESKTOP_SLICER:
        editor.setActiveEffectByName("Paint")
        editor.saveStateForUndo()
        effect = editor.activeEffect()
        effect.modifySelectedSegmentByLabelmap(
            stroke, effect.ModificationModeRemove if erase else effect.ModificationModeAdd
        )
    else:
        selection.SetActiveEffectName("Paint")
        editor.logic.SaveStateForUndo()
        mode = editor.logic.ModificationModeRemove if erase else editor.logic.ModificationModeAdd
        editor.logic.ModifySegmentByLabelmap(
            node, selection.GetSelectedSegmentID(), stroke, mode, True, False
        )
    return selection.GetSelectedSegmentID()


def undo(user):
    if host.IN_DESKTOP_SLICER:
        user.keys("Ctrl+Z")
    elif _get_editor().logic.CanUndo():
        _get_editor().logic.Undo()
