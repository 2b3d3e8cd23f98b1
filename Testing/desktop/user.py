"""A user at desktop Slicer's main window, with the same actions as the host's."""

import time
from contextlib import contextmanager

import qt
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from desktop import input_events
from host.actions import Actions

MODULE = "ProstateSSMSegmenter"
# The system delivers an event a moment after it was made.
_DELIVERY_S = 0.04
_DOUBLE_CLICK_S = 0.55


class View:
    def __init__(self, name):
        layout = slicer.app.layoutManager()
        if name == "3D":
            self.widget, self.node = (
                layout.threeDWidget(0).threeDView(),
                layout.threeDWidget(0).mrmlViewNode(),
            )
        else:
            self.widget, self.logic = (
                layout.sliceWidget(name).sliceView(),
                layout.sliceWidget(name).sliceLogic(),
            )
            self.node = self.logic.GetSliceNode()

    @property
    def pixels(self):
        """Top row first."""
        self.widget.forceRender()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.widget.renderWindow())
        capture.Update()
        width, height, _ = capture.GetOutput().GetDimensions()
        return (
            vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars())
            .reshape(height, width, 3)[::-1]
            .copy()
        )


class User(Actions):
    def __init__(self, width=1440, height=900):
        self.window = slicer.util.mainWindow()
        self._last_press = {}
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.views = {name: View(name) for name in ("Red", "3D", "Green", "Yellow")}
        slicer.util.selectModule(MODULE)
        self.window.activateWindow()
        self.resize(width, height)

    @property
    def panel(self):
        return slicer.util.getModuleWidget(MODULE).panel

    def resize(self, width, height):
        """The window with its frame, as on a screen of that size."""
        self.window.showNormal()
        self.window.move(0, 0)
        self._pause(0.1)
        frame = self.window.frameGeometry
        self.window.resize(
            width - frame.width() + self.window.width, height - frame.height() + self.window.height
        )
        self._pause(0.2)

    def reload(self):
        slicer.util.reloadScriptedModule(MODULE)

    def wait(self, until=None):
        self._pause(_DELIVERY_S)
        super().wait(until)

    def choose(self, selector, text):
        combo = self.reach(selector)
        combo = combo if combo.inherits("QComboBox") else combo.findChild(qt.QComboBox)
        row = combo.findText(text)
        assert row >= 0, f"{text} is not among {[combo.itemText(i) for i in range(combo.count)]}"
        self._click(combo, combo.width // 2, combo.height // 2)
        self._pause(0.3)
        popup = combo.view()
        popup.setCurrentIndex(combo.model().index(row, 0, combo.rootModelIndex()))
        self._keys("Return")
        self.wait()

    @contextmanager
    def answering(self, button):
        texts = []

        def answer():
            box = qt.QApplication.activeModalWidget()
            if box and box.inherits("QMessageBox"):
                texts.append(box.text + box.detailedText)
                box.button(getattr(qt.QMessageBox, button)).click()

        timer = qt.QTimer()
        timer.connect("timeout()", answer)
        timer.start(50)
        try:
            yield texts
        finally:
            timer.stop()

    def screenshot(self, path):
        self.wait()
        self._pause(0.3)
        frame = self.window.geometry
        screen = self.window.windowHandle().screen()
        screen.grabWindow(0, frame.x(), frame.y(), frame.width(), frame.height()).save(str(path))

    def _pause(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._process_events()

    def _process_events(self):
        slicer.app.processEvents()
        time.sleep(0.001)

    def _get_widget(self, view):
        return self.views[view].widget

    def _move(self, widget, x, y):
        place = None
        while place != (now := widget.mapToGlobal(qt.QPoint(x, y))):  # The panel may still be settling.
            place = now
            input_events.send("move", place.x(), place.y())
            self._pause(_DELIVERY_S)

    def _button(self, verb, button):
        # Two presses in quick succession at one place would be a double click.
        if verb == "press":
            place, (last_place, last_time) = (
                qt.QCursor.pos(),
                self._last_press.get(button, (qt.QPoint(), 0.0)),
            )
            if (place - last_place).manhattanLength() < 12:
                self._pause(last_time + _DOUBLE_CLICK_S - time.monotonic())
            self._last_press[button] = place, time.monotonic()
        input_events.send(verb, button)
        self._pause(_DELIVERY_S / 2)

    def _keys(self, keys):
        input_events.send("keys", keys)

    def _type(self, text):
        input_events.send("type", text)
