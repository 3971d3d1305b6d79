import numpy as np
import pytest

from herdsim.simulator.diagnostics import UnsupportedError
from support.stand_ins import blocks, call, integers, zeros

WIDTH = 32
SIGNS = pytest.mark.parametrize(("suffix", "dtype"), [("i8", np.int8), ("ui8", np.uint8)])


def row(pixels):
    """The bytes of [width][channels] activations, in a signless buffer."""
    return blocks(pixels, 1, 8).ravel().view(np.int8)


def packed(weights):
    """The bytes of [outputs][inputs][ky][kx] weights."""
    outputs, inputs, ky, kx = weights.shape
    order = np.ndindex(outputs // 8, inputs // 8, ky, kx, 8, 8)
    return np.array([weights[8 * og + o, 8 * ig + i, y, x] for og, ig, y, x, i, o in order])


def shifted(sums, shift, dtype):
    return np.clip((sums + (1 << shift >> 1)) >> shift, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(
        dtype
    )


def convolved(rows, weights):
    sums = np.zeros((WIDTH, len(weights)), np.int64)
    for y, x, pixel in np.ndindex(3, 3, WIDTH):
        if rows[y] is not None and 0 <= pixel + x - 1 < WIDTH:
            sums[pixel] += weights[:, :, y, x].astype(np.int64) @ rows[y][pixel + x - 1]
    return sums


@SIGNS
def test_pointwise(suffix, dtype):
    pixels, weights, out = integers(64, 24, dtype=dtype), integers(16, 24, 1, 1), zeros(1024, dtype=np.int8)
    call("conv2dk1.o", f"conv2dk1_{suffix}", row(pixels), packed(weights), out, 64, 24, 16, 7)
    assert np.array_equal(out, row(shifted(pixels.astype(np.int64) @ weights[:, :, 0, 0].T, 7, np.uint8)))


@SIGNS
def test_pointwise_with_a_skip(suffix, dtype):
    pixels, weights = integers(WIDTH, 32, dtype=np.uint8), integers(16, 32, 1, 1)
    skip, out = integers(WIDTH, 16, dtype=dtype), zeros(512, dtype=np.int8)
    halves = (row(pixels), 512) if suffix == "i8" else (row(pixels[:, :16]), row(pixels[:, 16:]))
    call(
        "conv2dk1_skip.o",
        f"conv2dk1_skip_{suffix}",
        *halves,
        packed(weights),
        out,
        row(skip),
        WIDTH,
        32,
        16,
        9,
        1,
    )
    branch = shifted(pixels.astype(np.int64) @ weights[:, :, 0, 0].T, 9, np.int8)
    assert np.array_equal(out, row(shifted(branch.astype(np.int64) + skip, 1, np.uint8)))


@SIGNS
@pytest.mark.parametrize(("place", "absent"), [(0, 0), (1, None), (2, 2)])
def test_window(suffix, dtype, place, absent):
    rows, weights = [integers(WIDTH, 16, dtype=dtype, seed=y) for y in range(3)], integers(24, 16, 3, 3)
    out, offset = zeros(512, dtype=np.int8), [0] * (suffix == "ui8")
    scalars = WIDTH, 16, 16, 3, 3, place, 9, 8, *offset
    kernel = call("conv2dk3.o", f"conv2dk3_{suffix}", *map(row, rows), packed(weights), out, *scalars)
    present = [None if y == absent else rows[y] for y in range(3)]
    assert np.array_equal(out, row(shifted(convolved(present, weights[8:]), 9, np.uint8)))
    assert not kernel.warnings


def test_channels_past_the_buffers_are_dropped_with_a_warning():
    rows, weights = [integers(WIDTH, 8, dtype=np.uint8)] * 3, integers(16, 8, 3, 3)
    out = zeros(512, dtype=np.int8)
    args = *map(row, rows), packed(weights), out, WIDTH, 8, 16, 3, 3, 1, 9, 8, 256
    kernel = call("conv2dk3.o", "conv2dk3_ui8", *args)
    kernel.run(args)
    assert out.tolist() == [0] * 256 + row(shifted(convolved(rows, weights[8:]), 9, np.uint8)).tolist()
    assert [(w.severity, w.code) for w in kernel.warnings] == [("warning", "out-of-bounds")]


def test_a_width_that_the_kernel_cannot_do_is_refused():
    data = zeros(4096, dtype=np.int8)
    with pytest.raises(UnsupportedError, match="32 pixels at a time"):
        call("conv2dk1.o", "conv2dk1_i8", data, data, data, 16, 8, 8, 0)
