"""RPCs in text files: OSSIM's .geom, and the .RPB and _RPC.TXT that GDAL passes over.

GDAL reads those two only beside some formats, and takes a damaged one for none. All three count pixels from 0
at the first pixel's centre. Fields have the names of GDAL's RPC metadata, in lower case.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from tilestereo.errors import InputError
from tilestereo.rpc import Rpc
from tilestereo.storage.paths import Location

_OFFSETS_AND_SCALES = [
    f"{axis}_{kind}" for axis in ("line", "samp", "lat", "long", "height") for kind in ("off", "scale")
]
_CUBICS = ("line_num_coeff", "line_den_coeff", "samp_num_coeff", "samp_den_coeff")
_TERMS = 20
_RPC00A_TERMS = (0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 7, 11, 14, 17, 12, 15, 18, 13, 16, 19)  # in RPC00B's order
_UNITS = re.compile(r"\b(pixels|degrees|meters)\b")  # which follow the numbers in an _RPC.TXT
_RPB_ASSIGNMENT = re.compile(r"(\w+)\s*=\s*(?:\(([^()]*)\)|([^;()\n]*);)")


def _number(word: str, key: str, source: str) -> float:
    """Returns a finite number, or raises InputError."""
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"the RPC in {source} is damaged: {word[:40]!r} in {key.upper()} is not a number")
    return number


def _numbers(fields: Mapping[str, str], key: str, count: int, source: str) -> list[float]:
    """Returns the `count` numbers in one of an RPC's fields, or raises InputError."""
    numbers = [_number(word, key, source) for word in _UNITS.sub("", fields.get(key, "")).split()]
    if not numbers:
        raise InputError(f"the RPC in {source} is incomplete: it lacks {key.upper()}")
    if len(numbers) != count:
        raise InputError(
            f"the RPC in {source} is damaged: {key.upper()} has {len(numbers)} values, not {count}"
        )
    if not any(numbers) and not key.endswith("_off"):
        raise InputError(f"the RPC in {source} is damaged: {key.upper()} is zero")
    return numbers


def rpc_from(fields: Mapping[str, str], source: str) -> Rpc:
    """Returns the RPC with these fields. Raises InputError, which names `source`, if they make none."""
    values: dict[str, Any] = {key: _numbers(fields, key, 1, source)[0] for key in _OFFSETS_AND_SCALES}
    values |= {key: _numbers(fields, key, _TERMS, source) for key in _CUBICS}
    rpc = Rpc(**values)
    # A file that ends within its last number has lost that one's exponent, and so has such a pole.
    if rpc.has_pole_above_centre:
        raise InputError(f"the RPC in {source} is damaged: a denominator is zero within its range of heights")
    return rpc


def _read_text(file: Location) -> str:
    """Returns a file's text, without a byte-order mark."""
    return file.read_bytes().decode("utf-8-sig", errors="replace")


def read_keywords(file: Location) -> dict[str, str]:
    """Returns the keys, in lower case, and the values of a file with one `key: value` a line."""
    pairs = (line.partition(":") for line in _read_text(file).splitlines())
    return {key.strip().lower(): value.strip() for key, colon, value in pairs if colon}


def _joined(keywords: Mapping[str, str], suffixes: list[str], source: str) -> dict[str, str]:
    """Returns the fields in keywords that hold one coefficient each, under a cubic's name and a suffix."""
    fields = dict(keywords)
    for cubic in _CUBICS:
        keys = [f"{cubic}_{suffix}" for suffix in suffixes]
        if missing := [key for key in keys if not keywords.get(key)]:
            raise InputError(f"the RPC in {source} is incomplete: it lacks {missing[0].upper()}")
        fields[cubic] = " ".join(keywords[key] for key in keys)
    return fields


def read_rpc_txt(file: Location, source: str) -> Rpc:
    """Returns the RPC in an _RPC.TXT, which messages call `source`."""
    suffixes = [str(term + 1) for term in range(_TERMS)]
    return rpc_from(_joined(read_keywords(file), suffixes, source), source)


def read_rpb(file: Location, source: str) -> Rpc:
    """Returns the RPC in an .RPB, which messages call `source`."""
    fields = {}
    for name, many, one in _RPB_ASSIGNMENT.findall(_read_text(file)):
        key = re.sub("(?=[A-Z])", "_", name).lower().replace("offset", "off").replace("coef", "coeff")
        fields[key] = one or many.replace(",", " ")
    return rpc_from(fields, source)


def geom_rpc(keywords: Mapping[str, str], source: str) -> Rpc:
    """Returns the RPC in the keywords of a .geom, which messages call `source`."""
    if "type" in keywords and not any(key.startswith(_CUBICS) for key in keywords):
        raise InputError(f"{source} holds no RPC, only a model of the type {keywords['type']}")
    form = keywords.get("polynomial_format", "").upper()
    if form not in ("A", "B"):
        raise InputError(f"the RPC in {source} is incomplete: it needs a polynomial_format of A or B")
    _refuse_adjustment(keywords, source)
    suffixes = [f"{term:02}" for term in (_RPC00A_TERMS if form == "A" else range(_TERMS))]
    return rpc_from(_joined(keywords, suffixes, source), source)


def _refuse_adjustment(keywords: Mapping[str, str], source: str) -> None:
    """Raises InputError if OSSIM would move the RPC's pixels by adjustable parameters."""
    current = f"adjustment_{keywords.get('current_adjustment', '0')}.adj_param_"
    for key, value in keywords.items():
        is_adjustment = key.startswith(current) and key.endswith((".parameter", ".center"))
        if is_adjustment and _number(value, key, source):
            raise InputError(
                f"{source} adjusts its RPC ({key} is {value}), which is not supported: set that to 0, "
                "since the pointing is corrected from tie points"
            )


def scene_shape(keywords: Mapping[str, str]) -> tuple[int, int] | None:
    """Returns the height and width of the image that a .geom was made for, if its keywords have them."""
    try:
        shape = int(keywords["number_lines"]), int(keywords["number_samples"])
    except (KeyError, ValueError):
        return None
    return shape if min(shape) > 0 else None
