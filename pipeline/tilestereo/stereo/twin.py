"""The solver in readable NumPy. The compiled kernel must agree with it bit for bit.

A pass visits the pixels in raster order, forward and backward in turn. Each pixel sends to the two
neighbours ahead of it, from half its belief minus what that neighbour last sent back (TRW-S). A pixel
waits only for the two behind it, so a whole anti-diagonal can be done at once.
"""

import numpy as np

from tilestereo.stereo.field import Decision, Field
from tilestereo.stereo.units import SUBPIXEL, Array


def message(offers: Array, penalties: Array) -> Array:
    """For each pixel and label, the cheapest offer plus the penalty for the step to it."""
    offers = offers - offers.min(axis=1, keepdims=True)
    best: Array = np.minimum(offers, penalties[:, -1:])
    for step in range(1, penalties.shape[1]):
        stepped = offers + penalties[:, step - 1 : step]
        best[:, step:] = np.minimum(best[:, step:], stepped[:, :-step])
        best[:, :-step] = np.minimum(best[:, :-step], stepped[:, step:])
    return best


def decide_from(beliefs: Array) -> Decision:
    """The first best label of each pixel, moved to the tip of a V through it and its two neighbours."""
    pixels, labels = np.arange(len(beliefs)), beliefs.shape[1]
    best = beliefs.argmin(axis=1)
    worse_by = beliefs - beliefs[pixels, best, None]
    below, above = worse_by[pixels, best - 1], worse_by[pixels, (best + 1) % labels]
    slope = np.maximum(np.maximum(below, above), 1)
    fraction = ((below - above) * SUBPIXEL + slope) // (2 * slope)
    position = best * SUBPIXEL + np.where((best > 0) & (best < labels - 1), fraction, 0)
    far = np.abs(np.arange(labels) - best[:, None]) > 1
    return Decision(position, worse_by.min(axis=1, where=far, initial=255))


def sweep(field: Field, number: int, decide: bool) -> Decision:
    """Runs pass `number` (from 0) in place. The decision is empty unless asked for."""
    height, width, _ = field.costs.shape
    decision = Decision.empty(height if decide else 0, width)
    way = -1 if number % 2 else 1  # a backward pass is a forward pass over the rotated field
    costs, across, down = (a[::way, ::way, : field.labels] for a in (field.costs, field.across, field.down))
    edges_across, edges_down = field.edges_across[::way, ::way], field.edges_down[::way, ::way]
    position, margin = (a[::way, ::way] for a in decision)
    if number == 0:
        across[:, 1:] = down[1:] = 0
    for diagonal in range(height + width - 1):
        y = np.arange(max(0, diagonal - width + 1), min(height, diagonal + 1))
        x = diagonal - y
        from_right, from_below = across[y, x + 1], down[y + 1, x]
        beliefs = costs[y, x].astype(np.int32) + across[y, x] + down[y, x] + from_right + from_below
        across[y, x + 1] = message(beliefs // 2 - from_right, field.penalties[edges_across[y, x + 1]])
        down[y + 1, x] = message(beliefs // 2 - from_below, field.penalties[edges_down[y + 1, x]])
        if decide:
            position[y, x], margin[y, x] = decide_from(beliefs)
    return decision
