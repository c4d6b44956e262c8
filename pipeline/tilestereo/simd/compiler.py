"""Compiles a kernel with Numba. Only a process that finds one missing from the cache imports this."""

import contextlib
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
from numba import types
from numba.core import inline_closurecall, postproc, transforms
from numba.core.compiler_lock import global_compiler_lock
from numba.np.numpy_support import as_dtype

from tilestereo.simd.machine_code import C_CONTIGUOUS, WRITEABLE, ArrayType, MachineCode, TupleType, is_import

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Inliner(inline_closurecall.InlineWorker):  # type: ignore[misc]
    """Numba's inliner, without its two copies of the code that it has just made for one call.

    Each block's copy holds all the function's variables, so they took half of a large kernel's time.
    """

    def inline_ir(self, caller: Any, block: Any, index: int, callee: Any, *args: Any, **kwargs: Any) -> Any:
        """Puts the callee's own blocks in place of a call."""
        blocks = list(callee.blocks.values())
        for each in blocks:
            each.__deepcopy__ = lambda _memo, itself=each: itself
        try:
            return super().inline_ir(caller, block, index, callee, *args, **kwargs)
        finally:
            for each in blocks:
                del each.__deepcopy__


_usual_post_processing = postproc.PostProcessor.run


def _post_process(self: Any, emit_dels: bool = False, extend_lifetimes: bool = False) -> None:
    """Does what Numba does after most passes, but finds the lifetimes of variables only if asked."""
    function = self.func_ir
    if emit_dels or function.is_generator:
        _usual_post_processing(self, emit_dels, extend_lifetimes)
        return
    function.blocks = transforms.canonicalize_cfg(function.blocks)
    function.variable_lifetime = postproc.VariableLifetime(function.blocks)
    function.generator_info = None


@contextlib.contextmanager
def _hastened() -> Iterator[None]:
    """Meanwhile spares Numba that idle work, and the garbage collector's searches, which take a quarter."""
    was_collecting = gc.isenabled()
    gc.disable()
    inline_closurecall.InlineWorker = _Inliner
    postproc.PostProcessor.run = _post_process
    try:
        yield
    finally:
        inline_closurecall.InlineWorker = _Inliner.__base__
        postproc.PostProcessor.run = _usual_post_processing
        if was_collecting:
            gc.enable()


def _tuple_type(members: Sequence[Any]) -> TupleType:
    """Returns what has to be checked of values with these types of Numba's."""
    checked: list[tuple[int, ArrayType | TupleType]] = []
    for place, member in enumerate(members):
        if isinstance(member, types.Array):
            flags = {"A": 0, "C": C_CONTIGUOUS}[member.layout] | (WRITEABLE if member.mutable else 0)
            checked.append((place, ArrayType(as_dtype(member.dtype), member.ndim, flags)))
        elif isinstance(member, types.BaseTuple):
            checked.append((place, _tuple_type(member.types)))
    return TupleType(len(members), checked)


def compiled(function: Callable[..., Any], signature: str) -> MachineCode:
    """Compiles a function for one signature, so that it releases the GIL and cannot allocate."""
    with global_compiler_lock, _hastened():
        (result,) = numba.njit(signature, **_OPTIONS)(function).overloads.values()
    library = result.library
    assert not (library.has_dynamic_globals or result.environment.consts), "it holds only in this process"
    module = library._final_module
    lacking = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    return MachineCode(
        object_file=library._get_compiled_object(),
        entry=result.fndesc.llvm_cpython_wrapper_name,
        environment=result.fndesc.env_name,
        imports=list(filter(is_import, lacking)),
        arguments=_tuple_type(result.signature.args),
    )
