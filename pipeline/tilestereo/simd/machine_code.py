"""A compiled kernel, and how a process calls one without Numba, whose import takes longer than a small match.

The code is an object file, which LLVM links. Its entry is the wrapper that Numba makes for Python, which
takes a tuple of arguments and releases the GIL, but does not check their types.
"""

import ctypes
import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

# Bits of an array's `flags.num`.
C_CONTIGUOUS = 0x1
WRITEABLE = 0x400

_HELPERS = "numba._helperlib"  # the library in C that wrappers call, as to read an array's header
_HELPER_PREFIX = "numba_"
_Wrapper = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)


class ArrayType(NamedTuple):
    """What a kernel requires of an array."""

    dtype: np.dtype[Any]
    ndim: int
    flags: int  # that it must have


class TupleType(NamedTuple):
    """What a kernel requires of a tuple, such as that of all its arguments."""

    length: int
    members: Sequence[tuple[int, "ArrayType | TupleType"]]  # by place; the wrapper converts the numbers


class MachineCode(NamedTuple):
    """All that is kept of a kernel's compilation."""

    object_file: bytes
    entry: str  # the wrapper's symbol
    environment: str  # that of a pointer which the wrapper checks, and through which a kernel reads nothing
    imports: Sequence[str]  # the symbols that it takes from Python and from Numba's helpers
    arguments: TupleType


def _fits(values: Any, required: TupleType) -> bool:
    """Returns whether a tuple's arrays have the types, the axes and the layout that a kernel requires."""
    if not isinstance(values, tuple) or len(values) != required.length:
        return False
    for place, member in required.members:
        value = values[place]
        if type(member) is TupleType:
            if not _fits(value, member):
                return False
            continue
        dtype, ndim, flags = member  # type: ignore[misc]
        if not isinstance(value, np.ndarray):
            return False
        if value.dtype != dtype or value.ndim != ndim or value.flags.num & flags != flags:
            return False
    return True


def _described(value: Any) -> str:
    """Returns the type of an argument, for a message."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_described, value))})"
    if not isinstance(value, np.ndarray):
        return type(value).__name__
    layout = "" if value.flags.c_contiguous else "strided "
    return f"{'' if value.flags.writeable else 'read-only '}{layout}{value.ndim}-D {value.dtype}"


@functools.cache
def _helpers() -> dict[str, int]:
    """Returns the address of each of Numba's helpers. Their library is loaded without its package."""
    if _HELPERS in sys.modules:
        return dict(sys.modules[_HELPERS].c_helpers)
    package = importlib.util.find_spec("numba")
    spec = package and PathFinder.find_spec(_HELPERS, package.submodule_search_locations)
    assert spec
    library = importlib.util.module_from_spec(spec)
    sys.modules.pop(_HELPERS, None)  # so that Numba, if it comes later, imports it in the usual way
    return dict(library.c_helpers)


def is_import(symbol: str) -> bool:
    """Returns whether a symbol that a kernel lacks is Python's or a helper. LLVM finds those of C itself."""
    return symbol.startswith(("Py", "_Py", _HELPER_PREFIX))


def _address(symbol: str) -> int:
    """Returns where a function or an object of Python's lies, or one of Numba's helpers."""
    if symbol.startswith(_HELPER_PREFIX):
        return _helpers()[symbol.removeprefix(_HELPER_PREFIX)]
    address = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, symbol))
    # Numba takes the symbol of an exception for the class itself, where C has a pointer to it.
    return int(ctypes.c_void_p.from_address(address).value or 0) if symbol.startswith("PyExc_") else address


@functools.cache
def _provide(symbol: str) -> None:
    """Tells LLVM where an import lies."""
    llvm.add_symbol(symbol, _address(symbol))


@functools.cache
def _target() -> Any:
    """Returns LLVM's target for this machine."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


def linked(code: MachineCode, name: str) -> Callable[[tuple[Any, ...]], Any]:
    """Returns a function that calls a kernel with a tuple of arguments. Wrong ones raise TypeError."""
    for symbol in code.imports:
        _provide(symbol)
    # One engine each, since the routines in two kernels may have the same names.
    empty = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty, _target().create_target_machine())
    engine.remove_module(empty)  # which it would compile
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    ctypes.c_void_p.from_address(engine.get_global_value_address(code.environment)).value = id(None)
    wrapper: Any = _Wrapper(engine.get_function_address(code.entry))
    wrapper.engine = engine  # which owns the code

    def call(arguments: tuple[Any, ...]) -> Any:
        if not _fits(arguments, code.arguments):
            raise TypeError(f"the kernel {name} does not take {_described(arguments)}")
        return wrapper(None, arguments, None)

    return call
