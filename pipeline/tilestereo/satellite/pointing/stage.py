"""The search for the tie points of a pair, which goes on with further tries while it has found few."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Grid
from tilestereo.rpc import transfer
from tilestereo.runtime import workspace
from tilestereo.runtime.executor import Work
from tilestereo.runtime.resources import MIB, Resources
from tilestereo.runtime.stage import AnyStage, Phase, Stage, Storage
from tilestereo.satellite.pointing import fit, tuning, vote
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.pointing.frame import frame_at, searched_heights
from tilestereo.satellite.pointing.ties import Search, Ties
from tilestereo.satellite.views import RawView
from tilestereo.storage.scratch import Scratch

_TASK_MEMORY = 32 * MIB  # the tuned sizes of a block, a piece of a curve and a read bound it
_GAUGED_BLOCKS = 128  # in which the gaps between ties are measured
# Points sorted by their product with these, modulo 1, spread evenly however many are taken (Roberts's R2).
_DITHER = np.array([0.7548776662, 0.5698402910])


class TiePointError(InputError):
    """Two images have too few tie points to correct their pointing."""


def _find_ties(left: RawView, right: RawView, scratch: Scratch, search: Search) -> Ties:
    """Runs a task. The import waits until here, since it loads Numba."""
    from tilestereo.satellite.pointing.task import find_ties

    return find_ties(left, right, scratch, search)


class TiePointStage(Stage[Search, Ties]):
    """Seeks tie points in blocks of the left image. `pointing_of` gives the outcome.

    Attributes:
        ties: all that were found.
        ground: those of them that lie on the ground, once there are enough.
    """

    kernels = (
        "tilestereo.satellite.pointing.kernels",
        "tilestereo.stereo.ingest.kernels",
        "tilestereo.stereo.survey.kernels.correlation",
        "tilestereo.stereo.survey.kernels.least_squares",
    )
    unit = "blocks"

    def __init__(self, name: str, left: RawView, right: RawView, after: Sequence[AnyStage] = ()) -> None:
        rows, columns = (math.ceil(side / math.ceil(side / tuning.BLOCK)) for side in left.shape)
        super().__init__(name, Grid(left.shape, (rows, columns)), after)
        self.left = left
        self.right = right
        self.ties = Ties.joined([])
        self.groups: list[vote.Group] = []
        self.ground: vote.Group | None = None

    def resources(self) -> Resources:
        """Returns the memory to search one block, which does not grow with the epipolar curves' length."""
        return Resources(_TASK_MEMORY)

    def task(self, storage: Storage) -> Callable[[Search], Ties]:
        """Returns the search of one block."""
        return functools.partial(_find_ties, self.left, self.right, storage.scratch)

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields each try, until one has brought ample ties."""
        task = workspace.releasing(self.task(storage))
        searched: set[Search] = set()
        for attempt in tuning.TRIES:
            searches = {tile: search for tile, search in self._searches(attempt) if search not in searched}
            searched.update(searches.values())
            self.results = {}
            yield Phase(
                Work(task, searches.__getitem__, self.describe), list(searches), self.title, self.done
            )
            if searches:
                self._vote(Ties.joined([self.ties, *(self.results[tile] for tile in searches)]))
            if self._may_end(attempt, searched_all=len(searches) < attempt.blocks):
                return

    def _may_end(self, attempt: tuning.Try, searched_all: bool) -> bool:
        """Returns whether the search may end after a try."""
        if self.ground is None:
            return len(self.ties.weights) > tuning.MOST_TIES
        if attempt == tuning.TRIES[0] and not searched_all and self.ground.miss > tuning.USUAL_MISS:
            return False
        places = self.grid.image.area / tuning.PLACE**2
        return self.ground.support >= min(attempt.ample, tuning.AMPLE_SHARE * places)

    def _searches(self, attempt: tuning.Try) -> list[tuple[int, Search]]:
        """Returns the blocks of one try, each with its request."""
        tiles = self.overlapping(attempt.reach)
        spread = np.argsort(_DITHER @ np.divmod(tiles, self.grid.columns) % 1)
        tiles = np.sort(tiles[spread[: attempt.blocks]])
        area = len(tiles) * self.grid.core(0).area / self._scales[0] ** 2
        spacing = int(np.clip(math.sqrt(area / attempt.points), tuning.LEAST_SPACING, tuning.MOST_SPACING))
        side = min(min(self.left.shape) / self._scales[0], min(self.right.shape) / self._scales[1])
        step = attempt.step
        while step > 1 and side < step * tuning.LEAST_COARSE_SIDE:
            step //= 2
        reach = min(attempt.reach, step * tuning.MOST_COARSE_ROWS)
        return [(tile, Search(self.grid.core(tile), step, reach, spacing)) for tile in tiles.tolist()]

    @functools.cached_property
    def _scales(self) -> tuple[float, float]:
        """The pixels of the left image, and of the right one, along the side of one of the coarser."""
        frame = frame_at(self.left.rpc, self.right.rpc, np.reshape(self.left.shape, (2, 1)) / 2)
        return (frame.left.scale, frame.right.scale) if frame else (1, 1)

    def middles(self, tiles: Array) -> Array:
        """Returns (2, count): the middle pixel of each of these blocks."""
        places = np.stack(np.divmod(tiles, self.grid.columns))
        middles: Array = (places + 0.5) * np.reshape(self.grid.tile_shape, (2, 1))
        return middles

    def overlapping(self, reach: int) -> Array:
        """Returns the blocks that the right image may show, if the pointing is off by at most `reach`."""
        left, right = self.left.rpc, self.right.rpc
        tiles = np.arange(len(self.grid))
        middles = self.middles(tiles)
        low, high = (transfer(left, right, middles, z) for z in searched_heights(left, right))
        margin = (reach + max(self.grid.tile_shape) / math.sqrt(2) / self._scales[0]) * self._scales[1]
        # Where each curve, taken as a line from 0 to 1, enters and leaves the image's rows and its columns.
        edges = np.array([(-margin, -margin), np.add(self.right.shape, margin)])[..., None]
        with np.errstate(all="ignore"):
            enters, leaves = np.sort((edges - low) / (high - low), axis=0)
        overlapping: Array = tiles[enters.max(axis=0).clip(min=0) <= leaves.min(axis=0).clip(max=1)]
        return overlapping

    def _vote(self, ties: Ties) -> None:
        """Keeps the ties, and finds the ground among them."""
        # A later try finds many of the same matches again.
        first = np.unique(np.rint([*ties.left, *ties.right / 4]), axis=1, return_index=True)[1]
        self.ties = ties.chosen(np.sort(first))
        heights, _, misses = fit.measured(self.left.rpc, self.right.rpc, self.ties)
        self.groups = vote.groups_of(self.ties, misses / self._scales[1], heights)
        self.ground = vote.ground_of(self.groups)


def pointing_of(stage: TiePointStage) -> Pointing:
    """Returns the pointing of a pair whose stage has run.

    Raises:
        TiePointError: the ties are too few, or they disagree.
    """
    names = f"{stage.left.name} and {stage.right.name}"
    if stage.ground is None:
        raise TiePointError(
            f"{names} have too few tie points that agree: they may show only cloud or water, "
            "have no overlap, be too small, or differ too much in season or angle, "
            "or an RPC may not belong to its image"
        )
    ties = stage.ties.chosen(stage.ground.members)
    return fit.fitted(stage.left.rpc, stage.right.rpc, ties, _spacing(stage, ties))


def _spacing(stage: TiePointStage, ties: Ties) -> float:
    """Returns the spacing of a lattice that leaves as wide gaps in the overlap as the ties do, in pixels."""
    tiles = stage.overlapping(tuning.TRIES[0].reach)
    middles = stage.middles(tiles[:: math.ceil(len(tiles) / _GAUGED_BLOCKS) or 1])
    quarters = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]]) * np.reshape(stage.grid.tile_shape, (2, 1)) / 4
    places = (middles[:, :, None] + quarters[:, None]).reshape(2, -1)
    gaps = [np.hypot(*(ties.left - place[:, None])).min() for place in places.T]
    # Half of a lattice's square lies within 0.4 sides of a corner.
    spacing = math.sqrt(2 * math.pi) * float(np.median(gaps or [0]))
    # Gaps that are wider than those between the searched blocks are sea or cloud.
    return min(spacing, tuning.BLOCK * math.sqrt(max(1, len(tiles) / tuning.TRIES[0].blocks)))
