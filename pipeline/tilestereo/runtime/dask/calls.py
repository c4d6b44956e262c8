"""Calls that travel through Dask as plain bytes.

Dask would search anything else for keys and measure it, and would unpickle it in the scheduler, and in a
worker's own loop, where a missing or different tilestereo breaks the connection rather than one task.
"""

import pickle
from collections.abc import Callable
from typing import Any

make_call = pickle.loads  # the only function that Dask is given


class Call:
    """An object that unpickles as the result of a call. Calls among its arguments are made first."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function = function
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments
