"""The file that a command writes: checked before any work, and either whole or absent afterwards."""

import contextlib
import os
import stat
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tilestereo.errors import InputError, RunError, remote_as_input
from tilestereo.storage import assembly
from tilestereo.storage.paths import Location, location
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.working_folder import working_folder


def behind_links(file: Location) -> Location:
    """Returns the file that a symbolic link leads to, and any other as it is.

    A finished file is renamed into place, which would replace the link itself.
    """
    return Path(os.path.realpath(file)) if isinstance(file, Path) and file.is_symlink() else file


def _check_is_ordinary(file: Path) -> None:
    """Raises InputError for a path that the system refuses, and for a device, a pipe or a socket."""
    try:
        mode = file.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise InputError(f"cannot write {file}: it is no ordinary file")


def check_replaceable(file: Location, overwrite: bool) -> None:
    """Raises InputError if no file can be written there, or one exists while `overwrite` is False."""
    if isinstance(file, RemotePath) and file.scheme != "s3":
        raise InputError(f"cannot write {file}: files are written to a folder, or to s3://")
    if isinstance(file, Path):
        _check_is_ordinary(file)
    with remote_as_input():
        if file.is_dir():
            raise InputError(f"{file} is a folder")
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists: give --overwrite to replace it")


def inputs_of(attributes: Mapping[str, Any]) -> list[str | None]:
    """Returns where a store's images were, and its masks, calibration, weights, geoid and reference."""
    images = attributes.get("inputs", {})
    if isinstance(images, Mapping):  # a match names its views
        return [*(image.get("location") for image in images.values()), *attributes.get("side_files", [])]
    settings = attributes.get("settings", {})
    site = settings.get("dsm", {})
    files = [site.get("geoid"), site.get("align_to"), *(site.get("masks") or [])]
    return [*(image.get("location") for image in images), *files, settings.get("model", {}).get("weights")]


def _identity(file: Location) -> Hashable:
    """Returns what all names of one file have in common, or None for a local file that is not there."""
    if isinstance(file, RemotePath):
        return file.resolve()
    with contextlib.suppress(OSError):
        status = file.stat()
        return status.st_dev, status.st_ino
    return None


def check_not_inputs(
    files: Iterable[Location], owner: Location, inputs: Iterable[Location | str | None]
) -> None:
    """Raises InputError if any of `files` is among the `inputs` of a store or a batch. None is ignored."""
    files_by_identity = {identity: file for file in files if (identity := _identity(file))}
    for source in filter(None, inputs):
        if file := files_by_identity.get(_identity(location(source))):
            raise InputError(f"{file} is an input of {owner}, and is never replaced")


def check_not_an_input(
    file: Location, store: Location, attributes: Mapping[str, Any], *other_inputs: Location | str | None
) -> None:
    """Raises InputError if `file` is a file that a store was made from, or one of `other_inputs`.

    Not even --overwrite replaces those. None among `other_inputs` is ignored.
    """
    check_not_inputs([file], store, [*inputs_of(attributes), *other_inputs])


def check_target(file: Location, overwrite: bool) -> None:
    """Raises InputError if `file` may not be replaced, or if its folder does not exist."""
    check_replaceable(file, overwrite)
    folder = behind_links(file).parent
    if isinstance(folder, Path) and not folder.is_dir():
        raise InputError(f"the folder {folder} does not exist")


@contextlib.contextmanager
def writing(file: Location) -> Iterator[None]:
    """Turns an OSError in the block into a RunError that names `file`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {file}: {error.strerror or error}") from error


def write_file(file: Location, content: bytes) -> None:
    """Writes a file that is in memory, whole or not at all, or raises RunError."""
    file = behind_links(file)
    with writing(file), working_folder(file) as folder:
        draft = assembly.begin(file, folder)
        draft.finish([draft.write(0, 0, content)])
