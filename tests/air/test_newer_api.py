"""The newer air.api, by the values that its kernels compute."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16

import herdsim
from herdsim.air import api as air
from herdsim.air.api import bf16, f32, i8, i16, i32, ops
from herdsim.air.api.types import dtype_of
from herdsim.compiler.frontend.api.declarations import claim_declarations
from support.api_kernels import in_herd, in_segment, named, only, traced

RNG = np.random.default_rng(0)
INTS = RNG.integers(-100, 100, (4, 32)).astype(np.int32)
FLOATS = RNG.uniform(0.5, 2, (4, 32)).astype(np.float32)
HALVES = FLOATS.astype(bf16.np_dtype)
BYTES = RNG.integers(-128, 128, 32).astype(np.int8)
RAMP = np.arange(8 * 16, dtype=np.int32).reshape(8, 16)


def run(launch, *arguments):
    result = herdsim.run(launch.build("npu2"), *arguments)
    assert not [d for d in result.diagnostics if d.severity != "note"]
    return result


def kernel(body, given, expected, **options):
    """Run `body(k)` as a launch's body over the tensors `k.A` and `k.B`, and compare `k.B`."""
    claim_declarations()
    k = SimpleNamespace(dtype=dtype_of(given.dtype))
    k.A, k.B = (air.tensor(array.shape, dtype_of(array.dtype)) for array in (given, expected))
    launch = air.launch(**options)
    launch.body((lambda i: (setattr(k, "i", i), body(k))) if options else lambda: body(k))
    got = run(launch, given, np.zeros_like(expected)).arguments[1].reshape(expected.shape)
    np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=1e-5)


def on_one_core(compute, given, expected, vector=None):
    """`compute(a, b)` fills the L1 buffer `b` from `a`, or returns what is assigned to it."""

    def body(k):
        a, b = (k.l1(tensor.shape, tensor.dtype, vector) for tensor in (k.A, k.B))
        ops.load(a, k.A)
        if (expression := compute(a, b)) is not None:
            b[:] = expression
        ops.store(b, k.B)

    kernel(in_herd(body, grid=(1, 1)), given, expected)


def clamp(x):
    return ops.minimum(ops.maximum(x, -128), 127)


EXPRESSIONS = {
    "bitwise": (lambda a, b: (a[:] & 12 | 1) ^ a[:], INTS, (INTS & 12 | 1) ^ INTS),
    "shifts": (lambda a, b: (a[:] << 3) >> 5, INTS, (INTS << 3) >> 5),
    "select": (lambda a, b: ops.select(a[:] >= 7, a[:], -1), INTS, np.where(INTS >= 7, INTS, -1)),
    "equal": (lambda a, b: ops.select(ops.equal(a, a[0, :]), 1, 0), INTS, (INTS[0] == INTS).astype(np.int32)),
    "less": (lambda a, b: ops.select(a[:] < 1.0, 1.0, a[:]), FLOATS, np.maximum(FLOATS, 1)),
    "exp": (lambda a, b: ops.exp(a), FLOATS, np.exp(FLOATS)),
    "rsqrt": (lambda a, b: ops.rsqrt(a), FLOATS, FLOATS**-0.5),
    "erf": (lambda a, b: ops.erf(a), FLOATS, np.vectorize(math.erf)(FLOATS).astype(np.float32)),
    "to float": (lambda a, b: ops.cast(a[:] * 2, f32) / 4, INTS, (INTS / 2).astype(np.float32)),
    "to integer": (lambda a, b: ops.cast(a[:] * 9.0, i32), FLOATS, (FLOATS * 9).astype(np.int32)),
    "clamped": (lambda a, b: ops.cast(clamp(a[:] * 3), i8), INTS, (INTS * 3).clip(-128, 127).astype(np.int8)),
    "zero fill": (lambda a, b: ops.cast(a, i16, signed=False), BYTES, BYTES.view(np.uint8).astype(np.int16)),
    "bitcast": (lambda a, b: ops.bitcast(a, i32), FLOATS, FLOATS.view(np.int32)),
    "row and column": (lambda a, b: a[1, :] * a[:, 2:3], INTS, INTS[1] * INTS[:, 2:3]),
    "element": (lambda a, b: a[:] - a[3, 5], INTS, INTS - INTS[3, 5]),
    "window": (lambda a, b: a[1:3, 0:16] + a[2:4, 16:32], INTS, INTS[1:3, :16] + INTS[2:, 16:]),
    "column": (lambda a, b: a[:, 3], INTS.T.copy(), INTS[3]),
    "sum": (lambda a, b: ops.reduce_add(a[:] * a[0, :]), INTS, INTS @ INTS[0]),
    "maximum": (lambda a, b: ops.reduce_max(-a[:]), HALVES, (-HALVES).max(1, keepdims=True)),
    "argmax": (
        lambda a, b: ops.argmax(a[:, 0:20] / 50),
        INTS,
        np.trunc(INTS[:, :20] / 50).argmax(1).astype(np.int32),
    ),
    "NumPy scalar": (lambda a, b: np.float32(2) * a[:], FLOATS, 2 * FLOATS),
}


