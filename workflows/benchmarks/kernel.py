"""The byte kernel's label updates a second, beside what this core's vector units and memory allow."""

import time
from collections.abc import Callable

import llvmlite.binding
import numba
import numpy as np

from benchmarks import jobs
from benchmarks.report import prose, table
from tilestereo.settings import Cost, Smoothness
from tilestereo.stereo.bands import WIDE, Bands
from tilestereo.stereo.energy import build_bands, build_field
from tilestereo.stereo.field import Field, aligned_empty
from tilestereo.stereo.kernels import banded, columns, sweep
from tilestereo.stereo.units import GREY_LEVEL, IMAGE_REACH, Array

_LABELS, _PASSES, _REPEATS, _LINKS = 128, 4, 7, 2**26
# Operations on a vector in `stereo.kernels.steps`, without loads and stores: docs/solver.md counts them.
_PASS, _AFTER_REPLAY, _WITHOUT_BIT_COUNT = 42, 30, 10
_UNITS = {"avx512bw": (64, 2), "avx2": (32, 3)}  # bytes in a register, and operations on them in a cycle


def _least_seconds(job: Callable[[], object]) -> float:
    def once() -> float:
        started = time.process_time()
        job()
        return time.process_time() - started

    return min(once() for _ in range(_REPEATS))


def _clock() -> float:
    """Cycles a second under vector load, from a chain of operations that each wait a cycle for the last."""

    def chain(memory: Array) -> None:
        link, other, limit = (
            columns.load(memory, 0),
            columns.load(memory, WIDE),
            columns.load(memory, 2 * WIDE),
        )
        for _ in range(_LINKS // 2):
            link = columns.minimum(columns.capped_sum(link, other), limit)
        columns.store(memory, 0, link)

    compiled = numba.njit("void(u1[::1])")(chain)
    return _LINKS / _least_seconds(lambda: compiled(np.ones(3 * WIDE, np.uint8)))


def _bandwidth(memory: Array) -> float:
    """Bytes read and written a second, in place."""
    return 2 * memory.size / _least_seconds(lambda: np.invert(memory, out=memory))


def _seconds_by_pass(field: Field | Bands) -> Array:
    seconds = np.empty((_REPEATS, _PASSES))
    for repeat, number in np.ndindex(seconds.shape):
        for border in field.border(far=bool(number % 2)):
            border[:] = 0
        started = time.process_time()
        if isinstance(field, Bands):
            banded.sweep(field, number)
        else:
            sweep.sweep(field, number, decide=number == _PASSES - 1)
        seconds[repeat, number] = time.process_time() - started
    return np.asarray(seconds.min(axis=0))


def kernel() -> str:
    left, right = ((view.astype(np.uint16) + 1) * GREY_LEVEL for view in jobs.timing_pair())
    own, other = np.pad(left, IMAGE_REACH), np.pad(np.pad(right, [(0, 0), (_LABELS - 1, 0)]), IMAGE_REACH)
    memory = aligned_empty((Field.bytes_needed(left.shape[0], left.shape[1], _LABELS),), np.uint8)
    model, updates = (-1, _LABELS, Cost(), Smoothness(), memory), left.size * _LABELS
    in_bytes = updates / _seconds_by_pass(build_bands(own, other, *model, _PASSES))
    in_words = updates / _seconds_by_pass(build_field(own, other, *model))
    features = llvmlite.binding.get_host_cpu_features()
    width, units = next((found for name, found in _UNITS.items() if features.get(name)), (16, 2))
    clock, bandwidth = _clock(), _bandwidth(memory)
    counts_bits = features.get("avx512bitalg") or features.get("neon")
    rows, a_pass = [], _PASS + _WITHOUT_BIT_COUNT * (not counts_bits)
    for name, number, operations, moved in (
        ("a middle pass", 1, a_pass, 2),
        ("the last pass, with its replay and the decision", -1, a_pass + _AFTER_REPLAY, 1),
    ):
        limits, rate = (clock * units * width / operations, bandwidth / moved), in_bytes[number]
        share = f"{100 * rate / min(limits):.0f} %"
        rows.append((name, rate / 1e9, operations, limits[0] / 1e9, moved, limits[1] / 1e9, share))
    header = ["measured", "vector operations", "their limit", "bytes moved", "their limit", "of the lower"]
    return "\n\n".join([
        prose(f"""
            `make bench`. Billions of label updates a second in the [byte kernel](solver.md), costs included,
            over {_PASSES} passes on the pair of Speed; the best of {_REPEATS} by processor time. The first
            limit is for {units} operations a cycle on {width} bytes at a measured {clock / 1e9:.2f} GHz, and
            the second for a measured {bandwidth / 1e9:.1f} GB/s. Operations and bytes are for each label.
        """),
        table(["pass", *header], rows),
        prose(f"""
            The 16-bit kernel, whose costs are already stored, does {in_words[1] / 1e9:.2f} in a middle pass
            and {in_words[-1] / 1e9:.2f} in the last.
        """),
    ])  # fmt: skip
