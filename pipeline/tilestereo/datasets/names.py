"""Names that are safe as paths below OUTDIR, on any file system, and as cells of a spreadsheet."""

import re
import unicodedata
from collections.abc import Sequence

from tilestereo.datasets.manifest import MANIFEST, SUMMARY, Item
from tilestereo.errors import InputError

# Control characters, bytes that are not text, what Windows forbids, and what splits a cell in some locales.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff<>:"|?*;]')
_FORMULA_STARTS = ("-", "+", "=", "@")  # in a spreadsheet
_LONGEST_PART = 255 - len(".zarr")  # bytes


def safe(name: str) -> str:
    """Returns a name with "_" for each unsafe character, and before a start that is unsafe.

    The letters of any script stay. A slash, either way round, makes a folder.
    """
    parts = []
    for raw_part in re.split(r"[/\\]", unicodedata.normalize("NFC", name)):
        part = _UNSAFE.sub("_", raw_part.strip())
        if part in ("", "."):
            continue
        # A leading dot would hide the part, or as ".." lead out of OUTDIR.
        parts.append(f"_{part}" if part.startswith(".") else part)
    path = "/".join(parts)
    if not path or path.startswith(_FORMULA_STARTS):
        return f"_{path}"
    return path


def folded(name: str) -> str:
    """Returns a name as a file system sees it that ignores letter case and Unicode's normal forms."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def check(items: Sequence[Item]) -> None:
    """Raises an InputError unless every store can have a path of its own.

    No two may be one, no store may lie in another or in the place of one of the batch's own files, and no
    part of a name may be too long for a file system.
    """
    items_by_folded_name: dict[str, Item] = {}
    for item in items:
        key = folded(item.name)
        first = items_by_folded_name.setdefault(key, item)
        if first is not item:
            names = repr(item.name) if first.name == item.name else f"{first.name!r} and {item.name!r}"
            raise InputError(
                f"the names of two {item.kind}s collide ({names}), those of {first.first_image} and "
                f"{item.first_image}: rename one, or give each a name in a CSV list"
            )
        for folder in key.split("/")[:-1]:
            if folder.endswith(".zarr") or folder in (MANIFEST, SUMMARY):
                raise InputError(f"the name {item.name!r} collides with OUTDIR's own {folder}: rename it")
        if max(len(part.encode()) for part in item.name.split("/")) > _LONGEST_PART:
            raise InputError(f"the name {item.name[:40]!r}... is longer than {_LONGEST_PART} bytes")
