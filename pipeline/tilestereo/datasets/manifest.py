"""A batch's manifest, which lists its pairs or its sites, and what became of each.

The file has a header, and then one line for each of them, all in JSON. The names of the fields of `Entry`,
`Pair`, `Site` and `Truth` are its keys, so they are part of the format. An entry's `item` is under its kind.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import xxhash

from tilestereo.errors import DeniedError, InputError
from tilestereo.storage.paths import Location, write_whole
from tilestereo.storage.probes import VisibilityProbe, of_file
from tilestereo.storage.store.store import Store

# The files in a batch's folder, beside the stores.
MANIFEST = "batch.jsonl"
SUMMARY = "summary.csv"

_FORMAT = "tilestereo-batch"
_FORMAT_VERSIONS = {"pair": 1, "site": 2}  # the oldest that can hold each kind
_LONGEST_HEADER = 2**16  # bytes

Kind = Literal["pair", "site"]
# "unscored" is a pair or a site that is matched, but whose truth could not be used.
Status = Literal["done", "unscored", "failed", "pending"]


@dataclass(frozen=True, slots=True)
class Truth:
    """Ground truth, and which of its pixels to score.

    Attributes:
        file: The path or URL of the disparities, or of the heights.
        mask: That of an image whose brightest pixels are scored, or None to score all.
        divisor: What the file holds for a disparity of one pixel, or None for its format's default.
    """

    file: str
    mask: str | None = None
    divisor: float | None = None


@dataclass(frozen=True, slots=True)
class Pair:
    """One stereo pair of a data set. Its files are absolute paths or URLs.

    Attributes:
        name: The path of its store in the batch's folder, with slashes and without the suffix.
        left: The left view, or "" if it is missing.
        right: The right view, or "" if it is missing.
        range: The lowest and the highest disparity in pixels, if the data set gives them.
        calibration: The calibration file.
        truths: By the name of the pixels that each scores, such as "all" or "nonocc".
        left_mask: An image that hides pixels of the left view from the match.
        right_mask: An image that hides pixels of the right view from the match.
        has_range_in_calibration: Whether to read the range from the calibration. KITTI's has none, so an
            error in it need not fail the pair.
        fault: Why the pair cannot be matched.
        cameras: The files that describe the cameras, for the match. Its images may then be raw.
    """

    kind: ClassVar[Kind] = "pair"

    name: str
    left: str
    right: str
    range: tuple[int, int] | None = None
    calibration: str | None = None
    truths: Mapping[str, Truth] = field(default_factory=dict)
    left_mask: str | None = None
    right_mask: str | None = None
    has_range_in_calibration: bool = True
    fault: str | None = None
    cameras: Sequence[str] = ()

    @property
    def first_image(self) -> str:
        """A file by which to know the pair."""
        return self.left or self.right

    @property
    def files(self) -> list[str | None]:
        """All its inputs but the truth."""
        return [self.left, self.right, self.left_mask, self.right_mask, self.calibration, *self.cameras]

    def store(self, folder: Location) -> Location:
        """Returns the path of the pair's store in a batch's folder."""
        return folder / f"{self.name}.zarr"


@dataclass(frozen=True, slots=True)
class Site:
    """The raw satellite images for one surface model. Its files are absolute paths or URLs.

    Attributes:
        name: The path of its store in the batch's folder, with slashes and without the suffix.
        images: In the order in which they are numbered.
        options: Its own settings of the group `dsm`, as JSON has them.
        truths: Its reference surface, under "all", and with a mask under "masked" too.
        fault: Why no model can be made.
    """

    kind: ClassVar[Kind] = "site"

    name: str
    images: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    truths: Mapping[str, Truth] = field(default_factory=dict)
    fault: str | None = None

    @property
    def first_image(self) -> str:
        """A file by which to know the site."""
        return self.images[0] if self.images else "no image"

    @property
    def files(self) -> list[str | None]:
        """All its inputs but the truth."""
        options = self.options
        return [*self.images, options.get("geoid"), options.get("align_to"), *options.get("masks", [])]

    def store(self, folder: Location) -> Location:
        """Returns the path of the site's store in a batch's folder."""
        return folder / f"{self.name}.zarr"


Item = Pair | Site  # what a batch makes one store of


@dataclass(frozen=True, slots=True)
class Entry:
    """A pair or a site, and what became of it: one line of the manifest.

    Attributes:
        item: The inputs.
        status: How far it got.
        error: Why it failed or was not scored.
        warnings: What `match` or `dsm` would have warned of.
        run: Facts of its store, such as `width`, `range_min`, `worker_seconds`, `rounds` and `fingerprint`.
        scores: The scores against each truth, with the keys of `item.truths`.
    """

    item: Item
    status: Status = "pending"
    error: str | None = None
    warnings: tuple[str, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)
    scores: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def matched(self) -> bool:
        """Whether its store was complete when the entry was written."""
        return self.status in ("done", "unscored")

    @property
    def pixels(self) -> int:
        """The size of its store, or 0 if it has none."""
        return int(self.run.get("width", 0) * self.run.get("height", 0))

    def line(self) -> str:
        """Returns the entry as one line of JSON, without a line end."""
        fields = dataclasses.asdict(self)
        return json.dumps({self.item.kind: fields.pop("item"), **fields}, separators=(",", ":"))

    @classmethod
    def of_line(cls, line: str | bytes) -> Self:
        """Returns the entry in a line of JSON.

        Raises:
            ValueError, KeyError, TypeError, AttributeError: If the line is damaged.
        """
        entry = json.loads(line)
        item_type: type[Item] = Site if Site.kind in entry else Pair
        item = entry.pop(item_type.kind)
        if any(part in ("", ".", "..") for part in item["name"].split("/")):
            raise ValueError("a name leads out of the folder")
        for key in "range", "images", "cameras":
            if item.get(key) is not None:
                item[key] = tuple(item[key])
        item["truths"] = {name: Truth(**truth) for name, truth in item["truths"].items()}
        entry["warnings"] = tuple(entry["warnings"])
        return cls(item_type(**item), **entry)


@dataclass(frozen=True)
class Manifest:
    """The manifest in a folder, which need not exist yet."""

    folder: Location

    portable: ClassVar[bool] = True  # whether another process can read it

    def probes(self) -> list[VisibilityProbe]:
        """Returns a probe that a worker sees the batch's folder."""
        return [of_file(self.path)]

    @property
    def path(self) -> Location:
        """The manifest's file."""
        return self.folder / MANIFEST

    def header(self) -> dict[str, Any] | None:
        """Returns the header, with the batch's `dataset` and `settings`, or None if there is no batch here.

        Raises:
            InputError: If the manifest has a newer format.
        """
        try:
            with self.path.open("rb") as file:
                first_line = file.read(_LONGEST_HEADER).partition(b"\n")[0]
            header: dict[str, Any] = json.loads(first_line)
            if header["format"] != _FORMAT:
                return None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
            return None
        except DeniedError:  # as for any missing file, where the folder may not be listed
            return None
        if header["format_version"] > max(_FORMAT_VERSIONS.values()):
            raise InputError(f"{self.path} needs a newer tilestereo")
        return header

    def kind(self) -> Kind:
        """Returns what the batch is of."""
        return "site" if "sites" in (self.header() or {}) else "pair"

    def entries(self) -> Iterator[Entry]:
        """Yields the entries in the data set's order, reading one at a time.

        Raises:
            InputError: If there is no manifest, or a line is damaged or missing.
        """
        header = self.header()
        if header is None:
            raise InputError(f"{self.folder} is not the folder of a batch")
        damaged = InputError(f"{self.path} is damaged: run the same batch command again to repair it")
        count = 0
        with self.path.open("rb") as file:
            file.readline()  # the header
            for line in file:
                try:
                    entry = Entry.of_line(line)
                except (ValueError, KeyError, TypeError, AttributeError):
                    raise damaged from None
                count += 1
                yield entry
        if count != header.get("sites", header.get("pairs")):
            raise damaged

    def write(self, header: Mapping[str, Any], kind: Kind, count: int, lines: Iterable[str]) -> None:
        """Replaces the manifest, atomically.

        Args:
            header: What to record of the whole batch, besides the format and the count.
            kind: What the batch is of.
            count: The number of `lines`.
            lines: Each `Entry.line()`.
        """
        full_header = {
            "format": _FORMAT,
            "format_version": _FORMAT_VERSIONS[kind],
            f"{kind}s": count,
            **header,
        }
        all_lines = itertools.chain([json.dumps(full_header)], lines)
        write_whole(self.path, (f"{line}\n".encode() for line in all_lines))


def fingerprint(store: Location) -> str | None:
    """Returns a hash of a store's content, or None unless the store is complete.

    An entry records it, so that its scores are not taken for those of a later result.
    """
    checksums = Store(store).checksums()
    return None if checksums is None else xxhash.xxh3_64_hexdigest(checksums.tobytes())