@pytest.mark.parametrize("vector", [None, 0])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_gives_what_numpy_does(name, vector):
    on_one_core(*EXPRESSIONS[name], vector)


def test_fma_rounds_once():
    x = FLOATS.astype(bfloat16)
    wide = x.astype(np.float32)
    on_one_core(lambda a, b: ops.fma(a, a, -1.0), x, (wide * wide - 1).astype(bfloat16))


def test_a_bitcast_unpacks_the_halves_of_bytes():
    halves = np.stack([BYTES & 15, BYTES >> 4 & 15], 1).ravel()
    on_one_core(lambda a, b: ops.cast(ops.bitcast(a, air.i4), i8, signed=False), BYTES, halves, vector=64)


def test_elements_and_regions_are_assigned():
    def compute(a, b):
        ops.fill(b, 7)
        for i in air.sequential(3):
            b[i, 0:16] = a[i + 1, 16:32] + i
            b[3, i] = a[i, i] * ops.switch(i, [10, 20])

    expected = np.full_like(INTS, 7)
    expected[:3, :16] = INTS[1:, 16:] + np.arange(3)[:, None]
    expected[3, :3] = INTS.diagonal()[:3] * [10, 20, 20]
    on_one_core(compute, INTS, expected)


VIEWS = [
    lambda x: x.transpose(1, 0),
    lambda x: x.reshape(2, 4, 4, 4).transpose(2, 0, 1, 3),
    lambda x: x[2:6, 4:12].reshape(1, 2, 2, 2, 4)[0:1, 1:2, :, :, 1:3],
    lambda x: x[3:5, :].reshape(32),
    lambda x: x.transpose(1, 0)[5:9, :].reshape(2, 2, 8),
]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_walks_as_numpys_does(view):
    expected = view(RAMP).ravel()

    def body(k):
        tile = k.l1(expected.shape)
        ops.load(tile, view(k.A))
        ops.store(tile, k.B)

    kernel(in_herd(body, grid=(1, 1)), RAMP, expected)


def test_a_broadcast_view_keeps_its_row_and_padding_adds_zeros():
    def segment(k):
        staged = k.l2([3, 16])
        ops.load(staged, k.A[5, :].broadcast_to(3, 16))

        def herd(k):
            tile = k.l1([4, 18])
            ops.load(tile, staged, pad_before=[1, 0], pad_after=[0, 2])
            ops.store(tile, k.B)

        in_herd(herd, grid=(1, 1))(k)

    kernel(in_segment(segment), RAMP, np.pad(RAMP[[5, 5, 5]], [(1, 0), (0, 2)]))


def test_branches_and_switches_tell_cores_apart():
    def body(k):
        row = k.l1([16])
        ops.load(row, k.A[k.i * 4 + k.x, :])
        with ops.branch(k.x < 2) as low:
            row[:] = row[:] + 1000
        with low.otherwise(), ops.branch(row[0] > 100):
            row[:] = -row[:]
        with ops.switch(k.x, cases=[0, 3]) as arms:
            for _ in air.sequential(ops.switch(k.x, [0, 1, 3])):
                row[:] = row[:] * 2
        with arms.case(3):
            row[0] = 0
        ops.store(row, k.B[k.i * 4 + k.x, :])

    expected = RAMP + np.array([1000, 1000, 0, 0] * 2, np.int32)[:, None]
    expected *= np.array([1, 2, 8, 1, 1, 2, 8, -1], np.int32)[:, None]
    expected[3::4, 0] = 0
    kernel(in_segment(in_herd(body, grid=(4, 1))), RAMP, expected, grid=range(2))


def test_a_cascade_sums_what_a_parallel_loop_deals_out():
    def body(k):
        feed, out = air.channel("feed", [4]), air.channel("out")
        chain = air.channel("chain", [3], channel_type="npu_cascade")
        for i in air.parallel(4):
            feed.put(k.A[i, :], indices=[i])

        def core(k):
            mine, total = k.l1([16]), k.l1([16])
            feed.get(mine, indices=[k.x])
            with ops.branch(k.x > 0):
                chain.get(total, indices=[k.x - 1])
                mine[:] = mine[:] + total[:]
            with ops.branch(k.x == 3) as last:
                out.put(mine)
            with last.otherwise():
                chain.put(mine, indices=[k.x])

        in_segment(in_herd(core, grid=(4, 1)))(k)
        out.get(k.B)

    kernel(body, RAMP, RAMP[:4].sum(0, dtype=np.int32))


def test_a_core_picks_rows_by_what_it_reads():
    def body(k):
        picks, row = k.l1([16]), k.l1([16])
        ops.load(picks, k.A[0, :])
        picks[:] = 7 - picks[:] * 2
        for i in air.sequential(picks[2]):
            ops.load(row, k.A[picks[i], :])
            ops.store(row, k.B[i, :])

    kernel(in_segment(in_herd(body, grid=(1, 1))), RAMP, RAMP[[7, 5, 3]])


