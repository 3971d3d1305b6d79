"""Puts that choose their receiver with dest(...), and puts that are sent several times."""

import numpy as np
import pytest

import herdsim
from support.air_text import alloc, dealloc, dma, get, herd, i32, in_segment, l1, l2, loop, put

PACKET = '{channel_type = "npu_dma_packet"'
OUT = f"air.channel @out [1, 1] {PACKET}, broadcast_shape = [1, 2]}}\n"
HOP = f"air.channel @hop [2] {PACKET}}}\n"
EVERY_THIRD = "%r = arith.remui %i, %c3 : index\n%d = arith.minui %r, %c1 : index\n"
DATA = np.arange(48, dtype=np.int32).reshape(6, 8)


def sending(channel, choice, payload, cores=1):
    """Each core sends its share of each row of `a`, after a word of header."""
    tile = l1(payload + 2)
    trip = (
        f"%column = arith.muli %x, %c{payload} : index\n"
        + alloc("p", tile)
        + dma(f"%p[2] [{payload}] [1]", tile, f"%a[%i, %column] [1, {payload}] [8, 1]", i32(6, 8))
        + choice
        + put(channel, f"%p[1] [{payload + 1}] [1]", tile).replace(") :", ") dest(%d) :")
        + dealloc("p", tile)
    )
    return herd(loop("i", 6, trip), (cores, 1), "send", a=i32(6, 8))


def receiving(counts=(2, 4)):
    """Each destination writes what it gets to its half of `b`."""

    def body(number, count):
        row = f"%b[{number}, %j, 0] [1, 1, 8] [32, 8, 1]"
        moves = get(f"out[%c0, %c{number}]", "%q", l1(8)) + dma(row, i32(2, 4, 8), "%q", l1(8))
        return loop("j", count, alloc("q", l1(8)) + moves + dealloc("q", l1(8)))

    return "".join(herd(body(n, count), name=f"take{n}", b=i32(2, 4, 8)) for n, count in enumerate(counts))


def design(body, channels):
    return in_segment(body, channels, a=i32(6, 8), b=i32(2, 4, 8))


def direct(choice=EVERY_THIRD, counts=(2, 4)):
    return design(sending("out[%c0, %c0]", choice, 8) + receiving(counts), OUT)


def gathered(first="%g[0] [5] [1]", onward="%g"):
    """Two cores' halves meet in L2, where only the first keeps its header."""
    relay = (
        alloc("g", l2(9))
        + get("hop[%c0]", first, l2(9))
        + get("hop[%c1]", "%g[5] [4] [1]", l2(9))
        + put("out[%c0, %c0]", onward, l2(9))
        + dealloc("g", l2(9))
    )
    return design(loop("n", 6, relay) + sending("hop[%x]", EVERY_THIRD, 4, 2) + receiving(), OUT + HOP)


@pytest.mark.parametrize("text", [direct(), gathered()], ids=["direct", "gathered"])
def test_each_packet_reaches_only_its_destination(text, tmp_path):
    herdsim.compile(text).save(tmp_path / "saved.json")
    program = herdsim.load_program(tmp_path / "saved.json")
    result = herdsim.run(program, DATA)
    first, second = result.arguments[1]
    assert np.array_equal(first[:2], DATA[[0, 3]]) and np.array_equal(second, DATA[[1, 2, 4, 5]])
    assert [entry for entry in result.diagnostics if entry.severity != "note"] == []
    assert herdsim.run(program, timing_only=True).cycles == result.cycles


def test_a_receiver_that_waits_for_more_than_it_is_sent_is_a_deadlock():
    with pytest.raises(herdsim.DeadlockError, match="@out"):
        herdsim.run(direct(counts=(3, 4)), DATA)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (
            direct("%d = arith.addi %i, %c0 : index\n"),
            "out-of-bounds",
            "destination 2, where there is no get",
        ),
        (direct().replace("npu_dma_packet", "npu_dma_stream"), "unsupported", "no npu_dma_packet channel"),
        (direct().replace("broadcast_shape", "keep_pkt_header, broadcast_shape"), "unsupported", "drops the"),
        (direct().replace("[1] [9] [1]", "[1] [4] [2]"), "unsupported", "not one run"),
        (gathered(onward="%g[1] [8] [1]"), "unsupported", "does not start at the header"),
        (gathered(first="%g[1] [4] [1]"), "invalid", "before one has arrived"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_packet_that_cannot_be_followed_is_refused(text, code, words):
    with pytest.raises(herdsim.HerdsimError, match=words) as caught:
        herdsim.run(text, DATA)
    assert caught.value.diagnostic.code == code


@pytest.mark.parametrize("token", ["", "%t = "])
@pytest.mark.parametrize("carrier", ["put", "channel", "allocation"])
def test_a_refeed_count_sends_the_buffer_that_often(carrier, token):
    count = {
        name: "{air.refeed_count = 3 : i32}" * (name == carrier) for name in ("put", "channel", "allocation")
    }
    body = (
        f"%g = memref.alloc() {count['allocation']} : {l2(8)}\n"
        + dma("%g", l2(8), "%a", i32(8))
        + f"{token}air.channel.put {'async' * bool(token)} @again[] (%g[] [] []) {count['put']} : ({l2(8)})\n"
        + get("again", "%b", i32(3, 8))
    )
    text = in_segment(body, f"air.channel @again [] {count['channel']}", a=i32(8), b=i32(3, 8))
    if token:
        text = text.replace("air.dma_memcpy_nd", "%s = air.dma_memcpy_nd async").replace(
            "put async", "put async [%s]"
        )
    result = herdsim.run(text, DATA[1])
    assert np.array_equal(result.arguments[1], DATA[[1, 1, 1]])
    assert [entry for entry in result.diagnostics if entry.severity != "note"] == []
