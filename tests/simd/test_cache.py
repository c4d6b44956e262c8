"""Kernels in the cache, and the check of their arguments."""

import os
import time
from unittest import mock

import numpy as np
import pytest

from tilestereo.simd import cache, compiler, jit

pytestmark = pytest.mark.usefixtures("cache_folder")

SIGNATURE = "void(Array(uint8, 1, 'C', readonly=True), UniTuple(i4[::1], 2), f4[:])"


def add_up(source, pair, target):
    target[0] = source[0] + pair[0][0] + pair[1][0]


def arguments():
    return [np.broadcast_to(np.uint8([1]), 1), (np.int32([2]), np.int32([3])), np.zeros(4, np.float32)[::2]]


def is_compiled_for_a_call():
    """Calls the kernel as a new process would."""
    values = arguments()
    with mock.patch.object(compiler, "compiled", wraps=compiler.compiled) as compiled:
        jit.kernel(SIGNATURE)(add_up)(*values)
    assert values[2][0] == 6
    return compiled.called


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(cache_folder):
    assert is_compiled_for_a_call()
    assert not is_compiled_for_a_call()
    (file,) = cache_folder.glob("*.kernel")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert is_compiled_for_a_call()
    assert not is_compiled_for_a_call()


def test_without_a_place_for_the_cache_each_process_compiles(cache_folder):
    cache_folder.touch()
    assert not cache.is_writable()
    assert is_compiled_for_a_call()


def test_a_kernel_that_another_process_is_compiling_is_left_to_it():
    kernel = jit.Kernel(add_up, SIGNATURE, is_optional=False)
    with cache.claimed(kernel.file, waits=False) as is_ours:
        assert is_ours
        assert kernel.code(waits=False) is None


def test_arrays_of_another_type_or_layout_are_refused():
    compiled = jit.kernel(SIGNATURE)(add_up)
    pair = arguments()[1]
    for place, wrong in [
        (0, np.int8([1])),
        (0, np.uint8([[1]])),
        (0, np.uint8([1, 2, 3])[::2]),
        (0, [1]),
        (1, list(pair)),
        (1, pair[:1]),
        (1, (pair[0], np.array([3], ">i4"))),
        (2, np.broadcast_to(np.float32([0]), 1)),
    ]:
        values = arguments()
        values[place] = wrong
        with pytest.raises(TypeError, match="add_up does not take"):
            compiled(*values)
    with pytest.raises(TypeError, match=r"does not take \(read-only 1-D uint8\)"):
        compiled(arguments()[0])


def test_only_our_folders_that_are_long_unused_are_removed(cache_folder):
    days_by_name = {cache_folder.name: 90, "1" * 16: 31, "2" * 16: 29, "someone_elses": 90}
    for name, days in days_by_name.items():
        folder = cache_folder.with_name(name)
        (folder / "old").mkdir(parents=True)
        os.utime(folder, (time.time() - days * 24 * 3600,) * 2)
    cache.remove_unused.__wrapped__()
    assert {folder.name for folder in cache_folder.parent.iterdir()} == set(days_by_name) - {"1" * 16}
    assert time.time() - cache_folder.stat().st_mtime < 3600
