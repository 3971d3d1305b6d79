import subprocess
import sys

import numpy as np
import pytest

import herdsim
from herdsim.compiler.passes.address_groups import ADDRESS_GROUP
from support.memref_machine import run
from support.pass_text import assert_unchanged, transformed

PASS, REUSE = "manage-buffers{entry=main}", "manage-buffers{entry=main lifetimes}"
M, TILE, T = "memref<4xi32>", "memref<4xi32, 2>", "tensor<4xi32>"


def named(module, name):
    return [op for op in module.walk() if op.name == name]


def in_a_herd(body, functions=""):
    return f"""{functions}
    func.func @main(%data: {M}) {{
      %one = arith.constant 1 : index
      air.herd @h tile (%x, %y) in (%nx=%one, %ny=%one) args(%io=%data) : {M} {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %src = memref.alloc() : {TILE}
        %dst = memref.alloc() : {TILE}
        scf.for %i = %c0 to %c2 step %c1 {{
          air.dma_memcpy_nd (%src[] [] [], %io[] [] []) : ({TILE}, {M})
          {body}
          air.dma_memcpy_nd (%io[] [] [], %dst[] [] []) : ({M}, {TILE})
        }}
      }}
      return
    }}"""


def doubling(source, target):
    return f"linalg.add ins(%{source}, %{source} : {TILE}, {TILE}) outs(%{target} : {TILE})\n"


OWN_BUFFERS = in_a_herd(f"%mid = memref.alloc() : {TILE}\n" + doubling("src", "mid") + doubling("mid", "dst"))
DOUBLE = f"""
    func.func private @double(%t: {T}) -> {T} {{
      %empty = tensor.empty() : {T}
      %sum = linalg.add ins(%t, %t : {T}, {T}) outs(%empty : {T}) -> {T}
      return %sum : {T}
    }}"""


def doubled(times):
    return "".join(f"%t{i + 1} = func.call @double(%t{i}) : ({T}) -> {T}\n" for i in range(times))


def result_of(module):
    data = np.array([1, 2, 3, 4], np.int32)
    return data, run(module, "main", data)


def test_a_program_that_manages_its_buffers_is_untouched():
    assert assert_unchanged(OWN_BUFFERS, PASS) == []


def test_it_imports_no_pass_for_such_a_program():
    code = (
        "import sys; from herdsim.compiler.ir.ops import Block, Op;"
        "from herdsim.compiler.passes.buffer_pipeline import manage_buffers;"
        "manage_buffers(Op('builtin.module', blocks=[Block()]), entry='main');"
        "print(*(name for name in sys.modules if '.passes.' in name))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert sorted(printed.split()) == [
        f"herdsim.compiler.passes.{name}" for name in ("buffer_pipeline", "host_interface")
    ]


def test_lifetimes_are_opt_in():
    module, notes = transformed(OWN_BUFFERS, REUSE)
    data, outcome = result_of(module)
    assert (data.tolist(), outcome.leaks, notes) == ([16, 32, 48, 64], [], [])
    assert [op.result.name for op in module.walk() if ADDRESS_GROUP in op.attributes] == ["src", "dst"]


def test_only_the_compilers_buffers_are_managed_in_a_mixed_program():
    body = f"""%t0 = bufferization.to_tensor %src restrict : {TILE} to {T}
        {doubled(5)}
        bufferization.materialize_in_destination %t5 in writable %dst : ({T}, {TILE}) -> ()"""
    module, _ = transformed(in_a_herd(body, DOUBLE), PASS)
    data, outcome = result_of(module)
    assert data.tolist() == [1024, 2048, 3072, 4096]
    assert [(op.result.name, op.attributes.keys() - {"operandSegmentSizes"}) for op in outcome.leaks] == [
        ("src", set()),
        ("dst", set()),
    ]
    allocs = named(module.body.ops[-1], "memref.alloc")
    assert {op.result.type.space for op in allocs} == {2}
    assert len({op.attr(ADDRESS_GROUP, op) for op in allocs}) <= 4


def test_called_functions_get_out_parameters_and_the_entry_keeps_its_result():
    text = f"""{DOUBLE}
    func.func @main(%t0: {T}) -> {T} {{
      {doubled(3)}
      return %t3 : {T}
    }}"""
    module, notes = transformed(text, PASS)
    signatures = [str(op.attributes["function_type"]) for op in named(module, "func.func")]
    assert signatures == [f"({M}, {M}) -> ()", f"({M}) -> {M}"]
    _, outcome = result_of(module)
    assert (outcome.results[0].tolist(), outcome.leaks, outcome.copies, notes) == ([8, 16, 24, 32], [], 0, [])
    assert outcome.peak_bytes == 2 * 16


def test_a_result_of_dynamic_size_is_returned_and_freed_by_the_caller():
    loose = "tensor<?xi32>"
    text = f"""
    func.func private @sevens(%n: index) -> {loose} {{
      %seven = arith.constant 7 : i32
      %empty = tensor.empty(%n) : {loose}
      %full = linalg.fill ins(%seven : i32) outs(%empty : {loose}) -> {loose}
      return %full : {loose}
    }}
    func.func @main(%n: index, %i: index) -> i32 {{
      %t = func.call @sevens(%n) : (index) -> {loose}
      %x = tensor.extract %t[%i] : {loose}
      return %x : i32
    }}"""
    outcome = run(transformed(text, PASS)[0], "main", 3, 2)
    assert (outcome.results, outcome.leaks) == ([7], [])


@pytest.mark.parametrize(
    "otherwise", [f"%b = memref.alloc() : {TILE}", f"%b = memref.cast %dst : {TILE} to {TILE}"]
)
def test_the_simulator_frees_a_buffer_that_a_branch_yields_as_a_view(otherwise):
    body = f"""%first = arith.cmpi eq, %i, %c0 : index
        %r = scf.if %first -> ({TILE}) {{
          %wide = memref.alloc() : memref<8xi32, 2>
          %half = memref.subview %wide[0] [4] [1] : memref<8xi32, 2> to {TILE}
          scf.yield %half : {TILE}
        }} else {{
          {otherwise}
          scf.yield %b : {TILE}
        }}
        {doubling("src", "r")} {doubling("r", "dst")}"""
    result = herdsim.run(herdsim.compile(in_a_herd(body), reuse_buffers=True), np.arange(4, dtype=np.int32))
    assert (result.arguments[0].tolist(), result.diagnostics) == ([0, 16, 32, 48], ())


def test_asynchronous_buffers_are_left_with_a_note():
    text = OWN_BUFFERS.replace("air.dma_memcpy_nd (%io", "%t = air.dma_memcpy_nd async (%io")
    module, (note,) = transformed(text, REUSE)
    assert note.message == f"'dst' ({TILE}) keeps its lifetime and its own address"
    assert [op.result.name for op in result_of(module)[1].leaks] == ["dst"]


@pytest.mark.parametrize("spec", [PASS, REUSE])
def test_a_tensors_buffer_that_cannot_be_freed_is_no_error(spec):
    body = f"""%t0 = bufferization.to_tensor %src restrict : {TILE} to {T}
        {doubled(1)}
        %b = bufferization.to_buffer %t1 read_only : {T} to {TILE}
        scf.for %j = %c0 to %c1 step %c1 {{
          %t = air.dma_memcpy_nd async (%dst[] [] [], %b[] [] []) : ({TILE}, {TILE})
        }}"""
    module, _ = transformed(in_a_herd(body, DOUBLE), spec)
    assert result_of(module)[0].tolist() == [4, 8, 12, 16]
