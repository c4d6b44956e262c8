"""A quick start and end, for processes that run nothing but tilestereo. Together they save a second."""

import atexit
import contextlib
import gc
import os
import sys
from collections.abc import Iterator

BOTO3 = "boto3"  # rasterio imports it, for access to S3 that we do not use
_RARE_FULL_COLLECTIONS = 700, 10, 100  # Python's own thresholds, but ten times the last


@contextlib.contextmanager
def without(*modules: str) -> Iterator[None]:
    """Meanwhile hides these modules from `import`, unless they have been imported already."""
    hidden = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Pauses the garbage collector, and then exempts all that has been made from later collections."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def start_quickly() -> None:
    """Spares the imports that follow some idle work. NumPy must not have been imported yet."""
    os.environ.setdefault(
        "OPENBLAS_NUM_THREADS", "1"
    )  # each further thread spins, and our matrices are small
    gc.set_threshold(*_RARE_FULL_COLLECTIONS)  # a full one searches all that has been imported


def exit_quickly() -> None:
    """Skips the search of all the libraries' objects for garbage with which Python would end."""
    atexit.register(_freeze)


def _freeze() -> None:
    """Exempts all objects from the last collections, and silences their finalisers.

    Some then outlive the modules that their finalisers use, and those would fail with a traceback.
    """
    gc.freeze()
    sys.unraisablehook = lambda _: None
