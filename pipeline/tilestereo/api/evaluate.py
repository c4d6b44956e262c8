"""`tilestereo.evaluate`, and the work of the command."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilestereo.api.outputs import call_placement, open_source
from tilestereo.datasets.manifest import Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.batch_figures import evaluate_batch
from tilestereo.outputs.disparities.estimate import RasterForm
from tilestereo.outputs.evaluate import Evaluation
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import store_location
from tilestereo.storage.arrays import is_array
from tilestereo.storage.store.store import Store

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


def _is_raster(source: Any) -> bool:
    """Returns whether a source is an array, or a place that holds something but no store and no batch."""
    if hasattr(source, "record") or hasattr(source, "summary"):  # a result, or a batch
        return False
    if is_array(source):
        return True
    path = store_location(source, "source, if it is no result and no array,")
    if path.is_file():
        return True
    is_ours = Store(path).attributes() is not None or Manifest(path).header() is not None
    return not is_ours and any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def scores_of(source: Any, evaluation: Evaluation) -> dict[str, Any]:
    """Returns the scores of a result, a store or a raster, or the figures of a batch."""
    opened = None if _is_raster(source) else open_source(source)
    if isinstance(opened, Manifest):
        return _figures_of(opened, evaluation)
    if evaluation.truth is None:
        name = opened.path if opened else "an array" if is_array(source) else source
        raise InputError(f"{name} is not the folder of a batch: give TRUTH too")
    return evaluation.of_store(opened) if opened else evaluation.of_raster(source)


def _figures_of(manifest: Manifest, evaluation: Evaluation) -> dict[str, Any]:
    """Returns a batch's figures, and warns of what they lack."""
    files = [evaluation.truth, evaluation.mask, evaluation.divisor]
    options = evaluation.scoring.given_options() + evaluation.form.given_options()
    if options or any(value is not None for value in files):
        raise InputError(
            f"{manifest.folder} is the folder of a batch, which was scored as it ran: give it alone"
        )
    figures = evaluate_batch(manifest, evaluation.placement)
    kind = manifest.kind()
    if lacking := len(figures["failed"]) + len(figures["pending"]):
        evaluation.warn(f"the figures lack {lacking} of the {figures[f'{kind}s']} {kind}s")
    elif not figures["scenes"]:
        evaluation.warn(f"no {kind} has ground truth, so there are no figures")
    return figures


@python_call
def evaluate(
    source: Any,
    truth: Any = None,
    mask: Any = None,
    *,
    divisor: float | None = None,
    raster_divisor: float | None = None,
    raster_nodata: float | None = None,
    sign: str | None = None,
    border: float = 0,
    register: bool = True,
    whole_reference: bool = False,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Scores disparities or heights against ground truth, or sums up a batch.

    Args:
        source: a result; the path or URL of a store, of a batch's folder, or of any program's raster of
            disparities or heights; or an array of disparities.
        truth: the true disparities, as a file or an array, or the file of a reference surface. A batch
            takes none.
        mask: a file or an array that is white, or true, where pixels are to be scored.
        divisor: what `truth` holds for one pixel. By default it follows from the file's own scale, or else
            is 256 for a 16-bit PNG, and 1 for floats.
        raster_divisor: the same for a raster as `source`.
        raster_nodata: a value of that raster which means no disparity, beside the usual ones.
        sign: "x+d" if that raster has the other sign than "x-d".
        border: the metres along each edge of a reference surface that are left out.
        register: whether to shift a surface model onto the reference first.
        whole_reference: whether the reference beyond the model's grid counts too, as holes.
        workers: local worker processes. With one, the default, the calling thread does the work.
        settings: those for workers and clusters, such as "memory".
        client: a running Dask cluster to use instead, whose workers see the store and the files.
        progress: whether to report on stderr.

    Returns:
        What `tilestereo evaluate --json` prints, such as "bad-2" in percent.

    Raises:
        InputError: bad input, a store that is unfinished or damaged, or nothing to score.
    """
    scoring = Scoring(border, register, whole_reference)
    form = RasterForm(raster_divisor, raster_nodata, sign)
    placement = call_placement(workers, settings, client, progress)
    return scores_of(source, Evaluation(truth, mask, divisor, scoring, form, placement, warn))
