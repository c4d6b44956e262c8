"""Exporting every pair or site of a batch, each as one file."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tilestereo.datasets.manifest import Entry, Manifest, fingerprint
from tilestereo.errors import InputError, RunError, remote_as_input
from tilestereo.outputs.export.contents import check_some_store_has_layer
from tilestereo.outputs.export.export import TASK_MODULES, Export
from tilestereo.outputs.export.options import SUFFIXES, ExportOptions
from tilestereo.outputs.export.parts import PartedFile
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import reader_of_item
from tilestereo.outputs.target import check_not_inputs, check_replaceable, inputs_of, writing
from tilestereo.outputs.workers import Workers
from tilestereo.python_calls import as_command
from tilestereo.storage.paths import Location
from tilestereo.storage.store.store import Store

_MAX_FAILURES_NAMED = 5
_MOST_PIXELS_A_TASK = 2**24  # a larger store is shared out among the workers


class _Outcome(NamedTuple):
    """How one store's export went."""

    description: str | None  # of the file, if it was written
    warnings: list[str]
    error: str | None = None


def export_batch(
    manifest: Manifest,
    folder: Location,
    options: ExportOptions,
    overwrite: bool,
    placement: Placement,
    warn: Callable[[str], None],
) -> None:
    """Writes FOLDER/NAME.SUFFIX for each pair or site, and carries on past any that cannot be exported.

    Args:
        manifest: The batch.
        folder: Where the files go. It is created if need be.
        options: What to export of each.
        overwrite: Whether existing files may be replaced.
        placement: Where the work is done. Its progress gets a line for each file and each failure.
        warn: Called with the text of each warning.

    Raises:
        InputError: The options or the files' paths are refused. Nothing was written.
        RunError: Some were not exported, while the others were; or a file could not be written.
    """
    entries = list(manifest.entries())
    _check_before_writing(manifest, entries, folder, options, overwrite)
    export = functools.partial(_export_one, manifest.folder.absolute(), folder.absolute(), options)
    failed = []
    with Workers(placement, sum(entry.pixels for entry in entries), TASK_MODULES) as workers:
        for entry, outcome in _outcomes(entries, export, manifest, folder, workers):
            name = entry.item.name
            if outcome.error:
                failed.append(name)
                # A stored error names the options of the batch, which are no arguments of this call.
                with contextlib.nullcontext() if entry.matched else as_command():
                    placement.progress.say(f"{name}: not exported: {outcome.error}", always=True)
            else:
                placement.progress.say(f"wrote {_file_for(entry, folder, options)}: {outcome.description}")
            for warning in outcome.warnings:
                warn(f"{name}: {warning}")
    if failed:
        failed.sort(key=[entry.item.name for entry in entries].index)
        names = ", ".join(failed[:_MAX_FAILURES_NAMED])
        if len(failed) > _MAX_FAILURES_NAMED:
            names += ", ..."
        raise RunError(f"{len(failed)} of {len(entries)} {manifest.kind()}s were not exported: {names}")


def _outcomes(
    entries: Sequence[Entry],
    export: Callable[..., _Outcome],
    manifest: Manifest,
    folder: Location,
    workers: Workers,
) -> Iterator[tuple[Entry, _Outcome]]:
    """Exports the entries. A small store is one task, if the workers can write into the folder."""
    small = [entry for entry in entries if entry.matched and entry.pixels <= _MOST_PIXELS_A_TASK]
    done = set()
    if small and workers.are_used:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with PartedFile(folder / "batch", workers) as trial:
            if trial.is_seen:
                workers.require([manifest])
                for index, outcome in workers.each("export", export, small):
                    done.add(small[index].item.name)
                    yield small[index], outcome
    for entry in entries:
        if entry.item.name not in done:
            yield entry, export(entry, workers)


def _check_before_writing(
    manifest: Manifest, entries: Sequence[Entry], folder: Location, options: ExportOptions, overwrite: bool
) -> None:
    """Raises InputError for what would fail them all, and for any file that may not be replaced."""
    if options.left is not None:
        raise InputError(f"--left names one image, but {manifest.folder} is a batch of pairs")
    if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in SUFFIXES):
        raise InputError(
            f"{manifest.folder} is a batch, which is exported into a folder, not the file {folder}"
        )
    if options.calibration is not None:
        options.calibration.rectified()  # it is read here, so the workers need not see it
    matched = [entry for entry in entries if entry.matched]
    check_some_store_has_layer(options, (entry.item.store(manifest.folder) for entry in matched))
    files = [_file_for(entry, folder, options) for entry in matched]
    check_not_inputs(files, manifest.folder, itertools.chain(options.files, _inputs(manifest, entries)))
    folders = {parent for file in files for parent in file.parents}
    for file in files:
        if file in folders:
            raise InputError(f"{file} would be both a file and the folder of another: rename one of the two")
        check_replaceable(file, overwrite)


def _inputs(manifest: Manifest, entries: Sequence[Entry]) -> Iterator[str | None]:
    """Yields the inputs of every pair or site, matched or not, as the manifest and the stores name them."""
    for entry in entries:
        item = entry.item
        yield from item.files
        for truth in item.truths.values():
            yield from (truth.file, truth.mask)
        yield from inputs_of(Store(item.store(manifest.folder)).attributes() or {})


def _file_for(entry: Entry, folder: Location, options: ExportOptions) -> Location:
    """Returns the path that an entry is exported to."""
    return folder / f"{entry.item.name}{options.suffix}"


def _check_not_replaced(entry: Entry, batch: Location) -> None:
    """Raises InputError if an entry's store holds another result, which would get its name and cameras."""
    store = entry.item.store(batch)
    if fingerprint(store) not in (None, entry.run.get("fingerprint")):  # the reader tells of damage
        raise InputError(f"{store} has been replaced since the batch")


def _export_one(
    batch: Location, folder: Location, options: ExportOptions, entry: Entry, workers: Workers | None = None
) -> _Outcome:
    """Exports one store, with a pair's own calibration unless the options name another."""
    item = entry.item
    if not entry.matched:
        return _Outcome(None, [], entry.error or "it is not matched yet")
    file = _file_for(entry, folder, options)
    warnings: list[str] = []
    try:
        _check_not_replaced(entry, batch)
        with remote_as_input():  # as for a calibration whose signed URL the manifest does not keep
            export = Export(reader_of_item(item, batch), options, warnings.append)
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
        return _Outcome(export.write(file, workers or Workers()), warnings)
    except InputError as error:
        return _Outcome(None, warnings, str(error))
