"""Belief propagation on a 4-connected grid of any size, in tiles. docs/guide/mrf.md is the guide."""

import importlib
from typing import TYPE_CHECKING, Any

from tilestereo.grid import Box

if TYPE_CHECKING:
    from tilestereo.mrf.api import Solution, solve

__all__ = ["Box", "Solution", "solve"]


def __getattr__(name: str) -> Any:
    """Imports on first use, since a match needs this package's solver but not its public call."""
    if name in __all__:
        return getattr(importlib.import_module("tilestereo.mrf.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """Lists the public names, whether or not they have been imported yet."""
    return __all__
