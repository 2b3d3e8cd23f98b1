"""The start and end of a run within Slicer."""

import sys
import tempfile
import traceback

import qt
import slicer


def run(code):
    """From the main event loop, as a user's actions are. The code may give an exit code with sys.exit."""

    def execute():
        status = 0
        try:
            exec(code, {"__name__": "__main__"})
        except SystemExit as end:
            status = int(end.code or 0)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
            status = 1
        slicer.mrmlScene.Clear()
        slicer.util.exit(status)

    qt.QTimer.singleShot(0, execute)


def run_pytest(*arguments):
    import pytest
    from DICOMLib import DICOMUtils

    # Slicer's own streams feed its error log, which the tests watch.
    sys.stdout = sys.__stdout__
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        DICOMUtils.TemporaryDICOMDatabase(directory),
    ):
        status = pytest.main([*arguments, "--capture=no", "-p", "no:cacheprovider", "-p", "no:faulthandler"])
    sys.exit(status)
