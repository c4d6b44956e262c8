"""The states of a store: on trial, begun, and cleaned up.

After a kill between any two steps, a run can go on. Throughout, `previous` is what the store's attributes
were when this run locked it.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pydantic

from tilestereo.errors import InputError, OtherRunError, RunError, remote_as_input
from tilestereo.runtime import removal
from tilestereo.runtime.executor import Executor
from tilestereo.runtime.output import Outputs
from tilestereo.runtime.pipeline import Attributes, Pipeline
from tilestereo.runtime.plan import RunPlan, changes, code_identity
from tilestereo.runtime.sizing import P
from tilestereo.runtime.stage import AnyStage
from tilestereo.storage import probes
from tilestereo.storage.paths import Location, remove_folder, remove_partial_files
from tilestereo.storage.store import lock
from tilestereo.storage.store.store import Store, listed_layers


def refuse_unless(overwrite: bool, store: Store, differences: list[str]) -> None:
    """Raises OtherRunError, which names the differences, unless the store may be replaced."""
    if not overwrite:
        raise OtherRunError(
            f"{store.path} holds another run ({'; '.join(differences)}): give --overwrite to replace it"
        )


def frozen_plan(store: Store, previous: Attributes, draft: P, overwrite: bool) -> P | None:
    """Returns the store's plan, if the run with this draft may be the one to go on with it.

    Raises:
        OtherRunError: the store holds another run, and may not be replaced.
    """
    if "plan" not in previous or (overwrite and previous["complete"]):
        return None
    stored = previous["plan"]
    # Other code may mean other things by the fields of its plan, so they are not even read.
    differences = changes(code_identity(stored), code_identity())
    if not differences:
        differences = changes({"the kind of run": stored.get("kind")}, {"the kind of run": draft.kind})
    if not differences:
        try:
            frozen = draft.model_validate({**stored, "frozen": True})
        except pydantic.ValidationError:
            differences = ["its plan is damaged"]
        else:
            differences = frozen.differences(draft)
            if not differences:
                return frozen
    refuse_unless(overwrite, store, differences)
    return None


@contextlib.contextmanager
def on_trial(store: Store, scratch_dir: str | None, key: str) -> Iterator[None]:
    """Covers the time in which the inputs may still be refused.

    Only the scratch data of the plan with this key is written meanwhile, and a refusal removes it.
    """
    scratch = lock.scratch_folder(store, scratch_dir)
    is_new = store.attributes() is None
    if is_new:
        with remote_as_input():
            store.set_attributes({"complete": False, "scratch": scratch_dir})
    try:
        yield
    except InputError:
        remove_folder(scratch / key)
        if isinstance(scratch, Path):
            lock.remove_if_empty(scratch)  # another run's data may be in it
        if is_new and "plan" not in (store.attributes() or {}):
            (store.path / "zarr.json").unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def reading_inputs(store: Store, scratch_dir: str | None) -> Iterator[Location]:
    """Begins the trial, and yields a folder for what is read of the inputs before the plan has a key.

    No other run can use what is in it, so it is removed if this one fails. After a kill, `clear` removes it.
    """
    key = f"inputs-{uuid.uuid4().hex}"
    folder = lock.scratch_folder(store, scratch_dir) / key
    with on_trial(store, scratch_dir, key):
        try:
            yield folder
        except BaseException:
            with contextlib.suppress(RunError, OSError):  # the first error is the cause
                remove_folder(folder)
            raise


def changed_by_another(store: Store, previous: Attributes) -> bool:
    """Returns whether an older run has begun or ended here, before this one took over.

    Raises:
        TakenOverError: a newer run holds the store.
    """
    if store.token is None or store.token.has_taken_over():
        return False
    store.confirm_token()
    now = store.attributes() or {}
    return "plan" in now and any(now[key] != previous.get(key) for key in ("plan", "complete"))


def take_over(store: Store, previous: Attributes) -> Store:
    """Returns the only handle that can write the store from now on. Call it once the run cannot be refused.

    Raises:
        RunError: without a lock, the store has ceased to be what this run was allowed to replace.
    """
    if changed_by_another(store, previous):
        raise RunError(f"another run has changed {store.path} meanwhile")
    assert store.token
    return Store(store.path, store.token.take_over())


def clear(
    store: Store, previous: Attributes, plan: RunPlan, stages: Sequence[AnyStage], scratch_dir: str | None
) -> None:
    """Removes the result and all scratch data, but for what the trial of this plan has left."""
    previous_dir = previous.get("scratch", scratch_dir)
    layers = list(dict.fromkeys([*listed_layers(previous), *Outputs(stages).names]))
    # What is to be removed stays on record until it is gone.
    store.set_attributes({"complete": False, "scratch": previous_dir, "layers": layers})
    scratch = lock.scratch_folder(store, scratch_dir)
    previous_scratch = lock.scratch_folder(store, previous_dir)
    if previous_scratch != scratch:
        remove_folder(previous_scratch)
        if previous_dir:
            probes.remove_probes(previous_scratch.parent, lock.private_name(store))
    keys = [folder.name for folder in scratch.iterdir()] if scratch.exists() else []
    for key in set(keys) - {plan.key}:
        remove_folder(scratch / key)
    for stage in stages if plan.key in keys else ():  # an earlier attempt may have had another tile
        remove_folder(scratch / plan.key / stage.folder / stage.name)
    store.remove_result(layers)


def begin(store: Store, pipeline: Pipeline[P], plan: P, scratch_dir: str | None) -> dict[str, Any]:
    """Freezes the plan in the store, creates the layers that it lacks, and returns its attributes."""
    outputs = Outputs(pipeline.stages(plan))
    attributes = {
        "complete": False,
        "layers": outputs.names,
        **pipeline.attributes(plan),
        "plan": plan.model_dump(mode="json"),
        "scratch": scratch_dir,
    }
    store.set_attributes(attributes)
    store.require_layers(outputs.layers, outputs.grid)
    pipeline.annotate(store, plan)
    return attributes


def clean_up(store: Store, attributes: Attributes, plan: RunPlan, executor: Executor) -> None:
    """Removes the scratch data and the token of a complete store, and consolidates its metadata."""
    assert store.token
    store.confirm_token()
    scratch = lock.scratch_folder(store, attributes["scratch"])
    if removal.goes_by_rows(plan.grid):
        removal.remove_rows(scratch, store.check_token, executor)
    remove_folder(scratch)
    for folder in {store.path, scratch.parent}:
        probes.remove_probes(folder, lock.private_name(store))
    remove_partial_files(store.path)
    store.consolidate()
    store.token.release()
