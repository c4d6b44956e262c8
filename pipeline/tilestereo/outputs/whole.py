"""Reading a store on the condition that it is whole."""

from collections.abc import Iterator
from pathlib import Path

from tilestereo.errors import InputError
from tilestereo.plan.stages import CHUNK
from tilestereo.storage.store import LAYERS, Array, Slices, Store
from tilestereo.tiling.grid import Grid


class WholeStore:
    def __init__(self, path: Path) -> None:
        self._store = Store(path)
        attributes = self._store.checked_attributes()
        if not attributes["complete"]:
            raise InputError(f"{path} is unfinished: run the same match command again to finish it")
        height, width = attributes["inputs"]["left"]["shape"]
        self.grid = Grid((height, width), (CHUNK, CHUNK))

    def _damaged(self, what: str) -> InputError:
        return InputError(
            f"{self._store.path} has lost or damaged {what}: run the same match command again to mend it"
        )

    def disparity(self) -> Iterator[tuple[Slices, Array]]:
        """Chunk by chunk. A fault in any layer ends it."""
        if (checksums := self._store.checksums()) is None:
            raise self._damaged("its checksums")
        for chunk in range(len(self.grid)):
            core, layers = self.grid.core(chunk), {}
            for name, checksum in zip(LAYERS, checksums[chunk], strict=True):
                if (values := self._store.read(name, core.slices, checksum)) is None:
                    raise self._damaged(f"the {name} chunk at {core}")
                layers[name] = values
            yield core.slices, layers["disparity"]
