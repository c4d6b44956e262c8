"""The command `match`."""

from typing import Any

import click

from tilestereo.cli.common import LOCATION
from tilestereo.cli.options import dry_run_option, given_settings, match_options
from tilestereo.runtime import startup
from tilestereo.storage.paths import Location


@click.command(short_help="Match a pair into a Zarr store.")
@click.argument("left", type=LOCATION)
@click.argument("right", type=LOCATION)
@click.argument("store", type=LOCATION)
@match_options
@dry_run_option
def match(
    left: Location, right: Location, store: Location, overwrite: bool, dry_run: bool, **options: Any
) -> None:
    """Match the rectified images LEFT and RIGHT into the Zarr store STORE.

    The pixel at column x of LEFT is at column x - disparity of RIGHT. If a run is interrupted, the same
    command goes on with it.

    Raw frames need --calibration, or else --rectify.

    Give a file that holds both views as LEFT and as RIGHT: an MPO, a TIFF of two pages, or with --split.
    """
    with startup.importing():
        from tilestereo.settings import resolve

        settings = resolve(*given_settings(**options))

        from tilestereo.api.diagnostics import summary, warnings_of
        from tilestereo.api.pipeline import match_pipeline, run_options
        from tilestereo.runtime.estimate import estimate
        from tilestereo.runtime.progress import Progress
        from tilestereo.runtime.run import Run

    progress = Progress(shown=True)
    pipeline = match_pipeline(left, right, settings, lambda message: progress.say(f"warning: {message}"))
    run = Run(pipeline, run_options(settings), progress)
    if dry_run:
        click.echo(estimate(run, store, overwrite))
        return
    record = run.into_store(store, overwrite)
    progress.say(f"done: {summary(record)}")
    for message in warnings_of(record):
        progress.say(f"warning: {message}")
