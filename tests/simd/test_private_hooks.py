"""The private and semi-private hooks of Numba and llvmlite that `tilestereo.simd` relies on.

Any release of either may change them, and most of those changes would be silent, such as slower kernels or a
slower first run. A failure here names the hook.
"""

import copy
import re
import subprocess
import sys
import threading
import time
from unittest import mock

import llvmlite.binding
import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.core import analysis, cgutils, errors
from numba.core import ir as numba_ir
from numba.core.datamodel import default_manager

from tilestereo.simd import cache, codegen, int16, jit, machine_code, uint8
from tilestereo.simd.lanes import LANES, WIDE

pytestmark = pytest.mark.usefixtures("cache_folder")
FOLDER = cache.folder  # which that fixture replaces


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


@jit.inline
def doubled(number):
    return number + number if number > 0 else 0


def doubled_twice(number):
    return doubled(doubled(number))


def refuse_negative(number):
    if number < 0:
        raise ValueError("negative")


def answer_once_asked(flags):
    flags[0] = 1
    while int16.peek(flags, 1) == 0:
        pause()


@codegen.intrinsic
def pause(_typing):
    """Makes a kernel read memory again."""
    return codegen.types.void(), lambda _context, builder, *_: builder.fence("seq_cst") and None


def defined_functions(dispatcher):
    """Returns the names of the functions in a dispatcher's LLVM module."""
    (code,) = dispatcher.inspect_llvm().values()
    return re.findall(r'^define [^@]*@"?([^("]+)', code, re.MULTILINE)


def test_the_nrt_option_turns_off_reference_counts():
    """Without them, Numba cannot hand back a view, which it otherwise does."""
    with pytest.raises(errors.NumbaError, match="Only accept returning of array passed into the function"):
        jit.kernel("u1[::1](u1[::1])")(tail)(np.zeros(2, np.uint8))


def test_the_wrapper_converts_numbers_and_raises_what_python_and_the_kernel_do():
    compiled = jit.kernel("i8(i8)")(increment)
    assert compiled(np.int16(1)) == compiled(number=True) == 2
    with pytest.raises(TypeError):
        compiled(np.zeros(2))
    with pytest.raises(ValueError, match="negative"):
        jit.kernel("void(i8)")(refuse_negative)(-1)


def test_the_wrapper_releases_the_gil():
    flags = np.zeros(2, np.int64)
    thread = threading.Thread(
        target=jit.kernel("void(i8[::1])")(answer_once_asked), args=[flags], daemon=True
    )
    thread.start()
    while thread.is_alive() and not flags[0]:
        time.sleep(0.01)
    flags[1] = 1
    thread.join()
    assert flags[0]


def test_the_bits_of_an_arrays_flags_are_numpys():
    array = np.zeros((2, 2))
    assert array.flags.num & ~array.T.flags.num & machine_code.C_CONTIGUOUS
    assert array.flags.num & ~np.broadcast_to(array, (2, 2)).flags.num & machine_code.WRITEABLE


def test_inlining_copies_no_block_and_leaves_numbas_own_inliner_in_place():
    def copied_blocks(compile_it):
        with mock.patch.object(copy, "_reconstruct", wraps=copy._reconstruct) as reconstruct:
            assert compile_it(doubled_twice)(3) == 12
        deep_copies = [call.args[0] for call in reconstruct.call_args_list if call.args[1] is not None]
        return sum(isinstance(each, numba_ir.Block) for each in deep_copies)

    assert copied_blocks(jit.kernel("i8(i8)")) == 0 < copied_blocks(numba.njit)


def test_the_lifetimes_of_variables_are_found_less_often_than_numba_would():
    def searches(compile_it):
        with mock.patch.object(
            analysis, "compute_live_variables", wraps=analysis.compute_live_variables
        ) as search:
            assert compile_it(increment)(3) == 4
        return search.call_count

    assert 0 < 2 * searches(jit.kernel("i8(i8)")) < searches(numba.njit)


@pytest.mark.slow
def test_cached_kernels_run_without_numba_which_can_still_be_imported():
    program = """
import sys, numpy as np
from tilestereo.stereo.ingest.resample import reduced
assert reduced(np.full((2, 2), 7, np.uint16), (2, 2)) == 7
print("numba" in sys.modules)
import numba
assert numba._helperlib.c_helpers
"""
    for _ in range(2):  # the first may have to compile
        printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    assert printed.strip() == b"False"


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
    model = default_manager.lookup(vector.made())
    assert str(model.get_value_type()) == f"<{lanes}>"
    assert str(model.get_argument_type()) == f"<{lanes}>"
    assert str(model.get_return_type()) == f"<{lanes}>"


def test_intrinsics_reach_an_arrays_data_and_overload_an_operator():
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
    here = FOLDER.__wrapped__()
    monkeypatch.setattr(llvmlite.binding, "get_host_cpu_name", lambda: "another")
    assert FOLDER.__wrapped__() != here
