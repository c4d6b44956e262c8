"""The command `dsm`."""

from pathlib import Path
from typing import Any

import click

from tilestereo.cli.common import LOCATION
from tilestereo.cli.options import dry_run_option, dsm_options, given_settings, site_options
from tilestereo.storage.paths import Location


@click.command(short_help="Make a surface model from raw satellite images.")
@click.argument("images", metavar="IMAGE IMAGE...", nargs=-1, type=LOCATION)
@click.argument("store", type=LOCATION)
@click.option(
    "--mask",
    "masks",
    multiple=True,
    metavar="FILE|none",
    help="An image that is 0 where there is no data; once for each IMAGE, in their order.",
)
@site_options
@dsm_options
@dry_run_option
def dsm(
    images: tuple[Location, ...], store: Location, overwrite: bool, dry_run: bool, **options: Any
) -> None:
    """Make a surface model in the Zarr store STORE, from two or more raw satellite images with RPCs.

    Heights are in metres above the WGS 84 ellipsoid, unless --geoid or --align-to is given. If a run is
    interrupted, the same command goes on with it.
    """
    if len(images) < 2:
        raise click.UsageError("give two or more images, and then the store")
    if isinstance(store, Path) and store.is_file():
        raise click.UsageError(
            f"{store} is a file, but the last argument is the store: give one after the images"
        )

    from tilestereo.settings import resolve

    settings = resolve(*given_settings(**options))

    from tilestereo.api.dsm import dsm_run, summary, warnings_of
    from tilestereo.runtime.estimate import estimate
    from tilestereo.runtime.progress import Progress

    progress = Progress(shown=True)
    run = dsm_run(images, settings, progress)
    if dry_run:
        click.echo(estimate(run, store, overwrite))
        return
    record = run.into_store(store, overwrite)
    progress.say(f"done: {summary(record)}")
    for message in warnings_of(record):
        progress.say(f"warning: {message}")
