"""The CTK classes that `slicer.util` makes."""

from PySide6.QtWidgets import QMessageBox

from host.pythonqt_compat import WrappedClass


class _MessageBox(QMessageBox):
    def deleteLater(self):
        """Slicer asks for this before showing the box. Outside a main event loop Qt would obey at once."""
        self.finished.connect(super().deleteLater)


ctkMessageBox = WrappedClass(_MessageBox)


class ctkDICOMIndexer:
    def addFile(self, database, path, copy_file=False):
        database._add(path, copy_file)

    def waitForImportFinished(self):
        """The host indexes at once."""
