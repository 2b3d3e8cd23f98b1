"""Progress callbacks. A callback cancels the work by raising."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done, from 0 to 1, and the name of the current step."""


def ignore_progress(fraction: float, step: str) -> None:
    """Do nothing. This is the default progress callback."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps its range of 0 to 1 onto `start` to `end` of `progress`."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)
