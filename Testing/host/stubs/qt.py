"""Slicer's `qt` module: the Qt classes in use, behind PythonQt's rules."""

from PySide6 import QtCore, QtGui, QtWidgets

from host.pythonqt_compat import WrappedClass
from host.widgets import UiLoader


class _FileDialog:
    """PythonQt returns the path alone, where PySide adds the chosen filter."""

    DontConfirmOverwrite = QtWidgets.QFileDialog.DontConfirmOverwrite

    @staticmethod
    def getOpenFileName(*arguments):
        return QtWidgets.QFileDialog.getOpenFileName(*arguments)[0]

    @staticmethod
    def getExistingDirectory(*arguments):
        return QtWidgets.QFileDialog.getExistingDirectory(*arguments)

    @staticmethod
    def getSaveFileName(parent, caption, directory, kinds, chosen_kind=None, *options):
        if chosen_kind is not None:
            raise TypeError("PythonQt takes only None for a QString pointer")
        return QtWidgets.QFileDialog.getSaveFileName(parent, caption, directory, kinds, "", *options)[0]


Qt = QtCore.Qt
QApplication = WrappedClass(QtWidgets.QApplication)
QDesktopServices = WrappedClass(QtGui.QDesktopServices)
QFile = WrappedClass(QtCore.QFile)
QFileDialog = WrappedClass(_FileDialog)
QHeaderView = WrappedClass(QtWidgets.QHeaderView)
QIcon = WrappedClass(QtGui.QIcon)
QKeySequence = WrappedClass(QtGui.QKeySequence)
QLabel = WrappedClass(QtWidgets.QLabel)
QLineEdit = WrappedClass(QtWidgets.QLineEdit)
QListWidgetItem = WrappedClass(QtWidgets.QListWidgetItem)
QMessageBox = WrappedClass(QtWidgets.QMessageBox)
QShortcut = WrappedClass(QtGui.QShortcut)
QTableWidgetItem = WrappedClass(QtWidgets.QTableWidgetItem)
QTimer = WrappedClass(QtCore.QTimer)
QUiLoader = WrappedClass(UiLoader)
QUrl = WrappedClass(QtCore.QUrl)
QWidget = WrappedClass(QtWidgets.QWidget)
