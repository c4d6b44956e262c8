"""One tile in one turn: gathers its messages, solves the blocks that they wake, and stores what changed."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import ScratchError
from tilestereo.mrf.blocks import Block, BlockField, Layout, SolvedBlock, TileSolver
from tilestereo.mrf.ground import BARE, EVIDENCE
from tilestereo.mrf.problem import Problem, TileFields
from tilestereo.mrf.tiled import boundary, links, objects
from tilestereo.mrf.tiled.objects import BOUNDARY, INBOXES, PIXELS, TileReport, TileRequest, turn_key
from tilestereo.mrf.tiled.tiling import Tiling
from tilestereo.runtime import workspace
from tilestereo.storage.patches import patch_name, rim_cuts, rims_first
from tilestereo.storage.scratch import Arrays, Scratch

Solved = Mapping[Block, SolvedBlock]


@dataclass(frozen=True)
class SolveTask:
    """The function that workers call for the tiles of one solve."""

    stage: str  # its name
    problem: Problem
    tiling: Tiling
    scratch: Scratch

    def key(self, kind: str, turn: int, tile: int) -> str:
        """Returns the key of one of this solve's objects."""
        return turn_key(self.stage, kind, turn, self.tiling.grid, tile)

    def __call__(self, request: TileRequest) -> TileReport:
        """Solves a tile, unless its done marker is there."""
        marker = self.key(BOUNDARY, request.turn, request.tile)
        if self.scratch.is_left_over(marker):
            with self.scratch.open(marker) as done:
                return objects.reused_reports(done["report"])[request.tile]
        for stored in request.superseded:
            self.scratch.remove(self.key(*stored))
        with contextlib.ExitStack() as files:
            messages, report = _TileSolve(self, request, files).run()
        self.scratch.write(marker, {**messages, "report": objects.as_array({request.tile: report})})
        return report


