"""Dense stereo on images of any size."""

import importlib
from typing import TYPE_CHECKING, Any

from tilestereo.errors import InputError, RunError, TilestereoError, TilestereoWarning

if TYPE_CHECKING:
    from tilestereo import graphs, mrf
    from tilestereo.api.dsm.call import dsm
    from tilestereo.api.evaluate import evaluate
    from tilestereo.api.export import export
    from tilestereo.api.match import match
    from tilestereo.api.matcher import Matcher
    from tilestereo.api.report import report
    from tilestereo.api.results import Result, SurfaceModel, open
    from tilestereo.batches.call import Batch, batch
    from tilestereo.runtime.estimate import Estimate
    from tilestereo.satellite.layers import CellFlag
    from tilestereo.stereo.flags import Flag

    __version__: str

__all__ = [
    "Batch",
    "CellFlag",
    "Estimate",
    "Flag",
    "InputError",
    "Matcher",
    "Result",
    "RunError",
    "SurfaceModel",
    "TilestereoError",
    "TilestereoWarning",
    "__version__",
    "batch",
    "dsm",
    "evaluate",
    "export",
    "graphs",
    "match",
    "mrf",
    "open",
    "report",
]

_PACKAGES = ("graphs", "mrf")
_HOMES = {
    "evaluate": "api.evaluate",
    "export": "api.export",
    "report": "api.report",
    "Batch": "batches.call",
    "batch": "batches.call",
    "Estimate": "runtime.estimate",
    "Matcher": "api.matcher",
    "Flag": "stereo.flags",
    "Result": "api.results",
    "open": "api.results",
    "match": "api.match",
    "CellFlag": "satellite.layers",
    "SurfaceModel": "api.results",
    "dsm": "api.dsm.call",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` does not wait for NumPy and Zarr."""
    if name in _PACKAGES:
        return importlib.import_module(f"tilestereo.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"tilestereo.{_HOMES[name]}"), name)
    if name == "__version__":
        return importlib.import_module("tilestereo.identity").VERSION
    raise AttributeError(f"module 'tilestereo' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Lists the public names, whether or not they have been imported yet."""
    return __all__
