"""Slice and 3D views. Slicer's displayable managers draw them off screen and handle their mouse events."""

import numpy as np
import slicer
import vtk
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QWidget
from vtkmodules.util.numpy_support import vtk_to_numpy

_BUTTONS = {Qt.LeftButton: "LeftButton", Qt.MiddleButton: "MiddleButton", Qt.RightButton: "RightButton"}
_KEYS = {Qt.Key_Delete: ("\x7f", "Delete"), Qt.Key_Backspace: ("\b", "BackSpace")}


class ctkVTKAbstractView(QWidget):
    drawn = Signal()

    def __init__(self, factory, managers, style):
        super().__init__()
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.ClickFocus)
        self.setMinimumSize(200, 200)
        self.renderer = vtk.vtkRenderer()
        self.render_window = vtk.vtkRenderWindow()
        self.render_window.SetOffScreenRendering(True)
        self.render_window.SetMultiSamples(0)
        self.render_window.SetSize(200, 200)
        self.render_window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.render_window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.EnableRenderOff()
        self.interactor.Initialize()

        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for manager in (
            *managers,
            "vtkMRMLMarkupsDisplayableManager",
            "vtkMRMLColorLegendDisplayableManager",
        ):
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.managers.AddObserver(vtk.vtkCommand.UpdateEvent, self.schedule_render)
        self.mouse = style
        self.mouse.SetDisplayableManagers(self.managers)
        self.mouse.SetInteractor(self.interactor)

        self.pixels = np.zeros((1, 1, 3), np.uint8)
        """The last frame, top row first."""
        self.render_timer = QTimer(self, singleShot=True, interval=0, timeout=self.render_now)
        slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.EndBatchProcessEvent, self.schedule_render)

    def schedule_render(self, *_):
        self.render_timer.start()

    def render_now(self):
        self.render_window.Render()
        width, height = self.render_window.GetSize()
        frame = vtk.vtkUnsignedCharArray()
        self.render_window.GetPixelData(0, 0, width - 1, height - 1, True, frame, 0)
        self.pixels = vtk_to_numpy(frame).reshape(height, width, 3)[::-1].copy()
        self.render_timer.stop()
        self.repaint()
        self.drawn.emit()

    def paintEvent(self, event):
        height, width, _ = self.pixels.shape
        with QPainter(self) as painter:
            painter.drawImage(0, 0, QImage(self.pixels.data, width, height, 3 * width, QImage.Format_RGB888))

    def resizeEvent(self, event):
        self.interactor.UpdateSize(self.width(), self.height())
        self.schedule_render()

    def _send(self, name, event):
        position = event.position().toPoint()
        control, shift = (bool(event.modifiers() & key) for key in (Qt.ControlModifier, Qt.ShiftModifier))
        self.interactor.SetEventInformationFlipY(position.x(), position.y(), control, shift, "\0", 0, None)
        self.interactor.InvokeEvent(name)

    def mousePressEvent(self, event):
        if event.button() in _BUTTONS:
            self._send(f"{_BUTTONS[event.button()]}PressEvent", event)

    def mouseReleaseEvent(self, event):
        if event.button() in _BUTTONS:
            self._send(f"{_BUTTONS[event.button()]}ReleaseEvent", event)

    def mouseMoveEvent(self, event):
        self._send("MouseMoveEvent", event)

    def wheelEvent(self, event):
        self._send(f"MouseWheel{'Forward' if event.angleDelta().y() > 0 else 'Backward'}Event", event)

    def leaveEvent(self, event):
        self.interactor.InvokeEvent("LeaveEvent")

    def keyPressEvent(self, event):
        if event.key() in _KEYS:
            code, symbol = _KEYS[event.key()]
            self.interactor.SetKeyEventInformation(0, 0, code, 1, symbol)
            self.interactor.InvokeEvent("KeyPressEvent")


class SliceView(ctkVTKAbstractView):
    def __init__(self, name, orientation):
        super().__init__(
            slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(),
            (
                "vtkMRMLCrosshairDisplayableManager",
                "vtkMRMLModelSliceDisplayableManager",
                "vtkMRMLSegmentationsDisplayableManager2D",
            ),
            slicer.vtkMRMLSliceViewInteractorStyle(),
        )
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._picture = vtk.vtkActor2D()
        self._picture.SetMapper(self._mapper)
        self._picture.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._picture)

        application_logic = slicer.app.applicationLogic()
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddSliceNode(name)
        self.node.SetDefaultOrientation(orientation)
        self.node.SetOrientation(orientation)
        application_logic.GetSliceLogics().AddItem(self.logic)
        self.mouse.SetSliceLogic(self.logic)
        self.managers.SetMRMLDisplayableNode(self.node)
        self.logic.AddObserver(vtk.vtkCommand.ModifiedEvent, self.schedule_render)
        for event in (slicer.vtkMRMLScene.EndImportEvent, slicer.vtkMRMLScene.EndCloseEvent):
            slicer.mrmlScene.AddObserver(event, self._keep_size, -1.0)

    def _keep_size(self, *_):
        self.logic.ResizeSliceNode(self.width(), self.height())
        self.node.Modified()

    def resizeEvent(self, event):
        super().resizeEvent(event)
        self._keep_size()

    def render_now(self):
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._picture.SetVisibility(connection is not None)
        super().render_now()


class ThreeDView(ctkVTKAbstractView):
    def __init__(self):
        super().__init__(
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(),
            (
                "vtkMRMLCameraDisplayableManager",
                "vtkMRMLViewDisplayableManager",
                "vtkMRMLModelDisplayableManager",
                "vtkMRMLSegmentationsDisplayableManager3D",
            ),
            slicer.vtkMRMLThreeDViewInteractorStyle(),
        )
        application_logic = slicer.app.applicationLogic()
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddViewNode("1")
        application_logic.GetViewLogics().AddItem(self.logic)
        self.managers.SetMRMLDisplayableNode(self.node)
