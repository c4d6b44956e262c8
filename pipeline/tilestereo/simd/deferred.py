"""Stands in for Numba's objects until a kernel is compiled, so that a run from the cache needs no Numba."""

import functools
import importlib
from collections.abc import Callable
from typing import Any


class Deferred:
    """An object that is made when it is first used, by Python or by Numba's compiler."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.made = functools.cache(make)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as inspection asks of anything
            raise AttributeError(name)
        return getattr(self.made(), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the object."""
        return self.made()(*args, **kwargs)

    @property
    def _numba_type_(self) -> Any:
        """The type by which the compiler knows the object. Numba asks any global value for this."""
        from numba.core.registry import cpu_target

        made = self.made()
        cpu_target.typing_context.refresh()  # making it may have registered something
        return cpu_target.typing_context.resolve_value_type(made)


def module(name: str) -> Any:
    """Returns a module that is imported when it is first used."""
    return Deferred(functools.partial(importlib.import_module, name))
