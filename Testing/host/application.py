"""What the desktop application adds to the `slicer` package: the scene, `app`, `modules` and helpers."""

import functools
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import slicer
import vtk

from host import MODULE_FOLDER, MODULE_NAME
from host.dicom import DicomDatabase
from host.editor import SegmentEditor

_LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Cameras": slicer.vtkSlicerCamerasModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Models": slicer.vtkSlicerModelsLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
}


class Application:
    """The members of qSlicerApplication that the module and `slicer.util` use."""

    applicationName = "Slicer"

    def __init__(self, scene):
        self._cache = tempfile.TemporaryDirectory(prefix="slicer-host-")
        self._slots = {"startupCompleted()": [], "focusChanged(QWidget*,QWidget*)": []}
        self._dicom_database = DicomDatabase()
        self._logic = slicer.vtkSlicerApplicationLogic()
        colours = Path(self._cache.name) / "share" / "ColorFiles"
        colours.mkdir(parents=True)
        (colours / "GenericColors.txt").write_text(
            "0 Background 0 0 0 0\n1 1 80 200 80 255\n2 2 240 210 140 255\n"
        )
        self._logic.SetHomeDirectory(self._cache.name)
        self._logic.SetShareDirectory("share")
        self._logic.SetMRMLScene(scene)
        self._logic.SetSliceLogics(vtk.vtkCollection())
        self._logic.SetViewLogics(vtk.vtkCollection())
        # Reading a bundle needs a cache manager.
        self._remote_io = slicer.vtkMRMLRemoteIOLogic()
        self._remote_io.SetMRMLScene(scene)
        self._remote_io.GetCacheManager().SetRemoteCacheDirectory(str(Path(self._cache.name) / "cache"))
        self._remote_io.AddDataIOToScene()

    def applicationLogic(self):
        return self._logic

    def userSettings(self):
        from PySide6.QtCore import QSettings

        from host.pythonqt_compat import wrap

        return wrap(QSettings(str(Path(self._cache.name) / "Slicer.ini"), QSettings.IniFormat))

    def pauseRender(self):
        """The host's views are only ever drawn from the event loop."""

    resumeRender = pauseRender

    def connect(self, signal, slot):
        self._slots[signal].append(slot)

    def disconnect(self, signal, slot):
        self._slots[signal].remove(slot)

    def emit(self, signal):
        """Only the host calls this."""
        for slot in list(self._slots[signal]):
            slot()

    def processEvents(self):
        from PySide6.QtWidgets import QApplication

        QApplication.processEvents()

    def moduleManager(self):
        from host.window import ModuleWidget, main_window

        slicer.qSlicerScriptedLoadableModuleWidget = ModuleWidget
        module = SimpleNamespace(widgetRepresentation=lambda: main_window(False).panel)
        return SimpleNamespace(module={MODULE_NAME: module}.get)

    def dicomDatabase(self):
        return self._dicom_database

    def testingEnabled(self):
        return False

    def topLevelWidgets(self):
        from PySide6.QtWidgets import QApplication

        from host.pythonqt_compat import wrap

        return wrap(QApplication.topLevelWidgets())


@functools.cache
def start():
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    slicer.app = Application(scene)
    slicer.modules = SimpleNamespace()
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    for name, logic_class in _LOGICS.items():
        _add_logic(name, logic_class())
    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    _keep_subject_hierarchy(scene)
    slicer.modules.SegmentEditorWidget = SimpleNamespace(editor=SegmentEditor())

    slicer.util = import_module("slicer.util")
    for name in ("qt", "ctk", "SampleData"):
        sys.modules[name] = import_module(f"host.stubs.{name}")
    for name in ("i18n", "packaging", "ScriptedLoadableModule"):
        sys.modules[f"slicer.{name}"] = import_module(f"host.stubs.{name}")
        setattr(slicer, name, sys.modules[f"slicer.{name}"])
    if str(MODULE_FOLDER) not in sys.path:
        sys.path.append(str(MODULE_FOLDER))


def _keep_subject_hierarchy(scene):
    """The application always has a subject hierarchy, and takes a deleted node's item out of it."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def remove_item(caller, event, node):
        if node.IsA("vtkMRMLDisplayableNode") and not scene.IsClosing():
            hierarchy = scene.GetSubjectHierarchyNode()
            if item := hierarchy.GetItemByDataNode(node):
                hierarchy.RemoveItem(item, False, False)

    def renew(*_):
        # Slicer's views can make one while the scene closes, and the next import would fail to merge with it.
        if stale := scene.GetFirstNodeByClass("vtkMRMLSubjectHierarchyNode"):
            scene.RemoveNode(stale)
        slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)

    renew()
    scene.AddObserver(scene.EndCloseEvent, renew)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, remove_item)


def _add_logic(name, logic):
    application_logic = slicer.app.applicationLogic()
    logic.SetMRMLApplicationLogic(application_logic)
    application_logic.SetModuleLogic(name, logic)
    if name == "Colors":
        application_logic.SetColorLogic(logic)
    logic.SetMRMLScene(slicer.mrmlScene)
    setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda: logic))


@functools.cache
def load_module():
    """Import the entry file and make its module object, as Slicer does at start-up."""
    start()
    entry = import_module(MODULE_NAME)
    description = slicer.ScriptedLoadableModule.ModuleDescription(entry.__file__)
    module = getattr(entry, MODULE_NAME)(description)
    slicer.app.emit("startupCompleted()")
    return module
