"""Translation of libraries' exceptions on bad files into one-line input errors."""

import traceback
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from prostate_ssm.errors import InputError, ProstateSSMError, add_error_context
from prostate_ssm.io.process_state import suppress_library_warnings

JSON_ERRORS = (AttributeError, LookupError, TypeError)
"""What walking a document raises when it is not laid out as it should be."""
_CONTENT_ERRORS = (EOFError, OSError, OverflowError, ValueError, zlib.error)


class DamagedFileError(InputError):
    """Nothing is known of the file but that it cannot be read."""


def create_damaged_file_error(path: Path, kind: str) -> InputError:
    return DamagedFileError(
        f"{path} cannot be read as {kind}: it is truncated, damaged or in another format."
    )


@contextmanager
def translate_read_errors(
    path: Path, kind: str, extra_errors: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Replace exceptions in the block with a `DamagedFileError` for `path`, whose expected format is `kind`.

    A library's message is dropped, since it can quote DICOM headers. An exception from this package's own
    code is replaced only if it is a content error or one of `extra_errors`.
    """
    try:
        with suppress_library_warnings():
            yield
    except (ProstateSSMError, ImportError):
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in this computer's memory.") from error
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals["__name__"].startswith("prostate_ssm") and not isinstance(
            error, _CONTENT_ERRORS + extra_errors
        ):
            raise
        raise create_damaged_file_error(path, kind) from None


def prefix_errors_with_path(path: Path) -> AbstractContextManager[None]:
    """Return a context manager that prepends `path` to the message of any `InputError`."""
    return add_error_context(f"{path}: ")
