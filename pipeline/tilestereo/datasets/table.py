"""Reads a CSV list, as spreadsheets save it. The lists of pairs and of sites say what its columns mean."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tilestereo.datasets.folder import Say, stem
from tilestereo.datasets.manifest import Truth
from tilestereo.errors import InputError
from tilestereo.storage.paths import Location, location

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100  # titles and notes may come first
_LONGEST_HEADER = 10_000  # characters
_LARGEST_FILE = 2**28  # bytes
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")  # in an optional column

Row = Mapping[str, str]  # the cells of one row, by column


@dataclass(frozen=True)
class Table:
    """A list whose header has been found."""

    path: Location
    lines: list[str]
    header_index: int  # of its line, from 0
    separator: str
    headings: list[str]  # as they are written
    columns: list[str]  # what each heading names, or "" for nothing

    @classmethod
    def find(
        cls,
        path: Location,
        lines: list[str],
        column_of: Callable[[str], str],
        is_header: Callable[[set[str]], bool],
    ) -> Self | None:
        """Returns the table below the first line that is a header under any separator, if there is one.

        Args:
            path: The list's absolute path or URL.
            lines: As `read_lines` gives them.
            column_of: Names the column of a heading that has lost its letter case, spaces and punctuation.
            is_header: Says whether a line with these columns is the header.
        """
        for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
            for separator in _SEPARATORS:
                for _, headings in _rows(path, [line[:_LONGEST_HEADER]], 0, separator):
                    columns = [column_of(re.sub(r"[\W_]", "", heading.lower())) for heading in headings]
                    if is_header(set(columns)):
                        return cls(path, lines, index, separator, headings, columns)
        return None

    def check_columns(self, say: Say) -> None:
        """Refuses a column that is there twice, and warns of those that are not used."""
        for column in self.columns:
            if column and self.columns.count(column) > 1:
                raise InputError(f"{self.path} has two columns for {column}")
        named = zip(self.headings, self.columns, strict=True)
        if unused := [heading for heading, column in named if heading and not column]:
            say(f"warning: {self.path} has columns that are not used: {', '.join(map(repr, unused))}")

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Yields each row that is neither empty nor a note, with its line number."""
        for line_number, cells in _rows(self.path, self.lines, self.header_index + 1, self.separator):
            is_note = not any(cells[1:]) and cells[0].startswith("#")
            if is_note or cells == self.headings:
                continue
            if any(cells[len(self.columns) :]):
                with self.at_line(line_number):
                    raise InputError(
                        f"it has more cells than the header; quote a cell that holds {self.separator!r}"
                    )
            yield line_number, dict(zip(self.columns, cells, strict=False))

    @contextlib.contextmanager
    def at_line(self, line_number: int) -> Iterator[None]:
        """Meanwhile puts the list's name and a line number before the message of any InputError."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}, line {line_number}: {error}") from None


def read_lines(path: Location) -> list[str]:
    """Returns a list's lines, or raises InputError if the file is too large or is not UTF-8."""
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is no list: it is larger than {_LARGEST_FILE // 2**20} MiB")
    not_text = InputError(f"{path} is not UTF-8 text: give a folder, or a list saved as 'CSV UTF-8'")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:  # as in UTF-16
        raise not_text
    return io.StringIO(text, newline=None).readlines()


def _rows(path: Location, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row in `lines[start:]` that is not empty: its line number, from 1, and its cells."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    line_number = start + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line_number, cells
            line_number = start + reader.line_num + 1  # a quoted cell may span lines
    except csv.Error as error:
        raise InputError(f"{path}, line {line_number}: {error}; is a quotation mark left open?") from None


def matching(letters: str, patterns: Mapping[str, str]) -> str:
    """Returns the column whose pattern matches a heading's letters, or "" if there is none."""
    return next((column for column, pattern in patterns.items() if re.fullmatch(pattern, letters)), "")


def filled(row: Row) -> dict[str, str]:
    """Returns those of a row's cells that are not blank, in any of the ways that people write so."""
    return {column: cell for column, cell in row.items() if column and cell.lower() not in _BLANKS}


def truths_of(file: str | None, mask: str | None, divisor: float | None = None) -> dict[str, Truth]:
    """Returns a row's truth for all pixels, and for those of its mask if it has one."""
    if file is None:
        return {}
    masked = {"masked": Truth(file, mask, divisor)} if mask else {}
    return {"all": Truth(file, None, divisor), **masked}


def default_name(file: str) -> str:
    """Returns a file's stem, or its whole name if it has no suffix."""
    name = location(file).name
    return stem(name) or name


def file_in(cell: str, folder: Location) -> str:
    """Returns the absolute path or URL that a cell names. A relative path starts from `folder`."""
    if "\n" in cell:
        raise InputError("a file's name runs over several lines; is a quotation mark left open?")
    if "://" in cell:
        return str(location(cell))
    path = Path(cell.replace("\\", "/"))
    if cell.startswith("~/"):
        path = path.expanduser()
    if path.is_absolute():
        return str(path)
    if isinstance(folder, Path):
        return str(folder / path)
    return str((folder / str(path)).resolve())  # S3 itself does not know ".."
