"""The panel's layout on a small screen."""

import qt
import slicer

from ProstateSSMSegmenterLib.panel.form import Widget, iterAncestors

_SMALL_WINDOW_HEIGHT = 980
"""Below this, a scroll bar that comes and goes would shift the views under the mouse."""
_LAYOUTS_SETTLE_MS = 30


class CompactLayout:
    """In a small window, folds Slicer's Data Probe away and holds the scroll bar while the module is open."""

    def __init__(self, panel: Widget) -> None:
        self._panel = panel
        self._folded: Widget | None = None
        self._scrolled: tuple[Widget, int] | None = None
        self._timer = qt.QTimer(panel)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._reserveHeight)
        for box in panel.findChildren(qt.QWidget):
            if box.inherits("ctkCollapsibleButton"):
                box.connect("contentsCollapsed(bool)", lambda _: self.scheduleResize())

    def scheduleResize(self) -> None:
        """Recompute the panel's minimum height once the layouts have settled after a change."""
        self._timer.start(_LAYOUTS_SETTLE_MS)

    def _reserveHeight(self) -> None:
        """Set the minimum height, since Slicer's scroll area keeps a stale one when the module is
        reopened.
        """
        self._panel.minimumHeight = self._panel.layout().totalHeightForWidth(self._panel.width)

    def applyLayout(self) -> None:
        """In a small window, collapse the Data Probe and keep the scroll bar visible."""
        window = slicer.util.mainWindow()
        probe = window and window.findChild(qt.QWidget, "DataProbeCollapsibleWidget")
        if probe and not probe.collapsed and window.height < _SMALL_WINDOW_HEIGHT:
            probe.collapsed = True
            self._folded = probe
        area = next(iterAncestors(self._panel, "QScrollArea"), None)
        if area and window and window.height < _SMALL_WINDOW_HEIGHT and not self._scrolled:
            self._scrolled = area, area.verticalScrollBarPolicy
            area.verticalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOn

    def restoreLayout(self) -> None:
        if self._folded:
            self._folded.collapsed = False
        if self._scrolled:
            self._scrolled[0].verticalScrollBarPolicy = self._scrolled[1]
        self._folded = self._scrolled = None
