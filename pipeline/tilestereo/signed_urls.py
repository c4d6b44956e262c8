"""Keeping the query of a web address, which may be a signature, out of all that is shown or stored."""

import re

_QUERY = re.compile(r"""(https?:/[^?"\n]*)\?[^\s"]+""", re.IGNORECASE)


class UrlText(str):
    """A web address without its query, which only `in_full` gives back."""

    query: str  # with its question mark

    def __str__(self) -> str:
        return self  # and not a plain copy


def with_hidden_query(text: str) -> str:
    """Returns a web address that has a query as a `UrlText`, and any other text as it is."""
    if not _QUERY.search(text):
        return text
    shown, mark, query = text.partition("?")
    hiding = UrlText(shown)
    hiding.query = mark + query
    return hiding


def in_full(text: str) -> str:
    """Returns a path or URL with the query that it may hide."""
    return text + text.query if isinstance(text, UrlText) else text


def without_queries(text: str) -> str:
    """Returns a text in which no web address has a query."""
    return _QUERY.sub(r"\1", text)
