"""File names for ITK and VTK, whose Python wrappers pass a name to C++ as UTF-8."""

import locale
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prostate_ssm.io.paths import get_suffix
from prostate_ssm.io.process_state import share_between_threads

_DETACHED_HEADER_SUFFIXES = (".mhd", ".nhdr")


@contextmanager
def use_native_path(path: Path) -> Iterator[str]:
    """Yield a name by which ITK or VTK can read or create the file `path` within the block."""
    name = str(path)
    if sys.platform == "win32" and not os.path.abspath(name).isascii():
        with _use_utf8_c_runtime():
            yield name
    elif os.fsencode(name) == name.encode(errors="replace"):
        yield name
    else:
        # The name on disk is not UTF-8, and SimpleITK would abort the process on it.
        with tempfile.TemporaryDirectory() as directory:
            link = Path(directory, f"{Path(directory).name}{get_suffix(path)}")
            link.symlink_to(path.absolute())
            if get_suffix(path) in _DETACHED_HEADER_SUFFIXES:
                for sibling in path.absolute().parent.iterdir():
                    Path(directory, sibling.name).symlink_to(sibling)
            yield str(link)


@share_between_threads
def _use_utf8_c_runtime(undo: ExitStack) -> None:
    """Make the Windows C runtime decode file names as UTF-8 instead of the ANSI code page."""
    undo.callback(locale.setlocale, locale.LC_CTYPE, locale.setlocale(locale.LC_CTYPE))
    locale.setlocale(locale.LC_CTYPE, ".UTF8")
