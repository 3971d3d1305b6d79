"""Cycles worked out by hand. A stream moves 4 bytes a cycle, so each point's transfer takes 256."""

import pytest

import herdsim
from herdsim.air.backend.xrt import XRTBackend
from herdsim.session import Session
from support.devices import round_device

HOST, L2 = "memref<65536xi32>", "memref<256xi32, 1>"
READ = f"air.dma_memcpy_nd (%stage[] [] [], %a[%si, %sj, 0] [1, 1, 256] [4096, 512, 1]) : ({L2}, {HOST})"
WRITE = f"air.dma_memcpy_nd (%a[%si, %sj, 0] [1, 1, 256] [4096, 512, 1], %stage[] [] []) : ({HOST}, {L2})"
DEVICE = round_device(control={"wait_cycles": 50, "push_cycles": 7})


def module(grid, body=READ, sizes=None):
    attributes = "" if sizes is None else f"attributes {{air.shim_dma_tile_sizes = array<i64: {sizes}>}}"
    return f"""func.func @main(%in: {HOST}) {{
      %rows = arith.constant {grid[0]} : index
      %columns = arith.constant {grid[1]} : index
      air.launch (%i, %j) in (%m=%rows, %n=%columns) args(%la=%in) : {HOST} {attributes} {{
        air.segment @segment args(%a=%la, %si=%i, %sj=%j) : {HOST}, index, index {{
          %stage = memref.alloc() : {L2}
          {body}
        }}
      }}
      return
    }}"""


def cycles(program):
    result = herdsim.run(program)
    assert herdsim.run(program, timing_only=True).activity == result.activity
    return result.cycles


def in_tiles(points, tiles):
    """Each tile is one task, and all but the last are waited for."""
    return points * 256 + tiles * 7 + (tiles - 1) * 50


@pytest.mark.parametrize(
    ("grid", "sizes", "tiles"),
    [
        ((8, 4), None, 32),
        ((8, 4), "2, 2", 8),
        ((8, 4), "2", 8),
        ((6, 5), "4, 4", 10),  # The largest factors are 3 and 1.
        ((1, 8), "4, 2", 4),  # The 4 belongs to the dimension of 1.
        ((8, 8), "0", 4),  # Not tiled, which is as many points as herdsim takes together.
    ],
)
def test_a_tile_of_points_is_one_task_and_one_wait(grid, sizes, tiles):
    program = herdsim.compile(module(grid, sizes=sizes), device=DEVICE)
    assert cycles(program) == in_tiles(grid[0] * grid[1], tiles)


def test_points_that_read_a_buffer_which_they_write_are_not_tiled():
    tiled, plain = (
        herdsim.compile(module((4, 4), READ + "\n" + WRITE, s), device=DEVICE) for s in ("2, 2", None)
    )
    assert cycles(tiled) == cycles(plain)


@pytest.mark.parametrize(("sizes", "tiles"), [([2, 2], 8), ([4], 8), ([], 2)])
def test_the_backend_passes_its_sizes_on(sizes, tiles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Session(device=DEVICE).opened():
        program = XRTBackend(runtime_loop_tiling_sizes=sizes).compile(module((8, 4))).program
    assert cycles(program) == in_tiles(32, tiles)


def test_bad_sizes_are_refused():
    with pytest.raises(herdsim.HerdsimError, match="shim_dma_tile_sizes is"):
        herdsim.compile(module((2, 2), sizes="0, 2"), device=DEVICE)
    with pytest.raises(herdsim.HerdsimError, match="runtime_loop_tiling_sizes is"):
        XRTBackend(runtime_loop_tiling_sizes=[2, -1])
