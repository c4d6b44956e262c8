"""States a stereo field as a plain energy, and solves it with the tile solver."""

import dataclasses

import numpy as np

import scenes
from tilestereo import graphs
from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.blocks import Layout, Sweep, TileSolver
from tilestereo.mrf.field import Decision, Field, Posterior
from tilestereo.mrf.messages import Tolerance
from tilestereo.mrf.schedule import Schedule
from tilestereo.mrf.sweeps import compiled_sweep
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Cost, Smoothness
from tilestereo.stereo.matching.energy import build_field, columns_met
from tilestereo.stereo.units import GREY_LEVEL, IMAGE_REACH

LEFT_SIGN = -1  # a pixel of the left view at column x meets the right view at x - d


class Model:
    """A field's energy, over pixels that are numbered in raster order.

    Attributes:
        costs: uint8 (pixels, labels). The unary energy.
        edges: (edges, 2). The two pixels of each edge inside the field.
        kinds: uint8 (edges,). Each edge's row of `by_step`.
        by_step: int (kinds, steps). The pairwise energy of a step of 0, 1, ... labels, and last the cap.
    """

    def __init__(self, field: Field) -> None:
        height, width, _ = field.costs.shape
        self.costs = field.costs[:, :, : field.labels].reshape(height * width, -1)
        self.edges = graphs.grid_edges(height, width)
        self.kinds = np.append(field.edges_across[:, 1:-1], field.edges_down[1:-1])
        self.by_step = np.pad(field.penalties, ((0, 0), (1, 0))).astype(int)

    def unary(self, labels: Array | int) -> Array:
        """Returns int (pixels,): each pixel's cost at its label, or at one label for all."""
        return np.asarray(self.costs[np.arange(len(self.costs)), labels], int)

    def pairwise(self, first: Array | int, second: Array | int) -> Array:
        """Returns int (edges,): each edge's penalty, with these labels at its two ends."""
        return np.asarray(self.by_step[self.kinds, self._steps(first, second)])

    def energy(self, labels: Array) -> int:
        """Returns the energy of a labelling, which is (pixels,)."""
        first, second = labels[self.edges.T]
        return int(self.unary(labels).sum() + self.pairwise(first, second).sum())

    def graph(self) -> graphs.FactorGraph:
        """Returns the same energy as a factor graph."""
        labels = np.arange(self.costs.shape[1])
        steps = self._steps(labels[:, None], labels)
        return graphs.pairwise(self.costs, self.edges, self.by_step[self.kinds][:, steps])

    def _steps(self, first: Array | int, second: Array | int) -> Array:
        """Returns the columns of `by_step` for pairs of labels."""
        return np.asarray(np.minimum(np.abs(first - second), self.by_step.shape[1] - 1))


def _grey_window(view: Array, start: int, stop: int) -> Array:
    """Returns some columns of an 8-bit colour view as uint16 grey, with a halo that repeats its border."""
    height, width, _ = view.shape
    rows = np.arange(-IMAGE_REACH, height + IMAGE_REACH).clip(0, height - 1)
    columns = np.arange(start - IMAGE_REACH, stop + IMAGE_REACH).clip(0, width - 1)
    grey = ((1 + view.mean(axis=2)) * GREY_LEVEL).astype(np.uint16)  # 0 would mean no data
    return np.asarray(grey[np.ix_(rows, columns)])


def field_of(scene: scenes.Scene, smoothness: Smoothness) -> Field:
    """Returns the field of a scene's whole left view, with the 8-bit grey levels as they are."""
    height, width, _ = scene.left.shape
    first, last = scene.range
    labels = last - first + 1
    left = _grey_window(scene.left, 0, width)
    right = _grey_window(scene.right, *columns_met(0, width, first, labels, LEFT_SIGN))
    memory = aligned_empty((Field.bytes_needed(height, width, labels),), np.uint8)
    return build_field(left, right, LEFT_SIGN, labels, Cost(), smoothness, memory)


def solved(
    field: Field, passes: int, schedule: Schedule, sweep: Sweep = compiled_sweep
) -> Decision | Posterior:
    """Runs the tile solver on a field as its only block. Backtracking takes one pass more."""
    height, width, _ = field.costs.shape
    if schedule.backtrack is not None:
        passes += 1
    # The label windows are those of the block, and of the frame around it.
    layout = Layout(cuts=([0, height], [0, width]), first=[[0] * 3] * 3, count=[[field.labels] * 3] * 3)
    inbox = np.zeros((schedule.slots(passes), height + width, field.labels), np.uint8)
    solver = TileSolver(layout, passes, sweep, Tolerance(), lambda _: field, lambda _: inbox, schedule)
    block = 0, 0
    return solver.solve({block})[block].decision


def kernel_labels(field: Field, passes: int, schedule: Schedule) -> Array:
    """Returns int32 (pixels,): the whole labels that the tile solver gives a field."""
    decision = solved(field, passes, dataclasses.replace(schedule, subpixel=False))
    return np.asarray(decision.position.ravel() // SUBPIXEL)
