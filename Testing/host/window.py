"""The main window: a module selector, the module's panel and four views."""

import functools
import os
import sys
from importlib import import_module

import slicer
from PySide6.QtCore import Property, Qt
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QGridLayout,
    QLabel,
    QMainWindow,
    QScrollArea,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from host import MODULE_NAME, files
from host.application import load_module
from host.pythonqt_compat import wrap
from host.stubs import SampleData
from host.views import SliceView, ThreeDView

TAKEN_FROM_PANEL = 230
"""Pixels of the window's height that Slicer's frame, menu, logo, help and folded Data Probe take."""


class ModuleWidget(QWidget):
    """As qSlicerScriptedLoadableModuleWidget."""

    def __init__(self):
        super().__init__()
        self.entered, self.scripted = False, None
        QVBoxLayout(self).setContentsMargins(4, 4, 4, 4)

    isEntered = Property(bool, lambda self: self.entered)

    def self(self):
        return self.scripted


class ModuleSelector(QComboBox):
    selectedModule = Property(str, lambda self: self.currentText())

    def selectModule(self, name):
        if self.findText(name) < 0:
            raise ValueError(f"The host has no module {name}")
        if name != "SegmentEditor":  # Segment Editor ends its effect when the user leaves it.
            for editor in slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode"):
                editor.SetActiveEffectName("")
        self.setCurrentText(name)


class MainWindow(QMainWindow):
    def __init__(self):
        super().__init__(objectName="qSlicerMainWindow", windowTitle="Test host (not 3D Slicer)")
        self.views = {
            "Red": SliceView("Red", "Axial"),
            "3D": ThreeDView(),
            "Green": SliceView("Green", "Coronal"),
            "Yellow": SliceView("Yellow", "Sagittal"),
        }
        four_up = QWidget()
        grid = QGridLayout(four_up, spacing=2)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, view in enumerate(self.views.values()):
            grid.addWidget(view, *divmod(index, 2))

        self.panel = ModuleWidget()
        self.scroll_area = QScrollArea(widgetResizable=True)
        self.scroll_area.setWidget(self.panel)
        self._absent = QLabel("The host has only the prostate module.", alignment=Qt.AlignCenter)
        self._absent.hide()
        dock = QWidget()
        column = QVBoxLayout(dock)
        column.setContentsMargins(0, 0, 0, TAKEN_FROM_PANEL)
        for widget in (self.scroll_area, self._absent):
            column.addWidget(widget)
        splitter = QSplitter()
        for widget in (dock, four_up):
            splitter.addWidget(widget)
        splitter.setSizes([440, 840])
        self.setCentralWidget(splitter)
        self.resize(1440, 900)

        self._selector = ModuleSelector(focusPolicy=Qt.NoFocus)
        self._selector.addItems([MODULE_NAME, "SegmentEditor", "Data"])
        self._selector.currentTextChanged.connect(self._switch_module)
        self._add_toolbar()
        self.widget = None
        self.reload_module()
        self._switch_module(MODULE_NAME)

    def moduleSelector(self):
        return self._selector

    def reload_module(self):
        """Replace the module's widget with a new one, as Slicer's Reload does: it does not enter it."""
        if self.widget:
            self.widget.cleanup()
            self.panel.layout().takeAt(0).widget().setParent(None)
        self.widget = getattr(import_module(MODULE_NAME), f"{MODULE_NAME}Widget")(wrap(self.panel))
        self.panel.scripted = self.widget
        self.widget.setup()

    def _switch_module(self, name):
        self.scroll_area.setVisible(name == MODULE_NAME)
        self._absent.setVisible(name != MODULE_NAME)
        if self.panel.entered != (name == MODULE_NAME):
            self.panel.entered = name == MODULE_NAME
            (self.widget.enter if name == MODULE_NAME else self.widget.exit)()

    def _add_toolbar(self):
        def with_file(action, dialog=QFileDialog.getOpenFileName, kinds=""):
            return lambda: (path := dialog(self, filter=kinds)[0]) and action(path)

        toolbar = self.addToolBar("Main")
        toolbar.addWidget(self._selector)
        toolbar.addAction("Add scan", with_file(files.load_volume))
        toolbar.addAction("Add segmentation", with_file(files.load_segmentation))
        toolbar.addAction("Sample scan", lambda: SampleData.downloadSample("SyntheticProstateT2"))
        toolbar.addAction("Open scene", with_file(files.load_scene, kinds="*.mrb"))
        toolbar.addAction("Save scene", with_file(files.save_scene, QFileDialog.getSaveFileName, "*.mrb"))
        toolbar.addAction("Close scene", lambda: slicer.mrmlScene.Clear())

    def closeEvent(self, event):
        self.widget.cleanup()


@functools.cache
def main_window(on_screen):
    arguments = ["host", "-style", "fusion"]
    if not on_screen:
        arguments += ["-platform", "offscreen"]
        if sys.platform == "linux":
            os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
    application = QApplication.instance() or QApplication(arguments)
    application.focusChanged.connect(lambda: slicer.app.emit("focusChanged(QWidget*,QWidget*)"))
    load_module()
    window = MainWindow()
    window.show()
    window.activateWindow()
    application.processEvents()
    return window
