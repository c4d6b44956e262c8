"""A folder of a download, listed once, in which names are looked up in any letter case."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tilestereo.datasets.manifest import Pair
from tilestereo.errors import RemoteError
from tilestereo.storage.paths import Location, entries

Say = Callable[[str], None]  # takes a line for the user, such as a warning

_IMAGE_SUFFIXES = frozenset([
    "bmp", "cub", "dng", "gif", "gtiff", "img", "j2k", "jp2", "jpeg", "jpg", "jps", "mpo", "nc", "nitf",
    "npy", "ntf", "pfm", "pgm", "png", "pnm", "ppm", "tif", "tiff", "vrt", "webp",
])  # fmt: skip
_DOWNLOAD_SUFFIXES = (".pgm", ".png", ".ppm")  # the formats in which the public data sets come
_SYSTEM_FILES = ("__macosx", "lost+found", "@eadir", "thumbs.db", "desktop.ini")


class LocatedPair(NamedTuple):
    """A pair and where it was found. Its name still lacks the folders that tell it from other pairs."""

    folders: Sequence[str]  # all those above it, from the root down
    pair: Pair


class _Listing(NamedTuple):
    """The sorted names in a folder."""

    files: list[str]
    folders: list[str]


def stem(name: str) -> str:
    """Returns a file's name without its last suffix, or "" if it has no suffix."""
    return name.rpartition(".")[0]


def has_image_suffix(name: str) -> bool:
    """Returns whether a file's name ends as that of an image does."""
    return "." in name and name.rpartition(".")[2].lower() in _IMAGE_SUFFIXES


def has_zarr_suffix(name: str) -> bool:
    """Returns whether a folder's name ends in .zarr."""
    return name.lower().endswith(".zarr")


class Folder:
    """A folder that is listed on first use. Hidden files and those of the operating system are left out.

    Attributes:
        path: Where the folder is.
        error: Why it could not be listed. This is set only once its content has been asked for.
    """

    def __init__(self, path: Location, parent: "Folder | None" = None) -> None:
        self.path = path
        self.error: str | None = None
        self._parent = parent
        self._children: dict[str, Folder] = {}

    @property
    def name(self) -> str:
        """The last part of the folder's path."""
        return self.path.name

    @cached_property
    def parent(self) -> "Folder":
        """The folder that holds this one."""
        return self._parent or Folder(self.path.parent)

    @cached_property
    def _listing(self) -> _Listing:
        """The folder's content, as far as it can be read. A failure sets `error`."""
        files: list[str] = []
        folders: list[str] = []
        try:
            for name, is_folder in entries(self.path):
                if not name or name.startswith(".") or name.lower() in _SYSTEM_FILES:
                    continue
                if is_folder:
                    folders.append(name)
                else:
                    files.append(name)
        except OSError as error:
            self.error = f"cannot read {self.path}: {error.strerror or error}"
        except RemoteError as error:
            self.error = str(error)
        return _Listing(sorted(files), sorted(folders))

    @property
    def files(self) -> list[str]:
        """The names of the files in the folder, sorted."""
        return self._listing.files

    @property
    def folders(self) -> list[str]:
        """The names of the folders in the folder, sorted."""
        return self._listing.folders

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        """Each real name by its keys, in lower case: "name" for a file, "stem.*" for an image, "folder/"."""
        # The downloads' own formats come last, to win over a converted copy or an export with the same stem.
        images = [name for name in self.files if has_image_suffix(name)]
        images.sort(key=lambda name: name.lower().endswith(_DOWNLOAD_SUFFIXES))
        return {
            **{name.lower(): name for name in self.files},
            **{stem(name).lower() + ".*": name for name in images},
            **{name.lower() + "/": name for name in self.folders},
        }

    def file(self, *names: str) -> str | None:
        """Returns the path of the first of the named files that exists. "im0.*" is an image in any format."""
        for name in names:
            real_name = self._names_by_key.get(name.lower())
            if real_name:
                return str(self.path / real_name)
        return None

    def below(self, *names: str) -> "Folder | None":
        """Returns the folder that is reached by going down through `names`, or None if one is missing."""
        if not names:
            return self
        real_name = self._names_by_key.get(names[0].lower() + "/")
        if real_name is None:
            return None
        child = self._children.setdefault(real_name, Folder(self.path / real_name, self))
        return child.below(*names[1:])

    def ancestors(self, count: int) -> Iterator[tuple["Folder", tuple[str, ...]]]:
        """Yields `count` folders from this one upwards, each with the names that lead back down to here."""
        folder = self
        way_down: tuple[str, ...] = ()
        for _ in range(count):
            yield folder, way_down
            way_down = (folder.name, *way_down)
            folder = folder.parent


def incomplete_pair(name: str, left: str | None, right: str | None, place: Location) -> Pair:
    """Returns a pair that fails for a view without its partner, so that the view is not dropped unnoticed.

    One of `left` and `right` is None, and `place` is the folder in which that view should have been.
    """
    lacking = "right" if left else "left"
    return Pair(name, left or "", right or "", fault=f"{left or right} has no {lacking} view in {place}")
