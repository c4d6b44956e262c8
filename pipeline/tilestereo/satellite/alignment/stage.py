"""The stage that moves the pairs on to each other, and then all of them on to a reference surface.

An error of pointing along the epipolar curves cannot be seen in one pair, and moves its surface by metres.
"""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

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
from tilestereo.satellite.geometry.ground import lean_on_map
from tilestereo.satellite.geometry.hull import box_around
from tilestereo.satellite.plan import DsmPlan
from tilestereo.satellite.site import Site
from tilestereo.satellite.surface.drawing import DRAWING_BYTES, NO_SHIFT, Shift, source_of
from tilestereo.storage.heights import WORKING_BYTES

_CELL_BYTES = 160  # for each cell of a window


class _Link(NamedTuple):
    """Two pairs that are compared, by their places in the plan."""

    moving: int
    fixed: int


class _Placing(NamedTuple):
    """What brings one surface on to another."""

    shift: Array  # (3,): in y, x and height
    fit: registration.Fit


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
        links = _spanning_links([self._covered(stage) for stage in self._pairs])
        found = yield from self._placings([self._comparisons(link) for link in links], storage)
        placings = dict(zip(links, found, strict=True))
        yield from self._retry_far_pairs(placings, storage)
        for link, placing in placings.items():
            if placing is None:
                self.unaligned.append(link.moving)
            shift = 0 if placing is None else placing.shift
            self.between_pairs[link.moving] = self.between_pairs[link.fixed] + shift
        weights = [1 / (stage.pair.shift**2 + tuning.USUAL_SHIFT**2) for stage in self._pairs]
        self.between_pairs -= np.quantile(
            self.between_pairs, 0.5, axis=0, weights=weights, method="inverted_cdf"
        )

    def _retry_far_pairs(self, placings: dict[_Link, _Placing | None], storage: Storage) -> Iterator[Phase]:
        """Compares again the pairs that may lie beyond the search's reach, and keeps what fits better."""
        retries = [
            (link, start)
            for link, placing in placings.items()
            if placing
            for start in self._far_starts(link, float(placing.shift[2]))
        ]
        if not retries:
            return
        found = yield from self._placings([self._comparisons(*retry) for retry in retries], storage)
        for (link, start), placing in zip(retries, found, strict=True):
            best = placings[link]
            if best and placing and placing.fit.is_sideways and placing.fit.misfit < best.fit.misfit:
                placings[link] = placing._replace(shift=placing.shift + start)

    def _far_starts(self, link: _Link, up: float) -> list[Shift]:
        """Returns the shifts beyond the search's reach that lift a pair by `up` along a ray of either pair.

        If one RPC is off, the surface slides along the other image's rays, and so moves sideways too.
        """
        images = sorted({*self._pairs[link.moving].pair.images, *self._pairs[link.fixed].pair.images})
        leans = [lean_on_map(self._site.images[image].camera, self._cells.crs) for image in images]
        steps = np.rint(up * np.array(leans) / self._cells.cell)  # whole cells, so that all machines agree
        far = steps[np.abs(steps).max(axis=1) > tuning.ALIGNMENT_REACH]
        return [(y, x, up) for y, x in (far * self._cells.cell).tolist()]

    def _comparisons(self, link: _Link, start: Shift = NO_SHIFT) -> list[Comparison]:
        """Returns the comparisons of two pairs, once the moving one is shifted by `start`."""
        moving = self._pairs[link.moving]
        fixed = self._pairs[link.fixed]
        return [
            Comparison(
                window,
                [source_of(moving, self._cells, window, start)],
                source_of(fixed, self._cells, window, NO_SHIFT),
            )
            for window in _windows(self._covered(moving, start).clipped(self._covered(fixed)))
        ]

    def _align_to(self, reference: Reference, storage: Storage) -> Iterator[Phase]:
        """Finds the shift from the aligned pairs to the reference, and raises RunError if there is none."""
        covered = Box.around(self._covered(stage) for stage in self._pairs)
        group = []
        for window in _windows(covered.clipped(reference.box_on(self._cells))):
            pairs = zip(self._pairs, self.shifts, strict=True)
            sources = [source_of(stage, self._cells, window, shift) for stage, shift in pairs]
            group.append(Comparison(window, sources, reference))
        (placing,) = yield from self._placings([group], storage)
        if placing is None:
            raise RunError(
                f"the model shares too few heights with {reference.surface.name} to be aligned to it"
            )
        self.to_reference, self.fit = placing

    def _placings(
        self, groups: Sequence[Sequence[Comparison]], storage: Storage
    ) -> Generator[Phase, None, list[_Placing | None]]:
        """Yields one phase for all comparisons, and returns what each group has found."""
        comparisons = [comparison for group in groups for comparison in group]
        work = Work(
            workspace.releasing(self.task(storage)),
            comparisons.__getitem__,
            lambda number: f"{self.title}, cells in {comparisons[number].window}",
        )
        yield Phase(work, range(len(comparisons)), self.title, self.done)
        evidence = (self.results[number] for number in range(len(comparisons)))
        return [self._placing([next(evidence) for _ in group]) for group in groups]

    def _placing(self, windows: Sequence[Evidence]) -> _Placing | None:
        """Returns what some windows agree on, or None if the surfaces share too few cells."""
        shift = registration.shift_from(windows)
        if shift is None:
            return None
        # It is rounded, so that all machines move chunks alike.
        on_map = np.round(shift, 2) * [-self._cells.cell, self._cells.cell, 1]
        return _Placing(on_map, registration.fit_of(windows, shift))

    def _covered(self, stage: DisparityStage, shift: Shift = NO_SHIFT) -> Box:
        """Returns the cells around a pair's shifted points."""
        corners = stage.extents.reshape(-1, 2) + shift[:2]
        y, x = corners[~np.isnan(corners[:, 0])].T
        return box_around(self._cells.cells_at(y, x)).clipped(self.grid.image) if y.size else Box(0, 0, 0, 0)


def _spanning_links(covered: Sequence[Box]) -> list[_Link]:
    """Returns a link for every pair but the first, in an order in which each fixed one is placed."""
    placed = [0]
    links = []
    while len(placed) < len(covered):
        waiting = [pair for pair in range(len(covered)) if pair not in placed]
        shared = {
            _Link(moving, fixed): covered[moving].clipped(covered[fixed]).area
            for moving in waiting
            for fixed in placed
        }
        link = next(link for link, area in shared.items() if 2 * area >= max(shared.values()))
        links.append(link)
        placed.append(link.moving)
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
