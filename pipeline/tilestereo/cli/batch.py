"""`tilestereo batch`: matching and scoring a whole data set."""

from typing import Any

import click

from tilestereo.cli.common import LOCATION, divisor_option, scoring_options
from tilestereo.cli.options import given_settings, match_options, site_options
from tilestereo.errors import RunError
from tilestereo.storage.paths import Location


@click.command(short_help="Match and score every pair or site of a data set.")
@click.argument("dataset", type=LOCATION)
@click.argument("outdir", type=LOCATION)
@match_options
@site_options
@divisor_option
@scoring_options
def batch(
    dataset: Location,
    outdir: Location,
    overwrite: bool,
    divisor: float | None,
    border: float,
    register: bool,
    whole_reference: bool,
    **options: Any,
) -> None:
    """Match every pair or site in DATASET into OUTDIR/NAME.zarr, and list them in OUTDIR/summary.csv.

    DATASET is a Middlebury, ETH3D, KITTI, EuRoC or US3D folder, one with left/ and right/ in it, or a CSV
    list with the columns name, left and right. A list with the columns site, image1, image2 and so on names
    raw satellite images instead, and gives a surface model for each site, as dsm does. A bad pair or site
    does not stop the others, and the same command again does only what is missing.
    """
    from tilestereo.settings import resolve

    settings = resolve(*given_settings(**options))

    # Imported only now, so that bad settings are refused without waiting for these.
    from tilestereo.batches.run import batch
    from tilestereo.datasets.manifest import SUMMARY
    from tilestereo.outputs.heights.comparison import Scoring
    from tilestereo.runtime.progress import Progress

    progress = Progress(shown=True)
    scoring = Scoring(border, register, whole_reference)
    state = batch(dataset, outdir, settings, progress, overwrite, divisor, scoring)
    summary = outdir / SUMMARY
    if failures := state.failures():
        raise RunError(failures)
    warned = sum(1 for entry in state if entry.warnings)
    outcome = f"done, {warned} with warnings" if warned else "done"
    progress.say(f"{outcome}: see {summary}")
