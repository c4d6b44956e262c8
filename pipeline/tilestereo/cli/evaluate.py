"""`tilestereo evaluate`: the scores of a store or a raster, or the figures of a batch."""

import math
from typing import Any

import click

from tilestereo.cli.common import LOCATION, divisor_option, json_option, say, scoring_options, show, warn
from tilestereo.cli.options import cluster_options
from tilestereo.storage.paths import Location


@click.command(short_help="Score a store or a raster against ground truth, or a whole batch.")
@click.argument("store", type=LOCATION)
@click.argument("truth", type=LOCATION, required=False)
@click.option("--mask", type=LOCATION, metavar="FILE", help="Score only where this image is white.")
@divisor_option
@click.option(
    "--raster-divisor", type=float, metavar="N", help="The same for a raster as STORE: 16 for OpenCV's."
)
@click.option("--raster-nodata", type=float, metavar="VALUE", help="What that raster holds for no disparity.")
@click.option(
    "--sign",
    type=click.Choice(["x-d", "x+d"], case_sensitive=False),
    help="Where that raster has column x of LEFT in RIGHT. Default: x-d. Pandora and MGM use x+d.",
)
@scoring_options
@cluster_options
@json_option
def evaluate(
    store: Location,
    truth: Location | None,
    mask: Location | None,
    divisor: float | None,
    raster_divisor: float | None,
    raster_nodata: float | None,
    sign: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Score STORE against TRUTH or, given a batch's OUTDIR alone, the whole data set.

    STORE may also be any program's raster of disparities or heights: PFM, TIFF, KITTI's PNG or .npy.

    For a match, bad-T is the percentage of scored pixels that are missing or wrong by more than T px.

    For a surface model, TRUTH is a raster of heights such as lidar. Completeness is the percentage of TRUTH's
    cells that the model has within 1 m. Errors are in metres.
    """
    from tilestereo.api.evaluate import scores_of
    from tilestereo.api.outputs import command_placement
    from tilestereo.outputs.disparities.estimate import RasterForm
    from tilestereo.outputs.evaluate import Evaluation
    from tilestereo.outputs.heights.comparison import Scoring

    placement = command_placement(given)
    scoring = Scoring(**given)
    form = RasterForm(raster_divisor, raster_nodata, sign)
    scores = scores_of(store, Evaluation(truth, mask, divisor, scoring, form, placement, warn))
    show(scores, as_json)
    covered = math.floor(10 * scores.get("reference_covered", 100)) / 10
    if covered < 100 and not scoring.whole_reference:
        say(
            f"the model's grid covers {covered} % of {truth}, and only that part is scored; "
            "--whole-reference counts the rest as holes"
        )
