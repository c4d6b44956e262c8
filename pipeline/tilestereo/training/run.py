"""One training from start to end: the descriptor, then the refiner, and then the file of weights."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash

from tilestereo.errors import InputError
from tilestereo.stereo.descriptor.weights import Weights, to_bytes
from tilestereo.storage.paths import write_whole
from tilestereo.training import descriptor, refiner
from tilestereo.training.data_sets import RealPair
from tilestereo.training.examples import Examples
from tilestereo.training.loop import Descent, descend


class Recipe(NamedTuple):
    """How the two networks are trained."""

    descriptor: Descent
    refiner: Descent
    real_share: float  # of the examples; the rest are generated

    def with_steps(self, steps: int) -> "Recipe":
        """Returns the recipe with so many steps for the refiner, and the descriptor's in proportion."""
        share = self.descriptor.steps / self.refiner.steps
        return self._replace(
            descriptor=self.descriptor._replace(steps=max(round(steps * share), 1)),
            refiner=self.refiner._replace(steps=steps),
        )


FROM_SCRATCH = Recipe(Descent(5_000, 0.01), Descent(50_000, 0.005), real_share=0.15)
FINE_TUNING = Recipe(Descent(600, 0.002), Descent(3_000, 0.002), real_share=0.6)


def _claim(folder: Path, identity: dict[str, object], overwrite: bool) -> None:
    """Makes the folder of checkpoints, or checks that those in it are of this very training."""
    file = folder / "training.json"
    wanted = json.loads(json.dumps(identity))
    if file.exists() and (found := json.loads(file.read_text())) != wanted:
        if not overwrite:
            differing = next(name for name in wanted if found.get(name) != wanted[name])
            raise InputError(
                f"{folder} holds a stopped training with other {differing}: give --overwrite to start afresh"
            )
        shutil.rmtree(folder)
    write_whole(file, [json.dumps(wanted).encode()])


def train(
    pairs: Sequence[RealPair],
    target: Path,
    start: Weights | None,
    recipe: Recipe,
    seed: int,
    threads: int,
    overwrite: bool,
    say: Callable[[str], None],
) -> None:
    """Trains both networks, and writes their weights. The same call goes on where a stopped one ended.

    Args:
        pairs: The real pairs to learn from, beside generated scenes.
        target: The file of weights. Until it is written, checkpoints lie in a folder beside it.
        start: The weights to start from, or None for random ones.
        recipe: The length of the training, and its data.
        seed: Decides all that is drawn at random.
        threads: How many crops are worked on at once.
        overwrite: Whether the target, or the checkpoints of another training, may be replaced.
        say: Takes each line of progress.
    """
    if target.is_dir():
        raise InputError(f"{target} is a folder: name the file of weights, such as weights.npz")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists: give --overwrite to replace it")
    folder = target.with_name(f"{target.name}.training")
    identity: dict[str, object] = {
        "pairs": [pair.identity for pair in pairs],
        "weights to start from": start and xxhash.xxh3_64_hexdigest(to_bytes(start)),
        "steps": recipe,
        "seed": seed,
    }
    _claim(folder, identity, overwrite)

    first = descriptor.new_network(seed)
    second = refiner.new_network(seed)
    if start:
        first.take_over(start.descriptor)
        second.take_over(refiner.layers_of(start.refiner))

    loss = descriptor.DescriptorLoss(Examples(pairs, recipe.real_share, 2 * seed), seed)
    descend(first, loss, recipe.descriptor, folder / "descriptor.pt", threads, lambda line: say(f"descriptor: {line}"))
    described = first.in_integers()
    del loss

    refiner_loss = refiner.RefinerLoss(Examples(pairs, recipe.real_share, 2 * seed + 1), described, seed)
    descend(second, refiner_loss, recipe.refiner, folder / "refiner.pt", threads, lambda line: say(f"refiner: {line}"))
    write_whole(target, [to_bytes(Weights(described, refiner.as_unet(second.in_integers())))])
    shutil.rmtree(folder)
