"""air.api kernels, compiled and run on the simulator."""

import numpy as np
import pytest

from herdsim.air import api as air
from herdsim.session import Session
from herdsim.simulator.device.load import load_device, with_fields
from herdsim.simulator.diagnostics import HerdsimError, UnsupportedError
from support.api_kernels import in_herd, in_segment, launch_of


def data(dtype, shape=(64, 64)):
    return np.random.default_rng(1).integers(-9, 10, shape).astype(dtype.np_dtype)


def tile_by_tile(function, dtype, vector=None, target="npu1"):
    """`B = function(A)`, in 4 x 2 tiles that are folded onto 2 x 2 cores."""

    def body(k):
        a, b = k.l1([16, 32]), k.l1([16, 32], vector=vector)
        window = slice(k.x * 16, k.x * 16 + 16), slice(k.y * 32, k.y * 32 + 32)
        air.ops.load(a, k.A[window])
        b[:] = function(a[:], k)
        air.ops.store(b, k.B[window])

    return launch_of(in_herd(body, grid=(4, 2), shape=(2, 2)), dtype=dtype, target=target).compile()


@pytest.mark.parametrize("vector", [None, 0])
@pytest.mark.parametrize("dtype", [air.i8, air.i32, air.bf16, air.f32], ids=lambda dtype: dtype.name)
def test_an_expression_gives_numpys_values(dtype, vector):
    x = data(dtype)
    result = tile_by_tile(lambda a, k: air.ops.minimum(3 - a * a, -a), dtype, vector)(x)
    assert (result.shape, result.dtype) == (x.shape, x.dtype)
    exact = x.astype(np.float64)
    np.testing.assert_array_equal(result.astype(np.float64), np.minimum(3 - exact * exact, -exact))


@pytest.mark.parametrize(
    ("activation", "reference"),
    [
        (air.ops.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (air.ops.silu, lambda x: x / (1 + np.exp(-x))),
        (air.ops.gelu, lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))),
    ],
)
def test_activations(activation, reference):
    x = data(air.f32) / 3
    result = tile_by_tile(lambda a, k: activation(a), air.f32, target="npu2")(x)
    np.testing.assert_allclose(result, reference(x), atol=1e-5)


def test_a_folded_herd_sees_the_coordinates_of_its_tiles():
    result = tile_by_tile(lambda a, k: k.x * 10 + k.y, air.i32)(data(air.i32))
    assert result[::16, ::32].tolist() == [[0, 1], [10, 11], [20, 21], [30, 31]]


@pytest.mark.parametrize("transpose_b", [False, True])
def test_dot_accumulates(transpose_b):
    def body(k):
        a, acc = k.l1([16, 16]), k.l1([16, 16])
        air.ops.load(a, k.A)
        acc[:] = 1
        air.ops.dot(a, a, acc=acc, transpose_b=transpose_b)
        air.ops.store(acc, k.B)

    x = data(air.i32, (16, 16))
    result = air.compile(launch_of(in_herd(body, grid=(1, 1)), size=(16, 16)))(x)
    np.testing.assert_array_equal(result, 1 + x @ (x.T if transpose_b else x))


def test_a_channel_packs_what_it_sends():
    there, back = air.channel("there"), air.channel("back")

    def echo(k):
        tile = k.l1([64])
        there.get(tile)
        back.put(tile)

    def body(k):
        there.put(k.A[0:8, 0:8], pack=air.micro_tile(4, 2, 1).a(8, 8))
        in_herd(echo, grid=(1, 1))(k)
        back.get(k.B)

    x = data(air.i32, (8, 8))
    result = launch_of(in_segment(body), size=(8, 8)).compile()(x)
    np.testing.assert_array_equal(result.ravel(), x.reshape(2, 4, 4, 2).transpose(2, 0, 1, 3).ravel())


def test_several_outputs_come_back_as_a_tuple_on_each_call():
    air.launch()
    source, first, second = (air.tensor([32], air.i32) for _ in range(3))
    launch = air.launch()

    @launch.body
    def _():
        herd = air.herd(range(1))

        @herd.body
        def _(core):
            a, b = (air.alloc([32], air.i32, scope=herd.private()) for _ in range(2))
            air.ops.load(a, source)
            b[:] = a[:] * 2
            air.ops.store(a, first)
            air.ops.store(b, second)

    kernel = launch.compile()
    for x in np.arange(64, dtype=np.int32).reshape(2, 32):
        np.testing.assert_array_equal(kernel(x), (x, 2 * x))
    kernel.unload()


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ([], TypeError, r"takes \(A\)"),
        ([[1, 2]], TypeError, "not a list"),
        ([data(air.i32, (64, 32))], ValueError, r"given \[64, 32\] of int32"),
        ([data(air.f32)], ValueError, "of float32"),
    ],
)
def test_a_kernel_checks_its_arguments(arguments, kind, words):
    with pytest.raises(kind, match=words) as caught:
        tile_by_tile(lambda a, k: a, air.i32)(*arguments)
    assert isinstance(caught.value, HerdsimError)
    assert caught.value.diagnostic.file == __file__


def test_a_device_with_more_memory_lifts_the_budget():
    def body(k):
        tile = k.l1([160, 128])
        air.ops.load(tile, k.A)
        air.ops.store(tile, k.B)

    def kernel():
        return launch_of(in_herd(body, grid=(1, 1)), size=(160, 128)).compile()

    x, npu1 = data(air.i32, (160, 128)), load_device("npu1")
    with Session(npu1).opened(), pytest.raises(ValueError, match="81,920 bytes"):
        kernel()
    larger = with_fields(npu1, {"core_tile.memory_bytes": 128 << 10})
    with Session(larger).opened():
        np.testing.assert_array_equal(kernel()(x), x)


def test_a_name_that_is_missing_says_so():
    with pytest.raises(UnsupportedError, match="did you mean `sequential`"):
        _ = air.sequentail
