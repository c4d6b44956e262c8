"""`tilestereo export`: a store, or each pair of a batch, as a file for another tool."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from tilestereo.cli.common import LOCATION, PATH, say
from tilestereo.errors import InputError
from tilestereo.storage.paths import Location

_one_of = partial(click.Choice, case_sensitive=False)


@click.command(short_help="Write a store, or a batch, as a raster or as points.")
@click.argument("store", type=LOCATION)
@click.argument("file", type=PATH)
@click.option(
    "--layer",
    type=str.lower,
    metavar="NAME",
    help="Any layer of the store. Default: disparity, or a surface model's height. A surface model also has "
    "hillshade; a match has depth, vertical-offset, and asp: what Ames Stereo Pipeline triangulates.",
)
@click.option(
    "--sign",
    type=_one_of(["x-d", "x+d"]),
    help="Where column x of LEFT is in RIGHT. Default: x-d. Pandora and MGM use x+d.",
)
@click.option(
    "--mask-flags",
    metavar="all|none|NAME,...",
    help="Leave out pixels with these flags. Default: all for depth, asp and points, else none.",
)
@click.option("--min-confidence", type=float, metavar="P", help="Leave out pixels of a lower confidence.")
@click.option(
    "--calibration",
    "--calib",
    type=LOCATION,
    metavar="FILE",
    help="OpenCV's P1 and P2, or Q; or a Middlebury, ETH3D or KITTI calibration. Default: the data set's "
    "own, beside the left image. Each of the next four options replaces only its own value.",
)
@click.option("--focal", type=float, metavar="PX", help="Focal length in pixels.")
@click.option("--baseline", type=float, metavar="LENGTH", help="Depth and points come in its unit.")
@click.option(
    "--doffs", type=float, metavar="PX", help="Principal x of RIGHT, less that of LEFT. If not known: 0."
)
@click.option(
    "--centre", nargs=2, type=float, metavar="X Y", help="Principal point. If not known: the middle."
)
@click.option("--max-depth", type=float, metavar="LENGTH", help="Leave out what is further away.")
@click.option(
    "--left", type=LOCATION, metavar="IMAGE", help="Colours for a .ply. Default: the matched image."
)
@click.option(
    "--format",
    "file_format",
    type=_one_of(["tif", "pfm", "png", "ply", "las", "laz"]),
    help="For a batch. Default: tif.",
)
@click.option("--overwrite", is_flag=True, help="Replace existing files.")
def export(store: Location, file: Path, file_format: str | None, overwrite: bool, **given: Any) -> None:
    """Write STORE to FILE, in the format that its suffix names.

    \b
    .tif  cloud-optimised GeoTIFF; in floats, NaN is no data
    .pfm  Middlebury's float32, infinity for no data
    .png  KITTI's 16 bits: 256 times the value, 0 for no data
    .ply  coloured points, from the cameras or on the map
    .laz  a surface model's points, also as .las

    If STORE is the folder of a batch, FILE is a folder that gets one file a pair or site.
    """
    from tilestereo.batches.export import export_batch
    from tilestereo.datasets.manifest import Manifest
    from tilestereo.outputs.export.export import Export
    from tilestereo.outputs.export.options import SUFFIXES, ExportOptions
    from tilestereo.outputs.reader import is_surface_model
    from tilestereo.outputs.target import check_not_an_input, check_target

    manifest = Manifest(store)
    if manifest.header() is not None:
        options = ExportOptions(
            f".{file_format or 'tif'}", **given, is_surface_model=manifest.kind() == "site"
        )
        export_batch(manifest, file, options, overwrite, say)
        return
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot export to {file}: the suffix must be one of {', '.join(SUFFIXES)}")
    if file_format and not suffix.startswith(f".{file_format}"):
        raise InputError(f"--format {file_format} is for a batch: a store's format is the suffix of {file}")
    options = ExportOptions(suffix, **given, is_surface_model=is_surface_model(store))
    check_not_an_input(file, store, options.left)
    check_target(file, overwrite)
    warnings: list[str] = []
    description = Export(store, options, warnings.append).write(file)
    say(f"wrote {file}: {description}")
    for warning in warnings:
        say(f"warning: {warning}")
