"""`tilestereo.dsm`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from tilestereo.api.arguments import given
from tilestereo.api.dsm.diagnostics import warnings_of
from tilestereo.api.dsm.pipeline import DsmPipeline
from tilestereo.api.pipeline import run_options
from tilestereo.api.results import SurfaceModel, reader_of
from tilestereo.errors import InputError
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, estimated_run, finished_run
from tilestereo.runtime.estimate import Estimate
from tilestereo.satellite.site import open_site
from tilestereo.storage.arrays import is_array
from tilestereo.storage.paths import location

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


@overload
def dsm(*arguments: Any, dry_run: Literal[True], **named: Any) -> Estimate: ...
@overload
def dsm(*arguments: Any, dry_run: Literal[False] = False, **named: Any) -> SurfaceModel: ...
@python_call  # type: ignore[misc]  # the overloads do not repeat the arguments
def dsm(
    images: Sequence[StorePath],
    store: StorePath | None = None,
    *,
    resolution: float | None = None,
    crs: Any = None,
    bounds: Sequence[float] | None = None,
    window: tuple[int, int, int, int] | None = None,
    pairs: str | Sequence[tuple[int, int]] | None = None,
    geoid: StorePath | None = None,
    align_to: StorePath | None = None,
    masks: Sequence[Any] | None = None,
    preset: str | None = None,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    progress: bool = False,
    dry_run: bool = False,
) -> SurfaceModel | Estimate:
    """Makes a surface model from two or more raw satellite images with RPCs.

    Args:
        images: their paths or URLs.
        store: the folder or URL for a Zarr store. Without one, the result is kept in memory.
        resolution: the side of a cell in metres. By default it is a round number near the images' own.
        crs: of the map, such as "EPSG:32617". By default it is the site's UTM zone.
        bounds: west, south, east and north, in the CRS or in degrees. Only that area is read and matched.
        window: in place of `bounds`, the ground in these pixels of the first image: x, y, width and height.
        pairs: those to match, by image numbers from 1. By default they are chosen by angle and date.
        geoid: a grid of the geoid's heights. Without one, heights are above the WGS 84 ellipsoid.
        align_to: a surface on to which the model is moved.
        masks: for each image, a file or an array that is 0 where it has no data, or None.
        preset: "fast", "balanced" (the default) or "accurate".
        workers: local worker processes. With one, the default, the calling thread does the work.
        settings: any setting, nested or dotted. The arguments above win.
        client: a running Dask cluster to use instead, whose workers see the images and the store.
        overwrite: whether another run's store may be replaced.
        progress: whether to report on stderr.
        dry_run: whether to write nothing, and return an `Estimate` of the time, memory and scratch instead.

    Raises:
        InputError: bad input or settings; nothing was changed.
        RunError: the run failed; with a store, the same call goes on where it stopped.
    """
    paths = list(images) if isinstance(images, Iterable) and not isinstance(images, str) else []
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "images must be a list of paths, such as ['a.tif', 'b.tif'], since their RPCs are read too"
        )
    own = {"resolution": resolution, "crs": crs, "bounds": bounds, "pairs": pairs}
    arrays = [mask if is_array(mask) else None for mask in masks] if isinstance(masks, list | tuple) else []
    if arrays:
        masks = [None if is_array(mask) else mask for mask in masks or ()]
    files = {"geoid": geoid, "align_to": align_to, "masks": masks}
    resolved, of_views = given(
        settings, {"preset": preset, "workers": workers, "window": window, "dsm": own | files}
    )
    site = open_site([location(path) for path in paths], resolved, warn, arrays or of_views)
    pipeline = DsmPipeline(site, resolved)
    if dry_run:
        return estimated_run(pipeline, run_options(resolved), store, client, overwrite)
    finished = finished_run(pipeline, run_options(resolved), store, client, overwrite, progress)
    model = SurfaceModel._of(reader_of(finished))
    for message in warnings_of(model.record):
        warn(message)
    return model
