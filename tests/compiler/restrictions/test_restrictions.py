"""Each rule has a program that breaks it, and a near twin that does not."""

import pytest

import herdsim
from herdsim.air.backend.xrt import XRTBackend
from herdsim.air.ir import Module
from herdsim.compiler.restrictions.air import AIR_RULES
from herdsim.compiler.restrictions.core import CORE_RULES
from support.air_text import (
    add,
    alloc,
    dma,
    function,
    get,
    herd,
    i32,
    in_herd,
    in_segment,
    l1,
    l2,
    launch,
    loop,
    put,
    segment,
)

ROW, TILE = i32(16), l1(16)


def warnings(text, device="npu2"):
    found = herdsim.compile(text, device=device).diagnostics
    return [d for d in found if d.code in ("hardware", "toolchain")]


def computing(ops, type):
    """A core loads %v, a scalar or a vector of this type, and stores the %w that the ops make of it."""
    element = type.rpartition("x")[2].rstrip(">")
    memref = f"memref<32x{element}, 2>"
    dialect, types = ("vector", f"{memref}, {type}") if "x" in type else ("memref", memref)
    body = f"%v = {dialect}.load %m[%c0] : {types}\n{ops.replace('@', type)}\n{dialect}.store %w, %m[%c0] : {types}\n"
    return in_herd(alloc("m", memref) + body)


CHAIN = "%p = arith.mulf %v, %v : @\n%w = arith.addf %p, %v : @"
CORE_CASES = [
    ("%w = arith.addf %v, %v : @", "f16", "npu1", "bf16", "npu1"),
    ("%w = arith.divf %v, %v : @", "vector<16xbf16>", "npu1", "vector<16xf32>", "npu1"),
    ("%w = arith.divsi %v, %v : @", "vector<16xi32>", "npu2", "i32", "npu2"),
    ("%w = arith.maximumf %v, %v : @", "vector<16xf32>", "npu2", "vector<16xbf16>", "npu2"),
    ("%w = vector.fma %v, %v, %v : @", "vector<32xf32>", "npu2", "vector<32xbf16>", "npu2"),
    (CHAIN, "vector<16xf32>", "npu2", "vector<16xbf16>", "npu2"),
    ("%w = arith.addf %v, %v : @", "vector<8xf32>", "npu1", "vector<16xf32>", "npu1"),
    ("%w = arith.addi %v, %v : @", "vector<8xi32>", "npu1", "vector<16xi32>", "npu1"),
    ("%w = arith.xori %v, %v : @", "vector<16xi32>", "npu1", "vector<16xi32>", "npu2"),
    ("%w = math.tanh %v : @", "f32", "npu2", "vector<16xbf16>", "npu2"),
    ("%w = math.tanh %v : @", "vector<16xbf16>", "npu1", "vector<16xbf16>", "npu2"),
    ("%w = math.rsqrt %v : @", "bf16", "npu2", "vector<16xbf16>", "npu2"),
    ("%w = math.rsqrt %v : @", "f32", "npu1", "f32", "npu2"),
]


@pytest.mark.parametrize(("rule", "case"), list(zip(CORE_RULES, CORE_CASES, strict=True)))
def test_a_rule_of_the_cores(rule, case):
    ops, bad_type, bad_device, good_type, good_device = case
    (warning,) = warnings(computing(ops, bad_type), bad_device)
    assert (warning.severity, warning.code, warning.hint) == ("warning", rule.code, rule.hint)
    assert warning.message.endswith(rule.message.rpartition("}")[2])
    assert not warnings(computing(ops, good_type), good_device)


@pytest.mark.parametrize("name", ["arith.minimumf", "arith.maxnumf"])
def test_the_twins_of_the_maximum_fail_as_it_does(name):
    (warning,) = warnings(computing(f"%w = {name} %v, %v : @", "vector<16xf32>"))
    assert f"cannot lower {name} on vectors of f32" in warning.message
    assert not warnings(computing(f"%w = {name} %v, %v : @", "f32"))


def test_f16_may_be_moved_and_the_host_may_compute_on_it():
    half, outer = "memref<16xf16, 2>", "memref<16xf16>"
    moves = f"%h = arith.constant 1.0 : f16\nlinalg.fill ins(%h : f16) outs(%m : {half})\n"
    moves += f"linalg.copy ins(%m : {half}) outs(%n : {half})\n"
    assert not warnings(in_herd(alloc("m", half) + alloc("n", half) + moves))
    assert not warnings(function(f"linalg.add ins(%a, %a : {outer}, {outer}) outs(%a : {outer})", a=outer))


def test_a_function_that_a_core_calls_is_checked_too():
    half = "memref<16xf16, 2>"
    callee = f"func.func private @twice(%m: {half}) {{\n{add('m', 'm', 'm', half)}return\n}}"
    text = in_herd(alloc("m", half) + f"func.call @twice(%m) : ({half}) -> ()\n", before=callee)
    assert [(d.code, d.line) for d in warnings(text)] == [("hardware", 2)]


def test_bf16_emulation_lifts_the_rules_on_f32_vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = computing(CHAIN, "vector<16xf32>")
    for emulates in (False, True):
        program = XRTBackend(bf16_emulation=emulates).compile(Module.parse(text)).program
        assert any(d.code == "toolchain" for d in program.diagnostics) != emulates


def channel(attributes="", size="[1]"):
    return f"air.channel @in {size} {{{attributes}}}\n"


def feeding(before=None, sends=None, takes=None):
    """The host puts %a, and a core gets it."""
    core = herd(alloc("p", TILE) + (takes or get("in", "%p", TILE)))
    body = (sends or put("in", "%a", ROW)) + segment(core)
    return function(launch(body, a=ROW), before or channel(), a=ROW)


