"""Rendering a report's Jinja template into a file. Every value is escaped for HTML."""

import re
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import jinja2

from tilestereo.outputs.target import write_file
from tilestereo.storage.paths import Location

# The scores that a page's tables show as percentages.
SCORES = ("bad-0.5", "bad-1", "bad-2", "bad-3", "bad-4", "D1")

# The folders of an absolute path or a URL, at the start of a word or after an opening bracket.
_FOLDERS = re.compile(r"(?<![^\s(])(\w+:/)?/([^\s/]+/)+")


def _number(value: float | None, digits: int = 0) -> str:
    """Formats a number with thousands separators and a true minus sign. None gives an empty string."""
    if value is None:
        return ""
    return f"{value:,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _duration(seconds: float) -> str:
    """Formats a duration in seconds, from 100 seconds in minutes, and from 100 minutes in hours."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"


def _file_name(path: str) -> str:
    """Returns a path's last part. A page may be passed on, so it does not show its author's folders."""
    return path.rstrip("/").rpartition("/")[2]


def without_folders(message: str) -> str:
    """Returns `message` with each absolute path or URL in it cut down to its last part."""
    return _FOLDERS.sub("", message)


def has_tiles(record: Mapping[str, Any]) -> bool:
    """Returns whether a match had several tiles. The rounds of one tile say nothing."""
    return any(
        sum(stage["tiles_by_round"]) > 1 or stage["pending_tiles"] for stage in record["stages"].values()
    )


def write_page(file: Location, template: str, **values: Any) -> None:
    """Renders a template into `file`, which is written whole or not at all.

    Args:
        file: The page to write.
        template: The template's file name. It may extend base.html and import parts.html.
        **values: The template's variables.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tilestereo.outputs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "duration": _duration,
        "file_name": _file_name,
        "without_folders": without_folders,
    }
    environment.globals |= {
        "SCORES": SCORES,
        "has_tiles": has_tiles,
        "version": metadata.version("tilestereo"),
    }
    write_file(file, environment.get_template(template).render(values).encode(errors="replace"))
