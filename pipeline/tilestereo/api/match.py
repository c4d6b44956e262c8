"""`tilestereo.match`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

from tilestereo.api.arguments import given
from tilestereo.api.diagnostics import warnings_of
from tilestereo.api.pipeline import match_pipeline, run_options
from tilestereo.api.results import Result, reader_of
from tilestereo.grid import Box
from tilestereo.outputs.dataset import Axis
from tilestereo.outputs.rectified import raw_views
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, estimated_run, finished_run
from tilestereo.runtime.estimate import Estimate
from tilestereo.settings import Settings
from tilestereo.storage.images.array_file import axes_of
from tilestereo.storage.images.data_array import axis_names_of, centres_of, is_data_array
from tilestereo.storage.store.in_memory import InMemory
from tilestereo.storage.store.store import Store

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


@overload
def match(*arguments: Any, dry_run: Literal[True], **named: Any) -> Estimate: ...
@overload
def match(*arguments: Any, dry_run: Literal[False] = False, **named: Any) -> Result: ...
@python_call  # type: ignore[misc]  # the overloads do not repeat the arguments
def match(
    left: Any,
    right: Any,
    store: StorePath | None = None,
    disparity_range: tuple[int, int] | None = None,
    preset: str | None = None,
    workers: int | None = None,
    *,
    inference: str | None = None,
    split: str | None = None,
    calibration: Any = None,
    rectify: bool = False,
    window: tuple[int, int, int, int] | None = None,
    left_mask: Any = None,
    right_mask: Any = None,
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    progress: bool = False,
    dry_run: bool = False,
) -> Result | Estimate:
    """Matches a rectified pair: the pixel at column x of `left` is at column x - disparity of `right`.

    Args:
        left, right: paths or URLs of images, or NumPy, Dask, Zarr or xarray arrays.
        store: the folder or URL for a Zarr store. Without one, the result is kept in memory.
        disparity_range: the lowest and highest disparity, inclusive and signed. By default it is found.
        preset: "fast", "balanced" (the default), "accurate" or "sun2003".
        workers: local worker processes. With one, the default, the calling thread does the work.
        inference: "max-sum", the default, or "sum-product", which also gives `sigma`.
        split: "side-by-side" or "top-bottom", if `left` and `right` are one frame that holds both views.
        calibration: the cameras, for raw frames and for depth: a file, a list of two, or a dict of arrays
            such as M1, D1, M2, D2, R and T.
        rectify: whether to rectify raw images from tie points, without a calibration.
        window: x, y, width and height of the only part of `left` to match, with the whole pair's survey.
        left_mask, right_mask: a path or an array that is 0 or False where its view has no data.
        settings: any setting, nested or dotted. The arguments above win.
        client: a running Dask cluster to use instead, whose workers see the images and the store.
        overwrite: whether another run's store may be replaced.
        progress: whether to report on stderr.
        dry_run: whether to write nothing, and return an `Estimate` of the time, memory and scratch instead.

    Returns:
        The disparity, flags and confidence of every pixel of `left`, and the run's record.

    Raises:
        InputError: bad input or settings; nothing was changed.
        RunError: the run failed; with a store, the same call goes on where it stopped.
    """
    named = {"range": disparity_range, "preset": preset, "inference": inference, "workers": workers}
    named |= {"calibration": calibration, "rectify": rectify or None}
    inputs = {"input.split": split, "left_mask": left_mask, "right_mask": right_mask, "window": window}
    resolved, masks = given(settings, named | inputs)
    pipeline = match_pipeline(left, right, resolved, warn, masks=masks)
    if dry_run:
        return estimated_run(pipeline, run_options(resolved), store, client, overwrite)
    finished = finished_run(pipeline, run_options(resolved), store, client, overwrite, progress)
    return result_of(finished, left, resolved)


def _axes(left: Any, window: Box) -> dict[str, Axis]:
    """Returns the "y" and the "x" of a window of a DataArray, or nothing for any other image."""
    if not is_data_array(left):
        return {}
    numbers = axes_of("LEFT", left.shape, axis_names_of(left), has_both_views=False)
    centres = centres_of(left)
    return {
        axis: Axis(left.dims[number], centres[axis][span] if axis in centres else None)
        for axis, number, span in zip("yx", (numbers.y, numbers.x), window.slices, strict=True)
    }


def result_of(finished: Store | InMemory, left: Any, settings: Settings) -> Result:
    """Returns the result of a match of `left`, and issues the warnings that it deserves."""
    reader = reader_of(finished)
    has_own_pixels = not (settings.input.split or raw_views(reader))
    result = Result._of(reader, _axes(left, reader.window) if has_own_pixels else {})
    for message in warnings_of(result.record):
        warn(message)
    return result
