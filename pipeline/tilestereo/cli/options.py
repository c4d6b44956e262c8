"""The options that the commands which run on workers share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from tilestereo.cli.common import PATH

Command = TypeVar("Command", bound=Callable[..., None])

_OF_A_PAIR = [
    click.option(
        "--range",
        nargs=2,
        type=int,
        metavar="MIN MAX",
        help="Disparities to search, inclusive and signed. Default: found from the images.",
    ),
    click.option(
        "--split", metavar="side-by-side|top-bottom", help="One frame holds both views, the left one first."
    ),
    click.option(
        "--calibration",
        multiple=True,
        metavar="FILE",
        help="The cameras, for raw frames and for depth. Give it twice if they are in two files.",
    ),
    click.option("--rectify", is_flag=True, default=None, help="Rectify raw images from tie points."),
    click.option("--force", is_flag=True, help="Match a pair that seems unrectified or unrelated."),
]
_OF_A_SITE = [
    click.option(
        "--resolution", type=float, metavar="M", help="Metres a cell. Default: near the images' own."
    ),
    click.option(
        "--crs", metavar="CRS", help="Of the map, such as EPSG:32617. Default: the site's UTM zone."
    ),
    click.option(
        "--bounds", nargs=4, type=float, metavar="W S E N", help="Only this area, in the CRS or in degrees."
    ),
    click.option("--pairs", metavar="1-2,1-3", help="The pairs to match. Default: by angle and date."),
    click.option("--geoid", metavar="FILE", help="Give heights above this geoid, not above the ellipsoid."),
    click.option("--align-to", metavar="DEM", help="Move the model on to this reference surface."),
]
_OF_A_CLUSTER = [
    click.option(
        "--workers",
        type=int,
        metavar="N",
        help="Local worker processes. Default: one a core, but a small job may use threads instead.",
    ),
    click.option(
        "--memory", metavar="SIZE", help="Limit for each worker, such as 2GiB. Default: all that it can have."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Use this running Dask cluster."),
    click.option("--scheduler-file", metavar="FILE", help="Use the Dask cluster that wrote this file."),
    click.option("--slurm", type=int, metavar="JOBS", help="Keep this many worker jobs in SLURM's queue."),
    click.option(
        "--wait", type=float, metavar="SECONDS", help="How long a cluster may lack workers. Default: 1800."
    ),
    click.option(
        "--stall", type=float, metavar="SECONDS", help="How long a worker may make no progress. Default: 30."
    ),
]
_OF_ANY_RUN = [
    click.option(
        "--window",
        nargs=4,
        type=int,
        metavar="X Y W H",
        help="Only this part of the first image, in pixels, with the whole pair's survey.",
    ),
    click.option("--preset", metavar="NAME", help="fast, balanced (the default), accurate or sun2003."),
    click.option(
        "--inference",
        metavar="NAME",
        help="max-sum (the default), or sum-product, which gives a match sigma.",
    ),
    click.option("--bands", metavar="N,...", help="Bands to match on, from 1. Default: all but alpha."),
    click.option(
        "--nodata", metavar="VALUE|none", help="The value that means no data. Default: from the image."
    ),
    click.option("--left-mask", metavar="FILE", help="An image that is 0 where the first image has no data."),
    click.option("--right-mask", metavar="FILE", help="The same for the second image."),
    click.option(
        "--tile",
        type=int,
        metavar="N",
        help="Side of a tile's core in pixels. Default: one tile up to 2.1 MP, else 1024.",
    ),
    click.option(
        "--overlap",
        type=int,
        metavar="N",
        help="Pixels that a tile reaches into its neighbours. Default: 32.",
    ),
    click.option(
        "--rounds",
        metavar="N|exact",
        help="At most N rounds, or the untiled answer bit for bit. "
        "Default: until settled, with a cap that grows with the tile grid.",
    ),
    *_OF_A_CLUSTER,
    click.option("--scratch", metavar="DIR", help="Folder for scratch data. Default: inside the store."),
    click.option("--config", type=PATH, metavar="FILE.toml", help="A file with any settings."),
    click.option(
        "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting; wins over the file."
    ),
    click.option("--overwrite", is_flag=True, help="Replace the result in an existing store."),
]


dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print the plan with its time, memory and scratch, and write nothing."
)


def _with(options: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    """Adds options to a command, in their order."""
    for option in reversed(options):
        command = option(command)
    return command


def match_options(command: Command) -> Command:
    """Adds a match's options to a command, which gets `overwrite` and the arguments of `given_settings`."""
    return _with([*_OF_A_PAIR, *_OF_ANY_RUN], command)


def dsm_options(command: Command) -> Command:
    """Adds those of a match's options that a surface model has too."""
    return _with(_OF_ANY_RUN, command)


def cluster_options(command: Command) -> Command:
    """Adds the options that say where the work is done."""
    return _with(_OF_A_CLUSTER, command)


def site_options(command: Command) -> Command:
    """Adds the options that only a surface model has, which are further arguments of `given_settings`."""
    return _with(_OF_A_SITE, command)


def given_settings(
    config: Path | None,
    assignments: tuple[str, ...],
    bands: str | None,
    nodata: str | None,
    split: str | None = None,
    force: bool = False,
    **same_named: Any,
) -> list[dict[str, Any]]:
    """Returns the settings that the options give, as layers for `settings.resolve`.

    The weakest layer comes first: the --config file, then each --set, then the other options.

    Args:
        config: The file of --config.
        assignments: The KEY=VALUE of each --set.
        bands: --bands, which sets `input.bands`.
        nodata: --nodata, which sets `input.nodata`.
        split: --split, which sets `input.split`.
        force: --force, which turns `geometry.refuse` off.
        **same_named: The options that have their setting's name. None means not given.
    """
    from tilestereo.settings import Dsm, parse_assignment, read_config

    from_options = {
        f"dsm.{name}" if name in Dsm.model_fields else name: None if value == () else value
        for name, value in same_named.items()
    }
    if bands is not None:
        from_options |= parse_assignment(f"input.bands={bands}")
    from_options["input.nodata"] = nodata
    from_options["input.split"] = split
    from_options["geometry.refuse"] = False if force else None
    from_file = read_config(config) if config else {}
    from_assignments = [parse_assignment(assignment) for assignment in assignments]
    return [from_file, *from_assignments, from_options]
