"""What a user does, in the host and in desktop Slicer alike. Widgets are in PythonQt's dialect."""

import time

import numpy as np
import qt
import slicer

TIMEOUT_SECONDS = 60


class Actions:
    """A subclass has `panel` and `views`, and makes the events: _move, _button, _keys and _type."""

    def wait(self, until=None):
        """Run the event loop until the condition holds, or else until nothing is left to do."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self._process_events()
        while not (until or self._is_idle)():
            if time.monotonic() > deadline:
                raise TimeoutError("The panel is still busy")
            self._process_events()

    def reach(self, control):
        """Open the section that holds a control and scroll to it."""
        self._process_events()
        parents = list(_iter_parents(control))
        for parent in parents:
            if parent.inherits("ctkCollapsibleButton") and parent.collapsed:
                self._click(self.reach(parent), 40, 10)
                self.wait(until=lambda: True)  # The panel takes its new height a moment later.
        for _ in range(4):  # Nested layouts settle one level at a time.
            self._process_events()
        for area in (parent for parent in parents if parent.inherits("QScrollArea")):
            area.ensureWidgetVisible(control)
        assert control.visible, f"{control.objectName} is not shown"
        assert control.enabled, f"{control.objectName} is disabled: {control.toolTip}"
        return control

    def can_see(self, control):
        """Whether all of it is on the screen, with no scrolling."""
        region = control.visibleRegion().boundingRect()
        return control.visible and (region.width(), region.height()) == (control.width, control.height)

    def press(self, button, wait=True):
        self.reach(button)
        is_box = button.inherits("QCheckBox") or button.inherits("QRadioButton")
        self._click(button, 8 if is_box else button.width // 2, button.height // 2)
        if wait:
            self.wait()

    def tick(self, list_widget, text):
        (item,) = self.reach(list_widget).findItems(text, qt.Qt.MatchExactly)
        list_widget.scrollToItem(item)
        box = list_widget.visualItemRect(item)
        self._click(list_widget.viewport(), box.left() + 9, box.center().y())
        self.wait()

    def type(self, edit, text):
        self._click(self.reach(edit), 12, edit.height // 2)
        self.keys("Ctrl+A")
        self.keys("Del")
        self._type(str(text))
        self.keys("Return")

    def keys(self, keys):
        self.wait()
        self._keys(keys)
        self.wait()

    def get_pixel(self, ras, view):
        """Where a point of the world is drawn in a slice view, seen along the slice's normal."""
        node, widget = self.views[view].node, self._get_widget(view)
        x, y, _, _ = np.linalg.inv(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS())) @ [*ras, 1]
        scale = widget.width / node.GetDimensions()[0]
        return round(scale * float(x)), widget.height - 1 - round(scale * float(y))

    def hover(self, ras, view="Red"):
        """Scroll a slice view to a point and move the mouse over it."""
        self.views[view].node.JumpSliceByOffsetting(*ras)
        (x, y), widget = self.get_pixel(ras, view), self._get_widget(view)
        assert 0 <= x < widget.width and 0 <= y < widget.height, f"{ras} is outside the {view} view"
        for step in (2, 0):
            self._move(widget, x + step, y + step)
        self.wait()

    def click(self, ras, view="Red", button="left"):
        self.hover(ras, view)
        self._button("press", button)
        self._button("release", button)
        self.wait()

    def drag(self, start, end, view="Red", steps=4):
        """Yields after each move, with the button still down."""
        self.hover(start, view)
        positions = [self.get_pixel(ras, view) for ras in np.linspace(start, end, steps + 1)[1:]]
        yield from self._drag_through(view, positions)

    def turn_3d_view(self):
        widget = self._get_widget("3D")
        x, y = widget.width // 2 + 25, widget.height // 2 + 25
        for step in (2, 0):
            self._move(widget, x + step, y)
        for _ in self._drag_through("3D", [(x + step, y) for step in (20, 40, 60)]):
            pass

    def _drag_through(self, view, positions):
        self._button("press", "left")
        try:
            for place in positions:
                self._move(self._get_widget(view), *place)
                yield
        finally:
            self._button("release", "left")
        self.wait()

    def _click(self, widget, x, y):
        self._move(widget, x, y)
        self._button("press", "left")
        self._button("release", "left")

    def _is_idle(self):
        return not self.panel.isBusy


def _iter_parents(widget):
    while widget := widget.parentWidget():
        yield widget
