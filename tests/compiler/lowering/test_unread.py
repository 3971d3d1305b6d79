"""Each attribute is read by lowering, or is known to be harmless, or its op is refused."""

import pytest

import herdsim
from herdsim.compiler.lowering.core_code import arith
from herdsim.simulator.diagnostics import HerdsimError
from support.air_text import alloc, dma, function, get, i32, in_herd, in_segment, l1, l2, put

NARROW = "%wide = arith.constant 1.0 : f32\n%narrow = arith.truncf %wide upward : f32 to bf16\n"
MOVE = alloc("t", l1(4)) + dma("%t", l1(4), "%a", i32(4))


def marked(op, attributes):
    """An op's line, with attributes before its types."""
    return op.replace(" : ", f" {{{attributes}}} : ", 1)


def relay(attributes, shape="[1]"):
    body = alloc("s", l2(4)) + put("c", "%a", i32(4)) + get("c", "%s", l2(4))
    return in_segment(body, f"air.channel @c {shape} {{{attributes}}}", a=i32(4))


def refusal(text):
    with pytest.raises(HerdsimError) as caught:
        herdsim.compile(text)
    found = caught.value.diagnostic
    return found.code, found.message, text.splitlines()[found.line - 1]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (in_herd(marked(MOVE, "air.src_writes_pkt_header"), a=i32(4)), "air.src_writes_pkt_header"),
        (
            in_herd(alloc("t", l1(4)) + marked(dma("%t", l1(4), "%a", i32(4)), "src_rank = 1"), a=i32(4)),
            "src_rank",
        ),
        (relay("air.actual_sizes = [4]"), "air.actual_sizes"),
        (function("%t = tensor.empty() {air.actual_sizes = [4]} : tensor<4xi32>"), "air.actual_sizes"),
    ],
)
def test_an_attribute_that_nothing_reads_is_refused_at_its_line(text, name):
    code, message, line = refusal(text)
    assert code == "unsupported" and f"the attribute {name} " in message and name in line


def test_a_handler_that_forgets_an_attribute_cannot_give_a_wrong_value(monkeypatch):
    forgetful = arith.HANDLERS | {"arith.truncf": arith.HANDLERS["arith.extf"]}
    monkeypatch.setattr("herdsim.compiler.lowering.core_code._handler_of", forgetful.get)
    assert "arith.truncf with the attribute roundingmode" in refusal(function(NARROW))[1]


@pytest.mark.parametrize(
    "text",
    [
        function("%n = arith.addi %c1, %c1 overflow<nsw> {my.tile = 3} : index"),
        in_herd(marked(MOVE, "alignment = 64, air.shrinkage = false"), a=i32(4)),
        in_herd(f"scf.for %i = %c0 to %c0 step %c1 {{ {MOVE}{NARROW} }}", a=i32(4)),
        function("", "air.channel @unused [1] {depth = 4}"),
        relay('channel_type = "npu_dma_packet", packet_ids = [3], keep_pkt_header'),
    ],
    ids=["prefixed", "listed", "never runs", "never named", "one receiver"],
)
def test_what_changes_nothing_is_taken_quietly(text):
    assert "label" not in [entry.code for entry in herdsim.compile(text).diagnostics]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (function('%n = arith.addi %c1, %c1 {first, tag = "a"} : index'), "first, tag"),
        (in_herd("%n = arith.addi %x, %x {saturate = true} : index"), "saturate"),
        (in_herd(marked(MOVE, "tile = [2, 3]"), a=i32(4)), "tile"),
        (relay("depth = 4"), "depth"),
        (function("func.call @k() : () -> ()", "func.func private @k() attributes {air.new}"), "air.new"),
    ],
)
def test_what_the_real_compiler_ignores_gets_a_note(text, names):
    (note,) = [entry for entry in herdsim.compile(text).diagnostics if entry.code == "label"]
    assert (note.severity, note.message.rpartition(": ")[2]) == ("note", names)


def test_packets_that_choose_their_receiver_are_refused():
    text = relay('channel_type = "npu_dma_packet", packet_ids = [1, 2], broadcast_shape = [2]')
    assert "routed by the headers" in refusal(text)[1]
