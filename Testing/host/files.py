"""Loading and saving as the application's file dialogs do; in the host, through Slicer's own logics."""

from pathlib import Path

import slicer

import host


def load_volume(path, name=None):
    """Load a scan and show it, as Add Data does."""
    name = name or Path(path).name.split(".")[0]
    if host.IN_DESKTOP_SLICER:
        return slicer.util.loadVolume(str(path), {"name": name})
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name, 0)
    if volume is None:
        raise OSError(f"Slicer cannot read {path} as a volume")
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.CreateItem(hierarchy.GetSceneItemID(), volume)
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
    logic.PropagateVolumeSelection()
    return volume


def load_segmentation(path, name=None):
    segmentation = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path), True, name)
    if segmentation is None:
        raise OSError(f"Slicer cannot read {path} as a segmentation")
    return segmentation


def save_scene(path):
    save = slicer.util.saveScene if host.IN_DESKTOP_SLICER else slicer.mrmlScene.WriteToMRB
    if not save(str(path)):
        raise OSError(f"Slicer cannot write {path}")


def load_scene(path, clear=True):
    if host.IN_DESKTOP_SLICER:
        if clear:  # As a user does. Slicer's own `clear` option breaks its subject hierarchy.
            slicer.mrmlScene.Clear(0)
        slicer.util.loadScene(str(path), {"clear": False})
    elif not slicer.mrmlScene.ReadFromMRB(str(path), clear):
        raise OSError(f"Slicer cannot read {path}")
