"""Projects what a list of stages needs, and chooses a tile that fits a worker's memory."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from tilestereo.errors import InputError
from tilestereo.limits import MAX_TILES
from tilestereo.runtime.output import Outputs, bytes_a_pixel
from tilestereo.runtime.plan import RunPlan
from tilestereo.runtime.resources import Budget, Projection, Resources, size_text
from tilestereo.runtime.stage import AnyStage

P = TypeVar("P", bound=RunPlan)

LARGEST_TILE = 1024  # pixels on a side, of an image that has several
TILE_STEP = 64  # by which a tile shrinks
_SMALLEST_TILE = 128  # to which one shrinks: smaller ones save little memory, and their borders fill the disk
_OTHER_STORE_FILES = 4  # the group's metadata, and the checksums


def _resources_of(stage: AnyStage) -> Resources:
    """Returns what a stage needs, with the scratch data of only those tiles that it runs."""
    whole = stage.resources()
    if stage.only is None:
        return whole
    share = min(1, len(stage.only) * stage.grid.core(0).area / stage.grid.image.area)
    on_disk = whole.scratch_bytes, whole.temporary_bytes, whole.scratch_files
    return Resources(whole.task_memory, *(math.ceil(share * size) for size in on_disk))


def project(stages: Sequence[AnyStage]) -> Projection:
    """Returns the peaks of a run of these stages.

    Stages with temporary data must either follow one another, or have the same `after`.
    """
    resources = [_resources_of(stage) for stage in stages]
    kept_bytes = sum(each.scratch_bytes for each in resources)
    temporary_bytes: Counter[tuple[AnyStage, ...]] = Counter()
    for stage, each in zip(stages, resources, strict=True):
        temporary_bytes[tuple(stage.after)] += each.temporary_bytes
    outputs = Outputs(stages)
    return Projection(
        task_memory=max(each.task_memory for each in resources),
        scratch_bytes=kept_bytes + max(temporary_bytes.values()),
        scratch_files=sum(each.scratch_files for each in resources),
        store_bytes=bytes_a_pixel(outputs.layers) * outputs.grid.image.area,
        store_files=len(outputs.layers) * (len(outputs.grid) + 1) + _OTHER_STORE_FILES,
    )


def project_any(alternatives: Iterable[Sequence[AnyStage]]) -> Projection:
    """Returns peaks that hold for a run of any one of these lists of stages."""
    peaks = [dataclasses.astuple(project(stages)) for stages in alternatives]
    return Projection(*map(max, zip(*peaks, strict=True)))


def within(projection: Projection, budget: Budget) -> Projection:
    """Returns a projection that no tile can shrink, and raises InputError if it does not fit a budget."""
    if (memory := projection.memory(budget.threads)) > budget.memory:
        has = size_text(budget.memory)
        raise InputError(f"this job needs at least --memory {size_text(memory)}, but each worker has {has}")
    return projection


def fit_tile(plan: P, projection: Callable[[P], Projection], budget: Budget) -> tuple[P, Projection]:
    """Returns the plan and its projection. Its tile shrinks if need be, unless it was asked for or frozen.

    Raises:
        InputError: no allowed tile fits the budget, or the tiles would be too many. It says what would fit.
    """

    def memory(candidate: P) -> int:
        return projection(candidate).memory(budget.threads)

    needs = projection(plan)
    if needs.memory(budget.threads) > budget.memory:
        plan = _shrunk(plan, memory, budget.memory)
        needs = projection(plan)
    tiles = len(plan.grid)
    if tiles > MAX_TILES:
        advice = "give a larger --tile" if plan.given_tile else "give more --memory or a narrower range"
        raise InputError(f"{plan.tile} px tiles would be {tiles:,}, and the limit is {MAX_TILES:,}: {advice}")
    return plan, needs


def _with_smaller_tiles(plan: P) -> Iterator[P]:
    """Yields the plan with each smaller tile, from the largest down."""
    largest = min(plan.tile - 1, LARGEST_TILE) // TILE_STEP * TILE_STEP
    for side in range(largest, _SMALLEST_TILE - 1, -TILE_STEP):
        yield plan.model_copy(update={"tile": side})


def _shrunk(plan: P, memory: Callable[[P], int], limit: int) -> P:
    """Returns a plan that needs too much with the largest tile that needs at most `limit` bytes."""
    has = f"each worker has {size_text(limit)}"
    needs = f"--memory {size_text(memory(plan))}"
    if plan.frozen:
        advice = f"{needs}, or fewer workers or threads"
        raise InputError(
            f"this store's run was planned with {plan.tile} px tiles and needs {advice}, but {has}"
        )
    fitting = next((smaller for smaller in _with_smaller_tiles(plan) if memory(smaller) <= limit), None)
    if plan.given_tile is not None:
        other_tile = f" or --tile {fitting.tile}" if fitting else ""
        raise InputError(f"{plan.tile} px tiles need {needs}{other_tile}, since {has}")
    if fitting is None:
        least = min(map(memory, [plan, *_with_smaller_tiles(plan)]))
        raise InputError(f"this job needs at least --memory {size_text(least)}, but {has}")
    return fitting
