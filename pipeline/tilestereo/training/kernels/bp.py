"""The solver's four passes in floats, and the gradient of their beliefs with respect to the costs.

The passes are those of `mrf.reference`. A message is a minimum, so its gradient goes to the term that won.
`forward` notes the winners, and `backward` visits the pixels in the opposite order.

A pixel's *inbox* holds the messages from its four neighbours. Inboxes have a border of one pixel, which takes
the messages that leave the field.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel

PASSES = 4
SIDES = 4  # of an inbox: the messages from the left, the right, above and below
WORK_ROWS = 4

# The winning term of a message at a label.
_SAME = 1
_FROM_BELOW = 2
_FROM_ABOVE = 4
_CAP = 0

_FAR = np.float32(1e9)


@inline
def _ways(number: int) -> tuple[int, int]:
    """Returns in which way a pass runs along the rows and the columns: 1 or -1."""
    down = 1 - 2 * (number % 2)
    across = down if number < 2 else -down
    return across, down


@inline
def _side_towards(axis: int, way: int) -> int:
    """Returns the side of an inbox for the neighbour that lies one step on. Axis 0 is across."""
    return 2 * axis + (1 if way > 0 else 0)


@inline
def _send(h: Array, step: np.float32, cap: np.float32, message: Array, winners: Array) -> int:
    """Writes the message for `h`, which has a far label at each end, and returns h's best label."""
    labels = len(message)
    # Positive floats are ordered as their bits are, and LLVM vectorises a minimum of integers.
    best_key = np.int32(2**31 - 1)
    for label in range(labels):
        bits = np.float32(h[label + 1] + np.float32(1024)).view(np.int32)
        best_key = min(best_key, np.int32(bits & ~255 | label))
    best = best_key & 255
    floor = h[best + 1]
    for label in range(labels):
        same = h[label + 1] - floor
        below = h[label] - floor + step
        above = h[label + 2] - floor + step
        beside = min(below, above)
        near = min(same, beside)
        winner = _SAME if same <= beside else (_FROM_BELOW if below <= above else _FROM_ABOVE)
        winners[label] = winner if near < cap else _CAP
        message[label] = min(near, cap)
    return int(best)


@kernel(
    "void(f4[:,:,::1], f4[:,:,:,::1], f4[:,:,:,::1], u1[:,:,:,:,::1], u1[:,:,:,::1], f4[:,::1], f4[:,:,::1])"
)
def forward(
    costs: Array, penalties: Array, inboxes: Array, winners: Array, bests: Array, work: Array, beliefs: Array
) -> None:
    """Runs the passes, and writes the last one's beliefs.

    Args:
        costs: (height, width, labels), with at most 256 labels.
        penalties: (height, width, SIDES, 2): for a step of one label, and the cap, towards each side.
        inboxes: (height + 2, width + 2, SIDES, labels), all zero.
        winners: (PASSES, height, width, 2, labels). Gets the winning terms, across and down.
        bests: (PASSES, height, width, 2). Gets the label by which each message was normalised.
        work: (WORK_ROWS, labels + 2).
        beliefs: As `costs`.
    """
    height, width, labels = costs.shape
    h = work[0]
    h[0] = _FAR
    h[labels + 1] = _FAR
    for number in range(PASSES):
        across, down = _ways(number)
        for row in range(height):
            y = row if down > 0 else height - 1 - row
            for column in range(width):
                x = column if across > 0 else width - 1 - column
                inbox = inboxes[y + 1, x + 1]
                belief = beliefs[y, x]
                cost = costs[y, x]
                for label in range(labels):
                    incoming = inbox[0, label] + inbox[1, label] + inbox[2, label] + inbox[3, label]
                    belief[label] = cost[label] + incoming
                for axis in range(2):
                    side = _side_towards(axis, down if axis else across)
                    returned = inbox[side]
                    for label in range(labels):
                        h[label + 1] = np.float32(0.5) * belief[label] - returned[label]
                    message = inboxes[y + 1 + axis * down, x + 1 + (1 - axis) * across, side ^ 1]
                    step = penalties[y, x, side, 0]
                    cap = penalties[y, x, side, 1]
                    bests[number, y, x, axis] = _send(h, step, cap, message, winners[number, y, x, axis])


@inline
def _unsend(of_message: Array, winners: Array, best: int, work: Array) -> None:
    """Writes the gradient of h to `work[0]`, and zeroes that of the message, which had been overwritten."""
    labels = len(of_message)
    of_h = work[0]
    to_below = work[1]
    to_above = work[2]
    zero = np.float32(0)
    for label in range(labels):
        gradient = of_message[label]
        winner = np.int32(winners[label])
        of_h[label] = gradient * np.float32(np.int32(winner & _SAME))
        to_below[label] = gradient * np.float32(np.int32((winner & _FROM_BELOW) >> 1))
        to_above[label + 1] = gradient * np.float32(np.int32(winner >> 2))
        of_message[label] = zero
    for label in range(labels):
        of_h[label] += to_below[label + 1] + to_above[label]
    # In four independent sums, since floats are added in the order that is written.
    first = second = third = fourth = zero
    for quarter in range(labels // 4):
        first += of_h[4 * quarter]
        second += of_h[4 * quarter + 1]
        third += of_h[4 * quarter + 2]
        fourth += of_h[4 * quarter + 3]
    of_h[best] -= first + second + third + fourth


@kernel("void(f4[:,:,::1], u1[:,:,:,:,::1], u1[:,:,:,::1], f4[:,:,:,::1], f4[:,::1], f4[:,:,::1])")
def backward(
    of_beliefs: Array, winners: Array, bests: Array, inboxes: Array, work: Array, of_costs: Array
) -> None:
    """Adds to `of_costs` the gradient that follows from that of the beliefs.

    The labels must be a multiple of 4. `inboxes` and `work` must be zero, and hold gradients too. All shapes
    are as for `forward`.
    """
    height, width, labels = of_costs.shape
    of_h = work[0]
    of_belief = work[3]
    for done in range(PASSES):
        number = PASSES - 1 - done
        across, down = _ways(number)
        is_last = np.float32(done == 0)
        for row in range(height):
            y = height - 1 - row if down > 0 else row
            for column in range(width):
                x = width - 1 - column if across > 0 else column
                inbox = inboxes[y + 1, x + 1]
                given = of_beliefs[y, x]
                for label in range(labels):
                    of_belief[label] = is_last * given[label]
                for axis in range(2):
                    side = _side_towards(axis, down if axis else across)
                    of_message = inboxes[y + 1 + axis * down, x + 1 + (1 - axis) * across, side ^ 1]
                    _unsend(of_message, winners[number, y, x, axis], bests[number, y, x, axis], work)
                    returned = inbox[side]
                    for label in range(labels):
                        of_belief[label] += np.float32(0.5) * of_h[label]
                        returned[label] -= of_h[label]
                for side in range(SIDES):
                    received = inbox[side]
                    for label in range(labels):
                        received[label] += of_belief[label]
                of_cost = of_costs[y, x]
                for label in range(labels):
                    of_cost[label] += of_belief[label]
