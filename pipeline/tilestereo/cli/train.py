"""`tilestereo train`: fitting the learned matcher's weights to pairs with ground truth."""

from pathlib import Path

import click

from tilestereo.cli.common import LOCATION, PATH, divisor_option, say
from tilestereo.cli.options import given_settings
from tilestereo.errors import InputError
from tilestereo.storage.paths import Location

_MAX_SEED = 2**64 - 1  # PyTorch takes no larger one


@click.command(short_help="Fine-tune the learned matcher on data sets with ground truth.")
@click.argument("datasets", nargs=-1, type=LOCATION, metavar="DATASET...")
@click.argument("weights", type=PATH)
@click.option("--start", metavar="FILE", help="The weights to start from. Default: the shipped ones.")
@click.option("--from-scratch", is_flag=True, help="Start from random weights, which takes far longer.")
@click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Default: 3000, or more from scratch.")
@click.option("--seed", type=click.IntRange(0, _MAX_SEED), default=0, metavar="N", help="Default: 0.")
@click.option("--bands", metavar="N,...", help="Bands to learn from, from 1. Default: all but alpha.")
@click.option("--nodata", metavar="VALUE|none", help="The value that means no data. Default: from the image.")
@click.option("--split", metavar="side-by-side|top-bottom", help="One frame holds both views.")
@divisor_option
@click.option("--overwrite", is_flag=True, help="Replace WEIGHTS, or another stopped training for it.")
def train(
    datasets: tuple[Location, ...],
    weights: Path,
    start: str | None,
    from_scratch: bool,
    steps: int | None,
    seed: int,
    bands: str | None,
    nodata: str | None,
    split: str | None,
    divisor: float | None,
    overwrite: bool,
) -> None:
    """Train the learned matcher on the pairs with truth in each DATASET, and write WEIGHTS, an .npz file.

    A DATASET is any folder or list of rectified pairs that batch takes. Match with the result by giving
    --set model.weights=WEIGHTS. The same command again goes on where a stopped one ended.
    """
    from tilestereo.outputs.disparities.estimate import check_divisor
    from tilestereo.outputs.target import check_replaceable
    from tilestereo.settings import resolve
    from tilestereo.stereo.descriptor.given import read_given
    from tilestereo.stereo.descriptor.weights import SHIPPED, from_bytes
    from tilestereo.training.data_sets import pairs_with_truth

    if weights.suffix.lower() != ".npz":
        raise InputError(f"the last argument names the weights to write, so it must end in .npz: {weights}")
    if not datasets and not from_scratch:
        raise InputError("give a DATASET to learn from, before the file of weights")
    if start and from_scratch:
        raise InputError("--start and --from-scratch exclude each other")
    check_divisor(divisor)
    check_replaceable(weights, overwrite)
    try:
        from tilestereo.training import run
    except ModuleNotFoundError as error:
        raise InputError(f"training needs the extra tilestereo[train]: {error}") from None

    settings = resolve(*given_settings(None, (), bands, nodata, split), {"model.weights": start})
    given = read_given(settings)
    first = None if from_scratch else from_bytes(given.content if given else SHIPPED.read_bytes())
    recipe = run.FROM_SCRATCH if from_scratch else run.FINE_TUNING
    training = run.Training(first, recipe.with_steps(steps) if steps else recipe, seed)
    pairs = pairs_with_truth(datasets, settings, divisor, say)
    say(f"pairs with truth: {len(pairs)}")
    run.train(pairs, training, weights, overwrite, say)
    say(f"done: match with --set model.weights={weights}")
