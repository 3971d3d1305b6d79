"""The presets against transfers that others have measured on the devices."""

import pytest

import herdsim

# FIM43-Redeye, xdna-emu at 7380bd5, data/hw-shim-throughput-2026-05-25.csv: the first task on a shim channel of
# a Phoenix, between DRAM and a memtile, traced from its start to its finish.
PHOENIX = [
    ("read", 2048, 3421),
    ("read", 4096, 5304),
    ("read", 16384, 17963),
    ("write", 2048, 2217),
    ("write", 4096, 4261),
    ("write", 16384, 16525),
]


def task_cycles(device, host, body):
    """The cycles of a run, without the controller's, which the traces leave out."""
    text = f"""air.channel @c []
    func.func @main(%in: {host}) {{
      air.segment @segment args(%a=%in) : {host} {{
        %one = arith.constant 1 : index
        %two = arith.constant 2 : index
        {body}
      }}
      return
    }}"""
    result = herdsim.run(herdsim.compile(text, device=device), timing_only=True)
    return result.cycles - sum(track.busy_cycles for track in result.activity if track.kind == "controller")


@pytest.mark.parametrize(("direction", "words", "measured"), PHOENIX)
def test_npu1_is_within_a_tenth_of_its_shim_transfers(direction, words, measured):
    host, stage = f"memref<{words}xi32>", f"memref<{words}xi32, 1>"
    copy = {
        "read": f"(%stage[] [] [], %a[] [] []) : ({stage}, {host})",
        "write": f"(%a[] [] [], %stage[] [] []) : ({host}, {stage})",
    }[direction]
    body = f"%stage = memref.alloc() : {stage}\nair.dma_memcpy_nd {copy}"
    assert task_cycles("npu1", host, body) == pytest.approx(measured, rel=0.1)


# The MLIR-AIE authors (Xilinx/AMD), mlir-aie at 214ac3f, test/benchmarks/README.md, rows 01 and 04.
def test_xcvc1902_is_within_a_tenth_of_its_read_from_dram():
    host, tile = "memref<4096xi32>", "memref<4096xi32, 2>"
    body = f"""air.herd @herd tile (%x, %y) in (%w=%one, %h=%one) args(%ha=%a) : {host} {{
      %t = memref.alloc() : {tile}
      air.dma_memcpy_nd (%t[] [] [], %ha[] [] []) : ({tile}, {host})
    }}"""
    assert task_cycles("xcvc1902", host, body) == pytest.approx(4437, rel=0.1)


def test_xcvc1902_is_within_a_tenth_of_its_transfer_between_neighbours():
    tile = "memref<512xi32, 2>"
    body = f"""air.herd @herd tile (%x, %y) in (%w=%one, %h=%two) {{
      %t = memref.alloc() : {tile}
      affine.if affine_set<()[s0] : (s0 == 0)>()[%y] {{
        air.channel.put @c[] (%t[] [] []) : ({tile})
      }} else {{
        air.channel.get @c[] (%t[] [] []) : ({tile})
      }}
    }}"""
    assert task_cycles("xcvc1902", "memref<4xi32>", body) == pytest.approx(530, rel=0.1)
