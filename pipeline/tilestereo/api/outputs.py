"""What `export`, `evaluate` and `report` share: what they are given, and where they run."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilestereo.datasets.manifest import Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import StoreReader
from tilestereo.runtime.backends import RunOptions
from tilestereo.runtime.call import store_location
from tilestereo.runtime.progress import Progress
from tilestereo.settings import resolve
from tilestereo.storage.paths import Location

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client

_CLUSTER_SETTINGS = [field.name for field in dataclasses.fields(RunOptions) if field.name != "scratch"]


def _run_options(*layers: Mapping[str, Any]) -> RunOptions:
    """Returns the options that some settings for workers come to, or raises InputError."""
    for layer in layers:
        if other := [name for name in layer if name not in _CLUSTER_SETTINGS]:
            raise InputError(f"the setting {other[0]} does not apply: give {', '.join(_CLUSTER_SETTINGS)}")
    settings = resolve(*layers)
    return RunOptions(**{name: getattr(settings, name) for name in _CLUSTER_SETTINGS})


def command_placement(options: dict[str, Any]) -> Placement:
    """Removes the options for workers from a command's, and returns where they say that it is to run."""
    given = {name: options.pop(name) for name in _CLUSTER_SETTINGS}
    return Placement(_run_options(given), progress=Progress(shown=True), starts_workers=True)


def call_placement(
    workers: int | None, settings: Mapping[str, Any] | None, client: "Client | None", progress: bool
) -> Placement:
    """Returns where a Python call is to run, by the arguments that it shares with `match`."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"settings must be a dict, not {type(settings).__name__}")
    return Placement(_run_options(settings or {}, {"workers": workers}), client, Progress(progress))


def optional_location(path: Any, name: str) -> Location | None:
    """Returns what `store_location` does, or None for None."""
    return None if path is None else store_location(path, name)


def open_source(source: Any) -> StoreReader | Manifest:
    """Opens a result, a store, or a batch or its folder, or raises InputError."""
    if isinstance(reader := getattr(source, "_reader", None), StoreReader):
        return reader
    path = store_location(getattr(source, "folder", source), "source, if it is no result,")
    manifest = Manifest(path)
    return StoreReader(path) if manifest.header() is None else manifest
