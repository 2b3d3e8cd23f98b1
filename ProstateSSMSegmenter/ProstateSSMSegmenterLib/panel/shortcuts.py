"""Keyboard shortcuts. They work over the views too, and only while the module is open."""

from collections.abc import Callable, Container, Mapping

import qt
import slicer

from ProstateSSMSegmenterLib.panel.form import Widget

# Text fields shield themselves from shortcuts. These search by what is typed, and do not.
_SEARCHING = ("QComboBox", "QAbstractItemView")
_FOCUS_CHANGED = "focusChanged(QWidget*,QWidget*)"


class Shortcuts:
    def __init__(
        self, panel: Widget, actions: Mapping[str, Callable[[], None]], once: Container[str]
    ) -> None:
        """Create a shortcut for each of `actions`, by key sequence such as "Ctrl+Z".

        Keys in `once` do not auto-repeat.
        """
        self._home = panel
        self._isEnabled = False
        self._shortcuts = {}
        for keys, action in actions.items():
            shortcut = self._shortcuts[keys] = qt.QShortcut(slicer.util.mainWindow() or panel)
            shortcut.key = qt.QKeySequence(keys)
            shortcut.enabled, shortcut.autoRepeat = False, keys not in once
            shortcut.connect("activated()", lambda action=action: action())
        for field in panel.findChildren(qt.QLineEdit):
            field.connect("returnPressed()", self._leaveField)
        slicer.app.connect(_FOCUS_CHANGED, self._update)

    def setEnabled(self, enabled: bool) -> None:
        self._isEnabled = enabled
        if enabled:  # Slicer's list of modules would keep the focus, and with it the letters.
            self._leaveField()
        self._update()

    def remove(self) -> None:
        slicer.app.disconnect(_FOCUS_CHANGED, self._update)
        while self._shortcuts:
            self._shortcuts.popitem()[1].deleteLater()

    def _leaveField(self) -> None:
        """Move the keyboard focus to the panel itself."""
        self._home.setFocus()

    def _update(self) -> None:
        """Enable each shortcut unless the focused widget needs its keys."""
        focus = qt.QApplication.focusWidget()
        for keys, shortcut in self._shortcuts.items():
            shortcut.enabled = self._isEnabled and not (focus and self._consumesKeys(focus, keys))

    def _consumesKeys(self, focus: Widget, keys: str) -> bool:
        if keys == "Del":  # A view deletes the point of any list.
            return focus.inherits("ctkVTKAbstractView") or focus.inherits("QOpenGLWidget")
        return (len(keys) == 1 or keys.startswith("Pg")) and any(map(focus.inherits, _SEARCHING))
