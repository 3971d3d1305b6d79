"""Tensor programs all the way through the compiler and the simulator."""

import re

import numpy as np
import pytest

import herdsim
from herdsim.compiler.frontend.parser import parse
from support.tensor_programs import listed, random_program
from support.tensor_reference import evaluate
from support.tensor_text import spelled

SHAPES = [(8,), (4,), (2, 2), (8,), (4,)]


def on_a_core(text):
    """`@main` as a function that one core calls, with its arguments fetched and its results sent back."""
    signature = parse(text, "random.mlir").body.ops[-1].attributes["function_type"]
    tensors = [str(type).replace("memref", "tensor") for type in (*signature.inputs[:5], *signature.results)]
    buffers = [type.replace("tensor", "memref") for type in tensors]
    lines = ["%v5 = arith.constant true", "%v6 = arith.constant false"]
    for i, (tensor, buffer) in enumerate(zip(tensors[:5], buffers, strict=False)):
        lines.append(f"%t{i} = bufferization.to_tensor %h{i} restrict : {buffer} to {tensor}")
        local = f"bufferization.to_buffer %t{i} : {tensor} to {buffer[:-1]}, 2>"
        lines.append(f"%v{i} = {local if i > 2 else f'bufferization.alloc_tensor() copy(%t{i}) : {tensor}'}")
    in_l1 = re.sub(r"(memref<\dxi32)>", r"\1, 2>", f"{text}|{signature}").replace("@main", "private @body")
    functions, signature = in_l1.split("|")
    results = listed(f"%r{i}" for i in range(5, len(tensors)))
    lines.append(f"{results} = func.call @body({listed(f'%v{i}' for i in range(7))}) : {signature}")
    for i in range(5, len(tensors)):
        types = f"({tensors[i]}, {buffers[i]}) -> ()"
        lines.append(f"bufferization.materialize_in_destination %r{i} in writable %h{i} : {types}")
    passed = f"args({listed(f'%h{i}=%a{i}' for i in range(len(buffers)))}) : {listed(buffers)}"
    return f"""{functions}
    func.func @main({listed(f"%a{i}: {buffer}" for i, buffer in enumerate(buffers))}) {{
      %one = arith.constant 1 : index
      air.herd tile (%x, %y) in (%nx=%one, %ny=%one) {passed} {{ {chr(10).join(lines)} }}
      return
    }}"""


def check_on_a_core(seed, size):
    text = random_program(seed, size, dynamic=False)
    args = [np.random.default_rng(i).integers(-99, 99, shape, np.int32) for i, shape in enumerate(SHAPES)]
    expected = evaluate(
        parse(text, "random.mlir"), "main", *(arg.astype(object) for arg in args), True, False
    )
    result = herdsim.run(herdsim.compile(on_a_core(text), function="main"), *args)
    for actual, wanted in zip(result.arguments[5:], expected, strict=True):
        assert np.all((actual == wanted) | np.isnan(wanted.astype(float))), text
    assert not {found.code for found in result.diagnostics} & {"leak", "use-after-free", "race", "scope"}


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_gives_the_references_values_on_a_core(seed):
    check_on_a_core(seed, 4)


EXCHANGE = """func.func @main(%in: m4x8, %out: m4x8) {
  air.segment args(%a=%in, %b=%out) : m4x8, m4x8 {
    %four = arith.constant 4 : index
    %one = arith.constant 1 : index
    %rows = bufferization.to_tensor %a restrict : m4x8 to t4x8
    air.herd tile (%x, %y) in (%nx=%four, %ny=%one) args(%board=%rows, %c=%b) : t4x8, m4x8 {
      %mirror = affine.apply affine_map<(d0) -> (3 - d0)>(%x)
      %row = tensor.extract_slice %board[%x, 0] [1, 8] [1, 1] : t4x8 to t8
      %mine = bufferization.alloc_tensor() copy(%row) : t8
      %twice = arith.addi %mine, %mine : t8
      %written = tensor.insert_slice %twice into %board[%x, 0] [1, 8] [1, 1] : t8 into t4x8
      %all = iree_gpu.value_barrier %written : t4x8
      %new_row = tensor.extract_slice %all[%mirror, 0] [1, 8] [1, 1] : t4x8 to t8
      %old_row = tensor.extract_slice %board[%mirror, 0] [1, 8] [1, 1] : t4x8 to t8
      %new = bufferization.alloc_tensor() copy(%new_row) : t8
      %old = bufferization.alloc_tensor() copy(%old_row) : t8
      %sum = arith.addi %new, %old : t8
      %to = memref.subview %c[%x, 0] [1, 8] [1, 1] : m4x8 to ROW
      bufferization.materialize_in_destination %sum in writable %to : (t8, ROW) -> ()
    }
  }
  return
}""".replace("ROW", "memref<8xi32, strided<[1], offset: ?>>")


def test_cores_see_both_the_updated_and_the_old_shared_tensor_without_a_race():
    rows = np.arange(32, dtype=np.int32).reshape(4, 8)
    result = herdsim.run(spelled(EXCHANGE), rows)
    assert [array.tolist() for array in result.arguments] == [rows.tolist(), (3 * rows[::-1]).tolist()]
    assert {found.code for found in result.diagnostics} == {"copy"}
