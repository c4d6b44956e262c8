"""`tilestereo export`: a store, or each pair of a batch, as a file for another tool."""

from functools import partial
from typing import Any

import click

from tilestereo.cli.common import LOCATION, warn
from tilestereo.cli.options import cluster_options
from tilestereo.storage.paths import Location

_one_of = partial(click.Choice, case_sensitive=False)


@click.command(short_help="Write a store, or a batch, as a raster or as points.")
@click.argument("store", type=LOCATION)
@click.argument("file", type=LOCATION)
@click.option(
    "--layer",
    type=str.lower,
    metavar="NAME",
    help="Any layer of the store. Default: disparity, or a surface model's height. A surface model also has "
    "hillshade; a match has depth, depth-mm, vertical-offset, matches, and asp, for Ames Stereo Pipeline.",
)
@click.option(
    "--grid",
    type=_one_of(["raw", "rectified"]),
    help="For raw images: on LEFT's own pixels, or on the store's. Default: raw for depth, else rectified.",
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
    multiple=True,
    callback=lambda _context, _option, files: files or None,
    help="OpenCV's P1 and P2, or Q; a Middlebury, ETH3D or KITTI calibration; or twice, ROS's. Default: the "
    "store's own, or the data set's. Each of the next four options replaces only its own value.",
)
@click.option("--focal", type=float, metavar="PX", help="Focal length in pixels.")
@click.option("--baseline", type=float, metavar="LENGTH", help="Depth and points come in its unit.")
@click.option(
    "--baseline-unit", type=_one_of(["m", "cm", "mm"]), help="For depth-mm. Default: the calibration's."
)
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
@cluster_options
def export(store: Location, file: Location, file_format: str | None, overwrite: bool, **given: Any) -> None:
    """Write STORE to FILE, in the format that its suffix names.

    \b
    .tif  cloud-optimised GeoTIFF; in floats, NaN is no data
    .pfm  Middlebury's float32, infinity for no data
    .png  KITTI's 16 bits: 256 times the value, 0 for no data
          with --layer depth-mm, millimetres as RGB-D tools read them
    .ply  coloured points, from the cameras or on the map
    .laz  a surface model's points, also as .las

    If STORE is the folder of a batch, FILE is a folder that gets one file a pair or site.
    """
    from tilestereo.api.export import export_to
    from tilestereo.api.outputs import command_placement

    placement = command_placement(given)
    export_to(store, file, given, file_format, overwrite, placement, warn)
