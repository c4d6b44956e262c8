"""`tilestereo.export`, and the work of the command."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tilestereo.api.outputs import call_placement, open_source, optional_location
from tilestereo.datasets.manifest import Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.export.batch import export_batch
from tilestereo.outputs.export.export import TASK_MODULES, Export
from tilestereo.outputs.export.options import SUFFIXES, ExportOptions
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.target import check_not_an_input, check_target
from tilestereo.outputs.workers import Workers
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, store_location
from tilestereo.storage.paths import Location

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


def export_to(
    source: Any,
    file: Location,
    given: Mapping[str, Any],
    file_format: str | None,
    overwrite: bool,
    placement: Placement,
    on_warning: Callable[[str], None],
) -> None:
    """Exports a result, a store or a batch. `given` is for `ExportOptions.of`.

    Each file that is written gets a line of progress.
    """
    opened = open_source(source)
    if isinstance(opened, Manifest):
        if f".{file_format or 'tif'}" not in SUFFIXES:
            raise InputError(
                f"--format takes {', '.join(each[1:] for each in SUFFIXES)}, not {file_format!r}"
            )
        options = ExportOptions.of(
            f".{file_format or 'tif'}", **given, is_surface_model=opened.kind() == "site"
        )
        export_batch(opened, file, options, overwrite, placement, on_warning)
        return
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot export to {file}: the suffix must be one of {', '.join(SUFFIXES)}")
    if file_format and not suffix.startswith(f".{file_format}"):
        raise InputError(f"--format {file_format} is for a batch: a store's format is the suffix of {file}")
    options = ExportOptions.of(suffix, **given, is_surface_model=opened.is_surface_model)
    check_not_an_input(file, opened.path, opened.attributes, opened.own_calibration, *options.files)
    check_target(file, overwrite)
    warnings: list[str] = []
    with Workers(placement, opened.grid.image.area, TASK_MODULES) as workers:
        description = Export(opened, options, warnings.append).write(file, workers)
    placement.progress.say(f"wrote {file}: {description}")
    for warning in warnings:
        on_warning(warning)


@python_call
def export(
    source: Any,
    file: StorePath,
    layer: str | None = None,
    *,
    grid: str | None = None,
    sign: str | None = None,
    mask_flags: str | Sequence[str] | None = None,
    min_confidence: float | None = None,
    calibration: Any = None,
    focal: float | None = None,
    baseline: float | None = None,
    baseline_unit: str | None = None,
    doffs: float | None = None,
    centre: tuple[float, float] | None = None,
    max_depth: float | None = None,
    left: StorePath | None = None,
    format: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> None:
    """Writes a layer, or points, as the suffix of `file` says. The file appears whole or not at all.

    Args:
        source: a result, or the path or URL of a store or of a batch's folder.
        file: a path or an s3:// URL that ends in .tif, .pfm, .png, .ply, .las or .laz; for a batch, a folder.
        layer: any layer of the store; "depth", "depth-mm", "vertical-offset", "matches" or "asp" of a
            match; "hillshade" of a surface model. By default it is the disparity, or the height.
        grid: if the images were raw, "raw" for the pixels of the left one, or "rectified" for the store's. By
            default only depth lies on the raw ones.
        sign: "x-d", the default, or "x+d": where column x of the left image is in the right one.
        mask_flags: "all", "none", or the names of the flags whose pixels are left out.
        min_confidence: pixels of a lower confidence are left out.
        calibration: a file, a list of two, or a dict of arrays such as P1 and P2. By default the cameras are
            the match's own, or its data set's.
        focal, baseline, doffs, centre: each replaces one value of the calibration. All but the baseline are
            in pixels.
        baseline_unit: "m", "cm" or "mm", which "depth-mm" must know.
        max_depth: what is further away, in the baseline's unit, is left out.
        left: the image that colours the points, in place of the one that was matched.
        format: for a batch, the suffix without its dot. By default it is "tif".
        overwrite: whether an existing file may be replaced.
        workers: local worker processes. With one, the default, the calling thread does the work.
        settings: those for workers and clusters, such as "memory".
        client: a running Dask cluster to use instead, whose workers see the store.
        progress: whether to report on stderr.

    Raises:
        InputError: bad input, or a store that is unfinished or damaged; nothing was changed.
        RunError: a file could not be written.
    """
    given = {
        "layer": layer,
        "grid": grid,
        "sign": sign,
        "mask_flags": mask_flags,
        "min_confidence": min_confidence,
        "calibration": calibration,
        "focal": focal,
        "baseline": baseline,
        "baseline_unit": baseline_unit,
        "doffs": doffs,
        "centre": centre,
        "max_depth": max_depth,
        "left": optional_location(left, "left"),
    }
    placement = call_placement(workers, settings, client, progress)
    export_to(source, store_location(file, "file"), given, format, overwrite, placement, warn)
