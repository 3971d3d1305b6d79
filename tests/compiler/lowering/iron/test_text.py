"""Designs as `aie` text: explicit locks, descriptors and flows, and the host's tasks."""

import numpy as np
import pytest

import herdsim
from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.simulator.diagnostics import HerdsimError
from support.iron_designs import counting, dispatches, output, source_line, warnings

FORWARD = """
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
"""


def text(body, sequence, scalar=""):
    return f"""aie.device(npu2) {{
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %tile = aie.tile(0, 2)
  {body}
  aie.runtime_sequence(%a: memref<32xi32>, {scalar}%b: memref<32xi32>) {{
    {sequence}
  }}
}}"""


def design(body, sequence, scalar=""):
    return herdsim.compile(parse(text(body, sequence, scalar)), device="npu2")


def memcpy(name, sizes, strides="0, 0, 0, 1", offsets="0, 0, 0, 0", id=None, more=""):
    buffer, number = ("%a", 14) if name == "in" else ("%b", 15)
    attributes = f"id = {number if id is None else id} : i64, metadata = @{name}{more}"
    return (
        f"aiex.npu.dma_memcpy_nd({buffer}[{offsets}][{sizes}][{strides}]) {{{attributes}}} : memref<32xi32>\n"
    )


def task(name, alloc, *descriptors, attributes=""):
    buffer = "%a" if alloc == "in" else "%b"
    blocks = [f"aie.dma_bd({buffer} : memref<32xi32>{each})" for each in descriptors]
    chain = (
        "".join(f"{bd}\naie.next_bd ^next{i}\n^next{i}:\n" for i, bd in enumerate(blocks[:-1])) + blocks[-1]
    )
    configured = f"aiex.dma_configure_task_for @{alloc} {{\n{chain}\naie.end\n}} {{{attributes}}}"
    return f"%{name} = {configured}\naiex.dma_start_task(%{name})\n"


def drain(count):
    return memcpy("out", f"1, 1, 1, {count}") + "aiex.npu.dma_wait {symbol = @out}\n"


def starts(program, count):
    """The first element of each object that comes out, counted from 0."""
    return (output(program, counting(32))[:count:4] - 1).tolist()


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        (memcpy("in", "1, 1, 2, 4", "0, 0, 8, 1", "0, 0, 1, 4"), [12, 20]),
        (memcpy("in", "3, 1, 1, 4"), [0, 0, 0]),
        (memcpy("in", "3, 1, 1, 4", "8, 0, 0, 1"), [0, 8, 16]),
        (task("t", "in", ", 4, 8"), [4, 8]),
        (task("t", "in", " offset = 4 len = 8 sizes = [2, 4] strides = [16, 1]"), [4, 20]),
        (task("t", "in", ", 4, 8, [<size = 2, stride = 16>, <size = 4, stride = 1>]"), [4, 20]),
        (task("t", "in", ", 8, 4", ", 0, 4", attributes="repeat_count = 1 : i32"), [8, 0, 8, 0]),
        *(
            (
                task(
                    "t",
                    "in",
                    " len = 4 sizes = [3, 1, 1, 4] strides = [8, 0, 0, 1]",
                    attributes=f"repeat_count = {n}",
                ),
                [0, 8, 16, 0, 8, 16][: n + 1],
            )
            for n in range(6)
        ),
    ],
)
def test_what_a_shim_sends(fill, expected):
    count = 4 * len(expected)
    assert starts(design(FORWARD, fill + drain(count)), count) == expected


def test_a_wait_takes_the_next_token_of_the_channel_whichever_task_it_names():
    token = "issue_token = true"
    drains = task("x", "out", ", 0, 4", attributes=token) + task("y", "out", ", 4, 4", attributes=token)
    sequence = memcpy("in", "1, 1, 1, 4") + drains + "aiex.dma_await_task(%y)\n"
    (result,) = dispatches(design(FORWARD, sequence), counting(32))
    assert result.arguments[1][:8].tolist() == [1, 2, 3, 4, 0, 0, 0, 0]
    assert len(warnings(result)) == 1


LOOP = (
    """
    %c0 = arith.constant 0 : i64
    %c4 = arith.constant 4 : i64
    %c12 = arith.constant 12 : i64
    scf.for %i = %c0 to END step %c4 : i64 {
"""
    + memcpy("in", "1, 1, 1, 4", offsets="0, 0, 0, %i")
    + memcpy("out", "1, 1, 1, 4", offsets="0, 0, 0, %i")
)


