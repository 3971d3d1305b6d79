"""`out-of-memory` and `channel-limit` need no run, and each change that they suggest has to be enough."""

import re

import pytest

import herdsim
from support.faults import DEVICE, findings, herd, in_segment, only

SIZE = 1 << 16
L3 = f"memref<{SIZE}xi32>"


def looping(first, second):
    """Two buffers that a loop fills afresh, so that each has a second copy."""
    body = "".join(
        f"""%{name} = memref.alloc() : memref<{size}xi32, 2>
        air.dma_memcpy_nd (%{name}[] [] [], %a[0] [{size}] [1]) : (memref<{size}xi32, 2>, {L3})
        memref.dealloc %{name} : memref<{size}xi32, 2>\n"""
        for name, size in (("weights", first), ("inputs", second))
    )
    return in_segment(herd(f"scf.for %i = %c0 to %c4 step %c1 {{\n{body}}}", a=L3), size=SIZE)


def refusal(text, **options):
    with pytest.raises(herdsim.FitError) as caught:
        herdsim.compile(text, device=DEVICE, **options)
    return caught.value.diagnostic


def number(pattern, text):
    return int(re.search(pattern, text)[1].replace(",", ""))


def test_the_buffers_are_listed_with_their_copies_and_the_stack():
    assert refusal(looping(6144, 1984)).message.split("\n") == [
        "L1 of core (0, 2) needs 66,048 bytes and has 65,536: 512 too many",
        "    49,152  weights (6144xi32, 2 copies of 24,576)",
        "    15,872  inputs (1984xi32, 2 copies of 7,936)",
        "     1,024  the stack",
    ]


def test_each_single_change_makes_it_fit():
    text = looping(6144, 1984)
    hint = refusal(text).hint
    assert 'omit_pingpong="L1"' in hint and "--without double-buffer-l1" in hint
    assert findings(text, without=["double-buffer-l1"]) == []
    elements = number(r"shrink weights to ([\d,]+) bytes", hint) // 4
    assert findings(looping(elements, 1984), stack_bytes=1024) == []
    refusal(looping(elements + 1, 1984))
    assert findings(text, stack_bytes=number(r"stack_size to ([\d,]+)", hint)) == []


def test_the_size_to_shrink_to_allows_for_alignment():
    def program(size):
        sizes = {"large": size, "odd": 5}
        use = "%{0} = memref.alloc() : memref<{1}xi8, 2>\n"
        use += "linalg.fill ins(%nought : i8) outs(%{0} : memref<{1}xi8, 2>)\n"
        return in_segment(
            herd("%nought = arith.constant 0 : i8\n" + "".join(map(use.format, sizes, sizes.values())))
        )

    herdsim.compile(
        program(number(r"shrink large to ([\d,]+)", refusal(program(64_508)).hint)), device=DEVICE
    )


def test_where_no_single_change_is_enough_it_says_so():
    assert refusal(looping(20_000, 20_000)).hint.startswith("no single change is enough")


def test_a_channel_limit_names_each_stream_and_packets_clear_it():
    def program(kind):
        names, tile = ["left", "middle", "right"], "memref<8xi32, 2>"
        puts = "".join(f"air.channel.put @{name}[] (%a[0] [8] [1]) : ({L3})\n" for name in names)
        gets = "".join(
            f"%{name} = memref.alloc() : {tile}  air.channel.get @{name}[] (%{name}[] [] []) : ({tile})\n"
            for name in names
        )
        return in_segment(
            puts + herd(gets), " ".join(f"air.channel @{name} [1] {kind}" for name in names), SIZE
        )

    found = only("channel-limit", program(""))
    assert "needs 3 S2MM channels and has 2" in found.message and "@left, @middle, @right" in found.message
    assert herdsim.compile(program(""), device=DEVICE).diagnostics == (found,)
    assert (
        findings(program("{channel_type = " + re.search(r'channel_type=("\w+")', found.hint)[1] + "}")) == []
    )
