"""`tilestereo evaluate`: the scores of a store, or the figures of a batch."""

import math
from typing import Any

import click

from tilestereo.cli.common import LOCATION, divisor_option, json_option, say, scoring_options, show
from tilestereo.storage.paths import Location

_NEAR_THE_REACH = 0.95


@click.command(short_help="Score a store against ground truth, or a whole batch.")
@click.argument("store", type=LOCATION)
@click.argument("truth", type=LOCATION, required=False)
@click.option("--mask", type=LOCATION, metavar="FILE", help="Score only where this image is white.")
@divisor_option
@scoring_options
@json_option
def evaluate(
    store: Location,
    truth: Location | None,
    mask: Location | None,
    divisor: float | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Score STORE against TRUTH or, given a batch's OUTDIR alone, the whole data set.

    For a match, bad-T is the percentage of scored pixels that are missing or wrong by more than T px.

    For a surface model, TRUTH is a raster of heights such as lidar, and STORE may be one too. Completeness is
    the percentage of TRUTH's cells that the model has within 1 m. Errors are in metres.
    """
    from tilestereo.batches.evaluate import evaluate_batch
    from tilestereo.datasets.manifest import Manifest
    from tilestereo.outputs.evaluate import evaluate
    from tilestereo.outputs.heights.comparison import REACH, Scoring

    scoring = Scoring(**given)
    if Manifest(store).header() is None:
        if truth is None:
            problem = "is not the folder of a batch: give TRUTH too" if store.exists() else "does not exist"
            raise click.UsageError(f"{store} {problem}")
        scores = evaluate(store, truth, mask, divisor, scoring)
        show(scores, as_json)
        covered = math.floor(10 * scores.get("reference_covered", 100)) / 10
        if covered < 100 and not scoring.whole_reference:
            say(
                f"the model's grid covers {covered} % of {truth}, and only that part is scored; "
                "--whole-reference counts the rest as holes"
            )
        shift = scores.get("shift")
        if shift and max(abs(shift["east"]), abs(shift["north"])) >= _NEAR_THE_REACH * REACH:
            say(f"warning: the shift is at its limit of {REACH:g} m, so the model may lie further off")
        return
    if truth or mask or divisor is not None or scoring.given_options():
        raise click.UsageError(f"{store} is the folder of a batch, which was scored as it ran: give it alone")
    figures = evaluate_batch(store)
    show(figures, as_json)
    kind = Manifest(store).kind()
    lacking = len(figures["failed"]) + len(figures["pending"])
    if lacking:
        say(f"warning: the figures lack {lacking} of the {figures[f'{kind}s']} {kind}s")
    elif not figures["scenes"]:
        say(f"warning: no {kind} has ground truth, so there are no figures")