@pytest.mark.parametrize("end", ["%c12", "%n"])
def test_a_loop_in_the_sequence(end):
    sequence = LOOP.replace("END", end) + "aiex.npu.dma_wait {symbol = @out}\n}"
    (result,) = dispatches(design(FORWARD, sequence, "%n: i64, "), [counting(32), 12])
    assert result.arguments[2].tolist() == [*range(1, 13), *[0] * 20] and warnings(result) == []


def test_a_descriptor_that_is_named_twice_with_no_wait():
    fills = memcpy("in", "1, 1, 1, 16") + memcpy("in", "1, 1, 1, 16", offsets="0, 0, 0, 16")
    (found,) = warnings(*dispatches(design(FORWARD, fills + drain(32)), counting(32)))
    assert found.code == "race" and "another bd_id" in found.hint


EXPLICIT = """
  %data = aie.buffer(%tile) {sym_name = "data"} : memref<4xi32>
  %free = aie.lock(%tile) {init = 1 : i32}
  %filled = aie.lock(%tile)
  %done = aie.lock(%tile)
  aie.flow(%shim, DMA : 0, %tile, DMA : 1)
  aie.flow(%tile, DMA : 0, %shim, DMA : 1)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(S2MM, 1, 0)
  %core = aie.core(%tile) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %end = arith.constant 0xFFFFFFFF : index
    scf.for %i = %c0 to %end step %c1 {
      aie.use_lock(%filled, AcquireGreaterEqual, 1)
      %x = memref.load %data[%c0] : memref<4xi32>
      %y = arith.addi %x, %x : i32
      memref.store %y, %data[%c0] : memref<4xi32>
      aie.use_lock(%done, Release, 1)
    }
    aie.end
  }
  %dma = aie.mem(%tile) {
    %0 = aie.dma_start(S2MM, 1, ^receive, ^next)
  ^receive:
    aie.use_lock(%free, AcquireGreaterEqual, 1)
    aie.dma_bd(%data : memref<4xi32>)
    aie.use_lock(%filled, Release, 1)
    aie.next_bd ^receive
  ^next:
    %1 = aie.dma(MM2S, 0) [{
      aie.use_lock(%done, AcquireGreaterEqual, 1)
      aie.dma_bd(%data : memref<4xi32>, 0, 4)
      aie.use_lock(%free, Release, 1)
    }]
    aie.end
  }
"""
WHOLE = memcpy("in", "1, 1, 1, 32") + drain(32)


def test_explicit_locks_descriptors_and_flows():
    assert (output(design(EXPLICIT, WHOLE), counting(32)) == counting(32) * np.tile([2, 1, 1, 1], 8)).all()


def test_a_lock_that_leaves_an_order_out_is_a_race():
    early = EXPLICIT.replace("init = 1", "init = 2")
    assert "race" in {found.code for found in warnings(*dispatches(design(early, WHOLE), counting(32)))}


def test_a_lock_that_nothing_releases():
    with pytest.raises(
        HerdsimError, match="waits for done to reach 1, and it is 0; nothing ever changes that"
    ):
        dispatches(design(EXPLICIT.replace("aie.use_lock(%done, Release, 1)", ""), WHOLE), None)


def test_a_chain_that_ends_runs_as_often_as_its_repeat_count_says():
    finite = EXPLICIT.replace("aie.dma(MM2S, 0)", "aie.dma(MM2S, 0) {loop = false, repeat_count = 7 : i32}")
    assert output(design(finite, WHOLE), counting(32))[-4] == 58
    with pytest.raises(HerdsimError, match=r"has made all its trips \(8\)"):
        dispatches(design(finite, WHOLE), None, None)


PACKETS = """
  %other = aie.tile(0, 3)
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
""" + "".join(
    f"""
  %data{i} = aie.buffer({tile}) : memref<4xi32>
  %free{i} = aie.lock({tile}) {{init = 1 : i32}}
  %full{i} = aie.lock({tile})
  aie.packet_flow({i}) {{ aie.packet_source<%shim, DMA : 0> aie.packet_dest<{tile}, DMA : 0> }}
  aie.packet_flow({i + 2}) {{ aie.packet_source<{tile}, DMA : 0> aie.packet_dest<%shim, DMA : 0> }}
  %dma{i} = aie.mem({tile}) {{
    %0 = aie.dma(S2MM, 0) [{{
      aie.use_lock(%free{i}, AcquireGreaterEqual, 1)
      aie.dma_bd(%data{i} : memref<4xi32>)
      aie.use_lock(%full{i}, Release, 1)
    }}]
    %1 = aie.dma(MM2S, 0) [{{
      aie.use_lock(%full{i}, AcquireGreaterEqual, 1)
      aie.dma_bd(%data{i} : memref<4xi32>, {2 * i}, 2) {{packet = #aie.packet_info<pkt_type = 0, pkt_id = {i + 2}>}}
      aie.use_lock(%free{i}, Release, 1)
    }}]
    aie.end
  }}"""
    for i, tile in enumerate(("%tile", "%other"))
)


