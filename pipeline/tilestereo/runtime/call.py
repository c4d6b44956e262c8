"""Runs a pipeline for a Python call, which may name a store, a client, both or neither."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from tilestereo.errors import InputError
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.pipeline import Pipeline, Record
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.run import Run
from tilestereo.storage.paths import local_path, location
from tilestereo.storage.store.lazy_array import StoredLayer
from tilestereo.storage.store.store import Store
from tilestereo.storage.working_folder import temporary_folder

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client

StorePath = str | os.PathLike[str]


def run_pipeline(
    pipeline: Pipeline[Any],
    options: RunOptions,
    store: StorePath | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    progress: bool = False,
) -> tuple[dict[str, Any], Record]:
    """Runs a pipeline. Without a cluster or a second worker, the calling thread does the work.

    Returns:
        The layers by name, as `StoredLayer`s with a store and else as NumPy arrays, and the run's record.
    """
    if client is not None and not hasattr(client, "submit"):
        raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
    if not isinstance(store, str | os.PathLike | None):
        raise InputError(f"store must be a path, not {type(store).__name__}")
    backend = Backend.cluster(options, client)
    in_thread = backend is None and options.workers in (None, 1)
    if in_thread:
        backend = Backend.calling_thread(options)
    run = Run(pipeline, options, Progress(progress), backend)
    if store is not None:
        record = run.into_store(location(store), overwrite)
        kept = Store(location(store).resolve())
        return {name: StoredLayer(kept.array(name)) for name in kept.layer_names()}, record
    if in_thread:
        return run.into_memory()
    # Workers hand their results on through a store.
    run.check_scratch()
    parent = local_path(options.scratch) if options.scratch else None
    with temporary_folder(parent) as folder:
        temporary = Store(folder / "store")
        with_scratch_inside = dataclasses.replace(run, options=dataclasses.replace(options, scratch=None))
        record = with_scratch_inside.into_store(temporary.path, overwrite=False)
        return {name: temporary.array(name)[:] for name in temporary.layer_names()}, record
