"""Reads at a stride that aliases in DRAM. Each channel moves 4,096 bytes, at 4 a cycle if nothing holds it back."""

import pytest

import herdsim
from support.devices import round_device

HOST, L2 = "memref<65536xi32>", "memref<1024xi32, 1>"
DRAM = {
    "read_bytes_per_cycle": 8,
    "aliasing_stride_bytes": 4096,
    "aliasing_run_bytes": 2048,
    "aliasing_efficiency": 0.1,
}
ROWS = "[0, 0] [16, 64] [1024, 1]"


@pytest.mark.parametrize(
    ("second", "cycles"),
    [
        (
            "[16, 0] [16, 64] [1024, 1]",
            8192,
        ),  # The same 256 bytes of each stride: both share 8 x 256 / 2,048 a cycle.
        ("[0, 64] [16, 64] [1024, 1]", 4096),  # Side by side they cover 512 bytes, and share twice that.
        (
            "[32768] [1024] [1]",
            4096,
        ),  # A contiguous read takes nothing from the first, which has 1 byte a cycle.
    ],
)
def test_aliased_reads_slow_only_each_other(second, cycles):
    reads = "\n".join(
        f"%s{n} = memref.alloc() : {L2}\nair.dma_memcpy_nd (%s{n}[] [] [], %a{pattern}) : ({L2}, {HOST})"
        for n, pattern in enumerate((ROWS, second))
    )
    text = (
        f"func.func @main(%in: {HOST}) {{\nair.segment @s args(%a=%in) : {HOST} {{\n{reads}\n}}\nreturn\n}}"
    )
    assert herdsim.run(herdsim.compile(text, device=round_device(dram=DRAM))).cycles == cycles
