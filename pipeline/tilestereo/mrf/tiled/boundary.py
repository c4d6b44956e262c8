"""Boundary messages: from the neighbours into a tile's blocks, and from those blocks to the neighbours.

The messages of a link are uint8 (its slots, its length, the receivers' labels).
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.blocks import Block, Layout, SolvedBlock
from tilestereo.mrf.ground import BARE, EVIDENCE, NOISE, SQUARE
from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.messages import Tolerance
from tilestereo.mrf.schedule import ACROSS
from tilestereo.mrf.tiled.links import Link


class _Stretch(NamedTuple):
    """The part of a link that lies along one block."""

    block: Block
    in_block: slice  # along the block's side
    in_link: slice


def _stretches(layout: Layout, link: Link, sending: bool) -> Iterator[_Stretch]:
    """Yields a link's stretches along the blocks that send over it, or else along those that receive."""
    index = layout.cuts[link.axis].index(link.line)
    if sending != link.backward:  # these blocks lie before the line
        index -= 1
    lines = layout.cuts[1 - link.axis]
    for other in range(len(lines) - 1):
        start = max(lines[other], link.start)
        stop = min(lines[other + 1], link.stop)
        if start < stop:
            yield _Stretch(
                block=(other, index) if link.axis == ACROSS else (index, other),
                in_block=slice(start - lines[other], stop - lines[other]),
                in_link=slice(start - link.start, stop - link.start),
            )


def _in_inbox(inbox: Array, layout: Layout, link: Link, stretch: _Stretch) -> Array:
    """Returns the view of a block's inbox that holds a stretch's messages."""
    return inbox[link.slots, layout.side(stretch.block, link.axis)][:, stretch.in_block]


def _outgoing(
    layout: Layout, link: Link, solved: Mapping[Block, SolvedBlock]
) -> Iterator[tuple[_Stretch, Array]]:
    """Yields each part of a link over which these blocks have sent, with its slots that they have filled."""
    for stretch in _stretches(layout, link, sending=True):
        if stretch.block in solved:
            by_slot = solved[stretch.block].outgoing[link.axis]
            slots = [by_slot[slot] for slot in sorted(by_slot) if slot % 2 == link.slots.start]
            if slots:
                yield stretch, np.stack([messages[stretch.in_block] for messages in slots])


def uniform(link: Link, windows: LabelWindows, slots: int) -> Array:
    """Returns a link's messages before any is sent, for inboxes with so many slots: all zero."""
    return np.zeros((slots // 2, link.stop - link.start, windows.widest(link.receiving_pixels)), np.uint8)


def receive(layout: Layout, link: Link, messages: Array, inbox: Callable[[Block], Array]) -> set[Block]:
    """Puts a link's messages into the inboxes, and returns the blocks whose inbox has changed."""
    changed = set()
    for stretch in _stretches(layout, link, sending=False):
        # In a wavefront, a neighbour may be a pass behind.
        held = _in_inbox(inbox(stretch.block), layout, link, stretch)[: len(messages)]
        arriving = messages[:, stretch.in_link, : held.shape[2]]
        if not np.array_equal(held, arriving):
            held[:] = arriving
            changed.add(stretch.block)
    return changed


def publish(
    layout: Layout,
    link: Link,
    messages: Array,
    solved: Mapping[Block, SolvedBlock],
    tolerance: Tolerance | None,
) -> bool:
    """Updates a link's messages from the solved blocks, and returns whether any was updated.

    With a tolerance, a stretch that has changed less stays as the receiver last saw it, so that small
    changes add up.
    """
    updated = False
    for stretch, outgoing in _outgoing(layout, link, solved):
        held = messages[: len(outgoing), stretch.in_link, : outgoing.shape[2]]
        if tolerance is None or tolerance.is_exceeded(held, outgoing):
            held[:] = outgoing
            updated = True
    return updated


def note_used(layout: Layout, link: Link, used: Array, inboxes: Mapping[Block, Array]) -> None:
    """Updates `used` with the messages that these blocks have taken over a link inside the tile's window."""
    for stretch in _stretches(layout, link, sending=False):
        if stretch.block in inboxes:
            held = _in_inbox(inboxes[stretch.block], layout, link, stretch)
            used[:, stretch.in_link, : held.shape[2]] = held


def _ground_along(squares: Array, link: Link, stretch: _Stretch) -> Array:
    """Returns the kind of ground at each sending pixel of a stretch, from its block's squares."""
    end = 0 if link.backward else -1
    on_border = squares[:, end] if link.axis == ACROSS else squares[end]
    pixels = np.arange(stretch.in_block.start, stretch.in_block.stop)
    return np.asarray(on_border[np.minimum(pixels // SQUARE, len(on_border) - 1)])


def disagreement(
    layout: Layout,
    link: Link,
    used: Array,
    solved: Mapping[Block, SolvedBlock],
    ground: Mapping[Block, Array],
    tolerance: Tolerance,
) -> int:
    """Compares the messages that these blocks send over a link with those that its receiver has `used`.

    The tolerated share is of the window's whole side, so that a corner alone counts for little.

    Returns:
        EVIDENCE if enough differ on such ground, BARE if it takes those on bare ground too, or else NOISE.
    """
    counts = np.zeros(EVIDENCE + 1)
    for stretch, outgoing in _outgoing(layout, link, solved):
        changed = tolerance.changed(used[: len(outgoing), stretch.in_link, : outgoing.shape[2]], outgoing)
        kinds = _ground_along(ground[stretch.block], link, stretch)
        counts += np.bincount(kinds, changed.sum(axis=0), len(counts))
    lines = layout.cuts[1 - link.axis]
    tolerated = tolerance.share * len(used) * (lines[-1] - lines[0])
    if counts[EVIDENCE] > tolerated:
        return EVIDENCE
    return BARE if counts[EVIDENCE] + counts[BARE] > tolerated else NOISE
