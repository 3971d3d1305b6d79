import sys
from itertools import product
from types import ModuleType

import pytest

from herdsim.air import api as air
from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify
from support.api_kernels import (
    bounds,
    in_herd,
    in_segment,
    launch_of,
    named,
    only,
    outline,
    pattern,
    sizes,
    traced,
)


def copy_tile(k):
    tile = k.l1([8, 8])
    window = slice(k.x * 8, k.x * 8 + 8), slice(k.y * 8, k.y * 8 + 8)
    air.ops.load(tile, k.A[window])
    air.ops.store(tile, k.B[window])


def test_a_herd_alone_has_no_launch_around_it():
    assert outline(only(traced(in_herd(copy_tile)), "func.func").body) == ["air.herd"]


def test_a_segment_brings_a_launch_of_one_point():
    module = traced(in_segment(in_herd(copy_tile)))
    assert sizes(only(module, "air.launch")) == (1, 1)
    assert sizes(only(module, "air.segment")) == ()


def test_consecutive_segments_share_their_launch():
    def two_segments(k):
        in_segment(in_herd(copy_tile))(k)
        in_segment(in_herd(copy_tile))(k)

    module = traced(two_segments)
    verify(module)
    assert outline(only(module, "air.launch").body) == ["air.segment", "air.segment"]


def test_each_level_keeps_its_own_grid_and_passes_its_coordinates_one_level_down():
    def stage(k):
        air.ops.load(k.l2([16, 64]), k.A[k.i * 16 : k.i * 16 + 16, :])
        in_herd(lambda k: air.ops.store(k.l1([64]), k.B[k.u, :]), grid=(3, 1))(k)

    module = traced(in_segment(stage, grid=range(2)), grid=range(0, 64, 16))
    verify(module)
    launch, segment, herd = (only(module, f"air.{level}") for level in ("launch", "segment", "herd"))
    assert [sizes(level) for level in (launch, segment, herd)] == [(4, 1), (2, 1), (3, 1)]
    assert [value.name for value in segment.group("operands")] == ["i", "A", "B"]
    assert [value.name for value in herd.group("operands")][:3] == ["u", "A", "B"]
    assert herd.group("operands")[3].op.name == "memref.alloc"


def test_a_large_grid_gives_each_core_a_run_of_consecutive_tiles():
    module = traced(in_herd(copy_tile, grid=(8, 8), shape=(2, 4)))
    assert sizes(only(module, "air.herd")) == (2, 4)
    outer, inner = named(module, "scf.for")
    assert (bounds(outer), bounds(inner)) == ((0, 4, 1), (0, 2, 1))
    assert outline(inner.body) == ["memref.alloc", "air.dma_memcpy_nd", "air.dma_memcpy_nd", "memref.dealloc"]
    assert pattern(named(module, "air.dma_memcpy_nd")[0], "src") == (
        [
            "affine_map<()[s0, s1] -> (s0 * 32 + s1 * 8)>",
            "affine_map<()[s0, s1] -> (s0 * 16 + s1 * 8)>",
        ],
        [8, 8],
        [64, 1],
    )


@pytest.mark.parametrize(
    ("device", "tiles", "cores"),
    [
        ("npu1", [16], (4,)),
        ("npu2", [16], (8,)),
        ("npu2", [12], (6,)),
        ("npu1", [7], (1,)),
        ("npu1", [8, 8], (1, 4)),
        ("npu2", [8, 6], (2, 3)),
        ("xcve2802", [16], (8,)),
        ("my_board", [16], (4,)),
        ("", [16], (8,)),
    ],
)
def test_default_herd_shape_follows_the_device(monkeypatch, device, tiles, cores):
    monkeypatch.setenv("AIR_TARGET_DEVICE", device)
    herd = air.herd([range(count) for count in tiles])
    assert (herd.target, herd.physical) == (device or "npu2", cores)


def test_an_explicit_target_wins_over_the_environment(monkeypatch):
    monkeypatch.setenv("AIR_TARGET_DEVICE", "npu2")
    shapes = []

    def body(k):
        shapes.append(air.herd(range(16)).physical)
        in_herd(copy_tile)(k)

    launch = launch_of(body, target=None)
    assert launch.build(target="npu1") is launch.build()
    assert (launch.target, shapes) == ("npu1", [(4,)])


def test_a_product_is_read_without_being_used_up():
    grid = product(range(0, 64, 16), range(0, 64, 32))
    for _ in range(2):
        herd = air.herd(grid)
        assert (herd.grid, herd.tile_sizes) == ((4, 2), (16, 32))


def test_a_launch_claims_what_was_declared_before_it():
    air.launch()
    tile = air.symbol(choices=[16, 32], hint=32)
    depth = air.symbol(choices=[4, 8])
    pair = [air.tensor([tile * 2, depth], air.i8) for _ in range(2)]
    launch = air.launch()
    assert launch.search_space == {"tile": 32, "depth": 4}
    assert launch.tensors == pair
    assert [(tensor.name, tensor.shape) for tensor in pair] == [("pair", (64, 4)), ("pair1", (64, 4))]
    assert air.launch().tensors == []


def test_tensors_that_are_unpacked_take_their_variables_names():
    air.launch()
    A, B = (air.tensor([4], air.i8) for _ in range(2))
    C, D = [air.tensor([size], air.i8) for size in (4, 8)]
    assert [tensor.name for tensor in (A, B, C, D)] == ["A", "B", "C", "D"]
    air.launch()


def test_a_script_does_not_inherit_what_an_earlier_one_left_unclaimed(monkeypatch):
    air.tensor([4], air.i8)
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    own = air.tensor([8], air.i8)
    assert air.launch().tensors == [own]


def test_ops_carry_the_users_line_and_buffers_their_names():
    module = traced(in_herd(copy_tile))
    first = copy_tile.__code__.co_firstlineno
    allocation = only(module, "memref.alloc")
    assert allocation.result.name == "tile"
    assert [op.location[:2] for op in named(module, "air.dma_memcpy_nd")] == [
        (__file__, first + 3),
        (__file__, first + 4),
    ]
    assert all(op.location.line for op in module.walk())


def test_the_text_parses_back_to_itself():
    text = launch_of(in_segment(in_herd(copy_tile, grid=(8, 8), shape=(2, 2)))).mlir()
    assert print_op(parse(text, "kernel.mlir")).strip() == text.strip()


def test_a_body_may_call_the_dialect_builders():
    from herdsim.air.dialects import arith, memref, scf
    from herdsim.air.ir import InsertionPoint

    def body(k):
        tile = k.l1([64])
        is_first = arith.cmpi(arith.CmpIPredicate.eq, k.x.materialize(), arith.ConstantOp.create_index(0))
        with InsertionPoint(scf.IfOp(is_first).then_block):
            memref.store(arith.ConstantOp(air.i32.mlir(), 7), tile.value, [k.y.materialize()])
            air.ops.store(tile, k.B[0, :])
            scf.yield_([])

    module = traced(in_herd(body))
    verify(module)
    assert outline(only(module, "scf.if").body) == ["memref.store", "air.dma_memcpy_nd"]
    assert outline(only(module, "air.herd").body)[-2:] == ["scf.if", "memref.dealloc"]
