"""The decorators of kernels and of their parts. Numba is imported only if a kernel is not in the cache."""

import functools
import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from tilestereo.simd import cache, deferred, machine_code
from tilestereo.simd.machine_code import MachineCode

P = ParamSpec("P")
R = TypeVar("R")

imported: list["Kernel"] = []

_numba = deferred.module("numba")
_linking = threading.Lock()
_signature = functools.cache(inspect.signature)


class Kernel:
    """A function with one Numba signature, and its place in the cache.

    Attributes:
        is_optional: Whether many runs that import its module never call it.
    """

    def __init__(self, function: Callable[..., Any], signature: str, is_optional: bool) -> None:
        self.function = function
        self.signature = signature
        self.is_optional = is_optional
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.source = function.__code__.co_filename
        self._call: Callable[[tuple[Any, ...]], Any] | None = None

    @property
    def file(self) -> Path:
        """Where it is kept."""
        return cache.file_of(self.name, self.source)

    def code(self, waits: bool = True) -> MachineCode | None:
        """Reads it from the cache, or compiles it. If another process is at that, it `waits` or is None."""
        if code := cache.read(self.file):
            return code
        with cache.claimed(self.file, waits) as is_ours:
            code = cache.read(self.file)
            if is_ours and not code:
                from tilestereo.simd.compiler import compiled

                code = compiled(self.function, self.signature)
                cache.write(self.file, code)
        return code

    def linked(self) -> Callable[[tuple[Any, ...]], Any]:
        """Returns the function that calls it with a tuple of arguments."""
        if self._call is None:
            code = self.code()
            assert code
            with _linking:
                self._call = self._call or machine_code.linked(code, self.name)
        return self._call


def kernel(signature: str, *, optional: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Makes a function a kernel, which is read from the cache, or compiled, when it is first called.

    A kernel has this one Numba signature, releases the GIL, and cannot allocate. It is also compiled before a
    run that imports it, or if it is `optional`, before one whose stages name its very module.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        own = Kernel(function, signature, optional)
        imported.append(own)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return own.linked()(_signature(function).bind(*args, **kwargs).args if kwargs else args)

        return call

    return decorate


def _part(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """Returns a function that kernels can call, to be compiled with these options."""
    return cast(
        Callable[P, R], deferred.Deferred(lambda: _numba.njit(error_model="numpy", **options)(function))
    )


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function a part of the kernels that call it."""
    return _part(function, inline="always")


def routine(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function one that kernels call. With `int16.keep_apart`, it has the registers to itself."""
    return _part(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