class _TileSolve:
    """The state of one solve of one tile. The scratch objects that it reads stay open in `files`."""

    def __init__(self, task: SolveTask, request: TileRequest, files: contextlib.ExitStack) -> None:
        tiling = task.tiling
        self.task = task
        self.tiling = tiling
        self.request = request
        self.files = files
        self.windows = task.problem.label_windows(task.scratch, tiling.window(request.tile).grown(1, 1))
        ys, xs = tiling.cuts(request.tile, self.windows)
        first, count = self.windows.at([ys[0] - 1, *ys], [xs[0] - 1, *xs])
        self.layout = Layout((ys, xs), first.tolist(), count.tolist())
        self.passes = request.turn if tiling.is_wavefront else tiling.passes
        self.slots = tiling.schedule.slots(self.passes)

        self.has_been_solved = tiling.keeps_inboxes and bool(request.live)
        self.inboxes: dict[Block, Array] = {}
        self.earlier_inboxes: dict[int, Arrays] = {}
        self.earlier_boundary: Arrays | None = None
        if self.has_been_solved:
            self.earlier_inboxes = {turn: self._open(INBOXES, turn, request.tile) for turn in request.live}
            self.earlier_boundary = self._open(BOUNDARY, request.live[0], request.tile)

        self.all_incoming: Sequence[links.Link] = ()
        self.outgoing: Sequence[links.Link] = ()
        if not tiling.is_independent:
            self.all_incoming = links.incoming(tiling.grid, tiling.overlap, request.tile)
            self.outgoing = links.outgoing(tiling.grid, tiling.overlap, request.tile)
        senders = {link.sender for link in self.all_incoming} & set(request.neighbours)
        self.boundaries = {tile: self._open(BOUNDARY, request.neighbours[tile], tile) for tile in senders}
        # An empty tile stores no messages.
        self.incoming = [
            link for link in self.all_incoming if link.name in self.boundaries.get(link.sender, ())
        ]

    def run(self) -> tuple[dict[str, Array], TileReport]:
        """Solves the tile and writes its pixels and inboxes. Returns its boundary messages and its report."""
        awake = self._receive() if self.has_been_solved else set(self.layout)
        fields = self.task.problem.fields(self.task.scratch, self.layout, awake)
        if not self.has_been_solved:
            if (absent := fields.kept_if_empty()) is not None:
                return {}, self._leave_empty(absent)
            self._receive()
        solved = self._solve(fields, awake)
        if self.passes == self.tiling.passes:  # the earlier rounds of a wavefront decide nothing
            self._write(PIXELS, self._patches(fields, solved))
        if self.tiling.keeps_inboxes:
            self._write(INBOXES, {str(block): self._inbox(block) for block in sorted(solved)})
        messages, receivers = self._publish(solved)
        ground = dict.fromkeys(solved, np.full((1, 1), EVIDENCE, np.uint8))
        if self.tiling.limits_bare_ground:
            ground = {block: fields.ground(block, each.decision.position) for block, each in solved.items()}
        is_bare = self._is_bare(ground)
        changes = dict.fromkeys(receivers, BARE if is_bare else EVIDENCE)
        if self.tiling.damps_in_overlap:
            messages |= self._used_messages(solved)
            changes = self._reached_past_overlap(changes, solved, ground)
        older_turns = {self._turn_holding(block) for block in self.layout if block not in solved}
        return messages, TileReport(
            live=(self.request.turn, *sorted(older_turns, reverse=True)),
            pending=tuple(sorted(tile for tile, kind in changes.items() if kind == EVIDENCE)),
            work=self.passes * sum(self.layout.bounds(block).area for block in solved),
            told_of_bare_ground=tuple(sorted(tile for tile, kind in changes.items() if kind == BARE)),
            is_bare=is_bare,
        )

    def _leave_empty(self, absent: Mapping[str, Array]) -> TileReport:
        """Writes the pixels of a tile whose blocks are all empty. No message reaches it, so none wakes it."""
        core = self.tiling.grid.core(self.request.tile)
        self._write(PIXELS, {patch_name(name, core): layer for name, layer in absent.items()})
        return TileReport(live=(self.request.turn,), pending=(), work=0, is_bare=True)

    def _open(self, kind: str, turn: int, tile: int) -> Arrays:
        """Opens a scratch object until the solve ends."""
        return self.files.enter_context(self.task.scratch.open(self.task.key(kind, turn, tile)))

    def _write(self, kind: str, arrays: Arrays) -> None:
        """Writes one of this turn's objects."""
        self.task.scratch.write(self.task.key(kind, self.request.turn, self.request.tile), arrays)

    def _turn_holding(self, block: Block) -> int:
        """Returns the turn in which a block was last solved."""
        for turn, inboxes in self.earlier_inboxes.items():
            if str(block) in inboxes:
                return turn
        tile = self.tiling.grid.describe(self.request.tile)
        raise ScratchError(f"the scratch data lacks block {block} of {tile}")

    def _inbox(self, block: Block) -> Array:
        """Returns a block's inbox, which starts as its last solve left it, or else at zero."""
        if block not in self.inboxes:
            if self.has_been_solved:
                self.inboxes[block] = self.earlier_inboxes[self._turn_holding(block)][str(block)].copy()
            else:
                height, width, labels = self.layout.size(block)
                self.inboxes[block] = np.zeros((self.slots, width + height, labels), np.uint8)
        return self.inboxes[block]

    def _receive(self) -> set[Block]:
        """Puts the neighbours' messages in the inboxes, and returns the blocks for which they are new."""
        woken: set[Block] = set()
        for link in self.incoming:
            woken |= boundary.receive(self.layout, link, self.boundaries[link.sender][link.name], self._inbox)
        return woken

    def _solve(self, fields: TileFields, awake: set[Block]) -> Solved:
        """Runs the passes, with all the fields in the worker's reused buffer."""
        sizes = {block: fields.bytes_needed(block) for block in self.layout}
        with workspace.borrow(sum(sizes.values())) as free:

            def make(block: Block) -> BlockField | None:
                nonlocal free
                taken = free[: sizes[block]]
                free = free[sizes[block] :]
                return fields.make(block, taken)

            tiling = self.tiling
            solver = TileSolver(
                self.layout, self.passes, fields.sweep, tiling.tolerance, make, self._inbox, tiling.schedule
            )
            return solver.solve(awake)

    def _patches(self, fields: TileFields, solved: Solved) -> dict[str, Array]:
        """Returns the solved blocks' decisions inside the tile's core."""
        core = self.tiling.grid.core(self.request.tile)
        lines = [*(core.top + cut for cut in rim_cuts(core.shape[0])), core.bottom]
        bands = [core._replace(top=top, bottom=bottom) for top, bottom in pairwise(lines)]
        patches = {}
        for block in sorted(solved):
            box = self.layout.bounds(block)
            decision = solved[block].decision._asdict()
            for part in filter(box.meets, bands):
                part = part.clipped(box)
                decided = {name: layer[part.within(box)] for name, layer in decision.items()}
                for name, layer in fields.to_keep(block, part, decided).items():
                    patches[patch_name(name, part)] = layer
        return rims_first(patches, core)

    def _as_last_published(self, name: str, link: links.Link) -> Array:
        """Returns a copy of the messages that the tile last stored under a name, or else zeros."""
        if self.earlier_boundary is None:
            return boundary.uniform(link, self.windows, self.slots)
        return self.earlier_boundary[name].copy()

    def _publish(self, solved: Solved) -> tuple[dict[str, Array], set[int]]:
        """Returns the messages for the neighbours, and the tiles for which there are new ones."""
        tolerance = None if self.tiling.is_wavefront else self.tiling.tolerance
        messages = {}
        receivers = set()
        for link in self.outgoing:
            messages[link.name] = self._as_last_published(link.name, link)
            if boundary.publish(self.layout, link, messages[link.name], solved, tolerance):
                receivers.add(link.receiver)
        return messages, receivers

    def _used_messages(self, solved: Solved) -> dict[str, Array]:
        """Returns the messages that came against each outgoing link, from this tile's own overlap."""
        inboxes = {block: self.inboxes[block] for block in solved}
        used = {}
        for link in self.outgoing:
            name = _name_of_used(link)
            used[name] = self._as_last_published(name, link.reverse)
            boundary.note_used(self.layout, link.reverse, used[name], inboxes)
        return used

    def _is_bare(self, ground: Mapping[Block, Array]) -> bool:
        """Returns whether over half of these blocks' area has no evidence."""
        bare_area = 0.0
        area = 0
        for block, squares in ground.items():
            area += self.layout.bounds(block).area
            bare_area += self.layout.bounds(block).area * float(np.mean(squares != EVIDENCE))
        return 2 * bare_area > area

    def _reached_past_overlap(
        self, changes: Mapping[int, int], solved: Solved, ground: Mapping[Block, Array]
    ) -> dict[int, int]:
        """Returns on what kind of ground a change reaches each neighbour beyond the overlap solved here.

        One that lies wholly inside this tile's window has no such part, and keeps its entry of `changes`.
        """
        senders = {link.sender for link in self.all_incoming}
        reached = {tile: kind for tile, kind in changes.items() if tile not in senders}
        for link in self.incoming:
            used = self.boundaries[link.sender][_name_of_used(link)]
            kind = boundary.disagreement(
                self.layout, link.reverse, used, solved, ground, self.tiling.tolerance
            )
            reached[link.sender] = max(kind, reached.get(link.sender, kind))
        return reached


def _name_of_used(link: links.Link) -> str:
    """Returns the name under which a link's sender stores the messages that it took the other way."""
    return f"used against {link.name}"
