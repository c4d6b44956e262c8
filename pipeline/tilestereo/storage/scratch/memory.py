"""Scratch objects in memory."""

import contextlib
from dataclasses import dataclass, field

from tilestereo.errors import ScratchError
from tilestereo.storage.scratch.interface import Arrays, Scratch


@dataclass(frozen=True)
class MemoryScratch(Scratch):
    """A `Scratch` for a run in the calling thread."""

    reads_whole_arrays = False

    objects: dict[str, Arrays] = field(default_factory=dict)
    root: str = ""  # with which all its keys start in `objects`

    def write(self, key: str, arrays: Arrays) -> None:
        """Keeps the arrays themselves, without a copy."""
        self.objects[self.root + key] = arrays

    def open(self, key: str) -> contextlib.AbstractContextManager[Arrays]:
        """Returns the arrays that were written."""
        if not self.exists(key):
            raise ScratchError(f"the scratch object {key} is missing")
        return contextlib.nullcontext(self.objects[self.root + key])

    def exists(self, key: str) -> bool:
        """Returns whether an object has been written."""
        return self.root + key in self.objects

    def remove(self, key: str) -> None:
        """Forgets an object."""
        self.objects.pop(self.root + key, None)

    def remove_folder(self, prefix: str) -> None:
        """Forgets every object below `prefix`."""
        for key in [key for key in self.objects if key.startswith(f"{self.root}{prefix}/")]:
            del self.objects[key]

    def within(self, folder: str) -> "MemoryScratch":
        """Returns a view of the objects below `folder`."""
        return MemoryScratch(self.objects, f"{self.root}{folder}/")
