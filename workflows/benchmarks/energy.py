"""The energy that the tile solver reaches, beside that of alpha-expansion on the same model.

Alpha-expansion is from Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts",
PAMI 2001.
"""

import dataclasses
from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple

import numpy as np

import scenes
from benchmarks.fields import Model, field_of, kernel_labels
from benchmarks.report import paragraphs, prose, table
from tilestereo import graphs
from tilestereo.arrays import Array
from tilestereo.mrf.schedule import Schedule
from tilestereo.settings import Settings, Smoothness

PASSES = 4, 16, 64, 256
_SCENES = "tsukuba", "teddy"
_PENALTIES = {"default": Smoothness(), "Potts": Smoothness(steps=(60,), cap=60)}
# Each gives the schedule for a number of passes.
_SOLVERS: dict[str, Callable[[int], Schedule]] = {
    "default": lambda _: Schedule(),
    "`solver.backtrack`": lambda passes: Schedule(backtrack=passes),
    "not reweighted": lambda _: Schedule(chain=True),
}


class _Comparison(NamedTuple):
    """One solver against alpha-expansion, on one model."""

    scene: str
    penalties: str
    expansion_energy: int
    solver: str
    extra_energy: list[float]  # in percent of alpha-expansion's, after each number of PASSES

    def row(self) -> list[object]:
        """Returns its row of the table."""
        return [self.scene, self.penalties, f"{self.expansion_energy:,}", self.solver, *self.extra_energy]


def expansion_move(model: Model, labels: Array, alpha: int) -> Array:
    """Returns the labels, (pixels,), after the best move of any pixels to `alpha`, found by a minimum cut."""
    import maxflow  # type: ignore[import-not-found, import-untyped, unused-ignore]

    pixels = len(labels)
    first, second = model.edges.T
    # The penalty of each edge if neither end moves, or only one. If both move, it is 0.
    neither_moves = model.pairwise(labels[first], labels[second])
    first_moves = model.pairwise(alpha, labels[second])
    second_moves = model.pairwise(labels[first], alpha)
    # Where the penalties are no metric, a move of one end is overpriced until the edge is submodular.
    excess = np.maximum(neither_moves - first_moves - second_moves, 0) / 2
    first_moves = first_moves + excess
    second_moves = second_moves + excess

    # Each edge splits into a capacity, and a part in the price of moving each of its ends.
    capacity = first_moves + second_moves - neither_moves
    price = model.unary(alpha) - model.unary(labels) + np.bincount(first, first_moves - neither_moves, pixels)
    price -= np.bincount(second, first_moves, pixels)

    network = maxflow.Graph[float](pixels, len(model.edges))
    nodes = network.add_grid_nodes(labels.shape)
    network.add_edges(first, second, capacity, np.zeros(len(model.edges)))
    network.add_grid_tedges(nodes, np.maximum(price, 0), np.maximum(-price, 0))
    network.maxflow()
    return np.where(network.get_grid_segments(nodes), alpha, labels)


def alpha_expansion(model: Model) -> int:
    """Returns the energy at which a whole cycle of moves over the labels gains nothing."""
    labels = model.costs.argmin(axis=1)
    while True:
        before = model.energy(labels)
        for alpha in range(model.costs.shape[1]):
            labels = expansion_move(model, labels, alpha)
        if model.energy(labels) >= before:
            return before


def _compare(scene: scenes.Scene, penalties: str) -> list[_Comparison]:
    """Runs alpha-expansion and each solver on a scene's left view."""
    field = field_of(scene, _PENALTIES[penalties])
    model = Model(field)
    expansion_energy = alpha_expansion(model)
    comparisons = []
    for solver, schedule_for in _SOLVERS.items():
        energies = [model.energy(kernel_labels(field, passes, schedule_for(passes))) for passes in PASSES]
        extra = [100 * (reached / expansion_energy - 1) for reached in energies]
        comparisons.append(_Comparison(scene.name.title(), penalties, expansion_energy, solver, extra))
    return comparisons


def _reaches_optimum(scene: scenes.Scene, y: int) -> bool:
    """Returns whether the solver finds the least energy of row `y`, taken as an image of its own."""
    settings = Settings()
    passes = settings.solver.passes
    row = dataclasses.replace(scene, left=scene.left[y : y + 1], right=scene.right[y : y + 1])
    field = field_of(row, settings.smoothness)
    model = Model(field)
    labels = kernel_labels(field, passes, Schedule(chain=True, backtrack=passes))
    return model.energy(labels) == -graphs.max_sum(model.graph()).log_weight


def energy() -> str:
    """Measures the section "Energy"."""
    group = [scene for scene in scenes.middlebury_classic() if scene.name.lower() in _SCENES]
    comparisons = []
    for scene in group:
        for penalties in _PENALTIES:
            comparisons += _compare(scene, penalties)
    most_left = max(one.extra_energy[-1] for one in comparisons if one.solver == "default")
    is_optimal = [_reaches_optimum(scene, y) for scene in group for y in range(0, len(scene.left), 10)]
    header = ["scene", "penalties", "expansion's energy", "solver", *map(str, PASSES)]
    return paragraphs(
        prose(f"""
            `make bench-graphs`. The table has the tile solver's energy above that of alpha-expansion
            (PyMaxflow {metadata.version("pymaxflow")}, run until a cycle gains nothing) on the same costs and
            penalties, in percent, by passes. The default penalties are no metric, which handicaps expansion;
            Potts ones are. By default each pixel takes its best label alone, which leaves up to
            {most_left:.2f} % after {PASSES[-1]} passes. "Not reweighted" is the same passes with whole
            beliefs, which no setting offers on a grid.
            [Message passing](../guide/message-passing.md#the-tile-solver) explains them.
        """),
        table(header, [comparison.row() for comparison in comparisons]),
        prose(f"""
            Every tenth row of the two scenes is also solved as an image of its own, with the default
            settings. Of these {len(is_optimal)} rows, {is_optimal.count(False)} miss the exact optimum from
            `tilestereo.graphs`.
        """),
    )
