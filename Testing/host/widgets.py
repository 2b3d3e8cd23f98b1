"""Stand-ins for the two Slicer and CTK widgets that the panel uses, and the loader that makes them."""

import slicer
import vtk
from PySide6.QtCore import Property, QSignalBlocker, Signal
from PySide6.QtUiTools import QUiLoader
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QHBoxLayout,
    QSizePolicy,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
    QWidget,
)


def _create_stored_property(kind, name):
    return Property(kind, lambda self: self._values[name], lambda self, value: self._store(name, value))


class ctkCollapsibleButton(QAbstractButton):
    NOT_WRAPPED = ("hitButton", "paintEvent")
    _HEADER_HEIGHT = 24
    contentsCollapsed = Signal(bool)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._values = {"collapsed": False}
        self.setContentsMargins(0, self._HEADER_HEIGHT, 0, 0)
        self.setSizePolicy(QSizePolicy.Preferred, QSizePolicy.Preferred)
        self.clicked.connect(lambda: self._store("collapsed", not self._values["collapsed"]))

    collapsed = _create_stored_property(bool, "collapsed")

    def _store(self, name, collapsed):
        self._values[name] = collapsed
        self.setMaximumHeight(self._HEADER_HEIGHT if collapsed else 2**24 - 1)
        for child in self.children():
            if child.isWidgetType():
                child.setVisible(not collapsed)
        self.contentsCollapsed.emit(collapsed)

    def showEvent(self, event):
        self._store("collapsed", self._values["collapsed"])

    def hitButton(self, position):
        return position.y() < self._HEADER_HEIGHT

    def paintEvent(self, event):
        option = QStyleOptionButton()
        option.initFrom(self)
        option.rect.setHeight(self._HEADER_HEIGHT)
        painter = QStylePainter(self)
        painter.drawControl(QStyle.CE_PushButtonBevel, option)
        painter.drawText(24, 17, self.text())
        option.rect.setRect(7, 7, 10, 10)
        closed = self._values["collapsed"]
        painter.drawPrimitive(
            QStyle.PE_IndicatorArrowRight if closed else QStyle.PE_IndicatorArrowDown, option
        )


class qMRMLNodeComboBox(QWidget):
    """Like the real one, it moves to another node by itself when the current one leaves the scene."""

    currentNodeChanged = Signal(object)
    nodeActivated = Signal(object)

    nodeTypes = _create_stored_property("QStringList", "nodeTypes")
    hideChildNodeTypes = _create_stored_property("QStringList", "hideChildNodeTypes")
    noneEnabled = _create_stored_property(bool, "noneEnabled")
    noneDisplay = _create_stored_property(str, "noneDisplay")
    addEnabled = _create_stored_property(bool, "addEnabled")
    removeEnabled = _create_stored_property(bool, "removeEnabled")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._values = {
            "nodeTypes": [],
            "hideChildNodeTypes": [],
            "noneEnabled": False,
            "noneDisplay": "None",
            "addEnabled": True,
            "removeEnabled": True,
        }
        self._scene = None
        self._observers = []
        self._nodes = []
        self._box = QComboBox(self)
        self._box.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.currentIndexChanged.connect(lambda: self.currentNodeChanged.emit(self.currentNode()))
        self._box.activated.connect(lambda: self.nodeActivated.emit(self.currentNode()))
        QHBoxLayout(self).addWidget(self._box)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.setEnabled(False)

    def _store(self, name, value):
        self._values[name] = value

    def setMRMLScene(self, scene):
        for tag in self._observers:
            self._scene.RemoveObserver(tag)
        self._scene = scene
        self._observers = []
        self.setEnabled(scene is not None)
        if scene is None:
            return

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_removal(caller, event, node):
            self._fill(leaving=node)

        self._observers = [
            scene.AddObserver(slicer.vtkMRMLScene.NodeAboutToBeRemovedEvent, on_removal),
            scene.AddObserver(slicer.vtkMRMLScene.NodeAddedEvent, lambda *_: self._fill()),
            scene.AddObserver(slicer.vtkMRMLScene.EndBatchProcessEvent, lambda *_: self._fill()),
        ]
        self._fill()

    def currentNode(self):
        return self._nodes[self._box.currentIndex()] if self._nodes else None

    def setCurrentNode(self, node):
        self._fill()
        if node in self._nodes:
            self._box.setCurrentIndex(self._nodes.index(node))

    def _fill(self, leaving=None):
        before = self.currentNode()
        nodes = [
            node
            for kind in self._values["nodeTypes"]
            for node in self._scene.GetNodes()
            if node.IsA(kind)
            and node is not leaving
            and not node.GetHideFromEditors()
            and not any(node.IsA(hidden) for hidden in self._values["hideChildNodeTypes"])
        ]
        self._nodes = [None] * self._values["noneEnabled"] + nodes
        with QSignalBlocker(self._box):
            self._box.clear()
            self._box.addItems([n.GetName() if n else self._values["noneDisplay"] for n in self._nodes])
            self._box.setCurrentIndex(
                self._nodes.index(before) if before in self._nodes else len(self._nodes) - 1
            )
        if self.currentNode() is not before:
            self.currentNodeChanged.emit(self.currentNode())


class UiLoader(QUiLoader):
    def createWidget(self, className, parent=None, name=""):
        stubs = {kind.__name__: kind for kind in (ctkCollapsibleButton, qMRMLNodeComboBox)}
        if className not in stubs:
            return super().createWidget(className, parent, name)
        widget = stubs[className](parent)
        widget.setObjectName(name)
        return widget
