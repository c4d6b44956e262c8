"""Dense stereo on images of any size."""

import importlib
from typing import TYPE_CHECKING, Any

from tilestereo.errors import InputError, RunError, TilestereoError, TilestereoWarning

if TYPE_CHECKING:
    from tilestereo.api.match import Result, match
    from tilestereo.stereo.flags import Flag

__all__ = ["Flag", "InputError", "Result", "RunError", "TilestereoError", "TilestereoWarning", "match"]

_HOMES = {"Flag": "stereo.flags", "Result": "api.match", "match": "api.match"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` does not wait for Numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'tilestereo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tilestereo.{_HOMES[name]}"), name)
