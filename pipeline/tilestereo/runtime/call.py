"""Runs a pipeline for a Python call, which may name a store, a client, both or neither."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from tilestereo.errors import InputError
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.estimate import Estimate, estimate
from tilestereo.runtime.pipeline import Pipeline, Record
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.run import Run
from tilestereo.storage.paths import Location, local_path, location
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.store.in_memory import InMemory
from tilestereo.storage.store.lazy_array import StoredLayer
from tilestereo.storage.store.store import Store
from tilestereo.storage.working_folder import temporary_folder

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client

StorePath = str | os.PathLike[str]


def store_location(store: StorePath | Location, name: str = "store") -> Location:
    """Returns where the argument of this name leads, and raises InputError if it is no path."""
    if not isinstance(store, str | os.PathLike | RemotePath):
        raise InputError(f"{name} must be a path, not {type(store).__name__}")
    return location(store)


def backend_of(options: RunOptions, client: "Client | None") -> Backend | None:
    """Returns the cluster that a call names, or the calling thread, or None for several local workers."""
    if cluster := Backend.cluster(options, client):
        return cluster
    return Backend.calling_thread(options) if options.workers in (None, 1) else None


def finished_run(
    pipeline: Pipeline[Any],
    options: RunOptions,
    store: StorePath | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Store | InMemory:
    """Runs a pipeline. Without a cluster or a second worker, the calling thread does the work."""
    backend = backend_of(options, client)
    with Progress(progress) as shown:
        run = Run(pipeline, options, shown, backend)
        if store is not None:
            run.into_store(store_location(store), overwrite)
            return Store(store_location(store).resolve())
        if backend and backend.shares_memory:
            return run.into_memory()
        # Workers hand their results on through a store.
        options.check_scratch()
        parent = local_path(options.scratch) if options.scratch else None
        with temporary_folder(parent) as folder:
            with_scratch_inside = dataclasses.replace(run, options=dataclasses.replace(options, scratch=None))
            with_scratch_inside.into_store(folder / "store", overwrite=False)
            return InMemory.of(Store(folder / "store"))


def estimated_run(
    pipeline: Pipeline[Any],
    options: RunOptions,
    store: StorePath | None,
    client: "Client | None",
    overwrite: bool,
) -> Estimate:
    """Returns what `finished_run` would take with these arguments."""
    run = Run(pipeline, options, Progress(shown=False), backend_of(options, client))
    return estimate(run, None if store is None else store_location(store), overwrite)


def run_pipeline(*arguments: Any, **named: Any) -> tuple[dict[str, Any], Record]:
    """Runs a pipeline as `finished_run` does, with its arguments.

    Returns:
        The layers by name, as `StoredLayer`s with a store and else as NumPy arrays, and the run's record.
    """
    finished = finished_run(*arguments, **named)
    if isinstance(finished, InMemory):
        return finished.layers, finished.attributes["run"]
    layers = {name: StoredLayer(finished.array(name)) for name in finished.layer_names()}
    return layers, finished.checked_attributes()["run"]
