from pathlib import Path
from typing import Any

import click

from tilestereo.cli.common import PATH


@click.command(short_help="Match a rectified pair into a Zarr store.")
@click.argument("left", type=PATH)
@click.argument("right", type=PATH)
@click.argument("store", type=PATH)
@click.option(
    "--range",
    nargs=2,
    type=int,
    metavar="MIN MAX",
    help="Disparities to search, inclusive and signed. Required.",
)
@click.option("--preset", metavar="NAME", help="balanced (the default).")
@click.option(
    "--tile",
    type=int,
    metavar="N",
    help="Side of a tile's core in pixels. Default: one tile up to 2.1 MP, else 1024.",
)
@click.option(
    "--overlap", type=int, metavar="N", help="Pixels that a tile reaches into its neighbours. Default: 16."
)
@click.option(
    "--rounds",
    metavar="N|exact",
    help="At most N rounds, or the untiled answer bit for bit. "
    "Default: until settled, with a cap that grows with the tile grid.",
)
@click.option("--workers", type=int, metavar="N", help="Local worker processes. Default: one a core.")
@click.option(
    "--memory", metavar="SIZE", help="Limit for each worker, such as 2GiB. Default: its share of the machine."
)
@click.option(
    "--scratch", type=PATH, metavar="DIR", help="Folder for scratch data. Default: inside the store."
)
@click.option("--config", type=PATH, metavar="FILE.toml", help="A file with any settings.")
@click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting; wins over the file."
)
@click.option("--overwrite", is_flag=True, help="Replace the result in an existing store.")
def match(
    left: Path,
    right: Path,
    store: Path,
    config: Path | None,
    assignments: tuple[str, ...],
    overwrite: bool,
    **flags: Any,
) -> None:
    """Match the rectified images LEFT and RIGHT into the Zarr store STORE.

    The pixel at column x of LEFT is at column x - disparity of RIGHT. If a run is interrupted, the same
    command goes on with it.
    """
    from tilestereo.settings import parse_assignment, read_config, resolve

    settings = resolve(read_config(config) if config else {}, *map(parse_assignment, assignments), flags)

    from tilestereo.api.run import Run
    from tilestereo.api.verdict import concerns, summary
    from tilestereo.scheduling.progress import Progress
    from tilestereo.storage.images import ImageFile

    progress = Progress(shown=True)
    record = Run({"left": ImageFile(left), "right": ImageFile(right)}, settings, progress).into_store(
        store, overwrite
    )
    progress.say(f"done: {summary(record)}")
    for message in concerns(record):
        progress.say(f"warning: {message}")
