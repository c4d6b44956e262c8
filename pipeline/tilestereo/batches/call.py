"""`tilestereo.batch`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tilestereo.api import results
from tilestereo.api.arguments import given
from tilestereo.api.pipeline import run_options
from tilestereo.batches import run, summary
from tilestereo.batches.state import BatchState
from tilestereo.errors import InputError
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.outputs.reader import reader_of_item
from tilestereo.python_calls import in_callers_terms, python_call, warn
from tilestereo.runtime.call import StorePath, backend_of, store_location
from tilestereo.runtime.progress import Progress
from tilestereo.settings import Dsm

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


class Batch(Mapping[str, results.Result | results.SurfaceModel]):
    """What `batch` returns: the result of each pair or site that has one, by its name. It opens them on use.

    Attributes:
        folder: holds the stores and summary.csv.
        summary: the rows of summary.csv as dicts, with every pair or site in the data set's order.
        failed: why each failed or was not scored, by its name.
    """

    def __init__(self, state: BatchState) -> None:
        self.folder = state.folder
        self.summary = list(summary.rows(state.kind, state, state.masks))
        self.failed = {entry.item.name: in_callers_terms(entry.error) for entry in state if entry.error}
        self._kind = state.kind
        self._items = {entry.item.name: entry.item for entry in state if entry.matched}

    def __getitem__(self, name: str) -> results.Result | results.SurfaceModel:
        return results.result_in(reader_of_item(self._items[name], self.folder))

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        counts = f"{len(self)} of {len(self.summary)} {self._kind}s"
        return f"<tilestereo.Batch with {counts}, in {self.folder}>"


@python_call
def batch(
    dataset: StorePath,
    outdir: StorePath,
    disparity_range: tuple[int, int] | None = None,
    preset: str | None = None,
    workers: int | None = None,
    *,
    split: str | None = None,
    divisor: float | None = None,
    border: float = 0,
    register: bool = True,
    whole_reference: bool = False,
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    progress: bool = False,
    **named: Any,
) -> Batch:
    """Matches and scores every pair or site of a data set. The same call again does only what is missing.

    One that fails does not stop the others: it is warned of, and named in the result's `failed`.

    Args:
        dataset: a folder of pairs, or a CSV list of pairs or of sites.
        outdir: gets a store for each, and summary.csv.
        disparity_range, preset, workers, split, settings, client, overwrite, progress: as for `match`.
        divisor, border, register, whole_reference: how truth is read and scored, as for `evaluate`.
        **named: any setting, such as `calibration`, or for sites `resolution`.

    Raises:
        InputError: the data set, the folder or a setting is refused; nothing was changed.
        RunError: the cluster was lost; the same call goes on where it stopped.
    """
    own = {"range": disparity_range, "preset": preset, "workers": workers, "input.split": split}
    own |= {f"dsm.{name}" if name in Dsm.model_fields else name: value for name, value in named.items()}
    resolved, masks = given(settings, own)
    if any(mask is not None for mask in masks):
        raise InputError("the masks of a batch must be files, since its manifest names them")
    places = store_location(dataset, "dataset"), store_location(outdir, "outdir")
    scoring = Scoring(border, register, whole_reference)
    backend = backend_of(run_options(resolved), client)
    with Progress(progress) as shown:
        state = run.batch(*places, resolved, shown, overwrite, divisor, scoring, backend)
    for message in filter(None, [state.failures(), state.warnings()]):
        warn(message)
    return Batch(state)
