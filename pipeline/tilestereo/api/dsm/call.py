"""`tilestereo.dsm`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilestereo.api.arguments import given
from tilestereo.api.dsm.diagnostics import warnings_of
from tilestereo.api.dsm.pipeline import DsmPipeline
from tilestereo.api.pipeline import run_options
from tilestereo.errors import InputError
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, run_pipeline
from tilestereo.satellite.site import open_site
from tilestereo.storage.arrays import is_array
from tilestereo.storage.paths import location
from tilestereo.storage.store.georeference import north_up

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


@dataclass(frozen=True)
class SurfaceModel:
    """What `dsm` returns. Its layers are (y, x), with north up.

    They are NumPy arrays or, with a store, read-only arrays that act like them and read what is sliced.

    Attributes:
        height: float32, in metres above `vertical_datum`, and NaN where there is none.
        flags: uint8, a `CellFlag`: measured, filled or none.
        sigma: float32, the standard deviation of the height in metres.
        ortho: float32, the grey orthoimage.
        count: uint8, how many pairs measured the height; None if only one was chosen.
        spread: float32, how much their heights differ, in metres; None with `count`.
        vertical_datum: what the heights are above, in words.
        crs: the map's, as WKT.
        transform: the `Affine` from a cell's (column, row) to its top left corner on the map.
        record: what was found of each pair, and how the run went.
        layers: every layer by its name.
    """

    height: Any
    flags: Any
    sigma: Any
    ortho: Any
    count: Any
    spread: Any
    vertical_datum: str
    crs: str = field(repr=False)
    transform: Any
    record: Mapping[str, Any] = field(repr=False)
    layers: Mapping[str, Any] = field(repr=False)


@python_call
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
) -> SurfaceModel:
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
    layers, record = run_pipeline(pipeline, run_options(resolved), store, client, overwrite, progress)
    for message in warnings_of(record):
        warn(message)
    cell, _, west, _, _, north = record["transform"]
    return SurfaceModel(
        **{name: layers.get(name) for name in ("height", "flags", "sigma", "ortho", "count", "spread")},
        vertical_datum=record["vertical_datum"],
        crs=record["crs"],
        transform=north_up(record["crs"], west, north, cell).transform,
        record=record,
        layers=layers,
    )
