"""The plan of a run as it is frozen in the store, and what makes two runs the same run."""

import hashlib
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

from tilestereo.grid import Grid, Shape
from tilestereo.identity import VERSION, method_digest


class RunPlan(BaseModel):
    """All that decides a run's bits. A pipeline's own plan adds its settings, and what its survey finds."""

    model_config = ConfigDict(frozen=True)
    # The fields that are settled only after the plan's key has named a folder in scratch.
    settled_late: ClassVar[set[str]] = {"tile"}
    takes_masks: ClassVar[bool] = False  # whether an input's digest is taken under its mask

    kind: str  # of pipeline
    version: str = VERSION
    method: str = Field(default_factory=method_digest)
    shape: Shape  # of the store's layers
    tile: int  # pixels on a side
    given_tile: int | None = None  # a tile that was asked for never shrinks
    digests: dict[str, str] = {}  # of each input's content, by its name in messages, once it has been read
    frozen: bool = Field(default=False, exclude=True)  # whether the plan comes from a store

    @property
    def key(self) -> str:
        """The name of the run's folder in scratch. It holds once the inputs have been read."""
        return hashlib.sha256(self.model_dump_json(exclude=self.settled_late).encode()).hexdigest()[:16]

    @property
    def grid(self) -> Grid:
        """The tiles."""
        return Grid(self.shape, (self.tile, self.tile))

    @property
    def tasks_at_once(self) -> int:
        """The most workers that are worth starting."""
        return len(self.grid)

    @property
    def sizes(self) -> Hashable:
        """All in which two plans of one pipeline differ, if their stages need other things."""
        return self.model_dump_json()

    def tiling(self) -> str:
        """Returns the tiles in words."""
        return f"{self.grid.columns} x {self.grid.rows} tiles of {self.tile} px"

    def summary(self) -> str:
        """Returns the size of the job in words."""
        return f"{self.shape[1]} x {self.shape[0]} px"

    def identity(self) -> dict[str, object]:
        """Returns what was asked for, by the names that messages use."""
        return {"the size": self.shape, "tile": self.given_tile}

    def differences(self, new: Self) -> list[str]:
        """Says how a new run differs from this frozen one, as far as is known before reading inputs."""
        old_identity = self.identity()
        if new.given_tile == self.tile:  # asking for the tile that was chosen changes nothing
            old_identity["tile"] = self.tile
        return changes(old_identity, new.identity())

    def changed_inputs(self, new: Self) -> list[str]:
        """Says which inputs of a new run have other content than this one's."""
        changed = [name for name, digest in new.digests.items() if self.digests.get(name) != digest]
        note = ["a view's mask counts as its content"] if changed and self.takes_masks else []
        return [f"the content of {name} differs" for name in changed] + note


def code_identity(plan: Mapping[str, Any] | None = None) -> dict[str, object]:
    """Returns which code made a stored plan, or else which code this is, by the names that messages use."""
    if plan is None:
        plan = {"version": VERSION, "method": method_digest()}
    names = {"version": "the version of tilestereo", "method": "the method, a digest of code and weights,"}
    return {name: plan[key] for key, name in names.items() if key in plan}


def changes(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """Says of each value that differs what it was and what it is now."""

    def shown(values: Mapping[str, object], name: str) -> str:
        if name not in values:
            return "not recorded"
        return "the default" if values[name] is None else str(values[name])

    changed = [name for name in {**new, **old} if old.get(name) != new.get(name)]
    return [f"{name} was {shown(old, name)} and is now {shown(new, name)}" for name in changed]
