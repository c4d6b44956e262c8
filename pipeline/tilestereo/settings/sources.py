"""The forms in which users give settings: nested or dotted keys, TOML files, and `--set KEY=VALUE`."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilestereo.errors import InputError

_LIST_SETTINGS = (
    "range",
    "window",
    "input.bands",
    "smoothness.steps",
    "dsm.bounds",
    "dsm.masks",
    "calibration",
)
_MAX_QUOTED_CHARACTERS = 80  # of a file's line in an error message


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the (dotted name, value) pairs of nested tables. Names are in lower case, with _ for -."""
    for key, value in values.items():
        name = prefix + str(key).strip().lower().replace("-", "_")
        if isinstance(value, Mapping) and name != "calibration":  # whose keys are no settings
            yield from flatten(value, name + ".")
        else:
            yield name, value


def read_config(path: Path) -> dict[str, Any]:
    """Reads a TOML file of settings.

    Returns:
        A layer for `resolve`, with dotted names. Neither names nor values are checked here.

    Raises:
        InputError: The file cannot be read, is not TOML in UTF-8, or gives one setting in two spellings.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        items = list(flatten(tomllib.loads(text)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_quote_bad_line(text, error)}") from None
    names = [name for name, _ in items]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{path} sets {name} twice")
    return dict(items)


def _quote_bad_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Returns a colon and the line that the error names, or "" if it names none."""
    match = re.search(r"at line (\d+)", str(error))
    if not match:
        return ""
    line = text.split("\n")[int(match[1]) - 1]
    return ": " + ascii(line[:_MAX_QUOTED_CHARACTERS])  # escaped, a no-break space or a curly quote shows


def parse_assignment(text: str) -> dict[str, Any]:
    """Parses the KEY=VALUE of a `--set` option.

    Returns:
        A layer for `resolve`, which converts the value from text. For a setting that is a list, both "[a, b]"
        and "a,b" become a list of texts.

    Raises:
        InputError: There is no equals sign.
    """
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}")
    key = key.strip()
    if key.lower() in _LIST_SETTINGS:
        return {key: re.findall(r"[^\s,\[\]]+", value)}
    return {key: value.strip().strip("\"'")}
