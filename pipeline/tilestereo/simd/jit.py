"""Compiles each kernel for one signature, into a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock

from tilestereo.identity import method_digest

P = ParamSpec("P")
R = TypeVar("R")

_loaders: list[Callable[[], Any]] = []


@functools.cache
def _cache_folder() -> str:
    """Returns the cache's folder for this code, this Numba and this processor.

    Numba watches only a kernel's own file, and machines of different kinds may share a home folder.
    """
    key = hashlib.sha256(
        f"{method_digest()} {numba.__version__} {llvmlite.binding.get_host_cpu_name()}".encode()
    )
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("tilestereo")
    return str(Path(root, key.hexdigest()[:16]))


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, but a read does not first import the whole compiler and SciPy, which takes 0.3 s.

    Only code that allocates needs any of that, and a kernel cannot. The compiler imports it when it runs.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Returns the compiled kernel, or None if it is not in the cache."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)
        return None


def kernel(signature: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Makes a function a kernel, which is compiled, or read from the cache, when it is first needed.

    A kernel has this one Numba signature, releases the GIL, and cannot allocate.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
        usual_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = _cache_folder()
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            dispatcher._cache = _KernelCache(function)
        numba.config.CACHE_DIR = usual_folder

        @functools.cache
        def load() -> Any:
            with global_compiler_lock:
                if not dispatcher.signatures:
                    dispatcher.compile(signature)
                    dispatcher.disable_compile()
            return dispatcher

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return cast(R, load()(*args, **kwargs))

        _loaders.append(load)
        return call

    return decorate


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function a part of the kernels that call it."""
    return cast(Callable[P, R], numba.njit(inline="always", error_model="numpy")(function))


def routine(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function one that kernels call. With `int16.keep_apart`, it has the registers to itself."""
    options = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Callable[P, R], numba.njit(**options)(function))


class _NotCached(Exception):
    """A kernel would have to be compiled."""


class _RefuseToCompile(event.Listener):  # type: ignore[misc]
    """Stops Numba from compiling any kernel of this package."""

    def on_start(self, started: Any) -> None:
        """Raises _NotCached when the compilation of one of our functions starts."""
        if started.data["dispatcher"].py_func.__module__.startswith("tilestereo."):
            raise _NotCached

    def on_end(self, _: Any) -> None:
        """Does nothing, but Numba requires it."""


def load_all(may_compile: bool) -> bool:
    """Readies every imported kernel. Returns False if one is not cached and may not be compiled."""
    refusal = event.install_listener("numba:compile", _RefuseToCompile())
    with (
        contextlib.suppress(_NotCached),
        global_compiler_lock,
        contextlib.nullcontext() if may_compile else refusal,
    ):
        for load in _loaders:
            load()
        return True
    return False
