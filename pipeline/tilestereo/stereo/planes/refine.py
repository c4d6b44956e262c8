"""The plane step: a plane for each segment, and then the best of those nearby for each pixel."""

from typing import NamedTuple

import numpy as np

from tilestereo.stereo.kernels.segments import SIDE
from tilestereo.stereo.planes import pixels
from tilestereo.stereo.planes.evidence import Pair, extended, gather
from tilestereo.stereo.planes.fit import fit
from tilestereo.stereo.planes.proposals import Proposals
from tilestereo.stereo.planes.segments import segment
from tilestereo.stereo.reach import DRIFT
from tilestereo.stereo.units import ABSENT, SUBPIXEL, Array

_MOST_CHROMA = 2**13 - 1


class Refined(NamedTuple):
    disparity: Array
    cost: Array  # uint8, as is its lead over planes that are more than a pixel away
    lead: Array


def _span(disparity: Array) -> tuple[int, int]:
    """The whole disparities that a plane may have."""
    known = disparity[disparity != ABSENT]
    return int(known.min()) // SUBPIXEL - DRIFT, int(known.max()) // SUBPIXEL + DRIFT


def _in_cells(pair: Pair, cell: tuple[int, int], nearer: int, strength: float, rounds: int) -> Refined:
    has_data, span = pair.disparity != ABSENT, _span(pair.disparity)
    pair = pair._replace(disparity=np.maximum(pair.disparity, (span[0] + DRIFT) * SUBPIXEL))
    chroma = 2 * pair.chroma.clip(-_MOST_CHROMA, _MOST_CHROMA)
    colour = np.stack([extended(pair.grey).astype(np.int16), *chroma], axis=2)
    segments = segment(colour, has_data)
    evidence, sources = gather(pair, segments.labels, nearer), np.zeros((2, *has_data.shape, 3), np.int32)
    pixels.from_disparity(pair.disparity, sources[1])
    proposals = Proposals(segments, cell, sources[1], span)
    chosen = fit(pair, evidence, segments, proposals, nearer, strength, rounds)
    pixels.from_segments(segments, chosen, sources[0])
    return Refined(*pixels.choose(pair, evidence, sources, colour, nearer))


def _cells(has_data: Array, start: int) -> slice:
    """Along one axis, the whole cells of the image from the first with data to the last."""
    first = -start % SIDE
    held = np.flatnonzero(has_data[first : first + (len(has_data) - first) // SIDE * SIDE]) // SIDE
    return slice(first + held[0] * SIDE, first + (held[-1] + 1) * SIDE) if held.size else slice(0, 0)


def refine(pair: Pair, corner: tuple[int, int], nearer: int, strength: float, rounds: int) -> Refined:
    """Less than a cell from its edges, the pair keeps its disparities. `corner` is its place in the image."""
    has_data = pair.disparity != ABSENT
    whole = Refined(pair.disparity.copy(), *np.zeros((2, *has_data.shape), np.uint8))
    rows, columns = (_cells(has_data.any(axis=1 - axis), corner[axis]) for axis in (0, 1))
    disparity, has_data = pair.disparity[rows, columns], has_data[rows, columns]
    if not has_data.any():
        return whole
    low, high = _span(disparity)
    first = min(max(0, columns.start + pair.offset - high), pair.right.shape[1] - 1)
    right = pair.right[rows, first : max(first + 1, columns.stop + pair.offset - low)]
    # Counted from the first column of RIGHT that matters, any disparity is small enough for the kernels.
    shift = (columns.start + pair.offset - first) * SUBPIXEL
    disparity, margin = (
        np.where(has_data, disparity - shift, disparity),
        pair.margin[rows, columns] * has_data,
    )
    images = pair.grey[rows, columns], pair.chroma[:, rows, columns], right
    part = Pair(*images, 0, disparity, margin, pair.unseen[rows, columns])
    cell = (corner[0] + rows.start) // SIDE, (corner[1] + columns.start) // SIDE
    refined = _in_cells(part, cell, nearer, strength, rounds)
    for layer, values, more in zip(whole, refined, (shift, 0, 0), strict=True):
        np.copyto(layer[rows, columns], values + more, where=has_data)
    return whole