def two_puts(heading):
    sends = f"{heading} {{\n{put('in[%i]', '%a', ROW)}}}\n"
    return feeding(channel(size="[2]"), sends, get("in[%c0]", "%p", TILE) + get("in[%c1]", "%p", TILE))


def chosen_by(index):
    return feeding(channel(size="[2]"), takes=f"%k = {index}\n" + get("in[%k]", "%p", TILE))


def from_global(space):
    type = i32(16, space=space)
    body = f"%g = memref.get_global @g : {type}\n%v = memref.load %g[%c0] : {type}\n"
    return in_herd(body, before=f"memref.global constant @g : {type} = dense<1>")


def cascade(type):
    rows = l1(2, 64)
    view = (
        f"%p = memref.subview %q[1, 0] [1, 64] [1, 1] : {rows} to {type}\n"
        if "strided" in type
        else alloc("p", type)
    )
    sends = (
        herd(alloc("q", rows) + view + put("in", "%p", type))
        if ", 2>" in type
        else view + put("in", "%p", type)
    )
    return in_segment(sends, channel('channel_type = "npu_cascade"'))


def unrolled(x, y):
    return function(launch(f"air.segment @s unroll(%i, %j) in (%m=%c{x}, %n=%c{y}) {{\n}}\n"))


def in_l3(shape):
    gets = get("in[%c0]", "%a", ROW) + get("in[%c1]", "%a", ROW)
    return function(launch(gets, a=ROW), channel("broadcast_shape = [2]", shape), a=ROW)


def refilling(place):
    """A loop brings each half of %a to this place of an L2 buffer, and then a herd reads the buffer."""
    fill = dma(f"%s[{place}] [8] [1]", l2(16), "%a[%from] [8] [1]", ROW)
    fills = loop("i", 2, "%from = arith.muli %i, %c8 : index\n" + fill)
    core = herd(alloc("p", TILE) + dma("%p", TILE, "%s", l2(16)), s=l2(16))
    return in_segment(alloc("s", l2(16)) + fills + core, a=ROW)


MMIO = channel('channel_type = "npu_mmio"') + f"memref.global constant @g : {ROW} = dense<1>"
GLOBAL = f"%g = memref.get_global @g : {ROW}\n" + put("in", "%g", ROW)
PACKETS = 'channel_type = "npu_dma_packet", packet_ids = '
LOWEST = "air.channel.put @in[] (%a[] [] []) {{air.memtile_dma_channel_min = {}}} : (memref<16xi32>)\n"
AIR_CASES = [
    (two_puts("scf.for %i = %c0 to %c2 step %c1"), two_puts("scf.forall (%i) in (2)")),
    (
        chosen_by(f"memref.load %p[%c0] : {TILE}\n%j = arith.index_cast %k : i32 to index").replace(
            "@in[%k]", "@in[%j]"
        ),
        chosen_by("arith.addi %x, %y : index"),
    ),
    (in_herd(alloc("s", l2(16))), in_segment(alloc("s", l2(16)))),
    (from_global(0), from_global(2)),
    (feeding(channel('channel_type = "dma_stream"')), feeding(channel('channel_type = "npu_dma_stream"'))),
    (feeding(channel(PACKETS + "[1, 1]")), feeding(channel(PACKETS + "[1, 31]"))),
    (feeding(channel("air.shim_col = 8")), feeding(channel("air.shim_col = 7"))),
    (feeding(channel("air.tile_dma_channel = 2")), feeding(channel("air.tile_dma_channel = 1"))),
    (feeding(sends=LOWEST.format(6)), feeding(sends=LOWEST.format(5))),
    (feeding(MMIO), feeding(MMIO, GLOBAL)),
    (in_segment(GLOBAL + alloc("s", l2(16)) + get("in", "%s", l2(16)), MMIO), feeding(MMIO, GLOBAL)),
    (cascade(l2(64)), cascade(l1(64))),
    (cascade("memref<64xi32, strided<[1], offset: 64>, 2>"), cascade(l1(64))),
    (in_l3("[1]"), in_l3("[2]")),
    (unrolled(1, 2), unrolled(2, 1)),
    (
        feeding(takes=f"affine.for %i = 0 to 2 {{\n{get('in', '%p', TILE)}}}"),
        feeding(takes=loop("i", 2, get("in", "%p", TILE))),
    ),
    (refilling("0"), refilling("%from")),
]


@pytest.mark.parametrize(("rule", "case"), list(zip(AIR_RULES, AIR_CASES, strict=True)))
def test_a_rule_of_air(rule, case):
    (warning,) = warnings(case[0])
    assert (warning.code, warning.hint) == ("toolchain", rule.hint)
    assert warning.message.startswith("MLIR-AIR of August 2026")
    assert warning.message.endswith(rule.message.rpartition("}")[2])
    assert not warnings(case[1])


def test_the_cores_of_an_iron_design_are_held_to_the_same_rules():
    text = """aie.device(npu2) {
      %tile = aie.tile(0, 2)
      %m = aie.buffer(%tile) {sym_name = "m"} : memref<16xf16>
      %core = aie.core(%tile) {
        %c0 = arith.constant 0 : index
        %v = memref.load %m[%c0] : memref<16xf16>
        %w = arith.addf %v, %v : f16
        memref.store %w, %m[%c0] : memref<16xf16>
        aie.end
      }
      aie.runtime_sequence(%a: memref<16xi32>) {
      }
    }"""
    assert [d.code for d in warnings(Module.parse(text))] == ["hardware"]
