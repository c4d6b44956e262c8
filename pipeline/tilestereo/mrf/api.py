"""`tilestereo.mrf.solve`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ByteSize, Field, ValidationError

from tilestereo.errors import InputError
from tilestereo.limits import MAX_WORKERS
from tilestereo.mrf.tiled.stage import unsettled_warning
from tilestereo.mrf.tiled.tiling import Rounds
from tilestereo.mrf.volume import inputs
from tilestereo.mrf.volume.pipeline import SolveSettings, VolumePipeline
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.backends import RunOptions
from tilestereo.runtime.call import StorePath, run_pipeline

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


@dataclass(frozen=True)
class Solution:
    """What `solve` returns. Its layers are (y, x).

    They are NumPy arrays or, with a store, read-only arrays that act like them and read what is sliced.

    Attributes:
        labels: int32, each pixel's label, from 0. With `subpixel` it is float32, and has a fraction.
        margin: float32, by how much energy the label's belief beats that of every label two or more away.
        record: the scale of the energies, and how the run went.
    """

    labels: Any
    margin: Any
    record: Mapping[str, Any]


class _OtherArguments(BaseModel):
    """The arguments that need a check, but change no bit."""

    shape: Annotated[list[int], Field(min_length=2, max_length=3)] | None
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None
    memory: Annotated[ByteSize, Field(ge=1)] | None


@python_call
def solve(
    costs: Any,
    penalties: Sequence[float],
    edge_weights: Sequence[Any] | None = None,
    *,
    tile: int | None = None,
    rounds: Rounds = None,
    store: StorePath | None = None,
    client: "Client | None" = None,
    shape: Sequence[int] | None = None,
    passes: int = 4,
    overlap: int = 32,
    subpixel: bool = False,
    workers: int | None = None,
    memory: int | str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Solution:
    """Looks for the labels of least energy on a 4-connected grid, by TRW-S in tiles.

    The energy is the sum of each pixel's cost for its label, and of each edge's weight times the penalty for
    the step between its two labels. docs/guide/mrf.md says how floats are scaled, and gives the limits.

    Args:
        costs: a NumPy, Dask or Zarr array (y, x, label), or a function that returns that part of it for a
            `Box`, the same on every call. +inf forbids a label.
        penalties: the price of a step of 1, 2, ... labels. The last holds for all larger steps, and none
            may exceed it.
        edge_weights: two arrays, (y - 1, x) for the vertical edges and (y, x - 1) for the horizontal ones.
            By default every weight is 1.
        tile: pixels on the side of a tile. By default it goes by the size of the volume.
        rounds: a cap on the rounds in which tiles exchange messages, or "exact" for the very bits of one
            tile. By default they go on until the messages settle.
        store: the folder or URL for a Zarr store. Without one, the result is kept in memory.
        client: a running Dask cluster, whose workers see the store and any Zarr input.
        shape: the grid's height and width, if `costs` is a function.
        passes: over the grid, forward and backward in turn. Without `subpixel`, one more backtracks.
        overlap: pixels by which a tile extends into its neighbours.
        subpixel: whether labels get a fraction, from the beliefs of the labels beside the best.
        workers: local worker processes. With one, the default, the calling thread does the work.
        memory: what each worker may use, in bytes or as text such as "2GiB".
        overwrite: whether another run's store may be replaced.
        progress: whether to report on stderr.

    Returns:
        The label and the margin of every pixel, and the run's record.

    Raises:
        InputError: bad input or arguments; nothing was changed.
        RunError: the run failed; with a store, the same call goes on where it stopped.
    """
    try:
        settings = SolveSettings(tile=tile, rounds=rounds, passes=passes, overlap=overlap, subpixel=subpixel)
        other = _OtherArguments.model_validate({"shape": shape, "workers": workers, "memory": memory})
    except ValidationError as error:
        first = error.errors()[0]
        causes = [each["msg"] for each in error.errors() if each["loc"][0] == first["loc"][0]]
        cause = ", or ".join(causes).lower()
        raise InputError(f"bad value {first['input']!r} for {first['loc'][0]}: {cause}") from None
    cost_source = inputs.cost_source(costs, other.shape)
    height, width, labels = cost_source.shape
    pipeline = VolumePipeline(
        sources=[cost_source, *inputs.weight_sources(edge_weights, (height, width))],
        penalties=inputs.checked_penalties(penalties, labels),
        settings=settings,
        has_workers=client is not None or (other.workers or 1) > 1,
    )
    options = RunOptions(workers=other.workers, memory=other.memory)
    layers, record = run_pipeline(pipeline, options, store, client, overwrite, progress)
    for message in filter(None, [record["scale_warning"], unsettled_warning(record)]):
        warn(message)
    return Solution(layers["labels"], layers["margin"], record)
