"""A CSV list of sites, each with its raw satellite images. docs/guide/batch.md describes its columns."""

import contextlib
import fnmatch
import re
from dataclasses import dataclass, field
from typing import Any

from tilestereo.datasets.folder import Say
from tilestereo.datasets.manifest import Site
from tilestereo.datasets.names import folded
from tilestereo.datasets.table import Row, Table, default_name, file_in, filled, matching, truths_of
from tilestereo.errors import InputError
from tilestereo.settings import resolve
from tilestereo.storage.paths import Location, location
from tilestereo.storage.projection import crs_from

_IMAGE = "(?:image|img|view)"
_FILE = "(?:file|path|name)?"
_NUMBERED_IMAGE = re.compile(rf"{_IMAGE}{_FILE}(\d{{1,3}}|[a-h]){_FILE}")
_NUMBERED_MASK = re.compile(rf"{_IMAGE}?mask(\d{{1,3}}|[a-h])|{_IMAGE}(\d{{1,3}}|[a-h])mask")
# The headings that name each other column, without letter case, spaces or punctuation.
_COLUMNS = {
    "site": "name|(site|aoi)(name|id)?",
    "image": f"{_IMAGE}{_FILE}",
    "images": f"{_IMAGE}{_FILE}s",
    "image mask": f"{_IMAGE}mask",
    "truth": "(ground)?truth(file|path)?|gt|lidar",
    "mask": "(truth)?mask",
    "resolution": "(resolution|cellsize)m?",
    "crs": "crs|epsg(code)?",
    "bounds": "bounds|bbox",
    "west": "west|xmin|minx",
    "south": "south|ymin|miny",
    "east": "east|xmax|maxx",
    "north": "north|ymax|maxy",
    "pairs": "pairs",
    "geoid": "geoid",
    "align_to": "alignto",
}
_EDGES = ("west", "south", "east", "north")
_FILES = ("truth", "mask", "geoid", "align_to")
# A comma is a decimal one. Were it for thousands, the bounds would lie outside the images and be refused.
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?")


@dataclass
class _Draft:
    """What the rows so far say of one site."""

    name: str
    images: list[str] = field(default_factory=list)
    masks: list[str | None] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)  # by column, with the edges as `bounds`
    fault: str | None = None

    def site(self) -> Site:
        """Returns the site, once all its rows are read."""
        options = dict(self.values)
        truths = truths_of(options.pop("truth", None), options.pop("mask", None))
        if any(self.masks):
            options["masks"] = self.masks
        return Site(self.name, tuple(self.images), options, truths, self.fault)


def read_sites(path: Location, lines: list[str], say: Say) -> list[Site] | None:
    """Returns the sites in a list, in its order, or None if it has no header that names their images.

    Args:
        path: The list's absolute path or URL.
        lines: Its lines.
        say: Takes a warning of any columns that are not used.

    Raises:
        InputError: If the header or any row cannot be understood.
    """
    table = Table.find(path, lines, _column, _is_header)
    if table is None:
        return None
    _check_columns(path, set(table.columns))
    table.check_columns(say)
    has_a_row_a_site = any(map(_number_of, table.columns))
    drafts: dict[object, _Draft] = {}
    name = None
    for line_number, row in table.rows():
        with table.at_line(line_number):
            given = filled(row)
            cells = _image_cells(given, path.parent)
            # Merged cells of a spreadsheet leave the name to a site's first row.
            name = row.get("site") or (name if "image" in given else None)
            if name is None and "image" in given:
                raise InputError("it has no site")
            key = line_number if has_a_row_a_site or name is None else folded(name)
            draft = drafts.setdefault(key, _Draft(name or default_name(cells[0][0])))
            _add_images(draft, cells)
            _add_values(draft, _values(given, path.parent))
    return [draft.site() for draft in drafts.values()]


def _ordinal(text: str) -> int:
    """Returns the number of an image that a heading gives in digits, or as a letter from "a"."""
    return int(text) if text.isdecimal() else ord(text) - ord("a") + 1


def _column(letters: str) -> str:
    """Returns the column that a heading names: a key of `_COLUMNS`, "image N", "image mask N", or ""."""
    if numbered := _NUMBERED_IMAGE.fullmatch(letters):
        return f"image {_ordinal(numbered[1])}"
    if numbered := _NUMBERED_MASK.fullmatch(letters):
        return f"image mask {_ordinal(numbered[1] or numbered[2])}"
    return matching(letters, _COLUMNS)


def _number_of(column: str) -> str:
    """Returns the N of the column "image N", and "" for any other."""
    numbered = re.fullmatch(r"image (\d+)", column)
    return numbered[1] if numbered else ""


def _is_header(columns: set[str]) -> bool:
    """Returns whether a line names two images, or a site and its images. A title may name one."""
    numbered = sum(bool(_number_of(column)) for column in columns)
    return numbered >= 2 or ("site" in columns and bool(columns & {"image", "images"}))


