"""The private and semi-private hooks of Numba and llvmlite that `tilestereo.simd` relies on.

Any release of either may change them, and most of those changes would be silent: slower kernels, a stale
cache, or every worker compiling at once. A failure here names the hook.
"""

import re
import subprocess
import sys
import threading
from pathlib import Path

import llvmlite.binding
import numba
import numpy as np
import pytest
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel import default_manager

from tilestereo.simd import codegen, int16, jit, uint8
from tilestereo.simd.lanes import LANES, WIDE


def increment(number):
    return number + 1


def tail(array):
    return array[1:]


def add_second_vector_to_first(words):
    int16.store(words, 0, int16.load(words, 0) + int16.load(int16.pointer(words, LANES), 0))
    int16.prefetch(words, 0)


def increment_apart(number):
    int16.keep_apart()
    return number + 1


@pytest.fixture
def cache_folder(monkeypatch, tmp_path):
    """Gives the test's kernels an empty cache, and keeps them apart from the package's."""
    monkeypatch.setattr(jit, "_cache_folder", lambda: str(tmp_path))
    monkeypatch.setattr(jit, "_loaders", [])
    return tmp_path


def load_only_kernel():
    """Compiles the one kernel that the test has defined, and returns its Numba dispatcher."""
    (load,) = jit._loaders
    return load()


def defined_functions(dispatcher):
    """Returns the names of the functions in a dispatcher's LLVM module."""
    (code,) = dispatcher.inspect_llvm().values()
    return re.findall(r'^define [^@]*@"?([^("]+)', code, re.MULTILINE)


def is_free_for_other_threads(lock):
    answers = []
    thread = threading.Thread(target=lambda: answers.append(try_lock(lock)))
    thread.start()
    thread.join()
    return answers[0]


def try_lock(lock):
    is_free = lock.acquire(blocking=False)
    if is_free:
        lock.release()
    return is_free


def test_the_nrt_option_turns_off_reference_counts(cache_folder):
    """Without them, Numba cannot hand back a view, which it otherwise does."""
    with pytest.raises(errors.NumbaError, match="Only accept returning of array passed into the function"):
        jit.kernel("u1[::1](u1[::1])")(tail)(np.zeros(2, np.uint8))


def test_enable_caching_takes_the_folder_that_cache_dir_names_at_that_moment(cache_folder):
    usual_folder = numba.config.CACHE_DIR
    compiled = jit.kernel("i8(i8)")(increment)
    assert usual_folder == numba.config.CACHE_DIR
    assert compiled(1) == 2
    assert {file.suffix for file in cache_folder.rglob("*.nb?")} == {".nbi", ".nbc"}


def test_enable_caching_raises_a_runtime_error_where_it_has_no_folder():
    namespace = {}
    exec(compile("def without_a_file(): pass", "no-such-file.py", "exec"), namespace)
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(namespace["without_a_file"]).enable_caching()


def test_after_disable_compile_other_types_are_converted_or_refused(cache_folder):
    compiled = jit.kernel("i8(i8)")(increment)
    assert compiled(np.int16(1)) == 2
    with pytest.raises(TypeError, match="No matching definition"):
        compiled(np.zeros(1))
    assert load_only_kernel().signatures == [(types.int64,)]


def test_a_compile_event_can_stop_a_compilation_and_a_cached_kernel_sends_none(cache_folder, monkeypatch):
    monkeypatch.setattr(increment, "__module__", "tilestereo.simd")
    jit.kernel("i8(i8)")(increment)
    assert not jit.load_all(may_compile=False)
    assert not list(cache_folder.rglob("*.nbc"))
    assert jit.load_all(may_compile=True)

    jit.kernel("i8(i8)")(increment)  # as another process would find it
    assert jit.load_all(may_compile=False)


@pytest.mark.slow
def test_cached_kernels_load_without_the_compiler_and_need_none_of_its_runtime():
    program = """
import sys
from tilestereo.runtime import kernels
assert kernels.load(["tilestereo.stereo.ingest.kernels"], may_compile=True)
print("numba.np.arraymath" in sys.modules)
"""
    for _ in range(2):  # the first may have to compile
        printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    assert printed.strip() == b"False"
    assert not [file for file in Path(jit._cache_folder()).rglob("*.nbc") if b"NRT_" in file.read_bytes()]


def test_numba_compiles_under_the_global_compiler_lock_which_is_reentrant():
    was_free = []

    class Probe(event.Listener):
        def on_start(self, started):
            was_free.append(is_free_for_other_threads(global_compiler_lock._lock))

        def on_end(self, ended):
            pass

    with event.install_listener("numba:compile", Probe()):
        numba.njit("i8(i8)")(increment)
    assert was_free == [False]
    assert is_free_for_other_threads(global_compiler_lock._lock)
    with global_compiler_lock:
        assert try_lock(global_compiler_lock._lock)


def test_a_routine_is_compiled_without_wrappers():
    routine = jit.routine(increment)
    routine.compile("i8(i8)")
    assert len(defined_functions(routine)) == 1
    # The usual function has one for Python and one for C, which shows that they would be seen.
    assert len(defined_functions(numba.njit("i8(i8)")(increment))) == 3


def test_an_attribute_on_the_builders_function_keeps_a_routine_apart():
    apart = jit.routine(increment_apart)
    usual = jit.routine(increment)
    caller = jit.routine(lambda number: apart(number) + usual(number))
    caller.compile("i8(i8)")
    (code,) = caller.inspect_llvm().values()
    (called,) = re.findall(r"call [^@]*@(\S*increment\w*)", code)
    assert "increment_apart" in called


@pytest.mark.parametrize(
    ("vector", "lanes"), [(int16.VECTOR, f"{LANES} x i16"), (uint8.VECTOR, f"{WIDE} x i8")]
)
def test_the_data_model_registry_holds_a_vector_as_one_llvm_value(vector, lanes):
    model = default_manager.lookup(vector)
    assert str(model.get_value_type()) == f"<{lanes}>"
    assert str(model.get_argument_type()) == f"<{lanes}>"
    assert str(model.get_return_type()) == f"<{lanes}>"


def test_intrinsics_reach_an_arrays_data_and_overload_an_operator(cache_folder):
    """This passes through `context.make_array`, `types.CPointer`, `cgutils.voidptr_t` and `overload`."""
    words = np.arange(2 * LANES, dtype=np.int16)
    wanted = words[:LANES] + words[LANES:]
    jit.kernel("void(i2[::1])")(add_second_vector_to_first)(words)
    np.testing.assert_array_equal(words[:LANES], wanted)


def test_get_or_insert_function_declares_a_function_once():
    module = ir.Module()
    caller = ir.Function(module, ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t]), "caller")
    builder = ir.IRBuilder(caller.append_basic_block())
    for _ in range(2):
        codegen.call(builder, "callee", ir.VoidType(), *caller.args)
    assert [function.name for function in module.functions] == ["caller", "callee"]


def test_the_name_of_the_processor_is_part_of_the_cache_key(monkeypatch):
    assert llvmlite.binding.get_host_cpu_name()
    here = jit._cache_folder.__wrapped__()
    monkeypatch.setattr(llvmlite.binding, "get_host_cpu_name", lambda: "another")
    assert jit._cache_folder.__wrapped__() != here
