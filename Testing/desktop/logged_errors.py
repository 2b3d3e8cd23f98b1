"""What Slicer's error log gains, apart from what Slicer logs with no extension loaded."""

from contextlib import contextmanager

import ctk
import slicer

_SLICERS_OWN = (
    "invalid orientation preset name: Reformat",  # On opening any scene with an oblique scan.
    "Unable to find subject hierarchy item for segmentation node",  # On closing any with two segmentations.
)


@contextmanager
def collect_errors():
    """Yield a list that receives the text of each error and warning while the block runs."""
    logged_errors, log = [], slicer.app.errorLogModel()

    def on_entry(level):
        text = log.logEntryDescription(log.logEntryCount() - 1)
        if level >= ctk.ctkErrorLogLevel.Warning and not any(own in text for own in _SLICERS_OWN):
            logged_errors.append(text)

    slicer.app.processEvents()  # Entries reach the log through the event loop.
    log.connect("entryAdded(ctkErrorLogLevel::LogLevel)", on_entry)
    try:
        yield logged_errors
    finally:
        slicer.app.processEvents()
        log.disconnect("entryAdded(ctkErrorLogLevel::LogLevel)", on_entry)
