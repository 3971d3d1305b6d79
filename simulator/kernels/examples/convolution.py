"""One row of a quantised convolution.

A row of activations is [channels / 8][width][8]. Weights are [outputs / 8][inputs / 8][ky][kx][8 in][8 out].
Sums are shifted right, rounding half up, and saturate.
"""

from functools import partial

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.kernels.call import Call
from herdsim.simulator.kernels.examples.matmul import product_work, unpack
from herdsim.simulator.kernels.examples.plan import Entry, Plan, Work, require, span
from herdsim.simulator.program.dtypes import Array

_GROUP = 8
_PIXELS = 32
_TAPS = 3
# The rows of the window that count, at the top, in the middle and at the bottom of the image.
_WINDOW_ROWS = {0: (1, 2), 1: (0, 1, 2), 2: (0, 1)}


def _check(width: int, *channels: int) -> None:
    require(width > 0 and width % _PIXELS == 0, f"its C++ takes {_PIXELS} pixels at a time, but got {width}")
    whole = all(count > 0 and count % _GROUP == 0 for count in channels)
    require(whole, f"its C++ takes {_GROUP} channels at a time, but got {channels}")


def _pixels(row: Array, start: int, width: int, channels: int, dtype: type) -> Array:
    """[width][channels], in a type that sums exactly."""
    return unpack(span(row, start, width * channels).view(dtype), width, _GROUP, np.float64)


def _pointwise(pixels: Array, weights: Array, outputs: int) -> Array:
    inputs = pixels.shape[1]
    return pixels @ span(weights, 0, inputs * outputs).view(np.int8).reshape(-1, inputs, _GROUP).astype(
        np.float64
    )


def _requantize(sums: Array, shift: int, dtype: type[np.integer]) -> Array:
    require(0 <= shift < 32, f"it cannot shift by {shift}")
    limits = np.iinfo(dtype)
    return np.clip(np.floor(sums / 2**shift + 0.5), limits.min, limits.max).astype(dtype).ravel()


def _conv_1x1(dtype: type, call: Call) -> Plan:
    def run(
        row: Array, weights: Array, out: Array, width: int, inputs: int, outputs: int, shift: int
    ) -> None:
        _check(width, inputs, outputs)
        sums = _pointwise(_pixels(row, 0, width, inputs, dtype), weights, outputs)
        span(out, 0, sums.size).view(np.uint8)[:] = _requantize(sums, shift, np.uint8)

    return Plan(run, lambda width, inputs, outputs, shift: product_work("matmul_i8", width, inputs, outputs))


def _conv_skip(dtype: type, call: Call) -> Plan:
    """The input channels come in two halves: from two buffers, or from one buffer and an offset."""

    def run(
        first: Array, second: Array | int, weights: Array, out: Array, skip: Array, *scalars: int
    ) -> None:
        width, inputs, outputs, shift, skip_shift = scalars
        _check(width, inputs // 2, outputs)
        halves = [(first, 0), (first, second) if isinstance(second, int) else (second, 0)]
        pixels = np.hstack([_pixels(row, start, width, inputs // 2, np.uint8) for row, start in halves])
        branch = _requantize(_pointwise(pixels, weights, outputs), shift, np.int8)
        total = branch.astype(np.float64) + span(skip, 0, branch.size).view(dtype)
        span(out, 0, branch.size).view(np.uint8)[:] = _requantize(total, skip_shift, np.uint8)

    def work(*scalars: int) -> Work:
        width, inputs, outputs = scalars[-5:-2]
        return {**product_work("matmul_i8", width, inputs, outputs), "elementwise": width * outputs}

    return Plan(run, work)


def _conv_3x3(dtype: type, call: Call) -> Plan:
    def run(above: Array, level: Array, below: Array, weights: Array, out: Array, *scalars: int) -> None:
        width, inputs, outputs, kx, ky, place, shift, first_channel, offset = (*scalars, 0)[:9]
        _check(width, inputs, outputs)
        fixed = (width, kx, ky) == (_PIXELS, _TAPS, _TAPS) and place in _WINDOW_ROWS
        require(fixed, f"its C++ is fixed to {_PIXELS} pixels, a 3 x 3 window and a region of 0, 1 or 2")
        for_channel = inputs * _TAPS * _TAPS
        first_weight = first_channel // _GROUP * _GROUP * for_channel
        room = (
            min((weights.size - first_weight) // for_channel, (out.size - offset) // width) // _GROUP * _GROUP
        )
        if 0 < room < outputs:
            # MLIR-AIR's bottleneck block overruns like this and passes on hardware, so it is no error.
            _warn_of_overrun(call, outputs, room)
            outputs = room
        taps = span(weights, first_weight, outputs * for_channel).view(np.int8).astype(np.float64)
        taps = taps.reshape(-1, inputs // _GROUP, _TAPS, _TAPS, _GROUP, _GROUP)
        sums = np.zeros((outputs // _GROUP, width, _GROUP))
        for y in _WINDOW_ROWS[place]:
            padded = np.pad(_pixels((above, level, below)[y], 0, width, inputs, dtype), ((1, 1), (0, 0)))
            for x in range(_TAPS):
                sums += padded[x : x + width] @ taps[:, :, y, x].reshape(-1, inputs, _GROUP)
        span(out, offset, sums.size).view(np.uint8)[:] = _requantize(sums, shift, np.uint8)

    def work(width: int, inputs: int, outputs: int, kx: int, ky: int, place: int, *rest: int) -> Work:
        return product_work("matmul_i8", width, inputs * kx * (ky - abs(place - 1)), outputs)

    return Plan(run, work)


def _warn_of_overrun(call: Call, asked: int, room: int) -> None:
    if not call.warnings:
        message = (
            f"{call} is asked for {asked} output channels, but its buffers end after {room}\n"
            "on hardware the rest overwrite whatever follows the output; here they are dropped"
        )
        hint = f"pass {room} as the number of output channels"
        call.warnings.append(Diagnostic("warning", "out-of-bounds", message, call.location, hint=hint))


_1X1 = "from i8, from i8, out i8" + ", int" * 4
_3X3 = "from i8, from i8, from i8, from i8, out i8" + ", int" * 8
_SKIP = "from i8, out i8, from i8" + ", int" * 5

CONV_1X1 = {
    "conv2dk1_i8": Entry(_1X1, partial(_conv_1x1, np.int8)),
    "conv2dk1_ui8": Entry(_1X1, partial(_conv_1x1, np.uint8)),
}
CONV_1X1_SKIP = {
    "conv2dk1_skip_i8": Entry(f"from i8, int, {_SKIP}", partial(_conv_skip, np.int8)),
    "conv2dk1_skip_ui8": Entry(f"from i8, from i8, {_SKIP}", partial(_conv_skip, np.uint8)),
}
CONV_3X3 = {
    "conv2dk3_i8": Entry(_3X3, partial(_conv_3x3, np.int8)),
    "conv2dk3_ui8": Entry(f"{_3X3}, int", partial(_conv_3x3, np.uint8)),
}
