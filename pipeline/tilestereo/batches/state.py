"""The state of a batch's pairs or sites, which is saved in OUTDIR as the manifest and as summary.csv."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilestereo.batches.summary import check_ownership, write_summary
from tilestereo.datasets.manifest import SUMMARY, Entry, Item, Manifest
from tilestereo.errors import InputError
from tilestereo.runtime.plan import changes
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location
from tilestereo.storage.store.store import Store

_MAX_NAMED = 10  # pairs or sites in one message
_MIN_SECONDS_BETWEEN_SAVES = 2
# A save writes all the pairs, so a limit on its share keeps a batch's time linear in their number.
_SHARE_OF_TIME_FOR_SAVES = 0.01


def check_folder(folder: Location) -> None:
    """Raises InputError unless a batch may write its manifest and summary.csv into `folder`.

    Any other files that lie there are left alone.
    """
    if folder.is_file() or Store(folder).attributes() is not None:
        raise InputError(f"{folder} is a file or a store, but OUTDIR is a folder that holds stores")
    manifest = Manifest(folder)
    if manifest.header() is None and manifest.path.exists() and manifest.path.stat().st_size:
        raise InputError(f"{manifest.path} is not a batch's manifest, or is damaged, and is never replaced")
    check_ownership(folder / SUMMARY)


class BatchState:
    """The entries of a batch, one for each pair or site, numbered from 0 in the data set's order.

    They are saved only from time to time. A kill between two saves loses nothing, since the stores
    themselves decide what is left to do.

    Args:
        folder: OUTDIR.
        header: The manifest's header, with the batch's `dataset` and `settings`.
        items: The data set's pairs or sites, at least one, which all start as pending.
    """

    def __init__(self, folder: Location, header: Mapping[str, Any], items: Sequence[Item]) -> None:
        self._manifest = Manifest(folder)
        self._header = header
        self.folder = folder
        self.kind = items[0].kind
        self.names = [item.name for item in items]
        # Entries are kept as the manifest's lines, which take a fifth of the objects' memory.
        self._lines = [Entry(item).line() for item in items]
        # A line lacks the query of a web address, which may be a signature.
        self._on_the_web = {
            number: items[number] for number, line in enumerate(self._lines) if '"http' in line
        }
        self.masks = {mask for item in items for mask in item.truths}
        self._next_save = 0.0  # on the clock of time.monotonic

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, number: int) -> Entry:
        entry = Entry.of_line(self._lines[number])
        return dataclasses.replace(entry, item=self._on_the_web.get(number, entry.item))

    def __iter__(self) -> Iterator[Entry]:
        return map(self.__getitem__, range(len(self)))

    def failures(self) -> str | None:
        """Returns a sentence on those that failed or were not scored, if any."""
        return self._naming([entry.item.name for entry in self if entry.error], "failed")

    def warnings(self) -> str | None:
        """Returns a sentence on those that have warnings, if any."""
        return self._naming([entry.item.name for entry in self if entry.warnings], "have warnings")

    def _naming(self, names: Sequence[str], fate: str) -> str | None:
        """Returns a sentence that counts some of the pairs or sites and names the first, or None for none."""
        if not names:
            return None
        named = ", ".join(names[:_MAX_NAMED]) + (", ..." if len(names) > _MAX_NAMED else "")
        return f"{len(names)} of {len(self)} {self.kind}s {fate} ({named}): {self.folder / SUMMARY} says why"

    def resume(self, overwrite: bool, say: Callable[[str], None]) -> None:
        """Resumes an earlier batch in the folder: keeps its entries whose inputs and settings are unchanged.

        Args:
            overwrite: Whether results of other settings may be replaced.
            say: Called with a warning if the earlier batch matched pairs that this one lacks.

        Raises:
            InputError: A pair was matched with other settings, and `overwrite` is False. Two runs' results
                are never mixed.
        """
        earlier_header = self._manifest.header()
        if earlier_header is None:
            return
        changed_settings = changes(earlier_header["settings"], self._header["settings"])
        numbers = {name: number for number, name in enumerate(self.names)}
        dropped = 0
        for entry in self._earlier_results():
            number = numbers.get(entry.item.name)
            if number is None:
                dropped += 1
            elif changed_settings and not overwrite:
                raise InputError(
                    f"{self._manifest.folder} holds another run ({changed_settings[0]}): "
                    "give --overwrite to replace it, or another OUTDIR"
                )
            elif not changed_settings and entry.item == self[number].item:
                self._lines[number] = entry.line()
        if dropped:
            say(
                f"warning: this data set lacks {dropped} of the {self._manifest.kind()}s that were "
                f"matched into {self._manifest.folder}: their stores stay, but {SUMMARY} no longer lists them"
            )

    def _earlier_results(self) -> Iterator[Entry]:
        """Yields the saved manifest's entries that are matched and whose store still exists."""
        with contextlib.suppress(InputError):  # a damaged manifest is written anew
            for entry in self._manifest.entries():
                if entry.matched and revealed(entry.item.store(self._manifest.folder)).exists():
                    yield entry

    def update(self, number: int, entry: Entry) -> None:
        """Replaces the entry with this number, and saves if a save is due."""
        self._lines[number] = entry.line()
        if time.monotonic() > self._next_save:
            with contextlib.suppress(InputError):  # the batch's last save will report it
                self.save()

    def save(self) -> None:
        """Writes the manifest and summary.csv, and sets the time when the next save is due.

        Raises:
            InputError: The user has changed summary.csv's columns meanwhile, so it was not replaced.
        """
        started = time.monotonic()
        summary = self._manifest.folder / SUMMARY
        try:
            self._manifest.write(self._header, self.kind, len(self), self._lines)
            check_ownership(summary)
            write_summary(summary, self.kind, self, self.masks)
        finally:
            pause = (time.monotonic() - started) / _SHARE_OF_TIME_FOR_SAVES
            self._next_save = time.monotonic() + max(_MIN_SECONDS_BETWEEN_SAVES, pause)
