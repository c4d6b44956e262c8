"""The keys of a calibration file and their numbers, whatever its syntax."""

import contextlib
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tilestereo.errors import InputError
from tilestereo.stereo.geometry import file_storage
from tilestereo.storage.paths import Location

_LARGEST_FILE = 2**20  # bytes
_LARGEST_ARRAY = 2**10  # bytes or numbers, of one that may describe a camera

# The keys that are read, in lower case, and how many numbers each has.
_COUNTS = {
    **dict.fromkeys(["cam0", "cam1"], 9),
    **dict.fromkeys(["doffs", "baseline", "vmin", "vmax", "width", "height", "ndisp"], 1),
    # KITTI has P0 to P3, or P_rect_00 to P_rect_03. OpenCV has P1 and P2.
    **{f"{prefix}{camera}": 12 for prefix in ("p", "p_rect_0") for camera in range(4)},
    **{f"s_rect_0{camera}": 2 for camera in range(4)},
    "q": 16,
    "image_size": 2,
}
_SYNONYMS = {
    **dict.fromkeys(["image_width", "imagewidth"], "width"),
    **dict.fromkeys(["image_height", "imageheight"], "height"),
    **dict.fromkeys(["imagesize", "img_size", "imgsize"], "image_size"),
}
# With so many numbers these keys mean something else: SGM's penalties or a lens's tangential distortion,
# a mere letter or a quaternion, and Kalibr's groups.
_NAMESAKES = {("p1", 1), ("p2", 1), ("q", 0), ("q", 4), ("cam0", 0), ("cam1", 0)}
# What OpenCV, its samples, ROS and Kalibr call a camera's matrix before rectification.
_RAW_CAMERA_KEY = re.compile(r"k|[km]_?0?\d|.*(camera_?mat|intrinsic|mtx).*")
RAW_CAMERA = "raw camera"  # stands for any such key, and has no numbers

_COMMENT = re.compile(r"(#|%|//|--).*")
_NUMPY_WRAPPER = re.compile(r"\b(np\.|numpy\.)?array(?=\()")  # around a matrix pasted from Python
_TOKEN = re.compile(r"""[^\s=:,;|\[\](){}"']+""")
_NUMBER = re.compile(r"[-+]?(\d{1,20}(\.\d*)?|\.\d+)(e[-+]?0?\d\d?)?")

Source = Location | str  # what messages call a calibration
Entries = dict[str, list[float]]  # the numbers of each key in a file; a matrix row by row


class RawEntry(NamedTuple):
    """A key as it stands in a file, with the tokens that should be its numbers."""

    line_number: int | None
    name: str
    tokens: list[str]
    group: str = ""  # the keys that it is nested in

    def place(self, source: Source) -> str:
        """Returns where it stands, for a message."""
        return (
            f"{source}, line {self.line_number}: {self.name}"
            if self.line_number
            else f"{source}: {self.name}"
        )


def read_entries(path: Location) -> Entries:
    """Returns the numbers of each known key in a text file, a file of OpenCV's FileStorage, or an .npz.

    Raises:
        InputError: If the file cannot be read, or its numbers are bad or contradict others.
    """
    return known_entries(path, raw_entries(path))


def known_entries(source: Source, found: Iterable[RawEntry]) -> Entries:
    """Returns the numbers of the keys that describe rectified cameras, or raises InputError for bad ones."""
    entries: Entries = {}
    for entry in found:
        key = _SYNONYMS.get(entry.name, entry.name)
        if _RAW_CAMERA_KEY.fullmatch(key):
            entries[RAW_CAMERA] = []
        if key not in _COUNTS or (key, len(entry.tokens)) in _NAMESAKES:
            continue
        place = entry.place(source)
        numbers = numbers_of(place, entry.tokens, _COUNTS[key])
        if entries.setdefault(key, numbers) != numbers:
            raise InputError(f"{place} is given twice, with different values")
    return entries


