"""`tilestereo.match`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilestereo.api.arguments import given
from tilestereo.api.diagnostics import warnings_of
from tilestereo.api.pipeline import match_pipeline, run_options
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, run_pipeline

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


@dataclass(frozen=True)
class Result:
    """What `match` returns. Its layers have the shape of the left image.

    They are NumPy arrays or, with a store, read-only arrays that act like them and read what is sliced.

    Attributes:
        disparity: float32, in pixels, and NaN where the left image has no data.
        flags: uint8, the sum of a pixel's `Flag`s; 0 means measured and consistent.
        confidence: float32, the probability that the error is at most 1 px.
        record: what the survey found, and how the run went.
        sigma: float32, the standard deviation in pixels; None without sum-product or the surface step.
        layers: every layer by its name.
    """

    disparity: Any
    flags: Any
    confidence: Any
    record: Mapping[str, Any]
    sigma: Any = None
    layers: Mapping[str, Any] = field(default_factory=dict, repr=False)


@python_call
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
) -> Result:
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
    layers, record = run_pipeline(pipeline, run_options(resolved), store, client, overwrite, progress)
    for message in warnings_of(record):
        warn(message)
    return Result(
        layers["disparity"], layers["flags"], layers["confidence"], record, layers.get("sigma"), layers
    )
