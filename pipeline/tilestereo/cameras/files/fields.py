"""Finds what each key of a calibration means, and which camera it belongs to."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilestereo.errors import InputError
from tilestereo.stereo.geometry.entries import RawEntry, numbers_of


class _Spelling(NamedTuple):
    """How a field is written."""

    names: str  # a pattern, for a key in lower case without separators and without its camera
    counts: tuple[int, ...]  # how many numbers it may have; none for words


_SPELLINGS = {
    "matrix": _Spelling(r"k|m|cm|mtx|(camera|cam|k|intrinsics?)(matrix|mat|mtx)|intrinsics?", (4, 5, 6, 9)),
    "distortion": _Spelling(
        r"d|dc|kc|dist(ortions?)?(coeffs?|coefs?|coefficients?|params|parameters|vector)?",
        (2, 4, 5, 8, 12, 14),
    ),
    "rotation": _Spelling(r"r|om|rvec|rmat|rot(ation)?(matrix|vector)?|rectification(matrix)?", (3, 9)),
    "translation": _Spelling(r"t|tvec|trans(lation)?(matrix|vector)?", (3,)),
    "transform": _Spelling(r"t|rt|extrinsics?(matrix)?|transform", (12, 16)),
    "from_previous": _Spelling(r"tcncnm1", (12, 16)),  # Kalibr's, from the camera before
    "from_body": _Spelling(r"tcamimu", (12, 16)),
    "to_body": _Spelling(r"tbs|timucam", (12, 16)),  # EuRoC's, and OpenVINS's
    "projection": _Spelling(r"p|projection(matrix)?", (12,)),
    "size": _Spelling(r"s|size|resolution|(image|img|frame)size", (2,)),
    "width": _Spelling(r"(image|img|frame)?width", (1,)),
    "height": _Spelling(r"(image|img|frame)?height", (1,)),
    "camera_model": _Spelling(r"camera(model|type)", ()),
    "distortion_model": _Spelling(r"(distortion|dist|lens)?model|distortiontype", ()),
    "is_fisheye": _Spelling(r"(is|use)?fisheye(model)?", ()),
}
_CAMERA = r"(?:cam(?:era)?)?(?:left|right|l|r|\d\d?)"
_PATTERNS = {
    field: re.compile(rf"(?:stereo)?(?P<before>{_CAMERA})??(?:{names})(?P<after>{_CAMERA})?")
    for field, (names, _) in _SPELLINGS.items()
}
_COEFFICIENT = re.compile(
    rf"(?P<before>{_CAMERA})?(?:cam(?:era)?|dist(?:ortion)?|radial|tangential)?"
    rf"(?P<name>k[0-6]|p[12]|s[1-4])(?P<after>{_CAMERA})?"
)
_GROUP = re.compile(r".*?(left|right|(?<=cam)\d+|(?<=camera)\d+).*")
_SIDES = {"left": 0, "l": 0, "right": 1, "r": 1}
# Short keys with so few numbers mean something else: a lens's k1 or p2, or the letters in a note.
_FEWEST_NUMBERS = 2
_STRICT = ("matrix", "distortion", "rotation", "translation", "projection")  # a wrong count is an error
_COEFFICIENT_COUNTS = (4, 5, 8, 14)  # of a distortion; 12 numbers are more often a pose


class Field(NamedTuple):
    """A key that describes a camera or a rig."""

    kind: str  # one of `_SPELLINGS`
    camera: int | None  # its number, or 0 for left and 1 for right, if the key or its group says
    place: str  # the file, the line and the key, for messages
    numbers: list[float]
    words: str  # of a distortion that is given as single keys, the name of each number


def _camera_of(label: str | None, group: str) -> int | None:
    """Returns the camera that a part of a key names, or else the key's group."""
    if not label:
        in_group = _GROUP.fullmatch(re.sub(r"[\W_]", "", group))
        if not in_group:
            return None
        label = in_group[1]
    label = re.sub(r"^cam(era)?", "", label)
    return _SIDES[label] if label in _SIDES else int(label)


def _field_of(source: str, entry: RawEntry) -> Field | None:
    """Returns what a key means, or None if it is of no use."""
    key = re.sub(r"[\W_]", "", entry.name)
    matches = {kind: match for kind, pattern in _PATTERNS.items() if (match := pattern.fullmatch(key))}
    place = entry.place(source)
    count = len(entry.tokens)
    for kind, match in matches.items():
        counts = _SPELLINGS[kind].counts
        camera = _camera_of(match["before"] or match["after"], entry.group)
        if not counts and count:
            return Field(kind, camera, place, [], " ".join(entry.tokens))
        if count in counts and (count >= _FEWEST_NUMBERS or len(key) > len("k1")):
            return Field(kind, camera, place, numbers_of(place, entry.tokens, count), "")
    strict = [kind for kind in matches if kind in _STRICT]
    if strict and count >= _FEWEST_NUMBERS and not any(token.isalpha() for token in entry.tokens):
        choices = " or ".join(map(str, _SPELLINGS[strict[0]].counts))
        raise InputError(f"{place} needs {choices} numbers, with decimal points, but has {count}")
    return None


def unnamed_distortions(source: str, entries: Iterable[RawEntry]) -> Iterator[str]:
    """Yields the places of unknown keys whose numbers may be a lens's distortion. Whole ones are a region."""
    for entry in entries:
        count = len(entry.tokens)
        if count in _COEFFICIENT_COUNTS and not _field_of(source, entry):
            with contextlib.suppress(InputError):
                if any(number % 1 for number in numbers_of(source, entry.tokens, count)):
                    yield entry.place(source)


def unknown_matrices(source: str, entries: Iterable[RawEntry]) -> list[str]:
    """Returns the unknown keys that have as many numbers as a camera matrix."""
    return [entry.name for entry in entries if len(entry.tokens) == 9 and not _field_of(source, entry)]


def _single_keys(source: str, entries: Sequence[RawEntry]) -> list[tuple[str, Field]]:
    """Returns each distortion that is given as single keys, with the group that those are in."""
    sets: dict[tuple[str, int | None], list[dict[str, RawEntry]]] = {}
    for entry in entries:
        match = _COEFFICIENT.fullmatch(re.sub(r"[\W_]", "", entry.name))
        if match and len(entry.tokens) == 1:
            camera = _camera_of(match["before"] or match["after"], entry.group)
            lenses = sets.setdefault((entry.group, camera), [{}])
            if match["name"] in lenses[-1]:  # the next of a list of cameras
                lenses.append({})
            lenses[-1][match["name"]] = entry
    found = []
    for (group, camera), lenses in sets.items():
        for keys in lenses:
            if "k1" in keys:  # else p1 and p2 are SGM's penalties
                numbers = [numbers_of(entry.place(source), entry.tokens, 1)[0] for entry in keys.values()]
                field = Field("distortion", camera, keys["k1"].place(source), numbers, " ".join(keys))
                found.append((group, field))
    return found


def fields_of(source: str, entries: Sequence[RawEntry]) -> list[Field]:
    """Returns the fields among the keys of a file, which messages call `source`.

    Raises:
        InputError: A field has bad numbers, or too few or too many.
    """
    singles = _single_keys(source, entries)
    # In XML, a group also has the numbers of its keys, but in the file's order.
    groups = {group for group, _ in singles}
    others = (entry for entry in entries if f"{entry.group}/{entry.name}" not in groups)
    fields = [field for entry in others if (field := _field_of(source, entry))]
    if any(field.kind == "distortion" for field in fields):
        return fields
    return fields + [field for _, field in singles]
