"""Streams a frame through a U-Net, so that no layer's output exists for the whole frame.

`schedule` has the net's `reach` and `peak_bytes`, which need no Numba.
"""

from collections.abc import Callable, Iterator

from tilestereo.arrays import Array, Slices
from tilestereo.nets.convolution import Convolution
from tilestereo.nets.kernels.resize import halve_rows, merge_rows
from tilestereo.nets.ring import Ring
from tilestereo.nets.schedule import STRIP, Kind, Step, steps_of
from tilestereo.nets.weights import UNet

Inputs = Callable[[int, int, Array], None]
_WriteRows = Callable[[int, int], None]  # writes a ring's rows from a top to a bottom
_Box = tuple[range, range]  # rows and columns


def run(net: UNet, shape: tuple[int, int], inputs: Inputs, wanted: Slices) -> Iterator[tuple[slice, Array]]:
    """Yields the output of a U-Net within `wanted`, strip by strip.

    Args:
        net: The network.
        shape: The frame's height and width, which are multiples of STRIP.
        inputs: Is called as `inputs(top, bottom, planes)` for strips of STRIP rows, in order from row 0, and
            fills `planes[:, : bottom - top, :width]`. The planes are C-contiguous, and may be larger. Calls
            come between the yields, ahead of them by the net's reach, and stop when no more are needed.
        wanted: Rows and columns of the frame.

    Yields:
        At most STRIP rows of the frame, and C-contiguous planes whose first pixel is the first wanted one of
        those rows. The planes may be larger than that, and are overwritten by the next strip.
    """
    height, width = shape
    if min(shape) < STRIP or height % STRIP or width % STRIP:
        raise ValueError(
            f"the frame is {height} x {width} px, but both must be positive multiples of {STRIP}"
        )
    rows, columns = range(height)[wanted[0]], range(width)[wanted[1]]
    if not rows or not columns:
        return
    steps = steps_of(net)
    first, last = steps[0], steps[-1]
    boxes = _boxes(steps, shape, (rows, columns))
    rings = {
        step: Ring(step.channels, step.rows, boxes[step][1], step not in (first, last)) for step in steps
    }
    writers = {step: _writer(step, rings, inputs) for step in steps}
    padded = {step.sources[0] for step in steps if step.radius}
    for step in padded:
        rings[step].clear(-1)

    for strip_top in range(0, rows.stop + last.lag, STRIP):
        for step in steps:
            start = (strip_top >> step.level) - step.lag
            stop = start + (STRIP >> step.level)
            needed = boxes[step][0]
            top, bottom = max(start, needed.start), min(stop, needed.stop)
            if step is first or step is last:
                rings[step].top = top
            if top < bottom:
                writers[step](top, bottom)
            if start <= height >> step.level < stop and step in padded:
                rings[step].clear(height >> step.level)
        if top < bottom:
            yield slice(top, bottom), rings[last].words


def _boxes(steps: list[Step], shape: tuple[int, int], wanted: _Box) -> dict[Step, _Box]:
    """Returns the pixels of its level that each step writes: all of them, until the way back up."""
    boxes = {step: (range(shape[0] >> step.level), range(shape[1] >> step.level)) for step in steps}
    step, box = steps[-1], wanted
    while step.kind in (Kind.LAYER, Kind.MERGE):
        rows, columns = box
        if step.kind is Kind.MERGE:
            boxes[step] = rows, range(columns.start & ~1, columns.stop)  # a pair of pixels has one source
            box = _halved(rows), _halved(columns)
        else:
            height, width = map(len, boxes[step])
            boxes[step] = box
            box = _widened(rows, step.radius, height), _widened(columns, step.radius, width)
        step = step.sources[0]
    return boxes


def _halved(span: range) -> range:
    """Returns the pixels of the next smaller level that `span` lies in."""
    return range(span.start // 2, (span.stop + 1) // 2)


def _widened(span: range, radius: int, length: int) -> range:
    """Returns `span` with `radius` more on each side, within 0 to `length`."""
    return range(max(span.start - radius, 0), min(span.stop + radius, length))


def _writer(step: Step, rings: dict[Step, Ring], inputs: Inputs) -> _WriteRows:
    """Returns the function that writes rows of a step's ring."""
    target = rings[step]
    if step.kind is Kind.INPUT:
        return lambda top, bottom: inputs(top, bottom, target.words)
    source = rings[step.sources[0]]
    if step.layer:
        return Convolution(step.layer, source, target)
    left, width = target.columns.start, len(target.columns)
    written = target.words, left - target.left
    if step.kind is Kind.HALVE:
        large = source.words, 2 * left - source.left
        return lambda top, bottom: halve_rows(*large, *written, top, bottom, width)
    skip = rings[step.sources[1]]
    small, skipped = (source.words, left // 2 - source.left), (skip.words, left - skip.left)
    return lambda top, bottom: merge_rows(*small, *skipped, *written, top, bottom, width)
