"""Streams that MLIR-AIR's compiler would switch to packets get no warning, and the others still do."""

import numpy as np
import pytest

import herdsim
from support.air_text import (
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
    put,
    segment,
)

FLAT, TILE = i32(1024), l1(16)


def shortages(text, device="npu2"):
    found = herdsim.compile(text, device=device).diagnostics
    return [entry.message.split(";")[0].split(", as")[0] for entry in found if entry.code == "channel-limit"]


def reads(names, source="%a", type=FLAT):
    """Each core reads a window of its own into each buffer."""
    window = "[%x, %y, 0] [1, 1, 16] [32, 16, 1]"
    return "".join(alloc(name, TILE) + dma(f"%{name}", TILE, source + window, type) for name in names)


def test_two_herds_share_the_shims_as_packets():
    text = in_segment(
        herd(reads("p") + reads("q", "%b"), (8, 1), "first", a=FLAT, b=FLAT)
        + herd(reads("p") + reads("q", "%b"), (8, 1), "second", a=FLAT, b=FLAT),
        a=FLAT,
        b=FLAT,
    )
    assert shortages(text) == []


def test_the_same_streams_from_one_herd_are_not_switched():
    text = in_herd(reads("p") + reads("q", "%b"), (8, 2), a=FLAT, b=FLAT)
    assert shortages(text) == ["shim (0, 0) needs 4 MM2S channels and has 2"]


def test_three_inputs_from_l3_share_the_two_channels_of_a_core():
    arguments = dict.fromkeys("abcd", FLAT)
    body = "".join(reads(name, f"%{source}") for name, source in zip("pqr", "abc", strict=True))
    text = in_herd(body + dma("%d[0] [16] [1]", FLAT, "%r", TILE), **arguments)
    assert shortages(text) == []
    data = np.arange(1024, dtype=np.int32)
    result = herdsim.run(herdsim.compile(text, device="npu2"), data, 2 * data, 3 * data, 0 * data)
    assert result.arguments[3][:16].tolist() == list(range(0, 48, 3))


def test_declared_channels_are_switched_if_the_launch_feeds_them():
    declared = " ".join(f"air.channel @{name} [1]" for name in "pqr")
    puts = "".join(put(name, "%a[0] [16] [1]", FLAT) for name in "pqr")
    core = herd("".join(alloc(name, TILE) + get(name, f"%{name}", TILE) for name in "pqr"))
    assert shortages(function(launch(puts + segment(core), a=FLAT), declared, a=FLAT)) == []
    assert shortages(in_segment(puts + core, declared, a=FLAT)) == [
        "core (0, 2) needs 3 S2MM channels and has 2"
    ]


def test_three_inputs_from_l2_are_not_switched():
    stages = dict.fromkeys("stu", l2(1024))
    body = "".join(reads(name, f"%{source}", l2(1024)) for name, source in zip("pqr", stages, strict=True))
    text = in_segment("".join(alloc(*stage) for stage in stages.items()) + herd(body, **stages), a=FLAT)
    assert shortages(text) == ["core (0, 2) needs 3 S2MM channels and has 2"]


@pytest.mark.parametrize(("circuits", "warned"), [(4, False), (7, False), (8, True)])
def test_packet_streams_take_the_shim_channels_that_the_others_leave(circuits, warned):
    declared = f'air.channel @p [4] {{channel_type = "npu_dma_packet"}}\nair.channel @c [{circuits}]'
    body = ""
    for channel, count in (("p", 4), ("c", circuits)):
        for i in range(count):
            name = f"s{len(body)}"
            body += alloc(name, l2(16)) + put(f"{channel}[%c{i}]", "%a[0] [16] [1]", FLAT)
            body += get(f"{channel}[%c{i}]", f"%{name}", l2(16))
    found = shortages(in_segment(body, declared, a=FLAT), "npu1")
    assert any(message.startswith("shim") for message in found) == warned
