"""Exporting every pair or site of a batch, each as one file."""

from collections.abc import Callable
from pathlib import Path

from tilestereo.datasets.manifest import Entry, Manifest, Pair
from tilestereo.errors import InputError, RunError
from tilestereo.outputs.export.contents import check_some_store_has_layer
from tilestereo.outputs.export.export import Export
from tilestereo.outputs.export.options import SUFFIXES, ExportOptions
from tilestereo.outputs.target import check_not_an_input, check_replaceable
from tilestereo.stereo.geometry.calibration import read_calibration
from tilestereo.storage.paths import location

_MAX_FAILURES_NAMED = 5


def export_batch(
    manifest: Manifest, folder: Path, options: ExportOptions, overwrite: bool, say: Callable[[str], None]
) -> None:
    """Writes FOLDER/NAME.SUFFIX for each pair or site, and carries on past any that cannot be exported.

    Args:
        manifest: The batch.
        folder: Where the files go. It is created if need be.
        options: What to export of each.
        overwrite: Whether existing files may be replaced.
        say: Called with a line for each file, warning and failure.

    Raises:
        InputError: The options or the files' paths are refused. Nothing was written.
        RunError: Some were not exported, while the others were; or a file could not be written.
    """
    _check_before_writing(manifest, folder, options, overwrite)
    written = 0
    failed = []
    for entry in manifest.entries():
        try:
            _export_one(manifest, entry, _file_for(entry, folder, options), options, say)
            written += 1
        except InputError as error:
            failed.append(entry.item.name)
            say(f"{entry.item.name}: not exported: {error}")
    if failed:
        names = ", ".join(failed[:_MAX_FAILURES_NAMED])
        if len(failed) > _MAX_FAILURES_NAMED:
            names += ", ..."
        raise RunError(
            f"{len(failed)} of {written + len(failed)} {manifest.kind()}s were not exported: {names}"
        )


def _check_before_writing(manifest: Manifest, folder: Path, options: ExportOptions, overwrite: bool) -> None:
    """Raises InputError for what would fail them all, and for any file that may not be replaced."""
    if options.left is not None:
        raise InputError(f"--left names one image, but {manifest.folder} is a batch of pairs")
    if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in SUFFIXES):
        raise InputError(
            f"{manifest.folder} is a batch, which is exported into a folder, not the file {folder}"
        )
    if options.calibration is not None:
        read_calibration(options.calibration)  # only to see that it can be read
    stores = (entry.item.store(manifest.folder) for entry in manifest.entries() if entry.matched)
    check_some_store_has_layer(options, stores)
    for entry in manifest.entries():
        if not entry.matched:
            continue
        item = entry.item
        file = _file_for(entry, folder, options)
        truth_files = [name for truth in item.truths.values() for name in (truth.file, truth.mask)]
        check_not_an_input(file, item.store(manifest.folder), *item.side_files, *truth_files)
        check_replaceable(file, overwrite)


def _file_for(entry: Entry, folder: Path, options: ExportOptions) -> Path:
    """Returns the path that an entry is exported to."""
    return folder / f"{entry.item.name}{options.suffix}"


def _export_one(
    manifest: Manifest, entry: Entry, file: Path, options: ExportOptions, say: Callable[[str], None]
) -> None:
    """Exports one store to `file`, with a pair's own calibration unless the options name another."""
    item = entry.item
    calibration = item.calibration if isinstance(item, Pair) else None
    if not entry.matched:
        raise InputError(entry.error or "it is not matched yet")
    export = Export(
        item.store(manifest.folder),
        options,
        lambda text: say(f"{item.name}: warning: {text}"),
        own_calibration=location(calibration) if calibration else None,
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    description = export.write(file)
    say(f"wrote {file}: {description}")
