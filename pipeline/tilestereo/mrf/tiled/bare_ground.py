"""Limits the rounds on bare ground, such as walls, sky and calm water (see `mrf.ground`).

There, any change of a message changes all the messages beyond it, so tiles would wake each other for as long
as the image is wide. Yet a bare wall must get its answer from the ground around it. So changes on bare ground
travel only so far, and not at all over ground that is too wide for that, such as the open sea.
"""

import functools

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Grid

REACH = 640  # px over which bare ground hands an answer on, rounded up to whole tiles
_FAR = 2**20  # tiles: farther than any grid is wide


def _tiles_since_evidence(is_bare: Array) -> Array:
    """Returns how many tiles along its row each one lies after the last with evidence, or else _FAR."""
    columns = np.arange(is_bare.shape[1])
    last = np.maximum.accumulate(np.where(is_bare, -_FAR, columns), axis=1)
    return np.asarray(np.minimum(columns - last, _FAR))


def _depths_along_rows(is_bare: Array) -> Array:
    """Returns for each tile how far from evidence, in tiles, its run of bare tiles in the row gets."""
    before = _tiles_since_evidence(is_bare)
    after = _tiles_since_evidence(is_bare[:, ::-1])[:, ::-1]
    columns = np.arange(is_bare.shape[1])
    to_the_middle = (before + after) // 2
    to_a_border = np.minimum(before + columns[::-1], after + columns)
    return np.where(is_bare, np.where(np.maximum(before, after) < _FAR, to_the_middle, to_a_border), 0)


class BareGround:
    """Knows which tiles are mostly bare, and decides which changes on bare ground are worth a solve.

    Attributes:
        is_bare: bool (rows, columns) of tiles. It must be complete before `wakes` is first called.
    """

    def __init__(self, grid: Grid) -> None:
        self.is_bare = np.zeros((grid.rows, grid.columns), bool)
        self._reach = -(-REACH // grid.tile_shape[0])  # in tiles

    @functools.cached_property
    def _is_open(self) -> Array:
        """For each tile, whether its bare ground goes beyond the reach in its row and in its column."""
        depths = np.minimum(_depths_along_rows(self.is_bare), _depths_along_rows(self.is_bare.T).T)
        return np.asarray(depths.ravel() > self._reach)

    def wakes(self, sender: int, receiver: int, turn: int) -> bool:
        """Returns whether a change on bare ground, sent in a turn from the second on, wakes its receiver."""
        if self._is_open[sender]:
            return False
        if turn == 2:  # the receiver has not heard from its neighbours at all
            return True
        # An answer crosses a tile in a turn, but it fades unless the tiles beside that one have it too.
        return turn <= 2 * self._reach and not self._is_open[receiver]
