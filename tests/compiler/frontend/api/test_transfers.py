import numpy as np
import pytest

from herdsim.air import api as air
from herdsim.compiler.frontend.api.index import IndexExpr
from herdsim.compiler.frontend.api.packing import Pattern
from herdsim.compiler.ir.ops import constant_of
from herdsim.compiler.ir.verifier import verify
from support.api_kernels import in_herd, in_segment, launch_of, named, only, outline, pattern, traced

MICRO = air.micro_tile(4, 8, 2)


def test_a_whole_buffer_has_no_pattern_and_a_lone_index_keeps_its_dimension():
    dma = only(traced(in_herd(lambda k: air.ops.load(k.l1([16]), k.A[3, 8:24]))), "air.dma_memcpy_nd")
    assert pattern(dma, "dst") == ([], [], [])
    assert pattern(dma, "src") == ([3, 8], [1, 16], [64, 1])


def test_only_a_write_makes_a_tensor_an_output():
    def body(k):
        staged = k.l2([64, 64])
        air.ops.load(staged, k.A)
        air.channel("back").get(k.B)

    launch = launch_of(in_segment(body))
    launch.build()
    assert ([t.name for t in launch.inputs], [t.name for t in launch.outputs]) == (["A"], ["B"])


def addresses(walk):
    grids = np.indices(walk.sizes)
    return sum(
        (o.as_const() + grid) * s for o, grid, s in zip(walk.offsets, grids, walk.strides, strict=True)
    )


@pytest.mark.parametrize("shape", [MICRO.a(8, 16), MICRO.b(16, 6), MICRO.a(8, 16, lead=())])
def test_packing_reads_a_window_block_by_block(shape):
    matrix = np.arange(40 * 50).reshape(40, 50)
    rows, columns = shape.logical
    walk = shape.walk(Pattern((IndexExpr(5), IndexExpr(7)), shape.logical, (50, 1)))
    window = matrix[5 : 5 + rows, 7 : 7 + columns]
    blocks = window.reshape(shape[-3], shape[-2], shape[-4], shape[-1]).transpose(2, 0, 1, 3)
    assert walk.sizes == tuple(shape)
    assert addresses(walk).ravel().tolist() == blocks.ravel().tolist()


def test_unpacking_reads_a_cores_slab_row_by_row():
    def stage(k):
        acc = air.alloc(MICRO.c(8, 6, lead=(2, 2)), k.dtype, scope=k.segment.shared())
        in_herd(lambda k: air.ops.store(acc[1, 1, :, :], k.B[0:8, 0:6]))(k)

    dma = only(traced(in_segment(stage)), "air.dma_memcpy_nd")
    assert pattern(dma, "src") == ([1, 1, 0, 0, 0, 0], [1, 1, 2, 4, 3, 2], [96, 48, 8, 2, 16, 1])


def test_a_load_and_a_put_pack_alike():
    def body(k):
        window = k.A[8:16, 16:32]
        air.channel("packed").put(window, pack=MICRO.a(8, 16))
        in_herd(lambda k: air.ops.load(k.l1(MICRO.a(8, 16)), window))(k)

    module = traced(in_segment(body))
    expected = ([0, 0, 0, 0, 8, 16], [1, 1, 2, 2, 4, 8], [512, 512, 8, 256, 64, 1])
    assert pattern(only(module, "air.channel.put"), "src") == expected
    assert pattern(only(module, "air.dma_memcpy_nd"), "src") == expected


def test_channels_are_declared_in_order_of_use_in_each_kernel_that_uses_them():
    _unused, second = air.channel("unused"), air.channel("second", size=[2, 3])
    first = air.channel("first", size=[1], broadcast_shape=[4])

    def body(k):
        first.put(k.A)
        second.put(k.A[0, :], indices=[1, 2])
        in_herd(lambda k: first.get(k.l1([8]), indices=3))(k)

    for _ in range(2):
        module = traced(in_segment(body))
        verify(module)
        declared = [
            (op.attr("sym_name"), op.attr("size"), op.attr("broadcast_shape")) for op in module.body.ops
        ]
        assert declared == [("first", (1,), (4,)), ("second", (2, 3), None), ("kernel", None, None)]
        assert list(map(constant_of, named(module, "air.channel.put")[1].group("indices"))) == [1, 2]


def events(block):
    ends = [op for op in block.ops if op.name in outline(block) and op.name != "memref.alloc"]
    return [f"free {op.operands[0].name}" if op.name == "memref.dealloc" else op.name for op in ends]


def test_a_buffer_is_freed_after_its_last_use():
    def body(k):
        early = k.l1([64])
        late = k.l1([64])
        for row in air.sequential(4):
            air.ops.load(early, k.A[row, :])
            late[:] = early[:] + 1
        air.ops.store(late, k.B[0, :])

    herd = only(traced(in_herd(body)), "air.herd")
    assert events(herd.body) == ["scf.for", "free early", "air.dma_memcpy_nd", "free late"]


def test_a_use_through_a_view_keeps_a_buffer_alive():
    def body(k):
        acc = k.l1(MICRO.c(8, 8))
        acc[:] = 0

    herd = only(traced(in_herd(body, grid=(1, 1))), "air.herd")
    assert events(herd.body) == ["memref.subview", "linalg.fill", "free acc"]


def test_an_explicit_dealloc_stays_where_it_is_written():
    def body(k):
        held = k.l1([64])
        other = k.l1([64])
        air.ops.store(other, k.B[0, :])
        air.ops.store(other, k.B[1, :])
        air.dealloc(held)

    herd = only(traced(in_herd(body)), "air.herd")
    assert events(herd.body) == ["air.dma_memcpy_nd", "air.dma_memcpy_nd", "free other", "free held"]


def test_l2_allocated_in_a_loop_is_freed_in_it():
    def body(k):
        for row in air.sequential(4):
            air.ops.load(k.l2([64]), k.A[row, :])

    loop = only(traced(in_segment(body)), "scf.for")
    assert outline(loop.body) == ["memref.alloc", "air.dma_memcpy_nd", "memref.dealloc"]


def test_a_shared_buffer_is_charged_one_slab_to_each_core():
    def body(k):
        air.alloc(MICRO.c(128, 64, lead=(4, 4)), air.f32, scope=k.segment.shared())

    assert only(traced(in_segment(body)), "memref.alloc").result.type.size * 4 == 512 << 10
