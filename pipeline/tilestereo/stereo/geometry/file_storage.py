"""The YAML, JSON and XML that OpenCV's FileStorage writes, and plain YAML."""

import base64
import functools
import re
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
import yaml

from tilestereo.errors import InputError

# Where OpenCV departs from YAML, of which its JSON is otherwise a subset, and what YAML has instead.
_DEPARTURES = {
    r"(?m)^%YAML.*": "",  # it may be "%YAML:1.0", and lack the "---" after it
    r"(?<!\S)//.*": "",  # comments in JSON
    r"\\'": "'",
    r"\t": "    ",
    # These come with text that is pasted from a page.
    "\N{NO-BREAK SPACE}": " ",
    r"(?m)^```.*": "",
}
_JSON_BINARY = "$base64$"
_BINARY_HEADER = 24  # bytes of text that name the type, such as "1d"
_BINARY_TYPES = {"d": "<f8", "f": "<f4", "i": "<i4"}

# A key's line number if known, its name, its values as text, and the groups that it is in, joined by "/".
Value = tuple[int | None, str, str, str]


@functools.lru_cache(maxsize=4)  # the frames of a batch share their calibration
def read_values(path: str, text: str) -> list[Value]:
    """Returns each key of a document with its values. Those of a matrix are its `data`, row by row.

    Raises:
        InputError: If the text is not well formed.
    """
    text = "\n".join(text.splitlines())
    tabs = "; indent with spaces alone" if "\n\t" in text else ""
    try:
        if text.lstrip().startswith("<"):
            return list(_xml_values(ElementTree.fromstring(text.lstrip())))
        for pattern, replacement in _DEPARTURES.items():
            text = re.sub(pattern, replacement, text)
        # A file that was appended to has several documents.
        documents = yaml.compose_all(text, yaml.BaseLoader)
        return [value for document in documents for value in _yaml_values(document)]
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}{tabs}") from None
    except (yaml.YAMLError, ElementTree.ParseError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None


def is_read(name: str, groups: str) -> bool:
    """Returns whether a key counts. A group's plain `width`, `height` or `size` may be a chessboard's."""
    return not groups or name.lower() not in ("width", "height", "size")


def _xml_values(group: ElementTree.Element, groups: str = "") -> Iterator[Value]:
    """Yields the keys in an element, and in the groups within it."""
    for element in group:
        data = element.find("data")
        if data is None:
            data = element
            yield from _xml_values(element, f"{groups}/{element.tag}")
        if is_read(element.tag, groups):
            text = " ".join(data.itertext())
            yield None, element.tag, _decoded(text) if data.get("type_id") == "binary" else text, groups


def _yaml_values(group: yaml.Node, groups: str = "") -> Iterator[Value]:
    """Yields the keys of a mapping, and of the mappings within it."""
    if isinstance(group, yaml.SequenceNode):
        for item in group.value:
            yield from _yaml_values(item, groups)
    if not isinstance(group, yaml.MappingNode):
        return
    for key, node in group.value:
        yield from _yaml_values(node, f"{groups}/{key.value}")
        if is_read(str(key.value), groups):
            yield key.start_mark.line + 1, str(key.value), _yaml_text(node), groups


def _yaml_text(node: yaml.Node) -> str:
    """Returns the scalars in a node, with spaces between them."""
    if isinstance(node, yaml.SequenceNode):
        return " ".join(map(_yaml_text, node.value))
    if isinstance(node, yaml.MappingNode):
        fields = {str(key.value): value for key, value in node.value}
        # These are the fields of a matrix and of a size.
        return " ".join(_yaml_text(fields[name]) for name in ("data", "width", "height") if name in fields)
    text = str(node.value)
    if node.tag.endswith(":binary") or text.startswith(_JSON_BINARY):
        return _decoded(text.removeprefix(_JSON_BINARY))
    return text


def _decoded(text: str) -> str:
    """Returns the numbers that OpenCV has written in Base64, or nothing if they are of no camera's type."""
    content = base64.b64decode(text)
    code = content[:_BINARY_HEADER].decode("latin-1").strip().lstrip("0123456789")
    if code not in _BINARY_TYPES:
        return ""
    return " ".join(map(str, np.frombuffer(content[_BINARY_HEADER:], _BINARY_TYPES[code]).tolist()))
