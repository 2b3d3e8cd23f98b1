"""A user at the host's window. Events enter at the window, so a hidden or disabled control cannot be hit."""

from contextlib import contextmanager

from PySide6.QtCore import QEventLoop, QPoint, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QMessageBox

from host.actions import Actions
from host.pythonqt_compat import unwrap, wrap


class User(Actions):
    def __init__(self, window):
        self.window = window
        self.views = window.views
        self._pointer = QPoint()

    @property
    def panel(self):
        return self.window.widget.panel

    def resize(self, width, height):
        self.window.resize(width, height)
        self.wait()

    def reload(self):
        self.window.reload_module()

    def choose(self, selector, text):
        widget = unwrap(self.reach(selector))
        combo = widget if isinstance(widget, QComboBox) else widget.findChild(QComboBox)
        row = combo.findText(text)
        assert row >= 0, f"{text} is not among {[combo.itemText(i) for i in range(combo.count())]}"
        combo.setFocus()
        combo.showPopup()
        combo.view().setCurrentIndex(combo.model().index(row, 0))
        QTest.keyClick(combo.view(), Qt.Key_Return)
        self.wait()
        self.window.activateWindow()
        self.wait()

    @contextmanager
    def answering(self, button):
        """Press a standard button, such as "Ok", in each message box that opens. Yields their texts."""
        texts = []

        def answer():
            if box := QApplication.activeModalWidget():
                texts.append(box.text())
                QTest.mouseClick(box.button(getattr(QMessageBox, button)), Qt.LeftButton)

        timer = QTimer(self.window, interval=20, timeout=answer)
        timer.start()
        try:
            yield texts
        finally:
            timer.stop()

    def _is_idle(self):
        return super()._is_idle() and not any(view.render_timer.isActive() for view in self.views.values())

    def _process_events(self):
        QApplication.processEvents(QEventLoop.AllEvents if self._is_idle() else QEventLoop.WaitForMoreEvents)

    def _get_widget(self, view):
        return wrap(self.views[view])

    def _move(self, widget, x, y):
        self._pointer = unwrap(widget).mapTo(self.window, QPoint(x, y))
        QTest.mouseMove(self.window.windowHandle(), self._pointer)

    def _button(self, verb, button):
        send = QTest.mousePress if verb == "press" else QTest.mouseRelease
        send(self.window.windowHandle(), getattr(Qt, f"{button.title()}Button"), Qt.NoModifier, self._pointer)

    def _keys(self, keys):
        handle = self.window.windowHandle()
        if len(keys) == 1:  # A letter carries its text too.
            QTest.keyClick(handle, keys.lower())
        else:
            QTest.keySequence(handle, QKeySequence(keys))

    def _type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)
