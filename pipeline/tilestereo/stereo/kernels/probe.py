"""The loops that look for what the coarse search has missed. They work on the features of `costs`."""

from tilestereo.stereo.bands import WIDE
from tilestereo.stereo.kernels import columns as c
from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.costs import GRADIENT, PRESENT
from tilestereo.stereo.kernels.jit import inline, kernel
from tilestereo.stereo.units import LANES, Array

BLOCK = 8  # columns that share a disparity in `explain`, in BLOCK // 2 rows
_MISSING = 100


@inline
def _costs(own: Array, here: int, other: Array, there: int) -> v.Vector:
    """The default model's costs of one pixel at LANES neighbouring columns of `other`."""
    own_plane, plane = own.shape[1] * own.shape[2], other.shape[1] * other.shape[2]
    bits = v.differing_bits(other, there, v.peek(own, here))
    bits = bits + v.differing_bits(other, there + plane, v.peek(own, here + own_plane))
    bits = bits + v.differing_bits(other, there + 2 * plane, v.peek(own, here + 2 * own_plane))
    rise = v.load(other, there + GRADIENT * plane) - v.splat(v.peek(own, here + GRADIENT * own_plane))
    cost = bits * v.splat(4) + v.minimum(v.absolute(rise), v.splat(6)) * v.splat(6)
    return v.where_positive(v.load(other, there + PRESENT * plane), cost, v.splat(_MISSING))


@kernel("void(u1[:,:,::1], u1[:,:,::1], i4[:,::1], i2[:,::1], u1[:,::1], u1[:,::1])")
def explain(own: Array, other: Array, starts: Array, work: Array, own_cost: Array, other_cost: Array) -> None:
    """Lowers both maps to what each pair of pixels costs at its block's best disparity.

    A block's first column is tried at LANES columns of `other` from `starts`. `work` is (its pixels, LANES).
    """
    width, other_width, rows = own.shape[2], other.shape[2], BLOCK // 2
    for row in range(starts.shape[0]):
        for column in range(starts.shape[1]):
            corner = row * rows * width + column * BLOCK
            start = row * rows * other_width + starts[row, column]
            total = v.splat(0)
            for y in range(rows):
                for x in range(BLOCK):
                    cost = _costs(own, corner + y * width + x, other, start + y * other_width + x)
                    v.store(work, (y * BLOCK + x) * LANES, cost)
                    total = total + cost
            best = v.lowest(
                v.where_positive(total - v.splat(v.lowest(total)), v.splat(LANES), v.count_from(0))
            )
            for y in range(rows):
                for x in range(BLOCK):
                    paid = v.peek(work, (y * BLOCK + x) * LANES + best)
                    here, there = corner + y * width + x, start + y * other_width + x + best
                    v.poke(own_cost, here, min(paid, v.peek(own_cost, here)))
                    v.poke(other_cost, there, min(paid, v.peek(other_cost, there)))


@inline
def _add_votes(own: Array, here: int, other: Array, there: int, good: int, recent: Array) -> None:
    """Adds what half of each cost falls short of `good`."""
    own_plane, plane = own.shape[1] * own.shape[2], other.shape[1] * other.shape[2]
    first, second = c.splat(v.peek(own, here)), c.splat(v.peek(own, here + own_plane))
    third, rise = (
        c.splat(v.peek(own, here + 2 * own_plane)),
        c.splat(v.peek(own, here + GRADIENT * own_plane)),
    )
    limit, zero = c.splat(good), c.splat(0)
    for lane in range(0, recent.size, WIDE):
        at = there + lane
        bits = c.differing_bits(c.load(other, at), first) + c.differing_bits(
            c.load(other, at + plane), second
        )
        bits = bits + c.differing_bits(c.load(other, at + 2 * plane), third)
        steps = c.minimum(c.distance(c.load(other, at + GRADIENT * plane), rise), c.splat(6))
        short = limit - c.minimum(bits + bits + steps + steps + steps, limit)
        c.store(
            recent,
            lane,
            c.load(recent, lane) + c.where_below(zero, c.load(other, at + PRESENT * plane), short, zero),
        )


@kernel("void(u1[:,:,::1], u1[:,:,::1], u1[:,::1], i4[:,::1], UniTuple(i8, 3), u1[::1], i2[:,:,::1])")
def vote(
    own: Array,
    other: Array,
    open_own: Array,
    starts: Array,
    rules: tuple[int, int, int],
    recent: Array,
    votes: Array,
) -> None:
    """Each open pixel of a cell adds, at every label, what its cost falls short of `good`.

    Label l of a cell's first column meets column `starts` + l of `other`. Of more than `most` open pixels,
    an even sample votes. `recent` is a zero for each label, and holds as many half votes as fit a byte.
    """
    cell, good, most = rules
    (height, width), other_width, fitting = open_own.shape, other.shape[2], 255 // (good // 2)
    for row in range(starts.shape[0]):
        top, bottom = row * cell // 2, min(height, (row + 1) * cell // 2)
        for column in range(starts.shape[1]):
            left, right = column * cell, min(width, (column + 1) * cell)
            tally, voters, due, held = votes[row, column], 0, 0, 0
            for y in range(top, bottom):
                for x in range(left, right):
                    voters += v.peek(open_own, y * width + x)
            remaining = min(voters, most)
            for y in range(top, bottom):
                for x in range(left, right):
                    due += most * v.peek(open_own, y * width + x)
                    if due < max(voters, most):
                        continue
                    due, held, remaining = due - max(voters, most), held + 1, remaining - 1
                    there = y * other_width + starts[row, column] + x - left
                    _add_votes(own, y * width + x, other, there, good // 2, recent)
                    if held == fitting or not remaining:
                        for lane in range(0, recent.size, LANES):
                            v.store(tally, lane, v.load(tally, lane) + v.load(recent, lane) * v.splat(2))
                            v.store(recent, lane, v.splat(0))
                        held = 0
