"""A store's disparity as one file."""

from pathlib import Path

from tilestereo.errors import InputError, RunError
from tilestereo.outputs.whole import WholeStore
from tilestereo.storage.files import replacing
from tilestereo.storage.writers import WRITERS


def export(store: Path, file: Path, overwrite: bool = False) -> None:
    whole = WholeStore(store)
    if (write := WRITERS.get(file.suffix.lower())) is None:
        raise InputError(f"cannot export to {file}: the suffix must be one of {', '.join(WRITERS)}")
    if file.is_dir():
        raise InputError(f"{file} is a folder")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists: give --overwrite to replace it")
    if not file.parent.is_dir():
        raise InputError(f"the folder {file.parent} does not exist")
    try:
        with replacing(file) as partial:
            write(partial, whole.grid.shape, whole.disparity())
    except OSError as error:
        raise RunError(f"cannot write {file}: {error.strerror or error.__cause__ or error}") from error