def raw_entries(path: Location) -> list[RawEntry]:
    """Returns every key of a file in lower case, known or not."""
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    content = _read_bytes(path)
    if suffix == "npz":
        return _npz_entries(path, content)
    if suffix == "npy":
        raise InputError(f"{path} is one array with no name: save it as numpy.savez(FILE, Q=Q)")
    if b"\0" in content:
        raise InputError(f"{path} is not UTF-8 text: save the calibration as UTF-8")
    # Bytes that are not UTF-8 may well be in a comment.
    text = content.decode("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    if suffix in ("yml", "yaml", "xml", "json") or "opencv-matrix" in text:
        return [
            RawEntry(line_number, name.lower(), _TOKEN.findall(values.lower()), group.lower())
            for line_number, name, values, group in file_storage.read_values(str(path), text)
        ]
    return _text_entries(text)


def _read_bytes(path: Location) -> bytes:
    """Returns a small file's content, which is unpacked if its name ends with .gz, as OpenCV does."""
    try:
        with path.open("rb") as file:
            content = (gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file).read(_LARGEST_FILE + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"cannot unpack {path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or 'no such file'}") from None
    if len(content) > _LARGEST_FILE:
        raise InputError(
            f"{path} is larger than 1 MiB, the limit for a calibration: "
            "save P1 and P2, or Q, without the rectification's maps"
        )
    return content


def _npz_entries(path: Location, content: bytes) -> list[RawEntry]:
    """Returns the arrays that `numpy.savez` has written. Those of Python objects are not loaded."""
    entries: list[RawEntry] = []
    try:
        with (
            zipfile.ZipFile(io.BytesIO(content)) as archive,
            np.lib.npyio.NpzFile(io.BytesIO(content)) as arrays,
        ):
            for name in arrays:
                # An array that cannot be loaded, or is too large, is only an error if it is needed.
                is_small = archive.getinfo(f"{name}.npy").file_size <= _LARGEST_ARRAY
                with contextlib.suppress(*() if _is_known(name.lower()) else [ValueError]):
                    entries += array_entries({name: arrays[name] if is_small else []})
    except (KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as NumPy's arrays: {error}") from None
    return entries


def array_entries(arrays: Mapping[str, Any], group: str = "") -> list[RawEntry]:
    """Returns the keys of a dict of arrays, numbers and words, and of the dicts within it."""
    entries = []
    for name, value in arrays.items():
        key = str(name).lower()
        if isinstance(value, Mapping) and "data" not in value:
            entries += array_entries(value, f"{group}/{key}")
            continue
        try:
            values = np.asarray(value["data"] if isinstance(value, Mapping) else value, object).ravel()
        except ValueError:  # arrays of unequal shapes, such as the corners in each picture of a board
            continue
        for inner in values[:_LARGEST_ARRAY]:
            if isinstance(inner, Mapping):  # as in a list of cameras
                entries += array_entries(inner, f"{group}/{key}")
        if file_storage.is_read(key, group):
            entries.append(
                RawEntry(None, key, [str(each).lower() for each in values[:_LARGEST_ARRAY]], group)
            )
    return entries


def _is_known(name: str) -> bool:
    """Returns whether a name in lower case is that of a key that is read."""
    return name in _COUNTS or name in _SYNONYMS


def _is_prose(tokens: list[str]) -> bool:
    """Returns whether a line is a title or a note: it starts with two words, and the first is no key."""
    return len(tokens) > 1 and not _is_known(tokens[0]) and tokens[0].isalpha() and tokens[1].isalpha()


def _text_entries(text: str) -> list[RawEntry]:
    """Returns each word with the tokens up to the next word, whatever separates them, even line ends."""
    entries: list[RawEntry] = []
    lower = text.lower().replace("camera matrix", "camera_matrix")  # as ROS's ost.txt has it
    current: RawEntry | None = None  # the entry to which the next numbers belong
    for line_number, line in enumerate(lower.splitlines(), 1):
        tokens = _TOKEN.findall(_COMMENT.sub("", _NUMPY_WRAPPER.sub("", line)))
        if _is_prose(tokens):
            current = None
            continue
        for token in tokens:
            if token[0].isalpha():  # a key, or a unit
                current = RawEntry(line_number, token, [])
                entries.append(current)
            elif current is not None:
                current.tokens.append(token)
    return entries


def numbers_of(place: str, tokens: list[str], count: int) -> list[float]:
    """Returns the tokens as exactly `count` numbers, or raises an InputError that starts with `place`."""
    for token in tokens:
        if not _NUMBER.fullmatch(token):
            raise InputError(f"{place} has {token[:30]!r}, which is not a number")
    if len(tokens) != count:
        noun = "numbers" if count > 1 else "number"
        message = f"{place} needs {count} {noun} but has {len(tokens)}"
        if len(tokens) > count:
            message += ": write decimals with a point, and no thousands separator"
        raise InputError(message)
    return [float(token) for token in tokens]
