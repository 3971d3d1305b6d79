"""Branches between blocks, unsigned loops and `vector.mask`, which are rewritten before any other pass."""

import random

import numpy as np
import pytest

import herdsim
from herdsim.air.backend.xrt import XRTBackend
from herdsim.simulator.diagnostics import HerdsimError
from support import air_text
from support.memref_machine import run
from support.mlir_text import refusal
from support.pass_text import assert_becomes, transformed

M, T = "memref<1xi32>", "tensor<1xi32>"
DEALLOCATE = "ownership-based-buffer-deallocation"


def test_a_diamond_is_one_conditional_whose_buffer_is_freed_only_if_it_is_new():
    assert_becomes(
        f"""func.func @f(%c: i1, %in: {M}, %out: {M}) {{
          cf.cond_br %c, ^new, ^join(%in : {M})
        ^new:
          %a = memref.alloc() : {M}
          cf.br ^join(%a : {M})
        ^join(%b: {M}):
          memref.copy %b, %out : {M} to {M}
          return
        }}""",
        DEALLOCATE,
        f"""func.func @f(%c: i1, %in: {M}, %out: {M}) {{
          %b, %owned = scf.if %c -> ({M}, i1) {{
            %a = memref.alloc() : {M}
            %true = arith.constant true
            scf.yield %a, %true : {M}, i1
          }} else {{
            %false = arith.constant false
            scf.yield %in, %false : {M}, i1
          }}
          memref.copy %b, %out : {M} to {M}
          scf.if %owned {{ memref.dealloc %b : {M} }}
          return
        }}""",
    )


def tangle(seed, type):
    """A function whose blocks jump anywhere with two one-element arrays, and the number that it returns."""
    generator = random.Random(seed)
    count, kind = generator.randint(1, 4), type.partition("<")[0]
    plan = [
        (generator.random() < 0.5, 1 << generator.randrange(3), [generator.randint(0, count) for _ in "ab"])
        for _ in range(count)
    ]

    def read(name, array):
        return f"{name} = {'memref.load' if kind == 'memref' else 'tensor.extract'} {array}[%zero] : {type}"

    def written(name, number, array):
        """The text that puts a number in an array, or in a new one, and what the array is called then."""
        new = f"{name}n = {'memref.alloc' if kind == 'memref' else 'tensor.empty'}() : {type}\n" * (
            array is None
        )
        array = array or f"{name}n"
        if kind == "memref":
            return f"{new}memref.store {number}, {array}[%zero] : {type}", array
        return f"{new}{name} = tensor.insert {number} into {array}[%zero] : {type}", name

    (first, p), (second, q) = written("%p", "%k1", None), written("%q", "%k2", None)
    lines = ["func.func @main() -> i32 { %zero = arith.constant 0 : index"]
    lines += [f"%k{n} = arith.constant {n} : i32" for n in range(10)]
    lines += [first, second, f"cf.br ^b0({p}, {q}, %k9 : {type}, {type}, i32)"]
    for i, (is_new, bit, targets) in enumerate(plan):
        update, r = written(f"%r{i}", f"%s{i}", None if is_new else f"%p{i}")
        taken, other = (
            f"^b{t}({pair}, %g{i} : {type}, {type}, i32)"
            for t, pair in zip(targets, (f"{r}, %q{i}", f"%q{i}, {r}"), strict=True)
        )
        lines.append(
            f"""^b{i}(%p{i}: {type}, %q{i}: {type}, %f{i}: i32):
            {read(f"%x{i}", f"%p{i}")}
            {read(f"%y{i}", f"%q{i}")}
            %m{i} = arith.muli %x{i}, %k3 : i32
            %s{i} = arith.addi %m{i}, %y{i} : i32
            {update}
            %g{i} = arith.subi %f{i}, %k1 : i32
            %e{i} = arith.cmpi eq, %g{i}, %k0 : i32
            cf.cond_br %e{i}, ^spent{i}, ^on{i}
            ^spent{i}:
            {read(f"%z{i}", r)}
            return %z{i} : i32
            ^on{i}:
            %a{i} = arith.andi %s{i}, %k{bit} : i32
            %c{i} = arith.cmpi ne, %a{i}, %k0 : i32
            cf.cond_br %c{i}, {taken}, {other}"""
        )
    lines += [f"^b{count}(%pe: {type}, %qe: {type}, %fe: i32):", read("%last", "%qe"), "return %last : i32 }"]
    at, x, y = 0, 1, 2
    for fuel in range(9, 0, -1):
        _, bit, targets = plan[at]
        total = 3 * x + y
        at, x, y = (targets[0], total, y) if total & bit else (targets[1], y, total)
        if fuel == 1 or at == count:
            return "\n".join(lines), total if fuel == 1 else y


@pytest.mark.parametrize("seed", range(25))
def test_any_graph_of_blocks_keeps_its_value_and_frees_each_buffer_once(seed):
    text, expected = tangle(seed, M)
    outcome = run(transformed(text, DEALLOCATE)[0], "main")
    assert (outcome.results, outcome.leaks) == ([expected], [])
    assert list(herdsim.run(text).results) == [expected]


