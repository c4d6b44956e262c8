"""Sums of four products of bytes, by the best instructions of the processor that Numba compiles for.

LLVM does not find these instructions in portable code. Every method gives the same bits, as long as two
products of a byte and a weight add up within int16. Kernels do not use this module.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from tilestereo.simd.codegen import I16, call, constant

# Takes an IR builder and three vectors of int32: sums, pixels and weights. To each lane of the sums it adds
# the four products of that lane's unsigned bytes of pixels and signed bytes of weights.
MultiplyAdd = Callable[[Any, Any, Any, Any], Any]


class Method(NamedTuple):
    """How to multiply on one kind of processor, and the tile of sums that its registers hold."""

    multiply_add: MultiplyAdd
    lanes: int  # int32 in a vector
    vectors: int  # along x, in a tile
    outputs: int  # channels in a tile


def _in_one_step(name: str) -> MultiplyAdd:
    """Returns the multiply-add by `vpdpbusd`, whose LLVM intrinsic is `name`."""

    def multiply_add(builder: Any, sums: Any, pixels: Any, weights: Any) -> Any:
        return call(builder, name, sums.type, sums, pixels, weights)

    return multiply_add


def _by_pairs(pmaddubsw: str, pmaddwd: str) -> MultiplyAdd:
    """Returns the multiply-add by two LLVM intrinsics: one sums pairs of products, one pairs of those."""

    def multiply_add(builder: Any, sums: Any, pixels: Any, weights: Any) -> Any:
        as_bytes = ir.VectorType(ir.IntType(8), 4 * sums.type.count)
        halves = ir.VectorType(I16, 2 * sums.type.count)
        factors = builder.bitcast(pixels, as_bytes), builder.bitcast(weights, as_bytes)
        pairs = call(builder, pmaddubsw, halves, *factors)
        return builder.add(sums, call(builder, pmaddwd, sums.type, pairs, constant(halves, 1)))

    return multiply_add


def _signed_halves(builder: Any, vector: Any) -> tuple[Any, Any]:
    """Emits the low and the high half of each lane, each extended to the lane with its sign."""
    shift = constant(vector.type, vector.type.element.width // 2)
    return builder.ashr(builder.shl(vector, shift), shift), builder.ashr(vector, shift)


def _portably(builder: Any, sums: Any, pixels: Any, weights: Any) -> Any:
    """Emits the multiply-add in int16 lanes, which each hold two bytes. It needs shifts, but no shuffle."""
    halves = ir.VectorType(I16, 2 * sums.type.count)
    pixels = builder.bitcast(pixels, halves)
    low_weights, high_weights = _signed_halves(builder, builder.bitcast(weights, halves))
    low = builder.mul(builder.and_(pixels, constant(halves, 0xFF)), low_weights)
    high = builder.mul(builder.lshr(pixels, constant(halves, 8)), high_weights)
    first_pair, second_pair = _signed_halves(builder, builder.bitcast(builder.add(low, high), sums.type))
    return builder.add(builder.add(sums, first_pair), second_pair)


# By the feature that each needs, best first. AVX-512 has 32 registers, and the others have 16.
_X86_METHODS = {
    "avx512vnni": Method(_in_one_step("llvm.x86.avx512.vpdpbusd.512"), 16, 3, 8),
    "avx512bw": Method(_by_pairs("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"), 16, 2, 8),
    "avxvnni": Method(_in_one_step("llvm.x86.avx512.vpdpbusd.256"), 8, 3, 4),
    "avx2": Method(_by_pairs("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"), 8, 2, 4),
    "ssse3": Method(_by_pairs("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"), 4, 2, 4),
}
_PORTABLE = Method(_portably, 4, 4, 4)


def method_for(context: Any) -> Method:
    """Returns the best method among the features that a Numba target context names.

    Numba names all the host's features. If NUMBA_CPU_FEATURES is set, only those in it count.
    """
    _triple, _processor, features = context.codegen().magic_tuple()
    named = features.split(",")
    return next((method for feature, method in _X86_METHODS.items() if f"+{feature}" in named), _PORTABLE)
