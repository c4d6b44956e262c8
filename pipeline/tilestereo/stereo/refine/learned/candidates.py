"""Finds each pixel's candidates, and writes the input channels that describe them."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.schedule import STRIP
from tilestereo.simd.lanes import WORDS
from tilestereo.stereo.flags import HOLE
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.context import MARGIN, Context
from tilestereo.stereo.refine.learned.kernels import channels, local_planes, sources
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

_FULL_SUPPORT = 64  # a sample with this support has the weight 1
_LEAST_SUPPORT = 2  # added to every sample's, so that a hole too has a plane
_LARGEST_DIFFERENCE = 48  # grey levels: between the views, for their bias


class _Lattice(NamedTuple):
    """How one candidate's planes are fitted."""

    candidate: int
    step: int  # px between nodes
    radius: int  # nodes around each one whose samples count
    tolerances: tuple[float, ...]  # as for `local_planes.fit`


_LATTICES = (_Lattice(layout.NARROW_PLANE, 4, 3, (2, 1)), _Lattice(layout.WIDE_PLANE, 8, 6, (4, 2, 1.25)))


def _samples(context: Context, lattice: _Lattice) -> Array:
    """Returns the samples for the nodes from half a step before the area to half a step after it."""
    first = MARGIN - lattice.step // 2 - lattice.radius * lattice.step
    height, width = context.solved.shape
    rows = np.arange(first, height - first + 1, lattice.step)
    columns = np.arange(first, width - first + 1, lattice.step, dtype=np.int32)
    nodes = np.s_[first : rows[-1] + 1 : lattice.step, first : columns[-1] + 1 : lattice.step]
    disparity, grey, _, _, support, flags = (np.ascontiguousarray(values[nodes]) for values in context.left)

    samples = np.empty((local_planes.SAMPLES, *grey.shape), np.float32)
    samples[local_planes.DISPARITY] = disparity.astype(np.float32) / SUBPIXEL
    samples[local_planes.GREY] = grey.astype(np.float32) / GREY_LEVEL
    support = np.minimum(support, _FULL_SUPPORT) * (flags & HOLE.value == 0) + _LEAST_SUPPORT
    samples[local_planes.WEIGHT] = (support * (grey != NO_DATA)).astype(np.float32) / _FULL_SUPPORT

    right = context.right.grey
    in_right = columns + context.offset - (disparity + SUBPIXEL // 2) // SUBPIXEL
    met = right.take(in_right + rows[:, None] * right.shape[1], mode="clip")
    is_met = (in_right >= 0) & (in_right < right.shape[1]) & (met != NO_DATA)
    difference = samples[local_planes.GREY] - met.astype(np.float32) / GREY_LEVEL
    samples[local_planes.DIFFERENCE] = difference.clip(-_LARGEST_DIFFERENCE, _LARGEST_DIFFERENCE) * is_met
    return samples


def _planes(context: Context, lattice: _Lattice) -> Array:
    """Returns the planes of one lattice, as `local_planes.blend` takes them."""
    samples = _samples(context, lattice)
    rows, columns = (length - 2 * lattice.radius for length in samples.shape[1:])
    spare = -columns % WORDS  # whole vectors of nodes take less time than a few single ones
    samples = np.pad(samples, ((0, 0), (0, 0), (0, spare)))
    planes = aligned_empty((local_planes.PLANE, rows, columns + spare), np.float32)
    sums = aligned_empty((local_planes.WORK,), np.float32)
    local_planes.fit(samples, lattice.radius, np.array(lattice.tolerances, np.float32), sums, planes)
    return planes


class Candidates:
    """The candidates of the pixels of a context's area.

    Attributes:
        shape: The area's.
    """

    def __init__(self, context: Context) -> None:
        left = context.left
        self._context = context
        self._planes = [_planes(context, lattice) for lattice in _LATTICES]
        self._words = np.empty(left.grey.shape, np.uint32)
        sources.own_words(left.filtered, left.grey, left.flags, left.support, self._words)

        height, width = left.grey.shape
        self.shape = height - 2 * MARGIN, width - 2 * MARGIN
        self._scanned = aligned_empty((sources.WORK_ROWS, width), np.uint32)
        width = self.shape[1]
        self._corners = aligned_empty((local_planes.CORNERS, local_planes.PLANE, width), np.float32)
        self._blended = aligned_empty((len(_LATTICES), STRIP, local_planes.BLENDED, width), np.float32)
        self._spaces = (
            np.zeros(2 * context.right.grey.shape[1] + 1, np.uint64),
            aligned_empty((width,), np.uint64),
            aligned_empty((channels.WORK_ROWS, width), np.uint32),
            aligned_empty((width,), np.float32),
        )

    def write(self, top: int, offsets: Array, planes: Array) -> None:
        """Writes the candidates and the input channels of the STRIP rows of the area from `top` on.

        Args:
            top: The first row.
            offsets: int32 (STRIP, CANDIDATES, width). Gets each candidate less the filtered disparity, in
                SUBPIXEL steps.
            planes: uint32 (GROUPS, at least STRIP, at least width).
        """
        left, solved, right, offset = self._context
        y = MARGIN + top
        strip = np.s_[y : y + STRIP, MARGIN:-MARGIN]
        offsets[:, layout.FILTERED] = 0
        np.subtract(solved[strip], left.filtered[strip], out=offsets[:, layout.SOLVED])
        sources.find(self._words, y, MARGIN, self._scanned, offsets, planes)
        for lattice, fitted, blended in zip(_LATTICES, self._planes, self._blended, strict=True):
            local_planes.blend(
                fitted,
                lattice.step,
                top,
                left.filtered,
                y,
                MARGIN,
                self._corners,
                lattice.candidate,
                offsets,
                blended,
            )
        place = y, MARGIN, MARGIN + offset
        channels.write(tuple(left), tuple(right), place, offsets, self._blended, self._spaces, planes)