def _check_columns(path: Location, columns: set[str]) -> None:
    """Refuses columns that do not go together."""
    if len(columns & {"image", "images"}) + any(map(_number_of, columns)) > 1:
        raise InputError(
            f"{path} must name its images in one way: image1, image2 and so on, images, or image"
        )
    for column in sorted(columns):
        if column.startswith("image mask") and column.replace(" mask", "") not in columns:
            raise InputError(f"{path} has a column for {column}, but none for {column.replace(' mask', '')}")
    if 0 < len(columns & set(_EDGES)) < len(_EDGES):
        raise InputError(f"{path} must have all the columns west, south, east and north, or none")
    if "mask" in columns and "truth" not in columns:
        raise InputError(
            f"{path} has a column mask, which picks the cells to score, but no truth: "
            "mask1, mask2 and so on, or image_mask, hide an image's pixels"
        )


def _image_cells(given: Row, folder: Location) -> list[tuple[str, str | None]]:
    """Returns the path or the pattern of each image in a row, with its mask."""
    if "images" in given:
        separator = r"[;|\n]" if re.search(r"[;|\n]", given["images"]) else ","
        names = filter(None, map(str.strip, re.split(separator, given["images"])))
        cells: list[tuple[str, str | None]] = [(name, None) for name in names]
    else:
        numbered = sorted(filter(_number_of, given), key=lambda column: int(_number_of(column)))
        columns = ["image"] if "image" in given else numbered
        cells = [(given[column], given.get(column.replace("image", "image mask"))) for column in columns]
    if not cells:
        raise InputError("it has no image")
    return [(file_in(image, folder), mask and file_in(mask, folder)) for image, mask in cells]


def _matches(pattern: Location) -> list[Location]:
    """Returns what exists at a path with * or ? in any part, by name. Hidden files do not count."""
    if not re.search(r"[*?]", str(pattern)):
        return [pattern] if pattern.exists() else []
    found: list[Location] = []
    wanted = pattern.name.replace("[", "[[]")
    for folder in _matches(pattern.parent):
        with contextlib.suppress(OSError):
            names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
            found += [folder / name for name in names if fnmatch.fnmatchcase(name, wanted)]
    return found


def _add_images(draft: _Draft, cells: list[tuple[str, str | None]]) -> None:
    """Adds a row's images to a site. A pattern that matches nothing fails the site, as a lost file does."""
    for image, mask in cells:
        files = [image]
        if re.search(r"[*?]", image) and not location(image).exists():
            files = list(map(str, _matches(location(image))))
        if not files:
            draft.fault = draft.fault or f"no file matches {location(image)}"
        if mask and len(files) > 1:
            raise InputError(f"{image} names {len(files)} images, but a mask is for one")
        draft.images += files
        draft.masks += [mask] * len(files)


def _add_values(draft: _Draft, values: dict[str, Any]) -> None:
    """Adds a row's other values to a site, unless an earlier row has given another."""
    for column, value in values.items():
        if draft.values.setdefault(column, value) != value:
            raise InputError(f"an earlier row gives the site {draft.name!r} another {column}")


def _values(given: Row, folder: Location) -> dict[str, Any]:
    """Returns a row's truth, and the settings of the group `dsm` that it gives, all checked."""
    values: dict[str, Any] = {column: given[column] for column in ("crs", "pairs") if column in given}
    if "resolution" in given:
        values["resolution"] = _number(given["resolution"].removesuffix("m").strip(), "resolution")
    if bounds := _bounds(given):
        values["bounds"] = bounds
    if "crs" in values:
        values["crs"] = re.sub(r"^(\d+)[.,]0+$", r"\1", values["crs"])  # as in a column of floats
        crs_from(values["crs"])
    if values:
        resolve({"dsm": values})
    return values | {column: file_in(given[column], folder) for column in _FILES if column in given}


def _number(cell: str, column: str) -> float:
    """Returns the number in a cell, or raises InputError."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"the {column} {cell[:40]!r} is not a plain number, without thousands separators")
    return float(cell.replace(",", "."))


def _bounds(given: Row) -> list[float] | None:
    """Returns a row's west, south, east and north, or None if it gives none."""
    if any(edge in given for edge in _EDGES):
        if "bounds" in given:
            raise InputError("it gives the bounds twice, under bounds and under west, south, east and north")
        if missing := [edge for edge in _EDGES if edge not in given]:
            raise InputError(f"it has no {missing[0]}")
        return [_number(given[edge], edge) for edge in _EDGES]
    if "bounds" not in given:
        return None
    text = given["bounds"].strip("[]() ")
    for separator in r",?[\s;]+", r"\s*,\s*":
        if len(edges := re.split(separator, text)) == len(_EDGES):
            return [_number(edge, "bound") for edge in edges]
    raise InputError(f"the bounds {text[:60]!r} are not four numbers: west, south, east and north")
