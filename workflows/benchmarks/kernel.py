"""The byte kernel's label updates a second, beside what this core's vector units and memory allow."""

import functools
import time
from typing import Any, NamedTuple

import llvmlite.binding
import numba
import numpy as np

from benchmarks import jobs
from benchmarks.fields import LEFT_SIGN
from benchmarks.jobs import TIMING_LABELS
from benchmarks.report import paragraphs, prose, table
from benchmarks.timing import least_seconds
from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.field import Field
from tilestereo.mrf.kernels import trws
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN
from tilestereo.settings import Cost, Smoothness
from tilestereo.simd import uint8
from tilestereo.simd.jit import inline
from tilestereo.simd.lanes import WIDE
from tilestereo.stereo.matching.energy import build_field, build_skewed_field
from tilestereo.stereo.matching.kernels import fused_trws
from tilestereo.stereo.matching.skewed_field import SkewedField
from tilestereo.stereo.units import GREY_LEVEL, IMAGE_REACH

_PASSES = 4
_REPEATS = 7  # of which the fastest counts
_LINKS = 2**22  # in each chain of operations that measures the vector units

# Operations on a vector in `fused_step`, without loads and stores. docs/design/solver.md counts them.
_OPERATIONS_A_PASS = 41
_OPERATIONS_AFTER_REPLAY = 30  # more in the last pass
_OPERATIONS_WITHOUT_BIT_COUNT = 10  # more on a processor that cannot count a byte's bits in one


class _PassRates(NamedTuple):
    """A kernel's label updates a second."""

    middle: float  # in a forward pass that is not the first
    last: float


class _CoreLimits(NamedTuple):
    """What one core can do in a second."""

    operations: float  # on bytes, in vectors
    bytes_moved: float  # read from memory or written to it


_least_seconds = functools.partial(least_seconds, repeats=_REPEATS, clock=time.process_time)


def _operations_a_second(chains: int) -> float:
    """Measures additions and exclusive ors of bytes, in 6 or 12 chains that do not wait for each other."""
    has_second_six = chains == 12

    @inline
    def advanced(six: Any, add: Any, flip: Any) -> Any:
        """Returns six vectors after one addition and one exclusive or each."""
        a, b, c, d, e, f = six
        return a + add ^ flip, b + add ^ flip, c + add ^ flip, d + add ^ flip, e + add ^ flip, f + add ^ flip

    @inline
    def six_vectors(memory: Array, at: int) -> Any:
        """Returns six vectors that the compiler cannot know to be equal."""
        a = uint8.load(memory, at)
        b = uint8.load(memory, at + 1)
        c = uint8.load(memory, at + 2)
        return a, b, c, a + b, a + c, b + c

    def run_chains(memory: Array) -> None:
        """Advances the chains, and stores their ends so that the compiler keeps the work."""
        first = six_vectors(memory, 0)
        second = six_vectors(memory, 3)
        add = uint8.splat(np.int64(memory[0]))
        flip = uint8.splat(np.int64(memory[1]))
        for _ in range(_LINKS):
            first = advanced(first, add, flip)
            if has_second_six:
                second = advanced(second, add, flip)
        for index, end in enumerate(first + second):
            uint8.store(memory, index * WIDE, end)

    compiled = numba.njit("void(u1[::1])")(run_chains)
    seconds = _least_seconds(lambda: compiled(np.ones(12 * WIDE, np.uint8)))
    return 2 * _LINKS * chains * WIDE / seconds


def _core_limits(memory: Array) -> _CoreLimits:
    """Measures the vector units, and the bandwidth of inverting `memory`, which is uint8, in place."""
    # Some cores need twelve chains to be kept busy, and others lack the registers for them.
    operations = max(_operations_a_second(6), _operations_a_second(12))
    seconds = _least_seconds(lambda: np.invert(memory, out=memory))
    return _CoreLimits(operations, bytes_moved=2 * memory.size / seconds)


def _pass_rates(field: Field | SkewedField, pixels: int) -> _PassRates:
    """Times each of _PASSES passes over a field, with no messages entering it."""
    seconds = np.empty((_REPEATS, _PASSES))
    for repeat, number in np.ndindex(seconds.shape):
        for axis in DOWN, ACROSS:
            field.border(DEFAULT.is_backward(number, axis), number)[axis][:] = 0
        started = time.process_time()
        if isinstance(field, SkewedField):
            fused_trws.sweep(field, number)
        else:
            trws.sweep(field, number, decide=number == _PASSES - 1)
        seconds[repeat, number] = time.process_time() - started
    rates = pixels * TIMING_LABELS / seconds.min(axis=0)
    return _PassRates(middle=rates[2], last=rates[-1])


def _operations_a_pass() -> int:
    """Returns the vector operations for one label in a middle pass, on this processor."""
    features = llvmlite.binding.get_host_cpu_features()
    if features.get("avx512bitalg") or features.get("neon"):
        return _OPERATIONS_A_PASS
    return _OPERATIONS_A_PASS + _OPERATIONS_WITHOUT_BIT_COUNT


def _row(name: str, rate: float, limits: _CoreLimits, operations: int, bytes_moved: int) -> list[object]:
    """Sets a pass's updates a second beside the limits for its operations and bytes for each label."""
    operations_limit = limits.operations / operations
    memory_limit = limits.bytes_moved / bytes_moved
    share = f"{100 * rate / min(operations_limit, memory_limit):.0f} %"
    return [name, rate / 1e9, operations, operations_limit / 1e9, bytes_moved, memory_limit / 1e9, share]


def kernel() -> str:
    """Measures the section "Kernel"."""
    left, right = ((view.astype(np.uint16) + 1) * GREY_LEVEL for view in jobs.timing_pair())
    height, width = left.shape
    own = np.pad(left, IMAGE_REACH)
    other = np.pad(np.pad(right, [(0, 0), (TIMING_LABELS - 1, 0)]), IMAGE_REACH)
    memory = aligned_empty((Field.bytes_needed(height, width, TIMING_LABELS),), np.uint8)
    # The two fields lie in the same memory, so each is timed before the next is built.
    model = own, other, LEFT_SIGN, TIMING_LABELS, Cost(), Smoothness(), memory
    fused = _pass_rates(build_skewed_field(*model, _PASSES), left.size)
    stored = _pass_rates(build_field(*model), left.size)
    limits = _core_limits(memory)

    operations = _operations_a_pass()
    last_operations = operations + _OPERATIONS_AFTER_REPLAY
    last_name = "the last pass, with its replay and the decision"
    rows = [
        _row("the third pass", fused.middle, limits, operations, bytes_moved=1),
        _row(last_name, fused.last, limits, last_operations, bytes_moved=1),
    ]
    header = ["measured", "vector operations", "their limit", "bytes moved", "their limit", "of the lower"]
    return paragraphs(
        prose(f"""
            `make bench`. The table has billions of label updates a second in the
            [byte kernel](../design/solver.md#the-byte-kernel), `fused_trws`, costs included. It runs
            {_PASSES} passes on the [timing pair](#presets), and the best of {_REPEATS} runs by processor time
            counts. The first limit is for a measured {limits.operations / 1e9:.0f} billion additions and
            exclusive ors of bytes a second, in vectors, and the second for a measured
            {limits.bytes_moved / 1e9:.1f} GB/s. Operations and bytes are for each label.
        """),
        table(["pass", *header], rows),
        prose(f"""
            The 16-bit kernel, `trws`, whose costs are already stored, does {stored.middle / 1e9:.2f} in the
            third pass and {stored.last / 1e9:.2f} in the last.
        """),
    )