@pytest.mark.parametrize("seed", range(100, 115))
def test_any_graph_of_blocks_on_tensors(seed):
    text, expected = tangle(seed, T)
    outcome = run(transformed(text, "one-shot-bufferize")[0], "main")
    assert (outcome.results, outcome.leaks) == ([expected], [])
    assert list(herdsim.run(text).results) == [expected]


def test_a_loop_of_blocks_around_transfers():
    row, whole = air_text.l1(4), air_text.i32(12)
    body = f"""%t = memref.alloc() : {row}
        scf.execute_region {{
          cf.br ^test(%c0 : index)
        ^test(%i: index):
          %more = arith.cmpi slt, %i, %c12 : index
          cf.cond_br %more, ^body, ^end
        ^body:
          {air_text.dma("%t", row, "%a[%i] [4] [1]", whole)}
          {air_text.add("t", "t", "t", row)}
          {air_text.dma("%b[%i] [4] [1]", whole, "%t", row)}
          %next = arith.addi %i, %c4 : index
          cf.br ^test(%next : index)
        ^end:
          scf.yield
        }}"""
    numbers = np.arange(12, dtype=np.int32)
    program = herdsim.compile(air_text.in_herd(body, a=whole, b=whole))
    result = herdsim.run(program, numbers)
    assert result.arguments[1].tolist() == (2 * numbers).tolist()
    assert herdsim.run(program, timing_only=True).cycles == result.cycles


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            'cf.cond_br %c, ^a, ^b ^a: %x = arith.andi %c, %c : i1 cf.br ^b ^b: cf.assert %x, "" return',
            "not defined",
        ),
        ("cf.br ^a(%c : i1) ^a(%k: i32): return", "passes (i1), but the block that it goes to takes (i32)"),
        ("cf.br ^a ^a: %x = arith.andi %c, %c : i1", "needs func.return at the end"),
        ("cf.br ^a ^a: return %c : i1", "gives (i1)"),
        (
            "%r = vector.mask %m { arith.addi %v, %v : vector<4xi32> } : vector<4xi1> -> vector<4xi32> return",
            "cannot mask",
        ),
        (
            "%r = vector.mask %n { vector.reduction <add>, %v : vector<4xi32> into i32 } : vector<2xi1> -> i32 return",
            "vector<4xi1>",
        ),
    ],
)
def test_malformed_branches_and_masks(body, words):
    arguments = "%c: i1, %m: vector<4xi1>, %n: vector<2xi1>, %v: vector<4xi32>"
    assert words in refusal(f"func.func @f({arguments}) {{ {body} }}").message


def test_blocks_that_all_reach_one_another_are_refused_before_their_copies_multiply():
    blocks = "\n".join(f"^b{i}: cf.cond_br %c, ^b{(i + 1) % 60}, ^b{(7 * i + 3) % 60}" for i in range(60))
    with pytest.raises(HerdsimError, match="too tangled") as caught:
        transformed(f"func.func @f(%c: i1) {{ cf.br ^b0\n{blocks} }}", "normalise")
    assert caught.value.diagnostic.code == "limit"


def test_a_masked_gather_and_outer_product_keep_their_other_lanes():
    text = """func.func @main(%a: memref<4xi32>, %out: memref<3x2xi32>) {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %all = arith.constant dense<true> : vector<2xi1>
      %first = arith.constant dense<[true, false]> : vector<2xi1>
      %diagonal = arith.constant dense<[[true, false], [false, true]]> : vector<2x2xi1>
      %at = arith.constant dense<[3, 99]> : vector<2xi32>
      %start = arith.constant dense<1> : vector<2x2xi32>
      %g = vector.mask %first, %at { vector.gather %a[%c0] [%at], %all, %at
        : memref<4xi32>, vector<2xi32>, vector<2xi1>, vector<2xi32> into vector<2xi32> } : vector<2xi1> -> vector<2xi32>
      %p = vector.mask %diagonal { vector.outerproduct %g, %g, %start : vector<2xi32>, vector<2xi32> }
        : vector<2x2xi1> -> vector<2x2xi32>
      vector.store %p, %out[%c0, %c0] : memref<3x2xi32>, vector<2x2xi32>
      vector.store %g, %out[%c2, %c0] : memref<3x2xi32>, vector<2xi32>
      return
    }"""
    out = herdsim.run(text, np.arange(4, 8, dtype=np.int32)).arguments[1]
    assert out.tolist() == [[50, 1], [1, 9802], [7, 99]]


def test_the_backend_gives_the_host_a_buffer_that_a_later_block_returns():
    text = f"""func.func @main(%in: {M}) -> {M} {{
      cf.br ^last(%in : {M})
    ^last(%source: {M}):
      %new = memref.alloc() : {M}
      memref.copy %source, %new : {M} to {M}
      return %new : {M}
    }}"""
    call = XRTBackend().compile_and_load(text)
    assert call(np.int32([7]), np.int32([0]))[1].tolist() == [7]
