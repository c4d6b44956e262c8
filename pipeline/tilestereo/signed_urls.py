"""Keeping the query of a web address, which may be a signature, out of all that is shown or stored."""

import re
from typing import Self

_QUERY = re.compile(r"""(https?:/[^?"\n]*)\?[^\s"]+""", re.IGNORECASE)


class UrlText(str):
    """A web address without its query, which only `in_full` gives back."""

    query: str

    @classmethod
    def hiding(cls, shown: str, query: str) -> Self:
        """Returns the text `shown`, with a query that starts with a question mark."""
        text = cls(shown)
        text.query = query
        return text

    def __str__(self) -> str:
        return self  # and not a plain copy


def in_full(text: str) -> str:
    """Returns a path or URL with the query that it may hide."""
    return text + text.query if isinstance(text, UrlText) else text


def without_queries(text: str) -> str:
    """Returns a text in which no web address has a query."""
    return _QUERY.sub(r"\1", text)
