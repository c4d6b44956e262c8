from pathlib import Path

import click

from tilestereo.cli.common import PATH, json_option, show


@click.command(short_help="Score a store against ground truth.")
@click.argument("store", type=PATH)
@click.argument("truth", type=PATH)
@click.option("--mask", type=PATH, metavar="FILE", help="Score only where this image is white.")
@click.option(
    "--divisor",
    type=float,
    metavar="N",
    help="What TRUTH holds for one pixel. Default: 256 for a 16-bit PNG, 1 for floats.",
)
@json_option
def evaluate(store: Path, truth: Path, mask: Path | None, divisor: float | None, as_json: bool) -> None:
    """Score the disparity in STORE against TRUTH.

    bad-T is the percentage of scored pixels that are missing or wrong by more than T px.
    """
    from tilestereo.outputs.evaluate import evaluate

    show(evaluate(store, truth, mask, divisor), as_json)
