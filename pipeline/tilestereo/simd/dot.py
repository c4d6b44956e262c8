"""The dot product of int16 values, for kernels."""

from typing import Any

from llvmlite import ir

from tilestereo.simd.codegen import intrinsic, types
from tilestereo.simd.int16 import call, element
from tilestereo.simd.lanes import LANES

_INT32 = ir.IntType(32)
_FACTORS = ir.VectorType(ir.IntType(16), LANES)
_PRODUCTS = ir.VectorType(_INT32, LANES)
_PAIR_SUMS = ir.VectorType(_INT32, LANES // 2)


def _load_widened(builder: Any, start: Any, offset: int) -> Any:
    """Emits the load of LANES int16 from `offset` elements after a pointer, and returns them as int32."""
    address = builder.bitcast(builder.gep(start, [_INT32(offset)]), _FACTORS.as_pointer())
    return builder.sext(builder.load(address, align=1), _PRODUCTS)


def _add_pairs(builder: Any, products: Any) -> Any:
    """Emits the sums of each two neighbouring lanes. LLVM makes one instruction of this and the products."""
    even_lanes = builder.shuffle_vector(products, products, _PAIR_SUMS(list(range(0, LANES, 2))))
    odd_lanes = builder.shuffle_vector(products, products, _PAIR_SUMS(list(range(1, LANES, 2))))
    return builder.add(even_lanes, odd_lanes)


def dot_product(length: int) -> Any:
    """Returns a function for kernels, `dot(array, index, other, other_index)`, whose loop is unrolled.

    It gives the dot product of `length` contiguous int16 from each flat index. The sum must fit int32.

    Args:
        length: A multiple of LANES.
    """

    def dot(_typing_context: Any, array: Any, index: Any, other: Any, other_index: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            start = element(context, builder, array, values[0], values[1])
            other_start = element(context, builder, other, values[2], values[3])
            total = _PAIR_SUMS([0] * _PAIR_SUMS.count)
            for offset in range(0, length, LANES):
                factors = _load_widened(builder, start, offset)
                other_factors = _load_widened(builder, other_start, offset)
                total = builder.add(total, _add_pairs(builder, builder.mul(factors, other_factors)))
            return call(builder, f"llvm.vector.reduce.add.v{_PAIR_SUMS.count}i32", _INT32, total)

        return types.int32(array, types.int64, other, types.int64), lower

    return intrinsic(dot)
