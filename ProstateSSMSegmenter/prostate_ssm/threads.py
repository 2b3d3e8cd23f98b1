"""Running linear algebra on one thread.

The engine multiplies many small matrices. A pool's threads wait for each other at every product, so one
that is kept from its core holds up all the work. threadpoolctl would do this, but Slicer does not bundle it.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

# A compiled module of each package that is linked to its BLAS.
_BLAS_MODULES = ("numpy._core._multiarray_umath", "scipy.linalg._fblas")
_SYMBOL_TEMPLATES = (
    "scipy_openblas_{}_num_threads64_",
    "scipy_openblas_{}_num_threads",
    "openblas_{}_num_threads64_",
    "openblas_{}_num_threads",
    "MKL_{}_Threads",
)

ThreadControls = tuple[Callable[[], int], Callable[[int], None]]

_lock = threading.Lock()
_callers = 0
_sizes_before: dict[str, int] = {}


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the block or decorated function.

    The previous thread count is restored when the last caller, in any thread, exits.
    """
    global _callers
    with _lock:
        _callers += 1
        for module_name in _BLAS_MODULES:
            if (
                module_name in sys.modules
                and module_name not in _sizes_before
                and (pool := _find_thread_controls(module_name))
            ):
                _sizes_before[module_name] = pool[0]()
                pool[1](1)
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            while _sizes_before and not _callers:
                module_name, size = _sizes_before.popitem()
                if pool := _find_thread_controls(module_name):
                    pool[1](size)


@cache
def _find_thread_controls(module_name: str) -> ThreadControls | None:
    """Return the functions that get and set the thread count of the BLAS that `module_name` links to.

    Return None for Apple's Accelerate, which has none.
    """
    package = module_name.partition(".")[0]
    # Windows looks a name up in the one file alone, so there the wheel's own copy is asked.
    bundled = Path(sys.modules[package].__path__[0] + ".libs").glob("*openblas*.dll")
    library = ctypes.CDLL(str(next(bundled, sys.modules[module_name].__file__)))
    for template in _SYMBOL_TEMPLATES:
        verbs = ("Get_Max", "Set_Num") if template.startswith("MKL") else ("get", "set")
        getter, setter = (getattr(library, template.format(verb), None) for verb in verbs)
        if getter and setter:
            return getter, setter
    return None
