"""What the vector modules share to define their operations in LLVM IR. Kernels do not use this module.

An operation is a Numba intrinsic, which only compiled code can call. It is written in one of two ways:

- Under `@operation`, if the types of its operands are fixed. The function takes an llvmlite IR builder
  and the operands' values, and returns the result's value.
- Under `@intrinsic`, if it takes arrays, whose types vary. The function takes Numba's typing context and
  the operands' types, and returns a signature and a function that emits the code.

Either way, a kernel calls the operation without that first argument.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from llvmlite import ir

from tilestereo.simd import deferred
from tilestereo.simd.deferred import Deferred

Decorator = Callable[[Callable[..., Any]], Any]

I16 = ir.IntType(16)
I32 = ir.IntType(32)

# Numba's modules. Only code that runs during a compilation may use them.
types = deferred.module("numba.core.types")
cgutils = deferred.module("numba.core.cgutils")
_extending = deferred.module("numba.extending")

INT64 = Deferred(lambda: types.int64)
_vector_types: list[Deferred] = []


def _define_vector_type(lanes: Any, operators: Mapping[Any, str]) -> Any:
    """Makes the type of `vector_type`."""
    kind_class = type(f"Vector{lanes.count}", (types.Type,), {})
    kind = kind_class(kind_class.__name__)
    # Numba is to hold it as one plain LLVM value.
    _extending.register_model(kind_class)(
        lambda manager, numba_type: _extending.models.PrimitiveModel(manager, numba_type, lanes)
    )
    for symbol, instruction in operators.items():
        _define_operator(kind, symbol, instruction)
    return kind


def vector_type(lanes: Any, operators: Mapping[Any, str]) -> Deferred:
    """Returns the Numba type of an LLVM vector type. There can be only one for each count of lanes.

    Args:
        lanes: The LLVM type.
        operators: For each function of the `operator` module that is to work lane by lane, the name of the IR
            builder's method that emits it.
    """
    _vector_types.append(Deferred(functools.partial(_define_vector_type, lanes, operators)))
    return _vector_types[-1]


def signature(result: Any, *operands: Any) -> Any:
    """Returns the Numba signature with these types, of which some may be deferred."""
    result, *made = (each.made() if isinstance(each, Deferred) else each for each in (result, *operands))
    return result(*made)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Returns Numba's `intrinsic` of a definition, deferred."""

    def make() -> Any:
        for kind in _vector_types:  # whose operators must be known before the compiler meets one
            kind.made()
        return _extending.intrinsic(definition)

    return Deferred(make)


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    """Emits a call of the LLVM function `name`, whose result has the LLVM type `returns`."""
    function_type = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emits the address of the element at a flat `index` of a C-contiguous array, or of a pointer."""
    if not isinstance(array_type, types.CPointer):
        array = context.make_array(array_type)(context, builder, array).data
    return builder.gep(array, [index])


def vector_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, kind: Any) -> Any:
    """Emits the address that `element` gives, as a pointer to the LLVM vector type `kind`."""
    return builder.bitcast(element(context, builder, array_type, array, index), kind.as_pointer())


def constant(kind: Any, value: float) -> Any:
    """Returns the constant of the LLVM vector type `kind` that has `value` in every lane."""
    return kind([value] * kind.count)


def shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Emits a vector of the chosen `lanes`, which count through `a` and then on through `b`."""
    order = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(order))


def broadcast(builder: Any, scalar: Any, kind: Any) -> Any:
    """Emits a vector of the LLVM type `kind` that has the low bits of the integer `scalar` in every lane."""
    first = builder.insert_element(kind(ir.Undefined), builder.trunc(scalar, kind.element), I32(0))
    return shuffle(builder, first, first, [0] * kind.count)


def operation(result: Any, *operands: Any) -> Decorator:
    """Returns a decorator that turns `emit(builder, *values)` into a function for kernels.

    Args:
        result: The Numba type of the result: a `vector_type` or INT64.
        operands: The Numba types of one to four operands.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        def definition() -> Any:
            return signature(result, *operands), lower

        # Numba binds a call's arguments by the Python signature, so each count needs its own.
        by_arity: dict[int, Callable[..., Any]] = {
            1: lambda _, a: definition(),
            2: lambda _, a, b: definition(),
            3: lambda _, a, b, c: definition(),
            4: lambda _, a, b, c, d: definition(),
        }
        return intrinsic(by_arity[len(operands)])

    return decorate


def _define_operator(kind: Any, symbol: Any, instruction: str) -> None:
    """Makes a Python operator work lane by lane on two vectors of a Numba type."""

    @operation(kind, kind, kind)
    def apply(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b)

    def implementation_for(a, b):  # type: ignore[no-untyped-def]  # Numba compares its signature
        if a == kind and b == kind:
            return lambda a, b: apply(a, b)
        return None

    _extending.overload(symbol)(implementation_for)
