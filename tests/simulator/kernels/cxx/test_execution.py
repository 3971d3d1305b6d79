"""Compiled kernels on the simulated cores, with each compiler."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim.simulator.device.load import with_fields
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.kernels.cxx import compilers
from support.cxx import CALL_LINE, compiled, design, line_of

SOURCE = Path(__file__).with_name("kernels.cc").resolve()
RAMP = np.arange(64, dtype=np.int32).reshape(1, 64)


@pytest.fixture(params=["zig", "g++"], autouse=True)
def compiler(request, monkeypatch):
    monkeypatch.delenv("HERDSIM_CXX", raising=False)
    if request.param == "g++":
        if not shutil.which("g++"):
            pytest.skip("the system has no g++")
        monkeypatch.setenv("HERDSIM_CXX", "g++")
    return request.param


def run(name, *numbers, data=RAMP, timing_only=False, **shape):
    scalars = (number if isinstance(number, str) else f"{number} : i32" for number in numbers)
    return herdsim.run(compiled(design(name, *scalars, **shape), SOURCE), data, timing_only=timing_only)


def findings(result):
    """Without the note that g++ gives no schedule."""
    return tuple(found for found in result.diagnostics if "was not scheduled" not in found.message)


def failure(*arguments, **options):
    with pytest.raises(herdsim.HerdsimError) as caught:
        run(*arguments, **options)
    return caught.value.diagnostic


def place(mark):
    return str(SOURCE), line_of(SOURCE, mark)


def test_a_kernel_computes_on_each_core_and_is_reported_as_compiled():
    data = np.arange(192, dtype=np.int32).reshape(3, 64)
    result = run("add", 64, -7, data=data, cores=3, trips=2)
    assert np.array_equal(result.arguments[1], data - 7)
    assert findings(result) == ()
    assert result.to_dict()["kernels"] == [{"name": "add", "by": "compiled"}]


def test_pointers_and_numbers_each_keep_their_own_order():
    result = run("mixed", "2.5 : f32", "-3 : i8", "1.25 : bf16", "-1 : i16", data=RAMP * 4)
    assert result.arguments[1][0, :5].tolist() == [10, -3, 5, 65535, 14]
    assert findings(result) == ()


def test_a_call_that_does_not_match_its_function_is_a_warning():
    (warning,) = findings(run("add", 64, "1.0 : f32"))
    assert (warning.code, warning.line) == ("kernel", CALL_LINE)
    assert "the C++ has (pointer, pointer, i32, i32)" in warning.message


def test_host_code_calls_a_kernel_on_l3_and_gets_its_result():
    text = """func.func private @total(memref<4xi32>) -> f32
    func.func @main(%a: memref<4xi32>) -> f32 {
      %sum = func.call @total(%a) : (memref<4xi32>) -> f32
      return %sum : f32
    }"""
    assert herdsim.run(compiled(text, SOURCE), np.array([1, 20, 300, 4000], np.int32)).results == (320.5,)


def test_statics_and_modes_belong_to_a_core_and_last_as_long_as_the_design():
    loaded = LoadedDesign(compiled(design("count", cores=2, trips=3), SOURCE))
    only_the_first_sets_its_mode = np.repeat([[1], [0]], 64, axis=1).astype(np.int32)

    def dispatch():
        return loaded.dispatch([only_the_first_sets_its_mode]).arguments[1][:, :2].tolist()

    assert [dispatch(), dispatch()] == [[[3, 1], [3, 0]], [[6, 1], [6, 0]]]
    loaded.unload()
    assert dispatch() == [[3, 1], [3, 0]]
    loaded.unload()


def test_printf_names_its_core(capsys):
    run("say", data=np.repeat([[5], [6]], 64, axis=1).astype(np.int32), cores=2)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "[core (0, 2)] first is 5",
        "[core (0, 2)] no end",
        "[core (1, 2)] first is 6",
        "[core (1, 2)] no end",
    ]


def test_a_write_past_the_end_names_its_line_its_caller_the_core_and_the_trip():
    found = failure("add", 65, 0, trips=2)
    assert (found.code, found.file, found.line) == ("out-of-bounds", *place("put"))
    assert "writes element 64 of operand 1 (out), which has 64" in found.message
    assert "core (0, 2), trip 0" in found.message
    assert [other.location.line for other in found.related] == [line_of(SOURCE, "add"), CALL_LINE]


@pytest.mark.parametrize(
    ("offsets", "code", "mark", "words"),
    [
        ((0, 16), "out-of-bounds", "store", "writes element 64 of operand 1"),
        ((0, -16), "out-of-bounds", "store", "writes element -16 of operand 1"),
        ((4, 0), "misaligned", "load", "a multiple of 64, and is 16 past one"),
    ],
)
def test_a_vector_access_is_checked(offsets, code, mark, words):
    found = failure("copy_vectors", *offsets)
    assert (found.code, found.file, found.line) == (code, *place(mark))
    assert words in found.message


def test_a_read_just_past_the_end_is_one_warning():
    result = run("copy_vectors", 16, 0, trips=3)
    (warning,) = findings(result)
    assert (warning.severity, warning.code, warning.line) == ("warning", "out-of-bounds", place("load")[1])
    assert "core (0, 2), trip 0" in warning.message
    assert np.array_equal(result.arguments[1][0, :48], RAMP[0, 16:] + 1)


@pytest.mark.parametrize(
    ("how", "n", "code", "mark", "words"),
    [
        (0, 4, "out-of-bounds", "local", "outside a local array"),
        (1, 5, "out-of-bounds", "static", "outside a static array"),
        (2, 0, "division-by-zero", "divide", "by zero"),
        (3, 8, "out-of-bounds", "null", "null pointer"),
        (4, 0, "kernel", None, "runs out of stack"),
        (5, 0, "kernel", "endless", "has not returned after 0.2 s"),
        (6, 0, "assertion", "assert", "n > 0"),
        (7, 1 << 20, "out-of-bounds", "memcpy", "reads element 64 of operand 0"),
        (8, 0, "kernel", "abort", "SIGABRT"),
        (9, 0, "kernel", "exit", "calls exit"),
        (10, 1 << 26, "out-of-bounds", "far", "reads element"),
    ],
)
def test_a_fault_is_a_diagnostic_at_its_line(how, n, code, mark, words, monkeypatch):
    monkeypatch.setenv("HERDSIM_KERNEL_SECONDS", "0.2")
    found = failure("fail", how, n)
    assert (found.code, found.file) == (code, str(SOURCE))
    assert mark is None or found.line == line_of(SOURCE, mark)
    assert words in found.message


def test_a_read_of_unwritten_elements_is_found_at_its_line():
    warning, *others = findings(run("sum_into"))
    # g++ checks `x += y` only as a read.
    assert not others or os.environ.get("HERDSIM_CXX") == "g++"
    assert (warning.code, warning.file, warning.line) == ("uninitialized-read", *place("accumulate"))
    assert "[0:64]" in warning.message


def test_only_what_a_kernel_really_wrote_counts_as_written():
    (warning,) = findings(run("add", 40, 0))
    assert warning.code == "uninitialized-read"
    assert "24 elements, [0, 40:64]" in warning.message


def test_an_unused_operand_and_a_read_of_its_own_writes_are_no_finding():
    assert findings(run("write_then_read", 1, loads=False)) == ()


@pytest.mark.parametrize(("buffer", "is_race"), [("%row", False), ("%out", True)])
def test_a_race_follows_what_the_kernel_really_does(buffer, is_race):
    tile = "memref<64xi32, 2>"
    text = f"""func.func private @add({tile}, {tile}, i32, i32)
    func.func @main(%data: memref<64xi32>) {{
      %one = arith.constant 1 : index
      air.herd tile (%x, %y) in (%nx=%one, %ny=%one) args(%a=%data) : memref<64xi32> {{
        %n = arith.constant 64 : i32
        %row = memref.alloc() : {tile}
        %out = memref.alloc() : {tile}
        linalg.fill ins(%n : i32) outs(%row : {tile})
        linalg.fill ins(%n : i32) outs(%out : {tile})
        %sent = air.dma_memcpy_nd async (%a[] [] [], {buffer}[] [] []) : (memref<64xi32>, {tile})
        %done = air.execute {{ func.call @add(%row, %out, %n, %n) : ({tile}, {tile}, i32, i32) -> () }}
        air.wait_all [%sent, %done]
      }}
      return
    }}"""
    codes = [found.code for found in herdsim.run(compiled(text, SOURCE)).diagnostics]
    assert ("race" in codes) == is_race


def cycles_with_stand_in(name, cycles, *numbers):
    with herdsim.simulator.kernels.registry_scope():
        herdsim.kernel(name, cycles=cycles)(lambda *_: None)
        return run(name, *numbers).cycles


def test_cycles_that_the_device_gives_are_not_stated_as_those_of_the_code():
    device = with_fields(herdsim.load_device("npu2"), {"custom_kernels.copy_vectors": 10**8})
    program = compiled(design("copy_vectors", "0 : i32", "0 : i32"), SOURCE, device=device)
    text = "up to 30% in 9 runs of 10, most of all from the cycles given for copy_vectors"
    assert herdsim.run(program, timing_only=True).expected_error.text.startswith(text)


@pytest.mark.parametrize("level", [0, -1], ids=["widest", "narrowest"])
def test_the_cycles_need_no_data_and_say_if_they_are_only_a_count(compiler, level, monkeypatch):
    """They are the same on a host with narrow vectors, where g++ copies one by calling memcpy."""
    machine = compilers.machines()[level]
    monkeypatch.setattr(compilers, "machines", lambda: (machine,))
    full, timed = run("copy_vectors", 0, 0), run("copy_vectors", 0, 0, timing_only=True)
    assert full.cycles == timed.cycles
    assert "kernels.@copy_vectors" in full.expected_error.uncalibrated
    # After the call itself. Each load may see the store before it, so the schedule is four times a load, an add and a
    # store. The count has four of each.
    cycles, notes = {"zig": (4 * (7 + 2 + 1) + 2, 0), "g++": (12, 1)}[compiler]
    assert (full.cycles, len(full.diagnostics)) == (
        cycles_with_stand_in("copy_vectors", 30 + cycles, 0, 0),
        notes,
    )


@pytest.mark.parametrize("by_division", [0, 1])
def test_a_kernel_whose_trips_depend_on_data_costs_one_pass_over_its_buffers(
    by_division, compiler, monkeypatch
):
    monkeypatch.setenv("HERDSIM_KERNEL_SECONDS", "0.25")
    result = run("climb", by_division)
    (note,) = result.diagnostics
    assert (result.arguments[1][0, 0], note.severity) == (300, "note")
    if compiler == "g++":
        assert result.cycles == cycles_with_stand_in("climb", 30 + 8, by_division)
    else:
        assert "data decides the trips of a loop" in note.message
        assert result.cycles > cycles_with_stand_in("climb", 30 + 64 * 7, by_division)
