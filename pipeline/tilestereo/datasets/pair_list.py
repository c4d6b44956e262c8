"""A CSV list of rectified pairs. docs/guide/batch.md describes its columns."""

import math
import re

from tilestereo.datasets.folder import Say
from tilestereo.datasets.manifest import Pair
from tilestereo.datasets.table import Row, Table, default_name, file_in, filled, matching, truths_of
from tilestereo.errors import InputError
from tilestereo.storage.paths import Location

# The headings that name each column, without letter case, spaces or punctuation.
_COLUMNS = {
    "name": "name|pair|pairname|scene",
    "left": "left(image|file|path|view)?",
    "right": "right(image|file|path|view)?",
    "range": "(disparity|disp)?range",
    "min": "(range|disparity|disp|d)?min(imum)?|min(imum)?(range|disparity|disp)",
    "max": "(range|disparity|disp|d)?max(imum)?|max(imum)?(range|disparity|disp)",
    "truth": "(ground)?truth(file|path)?|gt",
    "mask": "(truth)?mask",
    "divisor": "divisor",
    "calibration": "calib(ration)?",
    "left_mask": "leftmask",
    "right_mask": "rightmask",
}
_OPTIONAL_FILE_COLUMNS = ("truth", "mask", "calibration", "left_mask", "right_mask")

# A number with a decimal point or comma, but not 1.200 or 1,200, which may be thousands.
_NUMBER = re.compile(r"(?![-+]?[1-9]\d{0,2}[.,]\d{3}$)[-+]?\d{1,20}([.,]\d+)?([eE][-+]?\d\d?)?")
_WHOLE = r"([-+]?\d{1,9})(?:\.0{1,2})?"
# Two whole numbers, perhaps in brackets: 0..63, 0-63, 0:63, [0, 63], 0 to 63 and the like.
_RANGE = re.compile(rf"[\[(]?\s*{_WHOLE}(?:\s*(?:\.\.\.?|[-,;:\u2013\u2026]|to)\s*|\s+){_WHOLE}\s*[\])]?")
# Two with only space between them. This is tried first, so that "-9 -3" ends at -3 and not at 3.
_SPACED_RANGE = re.compile(rf"[\[(]?\s*{_WHOLE}\s+{_WHOLE}\s*[\])]?")


def read_pairs(path: Location, lines: list[str], say: Say) -> list[Pair] | None:
    """Returns the pairs in a list, in its order, or None if it has no header that names both views.

    Args:
        path: The list's absolute path or URL.
        lines: Its lines.
        say: Takes a warning of any columns that are not used.

    Raises:
        InputError: If the header or any row cannot be understood.
    """
    table = Table.find(path, lines, lambda letters: matching(letters, _COLUMNS), {"left", "right"}.issubset)
    if table is None:
        return None
    _check_columns(path, table.columns)
    table.check_columns(say)
    pairs = []
    for line_number, row in table.rows():
        with table.at_line(line_number):
            pairs.append(_pair(row, path.parent))
    return pairs


def _check_columns(path: Location, columns: list[str]) -> None:
    """Refuses columns that do not go together."""
    if ("min" in columns) != ("max" in columns):
        raise InputError(f"{path} must have both the columns min and max, or neither")
    if "mask" in columns and "truth" not in columns:
        raise InputError(
            f"{path} has a column mask, which picks the pixels to score, but no truth: "
            "left_mask and right_mask hide pixels from the match"
        )


def _pair(row: Row, folder: Location) -> Pair:
    """Returns the pair in a row of a list that lies in `folder`."""
    for view in "left", "right":
        if not row.get(view):
            raise InputError(f"it has no {view} image")
    given = filled(row)
    files = {column: file_in(given[column], folder) for column in _OPTIONAL_FILE_COLUMNS if column in given}
    divisor = _divisor(given) if "truth" in files else None
    left = file_in(row["left"], folder)
    right = file_in(row["right"], folder)
    return Pair(
        name=row.get("name") or default_name(left),
        left=left,
        right=right,
        range=_range(given),
        calibration=files.get("calibration"),
        truths=truths_of(files.get("truth"), files.get("mask"), divisor),
        left_mask=files.get("left_mask"),
        right_mask=files.get("right_mask"),
    )


def _number(row: Row, column: str) -> float:
    """Returns the number in a column, or raises InputError if it is missing or ambiguous."""
    if column not in row:
        raise InputError(f"it has no {column}")
    cell = row[column].replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"the {column} {cell[:40]!r} is not a plain number, without thousands separators")
    return float(cell.replace(",", "."))


def _range(row: Row) -> tuple[int, int] | None:
    """Returns a row's lowest and highest disparity, rounded outwards, or None if it gives no range."""
    if "min" in row or "max" in row:
        if "range" in row:
            raise InputError("it gives the range twice, under range and under min and max")
        low = _number(row, "min")
        high = _number(row, "max")
    elif "range" in row:
        text = row["range"].replace("\N{MINUS SIGN}", "-")
        match = _SPACED_RANGE.fullmatch(text) or _RANGE.fullmatch(text)
        if not match:
            raise InputError(f"the range {text[:40]!r} is not two whole numbers, such as 0..63")
        low = float(match[1])
        high = float(match[2])
    else:
        return None
    if low > high:
        raise InputError(f"the range {low:g}..{high:g} is reversed: give the smaller disparity first")
    return math.floor(low), math.ceil(high)


def _divisor(row: Row) -> float | None:
    """Returns a row's divisor of the truth, or None if it gives none."""
    if "divisor" not in row:
        return None
    divisor = _number(row, "divisor")
    if divisor <= 0:
        raise InputError(f"the divisor must be a positive number, not {divisor:g}")
    return divisor
