"""Pairs that are one file each: MPO files, and frames that hold both views side by side or stacked."""

from collections.abc import Iterable, Iterator

from tilestereo.datasets.folder import Folder, LocatedPair, has_image_suffix, has_zarr_suffix, stem
from tilestereo.datasets.manifest import Pair
from tilestereo.datasets.sides import truths_in
from tilestereo.storage.paths import Location

_TRUTH = "truth"  # the folder beside the files


def pairs_in(folder: Folder, files: Iterable[str]) -> Iterator[LocatedPair]:
    """Yields a pair for each of the named files in a folder."""
    for file in files:
        path = str(folder.path / file)
        truths = truths_in(folder.below(_TRUTH), stem(file))
        yield LocatedPair(folder.path.parts, Pair(stem(file), path, path, truths=truths))


def pairs_below(folder: Folder, ancestors: tuple[Location, ...] = ()) -> Iterator[LocatedPair]:
    """Yields a pair for each image in a folder and below it.

    `ancestors` has the real paths of the folders that led here, so that a link back to one is not followed.
    """
    real_path = folder.path.resolve()
    if real_path in ancestors:
        return
    yield from pairs_in(folder, filter(has_image_suffix, folder.files))
    if folder.error:
        yield LocatedPair(folder.path.parts[:-1], Pair(folder.name, "", "", fault=folder.error))
    for name in folder.folders:
        if name.lower() != _TRUTH and not has_zarr_suffix(name):
            yield from pairs_below(Folder(folder.path / name, folder), (*ancestors, real_path))
