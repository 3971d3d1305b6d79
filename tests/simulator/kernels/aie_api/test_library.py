"""Our versions of mlir-aie's library kernels, against NumPy."""

import colorsys
import functools

import numpy as np
import pytest
from ml_dtypes import bfloat16

from herdsim.simulator.kernels.cxx.paths import LIBRARY
from support.aie_api import FLOOR, Library, Modes, aligned, random_values, widened

M, K, N = 32, 16, 48
OPTIONS = {
    20: ("-DBIT_WIDTH=8", "-DB_COL_MAJ"),
    21: ("-DBIT_WIDTH=16", "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"),
}
both = pytest.mark.parametrize("architecture", [20, 21])


@functools.cache
def library(architecture):
    """Every kernel in one unit. Two files are left out, because they have symbols of mm.cc and conv2dk1.cc."""
    folders = ["aie2", "generic", *["aie2p"] * (architecture == 21)]
    files = {
        path.name: path
        for folder in folders
        for path in sorted((LIBRARY / "aie_kernels" / folder).glob("*.cc"))
    }
    del files["mv.cc"], files["conv2dk1_i8.cc"]
    sizes = [f"-DDIM_M={M}", f"-DDIM_K={K}", f"-DDIM_N={N}"]
    source = "".join(f'#include "{path}"\n' for path in files.values())
    return Library(source, "", architecture, [*sizes, *OPTIONS[architecture]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def output(code, name, inputs, kind, count, *more, **modes):
    out = aligned(np.zeros(count, kind))
    code.call(name, *inputs, out, *more, **modes)
    return widened(out)


def tiled(matrix, height, width):
    rows, columns = matrix.shape
    return aligned(
        matrix.reshape(rows // height, height, columns // width, width).transpose(0, 2, 1, 3).ravel()
    )


PAIRS = {"i8_i8": (np.int8, np.int8), "i16_i16": (np.int16, np.int16), "i16_i32": (np.int16, np.int32)}
PAIRS |= {"bf16_bf16": (bfloat16, bfloat16), "bf16_f32": (bfloat16, np.float32)}
SHAPES = {20: {"i8": (4, 8, 8), "i16": (4, 4, 4), "bf16": (4, 8, 4)}}
SHAPES |= {21: {"i8": (8, 8, 8), "i16": (4, 4, 8), "bf16": (8, 8, 8)}}


@both
@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("scalar", ["", "scalar_"])
def test_matmul_adds_to_c(architecture, pair, scalar, rng):
    (kind, result), (name, result_name) = PAIRS[pair], pair.split("_")
    r, s, t = (1, 1, 1) if scalar else SHAPES[architecture][name]
    a, b, c = (rng.integers(-2, 3, shape) for shape in ((M, K), (K, N), (M, N)))
    right = tiled(b.T.astype(kind), t, s) if architecture == 20 else tiled(b.astype(kind), s, t)
    sums = tiled(c.astype(result), r, t)
    library(architecture).call(f"matmul_{scalar}{pair}", tiled(a.astype(kind), r, s), right, sums)
    assert np.array_equal(widened(sums), tiled(a @ b + c, r, t))
    library(architecture).call(f"zero_{scalar}{result_name}", sums)
    assert not widened(sums).any()


def test_matvec_and_a_transposed_c(rng):
    source = "#include <aie_kernels/aie2/mv.cc>\n#include <aie_kernels/aie2/mm.cc>\n"
    code = Library(source, "", 20, ["-DC_COL_MAJ", "-Di8_i16_ONLY", "-DDIM_N=16"])
    a, b = rng.integers(-9, 9, (32, 32)), rng.integers(-9, 9, (32, 16))
    for name, matrix in {"scalar": aligned(np.int16(a)), "vectorized": tiled(np.int16(a), 32, 2)}.items():
        found = output(code, f"matvec_{name}_i16_i32", [matrix, aligned(np.int16(b[:, 0]))], np.int32, 32)
        assert np.array_equal(found, a @ b[:, 0])
    found = output(
        code, "matmul_i8_i16", [tiled(np.int8(a), 4, 8), tiled(np.int8(b), 8, 8)], np.int16, 32 * 16
    )
    assert np.array_equal(found, tiled((a @ b).T, 8, 4))


def test_block_float_matmul_and_its_shuffle(rng):
    def blocks(matrix):
        mantissas, exponents = FLOOR.blocks(matrix)
        return aligned(np.hstack([exponents + 133, mantissas]).astype(np.int64).astype(np.uint8).ravel())

    code = library(21)
    a, b = (rng.integers(-9, 9, shape).astype(float) for shape in ((M, K), (N, K)))
    c = aligned(np.ones(M * N * 9 // 8, np.uint8))
    code.call("zero_kernel", c)
    code.call("matmul_vectorized_bfp16", blocks(tiled(a, 8, 8)), blocks(tiled(b, 8, 8)), c)
    assert np.array_equal(c, blocks(tiled(a @ b.T, 8, 8)))
    plain = output(code, "scalar_shuffle", [c], np.uint8, c.size, N, M, 1)
    assert np.array_equal(plain, blocks(a @ b.T))


def test_patch_convolution(rng):
    patches, weights = random_values(rng, "uint8", 2 * 8 * 64), random_values(rng, "int8", 3 * 8 * 64)
    found = output(library(21), "conv2dk14_i8", [patches, weights], np.int8, 3 * 2 * 64, 64, 4, 24, 4, 9)
    sums = np.einsum(
        "gipv,civo->cgpo", widened(patches).reshape(2, 8, 8, 8), widened(weights).reshape(3, 8, 8, 8)
    )
    assert np.array_equal(found, Modes("symmetric_inf", "saturate").integer(sums, "int8", 9).ravel())


def test_line_convolutions(rng):
    def inputs(kind, *shape):
        return random_values(rng, kind, np.prod(shape)).reshape(shape)

    def pointwise(line, weights):
        return np.einsum("gxi,hgio->hxo", widened(line), widened(weights))

    code, nearest = library(20), Modes("positive_inf", "saturate")
    lines, weights, skip = inputs("uint8", 3, 2, 8, 8), inputs("int8", 3, 2, 8, 8), inputs("uint8", 3, 8, 8)
    sums = pointwise(lines[0], weights)
    found = output(code, "conv2dk1_ui8", [lines[0], weights], np.uint8, skip.shape, 8, 16, 24, 8)
    assert np.array_equal(found, nearest.integer(sums, "uint8", 8))
    found = output(
        code, "conv2dk1_skip_ui8", [*lines[0], weights], np.uint8, skip.shape, skip, 8, 16, 24, 9, 1
    )
    assert np.array_equal(
        found, nearest.integer(nearest.integer(sums, "int8", 9) + widened(skip), "uint8", 1)
    )

    signed, line = (
        Library("#include <aie_kernels/aie2p/conv2dk1_i8.cc>\n", "", 21, ["-DINT8_ACT"]),
        np.int8(lines[0]),
    )
    found = output(signed, "conv2dk1_i8", [aligned(line), weights], np.int8, skip.shape, 8, 16, 24, 8)
    assert np.array_equal(
        found, Modes("symmetric_inf", "saturate").integer(pointwise(line, weights), "int8", 8)
    )

    weights, padded = inputs("int8", 3, 2, 3, 3, 8, 8), np.pad(lines, ((0, 0), (0, 0), (1, 1), (0, 0)))
    for region, rows in enumerate([(1, 2), (0, 1, 2), (0, 1)]):
        sums = sum(pointwise(padded[y, :, x : x + 8], weights[1:, :, y, x]) for y in rows for x in range(3))
        found = output(
            code, "conv2dk3_ui8", [*lines, weights], np.uint8, sums.shape, 8, 16, 16, 3, 3, region, 10, 8
        )
        assert np.array_equal(found, nearest.integer(sums, "uint8", 10))


def silu(x):
    return x / (1 + np.exp(-x))


# A kernel of 1024 values, its reference, and the error allowed for each unit of 1 + |result|.
STREAMING = {
    "eltwise_add_bf16_vector": (lambda a, b: FLOOR.bfloat16(a + b), 0),
    "eltwise_add_bf16_scalar": (lambda a, b: FLOOR.bfloat16(a + b), 0),
    "eltwise_mul_bf16_vector": (lambda a, b: FLOOR.bfloat16(a * b), 0),
    "eltwise_mul_bf16_scalar": (lambda a, b: FLOOR.bfloat16(a * b), 0),
    "bf16_relu": (lambda x: np.maximum(x, 0), 0),
    "silu_bf16": (silu, 0.03),
    "gelu_bf16": (lambda x: x / 2 * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3))), 0.03),
    "swiglu_bf16": (lambda x, w, g: x * w * silu(x * g), 0.08),
    "exp_bf16_1024": (lambda x: np.exp(x), 0.07),
}


@both
@pytest.mark.parametrize("name", STREAMING)
def test_streaming_kernels(architecture, name, rng):
    reference, error = STREAMING[name]
    inputs = [
        aligned(rng.uniform(-2, 2, 1024).astype(bfloat16)) for _ in range(reference.__code__.co_argcount)
    ]
    found = output(library(architecture), name, inputs, bfloat16, 1024)
    np.testing.assert_allclose(found, widened(reference(*map(widened, inputs))), error, error)


@both
def test_softmax_and_a_choice_of_operation(architecture, rng):
    code, x = library(architecture), aligned(rng.uniform(-2, 2, 1024).astype(bfloat16))
    powers = np.exp(widened(x[:256]))
    np.testing.assert_allclose(
        output(code, "softmax_bf16", [x], bfloat16, 256, 256), powers / powers.sum(), 0.08
    )
    for form in ("scalar", "vector"):
        assert np.array_equal(
            output(code, f"eltwise_mul_add_bf16_{form}", [x, x], bfloat16, 1024, 0), widened(x) * 2
        )
        found = output(code, f"eltwise_mul_add_bf16_{form}", [x, x], bfloat16, 1024, 1)
        assert np.array_equal(found, widened(FLOOR.bfloat16(widened(x) ** 2)))


def test_norms_and_rotation(rng):
    code, values = library(21), aligned(rng.normal(1, 2, 128).astype(bfloat16))
    x, close = widened(values), functools.partial(np.testing.assert_allclose, rtol=0.02, atol=0.02)
    close(output(code, "rms_norm", [values], bfloat16, 100, 100), x[:100] / np.sqrt(np.mean(x[:100] ** 2)))
    close(output(code, "layer_norm", [values], bfloat16, 128, 128), (x - x.mean()) / x.std())
    close(
        output(code, "layer_norm_f32", [aligned(np.float32(x))], np.float32, 128, 128),
        (x - x.mean()) / x.std(),
    )
    turns = np.exp(1j * rng.uniform(0, 6, 64))
    found = output(code, "rope", [values, aligned(turns.view(float).astype(bfloat16))], bfloat16, 128, 128)
    close(found, (x.view(complex) * turns).view(float), atol=0.06)


@pytest.mark.parametrize("form", ["scalar", "vector"])
def test_reductions_and_scaling(form, rng):
    code, words, halves = library(21), random_values(rng, "int32", 128), random_values(rng, "bfloat16", 256)
    for name, expected in {"add": words.sum(dtype=np.int32), "min": words.min(), "max": words.max()}.items():
        assert output(code, f"reduce_{name}_{form}", [words], np.int32, 1, 128) == expected
    assert output(code, f"reduce_max_{form}_bfloat16", [halves], bfloat16, 1, 256) == widened(halves).max()
    assert output(code, "compute_max", [words, words[1:]], np.int32, 1) == words[:2].max()
    shorts = words.view(np.int16)
    found = output(code, f"vector_scalar_mul_{form}", [shorts], np.int16, 256, np.int32([3]), 256)
    assert np.array_equal(found, shorts * np.int16(3))


@pytest.mark.parametrize(("architecture", "kind"), [(20, "uint8"), (21, "int16")])
def test_pixel_kernels(architecture, kind, rng):
    code, inputs = library(architecture), [random_values(rng, kind, 128) for _ in range(2)]
    a, b = map(widened, inputs)
    assert np.array_equal(output(code, "passThroughTile", inputs[:1], kind, 128, 2, 64), a)
    assert np.array_equal(output(code, "bitwiseANDTile", inputs, kind, 128, 2, 64), a & b)
    assert np.array_equal(output(code, "bitwiseORTile", inputs, kind, 128, 2, 64), a | b)
    blended = Modes(saturation="saturate").integer(20000 * a + 9000 * b + 7, kind, 14)
    assert np.array_equal(output(code, "addWeightedTile", inputs, kind, 128, 2, 64, 20000, 9000, 7), blended)
    for number, (above, below) in enumerate([(200, 0), (0, 200), (90, a), (a, 0), (0, a)]):
        found = output(code, "thresholdTile", inputs[:1], kind, 128, 2, 64, 90, 200, number)
        assert np.array_equal(found, np.where(a > 90, above, below))


@both
def test_colour_kernels(architecture, rng):
    code, rgba = library(architecture), aligned(rng.integers(0, 256, (64, 4), np.uint8))
    grey = output(code, "rgba2grayTile", [rgba], np.uint8, 64, 2, 32)
    np.testing.assert_allclose(grey, rgba[:, :3] @ [0.299, 0.587, 0.114], atol=0.51)
    found = output(code, "gray2rgbaTile", [aligned(np.uint8(grey))], np.uint8, (64, 4), 2, 32)
    assert np.array_equal(found, np.c_[grey, grey, grey, np.full(64, 255)])
    hues = np.array([255 * colorsys.rgb_to_hsv(*pixel[:3])[0] for pixel in rgba.tolist()])
    assert np.all((output(code, "rgba2hueLine", [rgba], np.uint8, 64, 64) - hues + 2) % 256 <= 4)


def test_three_by_three_filter(rng):
    lines, weights = random_values(rng, "uint8", 3 * 128).reshape(3, 128), rng.integers(-2048, 4096, (3, 3))
    found = output(library(20), "filter2dLine", list(lines), np.uint8, 128, 128, np.int16(weights))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(widened(lines), ((0, 0), (1, 1)), "edge"), 3, axis=1
    )
    windows = windows.copy()
    windows[:, [64, 96], 0] = lines[:, [62, 94]]  # as in mlir-aie's kernel
    assert np.array_equal(found, np.clip(np.einsum("rxk,rk->x", windows, weights >> 8) >> 4, 0, 255))
