"""Catch what Slicer only logs: exceptions in observers and slots, and errors from MRML, VTK and Qt."""

import logging
import sys
import traceback
from contextlib import contextmanager

import vtk
from PySide6.QtCore import QtMsgType, qInstallMessageHandler


@contextmanager
def collect_errors():
    """Yield a list that receives the text of each logged error while the block runs."""
    logged_errors = []

    @vtk.calldata_type(vtk.VTK_STRING)
    def on_vtk_error(caller, event, text):
        logged_errors.append(text)

    def on_qt_message(kind, context, text):
        # The virtual display has no window manager, and says so.
        if kind not in (QtMsgType.QtDebugMsg, QtMsgType.QtInfoMsg) and "This plugin does not" not in text:
            logged_errors.append(text)

    log = logging.Handler(logging.ERROR)
    log.emit = lambda record: logged_errors.append(log.format(record))
    output = vtk.vtkOutputWindow.GetInstance()
    tag = output.AddObserver(vtk.vtkCommand.ErrorEvent, on_vtk_error)
    hook, sys.excepthook = (
        sys.excepthook,
        lambda *error: logged_errors.append("".join(traceback.format_exception(*error))),
    )
    qt_handler = qInstallMessageHandler(on_qt_message)
    logging.getLogger().addHandler(log)
    try:
        yield logged_errors
    finally:
        logging.getLogger().removeHandler(log)
        qInstallMessageHandler(qt_handler)
        sys.excepthook = hook
        output.RemoveObserver(tag)
