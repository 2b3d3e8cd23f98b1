"""A widget loaded from a .ui file, and small helpers for filling widgets in."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from prostate_ssm.errors import InputError, ProstateSSMError

RESOURCES = Path(__file__).resolve().parents[2] / "Resources"

Widget = Any
"""A Qt object, through PythonQt."""

_ROW_HEIGHT = 21
_UNFOLDING_MS = 80


class Form:
    def __init__(self, name: str) -> None:
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / f"{name}.ui"))
        # slicer.util.childWidgetVariables would skip the empty layouts, which PythonQt makes false.
        self.ui: Any = SimpleNamespace(**{child.objectName: child for child in _iterDescendants(self.widget)})


def _iterDescendants(parent: Widget) -> Iterator[Widget]:
    for child in parent.children():
        yield child
        yield from _iterDescendants(child)


def showText(label: Widget, text: str) -> None:
    """Set the `text` of `label`, and hide the label if it is empty."""
    label.text = text
    label.visible = bool(text)


def setEditText(edit: Widget, text: str) -> None:
    """Set the `text` of `edit` only if it differs, since setting it moves the cursor."""
    if edit.text != text:
        edit.text = text


def setItems(combo: Widget, items: Sequence[str], current: int) -> None:
    if [combo.itemText(index) for index in range(combo.count)] != list(items):
        combo.clear()
        combo.addItems(list(items))
    combo.currentIndex = current


def showTable(table: Widget, rows: Sequence[Sequence[str]]) -> None:
    """Show rows of text at full height. The first row holds the headings, and the first column names."""
    table.visible = bool(rows)
    table.rowCount = max(len(rows) - 1, 0)
    if not rows:
        return
    setHeadings(table, rows[0], table.rowCount)
    for row, cells in enumerate(rows[1:]):
        for column, text in enumerate(cells):
            item = qt.QTableWidgetItem(text)
            if column:
                item.setTextAlignment(qt.Qt.AlignCenter)
            table.setItem(row, column, item)


def setHeadings(table: Widget, headings: Sequence[str], rowsInView: int) -> None:
    table.columnCount = len(headings)
    table.setHorizontalHeaderLabels(list(headings))
    table.verticalHeader().visible = False
    table.verticalHeader().minimumSectionSize = _ROW_HEIGHT
    table.verticalHeader().defaultSectionSize = _ROW_HEIGHT
    header = table.horizontalHeader()
    header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
    header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
    table.setFixedHeight(header.sizeHint.height() + _ROW_HEIGHT * rowsInView + 2 * table.frameWidth)


def cleanTypedPath(text: str) -> str:
    """Return `text` without surrounding spaces and the quotes that Windows adds to a copied path."""
    return text.strip().strip('"')


def requireAbsolutePath(text: str, what: str) -> Path:
    path = Path(cleanTypedPath(text)).expanduser()
    if not path.is_absolute():
        raise InputError(_("Give the whole path of {what}.").format(what=what))
    return path


def openPage(path: Path) -> None:
    if not qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path))):
        raise InputError(_("No browser could be started. Open {path} yourself.").format(path=path))


def focusField(field: Widget) -> None:
    """Expand the section of `field`, scroll to it, and give it the keyboard focus."""
    for box in iterAncestors(field, "ctkCollapsibleButton"):
        box.collapsed = False
    scrollTo(field)
    field.setFocus()
    field.selectAll()


def scrollTo(widget: Widget) -> None:
    for area in iterAncestors(widget, "QScrollArea"):
        qt.QTimer.singleShot(_UNFOLDING_MS, partial(area.ensureWidgetVisible, widget))


def iterAncestors(widget: Widget, className: str) -> Iterator[Widget]:
    while widget := widget.parentWidget():
        if widget.inherits(className):
            yield widget


@contextmanager
def showErrorsIn(label: Widget) -> Iterator[None]:
    """Catch any exception in the block and show it in `label`. Unexpected ones are also logged."""
    try:
        yield
    except (ProstateSSMError, OSError) as error:
        showText(label, str(error))
    except Exception as error:
        logging.exception("Unexpected error in Prostate SSM Segmenter")
        message = _("Something went wrong ({error}). The application log has the details.")
        showText(label, message.format(error=f"{type(error).__name__}: {error}"))