def test_a_packet_goes_where_its_id_says_and_senders_share_a_receiver():
    fills = "".join(
        memcpy(
            "in",
            "1, 1, 1, 4",
            offsets=f"0, 0, 0, {at}",
            id=2 + i,
            more=f", packet = #aie.packet_info<pkt_id = {i}, pkt_type = 0>",
        )
        for i, at in ((1, 0), (0, 8))
    )
    assert output(design(PACKETS, fills + drain(4)), counting(32))[:4].tolist() == [3, 4, 9, 10]


def test_an_older_spelling_prints_as_the_current_one():
    older = text(FORWARD, task("t", "in", ", 4, 8, [<size = 2, stride = 16>, <size = 4, stride = 1>]"))
    printed = print_op(parse(older.replace("aie.runtime_sequence", "aiex.runtime_sequence")))
    assert (
        "aie.runtime_sequence(" in printed
        and "offset = 4 len = 8 sizes = [2, 4] strides = [16, 1])" in printed
    )


def test_a_pattern_that_one_descriptor_cannot_hold_is_a_toolchain_warning():
    (found,) = [
        d
        for d in design(FORWARD, memcpy("in", "100, 1, 1, 4", "4, 0, 0, 1")).diagnostics
        if d.code != "dma-limit"
    ]
    assert found.code == "toolchain" and "the outermost size may be at most 64, and not 100" in found.message


@pytest.mark.parametrize(
    ("body", "sequence", "code", "words", "line"),
    [
        (FORWARD, WHOLE + "aiex.npu.dma_wait {symbol = @in}", "deadlock", "no task that issues one", "symbol = @in"),
        (FORWARD, task("t", "in", "") + "aiex.dma_await_task(%t)", "invalid", "issues no token", "await"),
        (FORWARD, memcpy("in", "1, 2, 1, 4"), "dma-limit", "no shim can move", "memcpy"),
        (FORWARD, memcpy("in", "300, 1, 1, 4"), "dma-limit", "runs 300 times", "memcpy"),
        (FORWARD, memcpy("in", "1, 1, 1, 4", id=16), "channel-limit", "no descriptor 16", "memcpy"),
        (FORWARD, task("t", "in", " len = 8 sizes = [4] strides = [1]"), "size-mismatch", "length is 8", "dma_bd"),
        (FORWARD, memcpy("nowhere", "1, 1, 1, 4"), "invalid", "no end at a shim", "memcpy"),
        (FORWARD, "aiex.npu.write32 {address = 0 : ui32}", "unsupported", "aiex.npu.write32", "write32"),
        (FORWARD + "aie.cascade_flow(%tile, %tile)", "", "unsupported", "cascade", "cascade"),
        (FORWARD + "%far = aie.tile(9, 2)", "", "does-not-fit", "no tile (9, 2)", "%far"),
        (FORWARD + "aie.objectfifo.link [@out] -> [@in]([] [])", "", "invalid", "in two links", "[@out] ->"),
        (FORWARD.replace("2 : i32) :", "2 : i32) {aie_stream = 0 : i32} :"), "", "unsupported", "aie_stream", "@in("),
        (FORWARD.replace("2 : i32) :", "2 : i32) {turbo = true} :"), "", "unsupported", "attribute turbo", "@in("),
        (EXPLICIT, "aiex.npu.rtp_write(@data, 4, 1)", "out-of-bounds", "word 4 of data", "rtp_write"),
        (EXPLICIT.replace("%tile, DMA : 1", "%tile, DMA : 2"), "", "channel-limit", "no channel S2MM 2", "flow"),
        (EXPLICIT.replace("%tile, DMA : 1", "%tile, Core : 0"), "", "unsupported", "port Core", "flow"),
    ],
)  # fmt: skip
def test_what_is_wrong_or_not_modelled_is_refused_at_its_line(body, sequence, code, words, line, tmp_path):
    (path := tmp_path / "design.mlir").write_text(text(body, sequence))
    with pytest.raises(HerdsimError) as caught:
        herdsim.compile(path, device="npu2")
    found = caught.value.diagnostic
    assert (found.code, words in found.message, line in source_line(found.location)) == (code, True, True)
