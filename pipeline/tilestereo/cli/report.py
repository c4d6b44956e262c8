"""`tilestereo report`: one HTML page about a store or a batch."""

from typing import Any

import click

from tilestereo.cli.common import LOCATION, divisor_option, scoring_options, warn
from tilestereo.cli.options import cluster_options
from tilestereo.storage.paths import Location


@click.command(short_help="Write one HTML page about a store or a batch.")
@click.argument("store", type=LOCATION)
@click.argument("file", type=LOCATION, metavar="FILE.html")
@click.option("--truth", type=LOCATION, metavar="FILE", help="Ground truth, for scores and the error.")
@click.option("--mask", type=LOCATION, metavar="FILE", help="Score only where this image is white.")
@divisor_option
@scoring_options
@click.option(
    "--left", type=LOCATION, metavar="IMAGE", help="The picture to show. Default: the matched image."
)
@click.option("--overwrite", is_flag=True, help="Replace an existing file.")
@cluster_options
def report(
    store: Location,
    file: Location,
    truth: Location | None,
    mask: Location | None,
    divisor: float | None,
    left: Location | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Write a self-contained page about STORE, which may also be the folder of a batch.

    Of a match it shows the left image, disparity, hillshade, confidence, flags and both views' alignment. Of
    a surface model it shows a hillshade, every layer, and the pairs. Truth adds the error and scores.
    """
    from tilestereo.api.outputs import command_placement
    from tilestereo.api.report import report_to
    from tilestereo.outputs.evaluate import Evaluation
    from tilestereo.outputs.heights.comparison import Scoring

    placement = command_placement(given)
    evaluation = Evaluation(truth, mask, divisor, Scoring(**given), placement=placement, warn=warn)
    report_to(store, file, left, overwrite, evaluation)
