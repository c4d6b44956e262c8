"""The files, or the dicts of arrays, that make up one calibration, and the rectified cameras in them."""

import contextlib
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import xxhash

from tilestereo.cameras.files.fields import Field, fields_of
from tilestereo.cameras.files.rigs import Description
from tilestereo.errors import InputError
from tilestereo.stereo.geometry.calibration import Calibration, calibration_of, of_projections, with_size
from tilestereo.stereo.geometry.entries import RawEntry, array_entries, known_entries, raw_entries
from tilestereo.storage.paths import Location, location
from tilestereo.storage.remote.path import RemotePath

_MOST_SOURCES = 4  # the lenses, the rig, and its rectification, as OpenCV's samples save them
_ARRAYS = "the calibration"  # what messages call a dict


class Sources:
    """One calibration as the user gives it. It is read once, on first use.

    Attributes:
        files: Those of its sources that are files.
        name: What messages call it.
    """

    def __init__(self, given: Any) -> None:
        """Takes a path, a URL or a dict of arrays, or a list of those, and raises InputError for all else."""
        sources = given if isinstance(given, list | tuple) else [given]
        if not 0 < len(sources) <= _MOST_SOURCES:
            raise InputError(f"a calibration is one file or two, not {len(sources)}")
        self._sources = [_checked(source) for source in sources]
        self._names = [_ARRAYS if isinstance(source, dict) else str(source) for source in self._sources]
        self.files = [source for source in self._sources if not isinstance(source, dict)]
        self.name = " with ".join(dict.fromkeys(self._names))

    @cached_property
    def entries(self) -> list[tuple[str, list[RawEntry]]]:
        """Each source's name and its keys. It raises InputError if one cannot be read."""
        return [
            (name, array_entries(source) if isinstance(source, dict) else raw_entries(source))
            for name, source in zip(self._names, self._sources, strict=True)
        ]

    @property
    def digest(self) -> str:
        """A hash of what the sources say."""
        said = [(entry.name, entry.tokens) for _, entries in self.entries for entry in entries]
        return xxhash.xxh3_64_hexdigest(str(said).encode())

    def fields(self) -> list[Field]:
        """Returns the keys that describe raw cameras, or raises InputError for one with bad numbers."""
        return [field for name, entries in self.entries for field in fields_of(name, entries)]

    def rectified(self, grey_cameras: bool = False) -> Calibration:
        """Returns what the sources say of a rectified pair. One that has whole cameras wins.

        Args:
            grey_cameras: As for `read_calibration`.

        Raises:
            InputError: They cannot be read, or say nothing of one.
        """
        found = []
        errors = []
        for name, entries in self.entries:
            try:
                found.append(calibration_of(name, known_entries(name, entries), grey_cameras))
            except InputError as error:
                errors.append(error)
        if not any(calibration.is_whole for calibration in found):
            with contextlib.suppress(InputError):
                found += self._of_each_camera()
        if not found:
            raise errors[0]
        return max(found, key=lambda calibration: calibration.is_whole)

    def _of_each_camera(self) -> list[Calibration]:
        """Returns the pair, if any, whose cameras each have their own projection and size, as in ROS."""
        description = Description(self.name, self.fields())
        projections = [field.numbers for field in description.of_each("projection")]
        if len(projections) != 2:
            return []
        first, second = sorted(projections, key=lambda matrix: any(matrix[3::4]))  # which has the baseline
        return [with_size(of_projections(self.name, first, second, unit="m"), *description.size(0))]


def _checked(source: Any) -> Location | dict[str, Any]:
    """Returns a source as a location or a dict, or raises InputError."""
    if isinstance(source, Mapping):
        return dict(source)
    if isinstance(source, RemotePath):
        return source
    if isinstance(source, str | os.PathLike):
        return location(source)
    raise InputError(
        f"a calibration is a file, a dict of arrays by their names such as P1 and P2, or a list of two; "
        f"not {type(source).__name__}"
    )
