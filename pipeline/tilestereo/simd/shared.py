"""Counters through which the kernels of several threads take turns. They lie in int64 arrays."""

import sys
from typing import Any

from tilestereo.simd.codegen import I32, call, element, intrinsic, types

_GIVE_WAY = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


@intrinsic
def take(_typing: Any, counters: Any, index: Any) -> Any:
    """Adds one to a counter, and returns what it was. No two threads get the same number."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = element(context, builder, counters, *values)
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counters, types.int64), lower


@intrinsic
def publish(_typing: Any, counters: Any, index: Any, value: Any) -> Any:
    """Sets a counter. A thread that has `observed` the value also sees all that this one wrote before."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        array, at, number = values
        builder.store_atomic(number, element(context, builder, counters, array, at), "release", align=8)

    return types.void(counters, types.int64, types.int64), lower


@intrinsic
def observed(_typing: Any, counters: Any, index: Any) -> Any:
    """Returns a counter as another thread may just have set it."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load_atomic(element(context, builder, counters, *values), "acquire", align=8)

    return types.int64(counters, types.int64), lower


@intrinsic
def give_way(_typing: Any) -> Any:
    """Lets another thread have this core, which may be the one that is waited for."""

    def lower(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        call(builder, _GIVE_WAY, I32)

    return types.void(), lower