def test_scalar_arguments_steer_a_repeated_launch():
    claim_declarations()
    A, B, count, first = (
        air.tensor([8, 16], i32),
        air.tensor([8, 16], i32),
        *(air.tensor([], i32) for _ in "ab"),
    )
    launch = air.launch(repeat=count, attrs=["air.preserve_shim_dma_order"])

    @launch.body
    def _(wave):
        trips = air.rtp(wave + 1)
        with air.segment(params=[trips]) as segment:

            @segment.body
            def _():
                row = air.alloc([16], i32, scope=segment.per_core())

                @air.herd([range(1)], at=(0, 2), params=[trips]).body
                def _(x):
                    ops.load(row, A[first + wave, :])
                    for _ in air.sequential(trips):
                        row[:] = row[:] + first
                    ops.store(row, B[wave, :])

    got = run(launch, RAMP, np.zeros_like(RAMP), 3, 2).arguments[1].reshape(8, 16)
    assert np.array_equal(got[:3], RAMP[2:5] + np.array([[2], [4], [6]]))
    assert not got[3:].any()


def test_blocks_in_plain_shapes_are_multiplied():
    def segment(k):
        acc = air.alloc([1, 2, 2, 2, 4, 4], i32, scope=k.segment.shared())

        def core(k):
            a, b = k.l1([1, 1, 2, 2, 4, 4]), k.l1([1, 1, 2, 2, 4, 4])
            for tile, columns in ((a, 0), (b, k.y * 8)):
                ops.load(tile, k.A[:, columns : columns + 8].reshape(2, 4, 2, 4).transpose(2, 0, 1, 3))
            ops.fill(acc, 0)
            ops.dot(a, b, acc=acc)
            ops.store(acc[k.x, k.y, :, :, :, :].transpose(0, 1, 3, 4, 2, 5), k.B[:, k.y * 8 : k.y * 8 + 8])

        in_herd(core, grid=(1, 2))(k)

    kernel(in_segment(segment), RAMP, RAMP[:, :8] @ RAMP)


def test_a_dependency_orders_channel_ops_and_raises_no_race():
    def body(k):
        there, back = air.channel("there"), air.channel("back")

        def core(k):
            row = k.l1([16])
            for _ in air.sequential(2):
                there.get(row)
                row[:] = row[:] + 1
                back.put(row)

        in_segment(in_herd(core, grid=(1, 1)))(k)
        there.put(k.A[0, :])
        there.put(k.B[0, :], dependency=back.get(k.B[0, :]))
        back.get(k.B[0, :])

    kernel(body, RAMP, RAMP[:1] + 2)
    assert named(traced(body, size=(8, 16)), "air.channel.put")[-1].group("dependencies")


def test_an_inout_tensor_is_given_and_returned():
    claim_declarations()
    total, step = air.tensor([16], i32, inout=True), air.tensor([], i32)
    launch = air.launch()

    def body(k):
        row = k.l1([16])
        ops.load(row, total)
        row[:] = row[:] + step
        ops.store(row, total)

    launch.body(lambda: in_herd(body, grid=(1, 1))(SimpleNamespace(dtype=i32)))
    assert np.array_equal(launch.compile()(RAMP[0], 5), RAMP[0] + 5)


@pytest.mark.parametrize(
    ("target", "is_newer", "lanes"), [("npu2", False, 16), ("npu2", True, 32), ("npu1", True, 16)]
)
def test_only_a_kernel_with_newer_spellings_gets_the_wider_default(target, is_newer, lanes):
    def body(k):
        tile = k.l1([64])
        tile[:] = tile[:] * 2
        tile[:] = ops.tanh(tile)
        ops.store(tile.reshape(64) if is_newer else tile, k.B[0, :])

    module = traced(in_herd(body), dtype=bf16, target=target)
    assert only(module, "arith.mulf").result.type.shape == (lanes,)
    assert only(module, "math.tanh").result.type.shape == (16,)
    assert len(only(module, "air.herd").group("operands")) == (1 if is_newer else 2)


def test_a_kernel_takes_regions_merged_axes_and_elements():
    def body(k):
        tile = k.l1([4, 8])
        air.extern("f", link_with="f.o", scalars=[i32])(tile[1, 0:4], tile.reshape(32), tile[0, 0] + k.x)

    assert [str(operand.type) for operand in only(traced(in_herd(body)), "func.call").operands] == [
        "memref<1x4xi32, strided<[8, 1], offset: 8>, 2 : i32>",
        "memref<32xi32, 2 : i32>",
        "i32",
    ]


def test_fill_is_one_linalg_op_for_a_transform_to_match():
    module = traced(in_herd(lambda k: ops.fill(k.l1([4, 32]), 0)))
    assert only(module, "linalg.fill").operands[1].type.shape == (4, 32)
    assert not named(module, "vector.transfer_write")
