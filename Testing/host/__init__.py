"""A stand-in for the Slicer desktop application, around the real scene, logics and views of slicer-core.

`start()` gives the scene and needs no display. `open_window()` adds the main window.
`python Testing/host` opens that window for a person to try.
"""

from pathlib import Path

import slicer

MODULE_NAME = "ProstateSSMSegmenter"
MODULE_FOLDER = Path(__file__).resolve().parents[2] / MODULE_NAME
IN_DESKTOP_SLICER = hasattr(slicer, "qMRMLWidget")


def start():
    """Set `slicer.mrmlScene` and the rest, and make the module importable. Opens no window."""
    if not IN_DESKTOP_SLICER:
        from host import application

        application.start()


def open_window(on_screen=False):
    """The main window, with the module's panel. It opens on a virtual display unless `on_screen`."""
    start()
    from host.window import main_window

    return main_window(on_screen)
