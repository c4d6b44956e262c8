"""One training from start to end: the descriptor, then the refiner, and then the file of weights."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import xxhash

from tilestereo.errors import InputError
from tilestereo.stereo.descriptor.weights import Weights, to_bytes
from tilestereo.storage.paths import write_whole
from tilestereo.training import descriptor, refiner
from tilestereo.training.data_sets import RealPair
from tilestereo.training.examples import Examples
from tilestereo.training.loop import Descent, Loss, descend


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


FROM_SCRATCH = Recipe(Descent(5_000, 0.02, normalises=True), Descent(35_000, 0.008), real_share=0.25)
FINE_TUNING = Recipe(Descent(400, 0.004, normalises=True), Descent(3_000, 0.003), real_share=0.6)


class Training(NamedTuple):
    """What decides the weights, beside the real pairs."""

    start: Weights | None  # None for random weights
    recipe: Recipe
    seed: int


def _claim(folder: Path, identity: dict[str, object], overwrite: bool) -> None:
    """Notes what is trained in a folder, whose checkpoints must be of this very training."""
    file = folder / "training.json"
    wanted = json.loads(json.dumps(identity))
    if file.exists() and (found := json.loads(file.read_text())) != wanted:
        if not overwrite:
            differing = next(name for name in wanted if found.get(name) != wanted[name])
            raise InputError(
                f"{folder} holds a stopped training with other {differing}: give --overwrite to start afresh"
            )
        for checkpoint in folder.glob("*.pt"):
            checkpoint.unlink()
    write_whole(file, [json.dumps(wanted).encode()])


def _fitted(
    pairs: Sequence[RealPair], training: Training, folder: Path, say: Callable[[str], None]
) -> Weights:
    """Trains both networks from their checkpoints in `folder` on. Each sees other examples."""
    start, recipe, seed = training
    describer = descriptor.new_network(seed)
    chooser = refiner.new_network(seed)
    if start:
        describer.take_over(start.descriptor)
        chooser.take_over(refiner.layers_of(start.refiner))

    loss: Loss = descriptor.DescriptorLoss(Examples(pairs, recipe.real_share, 2 * seed), seed)
    descend(describer, loss, recipe.descriptor, folder / "descriptor.pt", say)
    layers = describer.in_integers()

    loss = refiner.RefinerLoss(Examples(pairs, recipe.real_share, 2 * seed + 1), layers, seed)
    descend(chooser, loss, recipe.refiner, folder / "refiner.pt", say)
    return Weights(layers, refiner.as_unet(chooser.in_integers()))


def train(
    pairs: Sequence[RealPair], training: Training, target: Path, overwrite: bool, say: Callable[[str], None]
) -> None:
    """Trains both networks, and writes their weights. The same call goes on where a stopped one ended.

    Args:
        pairs: The real pairs to learn from, beside generated scenes.
        training: All else that decides the result.
        target: The file of weights, which is replaced. Until then, checkpoints lie in a folder beside it.
        overwrite: Whether the checkpoints of another training may be replaced.
        say: Takes each line of progress.

    Raises:
        InputError: If checkpoints would be replaced without leave, or the same training is running.
    """
    folder = target.with_name(f"{target.name}.training")
    identity: dict[str, object] = {
        "pairs": [pair.identity for pair in pairs],
        "pixels (files, masks, --bands, --nodata or --split)": [pair.survey.digest for pair in pairs],
        "weights to start from": training.start and xxhash.xxh3_64_hexdigest(to_bytes(training.start)),
        "steps": training.recipe,
        "draws (--seed)": training.seed,
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    try:
        with filelock.FileLock(folder / "lock", blocking=False):
            _claim(folder, identity, overwrite)
            write_whole(target, [to_bytes(_fitted(pairs, training, folder, say))])
    except filelock.Timeout:
        raise InputError(f"another training is writing {target}") from None
    shutil.rmtree(folder)
