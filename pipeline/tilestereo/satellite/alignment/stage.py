"""The stage that moves the pairs on to each other, and then all of them on to a reference surface.

An error of pointing along the epipolar curves cannot be seen in one pair, and moves its surface by metres.
"""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import RunError
from tilestereo.grid import Box, Grid
from tilestereo.runtime import workspace
from tilestereo.runtime.executor import Work
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import Phase, Stage, Storage
from tilestereo.satellite import tuning
from tilestereo.satellite.alignment import registration, task
from tilestereo.satellite.alignment.registration import Evidence
from tilestereo.satellite.alignment.task import Comparison, Reference
from tilestereo.satellite.disparity.stage import DisparityStage
from tilestereo.satellite.geometry.hull import box_around
from tilestereo.satellite.plan import DsmPlan
from tilestereo.satellite.site import Site
from tilestereo.satellite.surface.drawing import DRAWING_BYTES, NO_SHIFT, Shift, source_of
from tilestereo.storage.heights import WORKING_BYTES

_CELL_BYTES = 160  # for each cell of a window


class AlignmentStage(Stage[Comparison, Evidence]):
    """Compares surfaces in a few windows. One pair without a reference has nothing to do.

    Attributes:
        between_pairs: (pair, 3): the shift that brings each to the others, in y, x and height.
        to_reference: (3,): the shift that then brings all to the reference.
        fit: what the comparison with the reference has found.
        unaligned: the pairs that share too little ground with any earlier one.
    """

    kernels = ("tilestereo.satellite.geometry.kernels", "tilestereo.satellite.surface.kernels")
    unit = "windows"

    def __init__(self, site: Site, plan: DsmPlan, pairs: Sequence[DisparityStage]) -> None:
        # In cells far finer than the pixels, a window would hold little relief, and the reach would be short.
        sample = min(plan.frame_sample(pair) for pair in plan.chosen)
        self._cells = plan.cells.divided(plan.parts).coarsened(max(round(sample / plan.resolution), 1))
        super().__init__("align", Grid(self._cells.shape, self._cells.shape), after=pairs)
        self._site = site
        self._pairs = pairs
        self.between_pairs = np.zeros((len(pairs), 3))
        self.to_reference = np.zeros(3)
        self.fit: registration.Fit | None = None
        self.unaligned: list[int] = []

    @property
    def shifts(self) -> list[Shift]:
        """What is to be added to each pair's points."""
        return [(y, x, up) for y, x, up in (self.between_pairs + self.to_reference).tolist()]

    def resources(self) -> Resources:
        """Returns the memory to draw a pair in a window, and to compare two surfaces."""
        return Resources(max(DRAWING_BYTES, WORKING_BYTES) + _CELL_BYTES * tuning.ALIGNMENT_WINDOW**2)

    def task(self, storage: Storage) -> Callable[[Comparison], Evidence]:
        """Returns the comparison in one window."""
        return functools.partial(task.compare, storage.scratch, self._cells)

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the comparisons of the pairs, and then those with the reference."""
        yield from self._align_pairs(storage)
        if self._site.reference:
            yield from self._align_to(Reference(self._site.reference, self._site.geoid), storage)

    def _align_pairs(self, storage: Storage) -> Iterator[Phase]:
        """Brings each pair to the best one that shares much of its ground, and all to their median.

        In that, a pair weighs the less the more its pointing was off, so that one poor RPC does not move it.
        """
        covered = [self._covered(stage) for stage in self._pairs]
        links = _spanning_links(covered)
        groups = [
            [
                Comparison(
                    window,
                    [source_of(self._pairs[moving], self._cells, window, NO_SHIFT)],
                    source_of(self._pairs[fixed], self._cells, window, NO_SHIFT),
                )
                for window in _windows(covered[moving].clipped(covered[fixed]))
            ]
            for moving, fixed in links
        ]
        shifts = yield from self._shifts(groups, storage)
        for (moving, fixed), shift in zip(links, shifts, strict=True):
            if shift is None:
                self.unaligned.append(moving)
            self.between_pairs[moving] = self.between_pairs[fixed] + (
                0 if shift is None else self._on_map(shift)
            )
        weights = [1 / (stage.pair.shift**2 + tuning.USUAL_SHIFT**2) for stage in self._pairs]
        self.between_pairs -= np.quantile(
            self.between_pairs, 0.5, axis=0, weights=weights, method="inverted_cdf"
        )

    def _align_to(self, reference: Reference, storage: Storage) -> Iterator[Phase]:
        """Finds the shift from the aligned pairs to the reference, and raises RunError if there is none."""
        covered = Box.around(self._covered(stage) for stage in self._pairs)
        group = []
        for window in _windows(covered.clipped(reference.box_on(self._cells))):
            pairs = zip(self._pairs, self.shifts, strict=True)
            sources = [source_of(stage, self._cells, window, shift) for stage, shift in pairs]
            group.append(Comparison(window, sources, reference))
        (shift,) = yield from self._shifts([group], storage)
        if shift is None:
            raise RunError(
                f"the model shares too few heights with {reference.surface.name} to be aligned to it"
            )
        self.to_reference = self._on_map(shift)
        self.fit = registration.fit_of([self.results[number] for number in range(len(group))], shift)

    def _shifts(
        self, groups: Sequence[Sequence[Comparison]], storage: Storage
    ) -> Generator[Phase, None, list[registration.Shift | None]]:
        """Yields one phase for all comparisons, and returns each group's shift."""
        comparisons = [comparison for group in groups for comparison in group]
        work = Work(
            workspace.releasing(self.task(storage)),
            comparisons.__getitem__,
            lambda number: f"{self.title}, cells in {comparisons[number].window}",
        )
        yield Phase(work, range(len(comparisons)), self.title, self.done)
        evidence = (self.results[number] for number in range(len(comparisons)))
        return [registration.shift_from([next(evidence) for _ in group]) for group in groups]

    def _on_map(self, shift: registration.Shift) -> Array:
        """Returns a shift in y, x and height. It is rounded, so that all machines move chunks alike."""
        return np.asarray(np.round(shift, 2) * [-self._cells.cell, self._cells.cell, 1])

    def _covered(self, stage: DisparityStage) -> Box:
        """Returns the cells around a pair's points."""
        y, x = stage.extents.reshape(-1, 2)[~np.isnan(stage.extents.reshape(-1, 2)[:, 0])].T
        return box_around(self._cells.cells_at(y, x)).clipped(self.grid.image) if y.size else Box(0, 0, 0, 0)


def _spanning_links(covered: Sequence[Box]) -> list[tuple[int, int]]:
    """Returns (moving, fixed) for every pair but the first, in an order in which each fixed one is placed."""
    placed = [0]
    links = []
    while len(placed) < len(covered):
        waiting = [pair for pair in range(len(covered)) if pair not in placed]
        shared = {
            (moving, fixed): covered[moving].clipped(covered[fixed]).area
            for moving in waiting
            for fixed in placed
        }
        link = next(link for link, area in shared.items() if 2 * area >= max(shared.values()))
        links.append(link)
        placed.append(link[0])
    return links


def _windows(box: Box) -> list[Box]:
    """Returns a few windows that are evenly spread over a box."""
    if not box.area:
        return []
    side = tuning.ALIGNMENT_WINDOW
    starts = []
    for axis in range(2):
        first, stop = box.extent(axis)
        count = int(np.clip((stop - first) // side, 1, tuning.ALIGNMENT_WINDOWS_A_SIDE))
        starts.append(
            [first + (2 * part + 1) * (stop - first) // (2 * count) - side // 2 for part in range(count)]
        )
    return [Box(top, left, top + side, left + side) for top in starts[0] for left in starts[1]]
