"""Float operations of the AIE API round where the core does, and as it does."""

import numpy as np
from ml_dtypes import bfloat16

from support.aie_api import FLOOR, Case, Modes, checker

f32 = np.float32
HALVES, FLOATS = "bfloat16:32 bfloat16:32 bfloat16:32", "float:16 float:16"
NEAREST = Modes("conv_even")
POSITIVE = "aie::add(abs(a), 0.25f)"


def folded(values):
    """The sum by halves, in floats."""
    while len(values) > 1:
        values = f32(values[: len(values) // 2]) + f32(values[len(values) // 2 :])
    return values


def truncated(values):
    return Modes("symmetric_floor").bfloat16(values).astype(np.float64)


def chord(x):
    """2 to the x, straight between whole powers, as measured on AIE2P."""
    steps = np.trunc(128 * truncated(x)) - (x < 0)
    return np.ldexp(1 + steps % 128 / 128, (steps // 128).astype(int)).astype(bfloat16)


def table_exp(x):
    whole, fraction = np.divmod(np.floor(x * 256) / 256, 1)
    return f32(NEAREST.bfloat16(np.exp(whole))) * f32(NEAREST.bfloat16(np.exp(fraction)))


def block_bytes(values, modes):
    mantissas, exponents = modes.blocks(values)
    return np.hstack([exponents + 133, mantissas]).astype(np.int64).astype(np.uint8)


def stored(x):
    """`POSITIVE` of a bfloat16."""
    return FLOOR.bfloat16(abs(x) + 0.25).astype(np.float64)


CASES = [
    Case(FLOATS, "to_v16bfloat16(a)", lambda a, b, m: m.bfloat16(a), modes=True),
    Case(HALVES, "add(a, b)", lambda a, b, c, m: m.bfloat16(a + b), modes=True),
    Case(HALVES, "vector<bfloat16, 32> v = mul(a, b); return v;", lambda a, b, c, m: m.bfloat16(a * b), modes=True),
    Case(HALVES, "reduce_add(a)", lambda a, b, c, m: m.bfloat16(folded(a)), modes=True),
    Case(HALVES, "mac(mul(a, b), a, c)", lambda a, b, c: f32(a * b + a * c)),
    Case(HALVES, "msc(from_vector<accfloat>(c), a, bfloat16(1.5f)).to_vector()", lambda a, b, c: f32(c - 1.5 * a)),
    Case(HALVES, "max(-abs(a), min(b, 1))", lambda a, b, c: np.maximum(-abs(a), np.minimum(b, 1)).astype(bfloat16)),
    Case(HALVES, "flags(a >= b)", lambda a, b, c: np.uint8(a >= b)),
    Case(HALVES, "reduce_max(a)", lambda a, b, c: bfloat16(a.max())),
    Case(FLOATS, "sub(a, b)", lambda a, b: f32(a - b)),
    Case(FLOATS, "mul(a, b)", lambda a, b: f32(a * b)),
    Case(FLOATS, "reduce_add(a)", lambda a, b: folded(a)),
    Case(FLOATS, "bit_xor(a, -0.0f)", lambda a, b: f32(-a)),
    Case(FLOATS, "accum<acc32, 16> bits; bits = a; return bits.to_vector<float>();", lambda a, b: f32(a)),
    Case(FLOATS, "mac_elem_16_conf(a, b, v16accfloat(a), 0, 0, 1)", lambda a, b: f32(a * b) - f32(a)),
    # Scalars follow the mode at run time. Constants go to the nearest.
    Case(FLOATS, "bfloat16(pa[0])", lambda a, b, m: m.bfloat16(a[0]), modes=True),
    Case(HALVES, "bfloat16 x = pa[0]; x *= pb[0]; return x;", lambda a, b, c, m: m.bfloat16(a[0] * b[0]), modes=True),
    Case("", "broadcast<bfloat16, 8>(0.1f)", lambda m: np.full(8, 0.1, bfloat16), modes=True),
    Case("", "std::numeric_limits<bfloat16>::lowest()", lambda: np.uint16(0xFF7F)),
    Case("", "to_v8bfloat16(v8float(1e-39f, INFINITY, -INFINITY, NAN, -3.4e38f))",
         lambda: np.uint16([0, 0x7F80, 0xFF80, 0x7FC0, 0xFF80, 0, 0, 0])),
    # Fixed point.
    Case("int32:16", "to_float(a, 5)", lambda a: f32(a / 32)),
    Case("int16:32", "to_float<bfloat16>(a)", lambda a, m: m.bfloat16(a), modes=True),
    Case("int8:32", "to_float(mul(a, a), 1)", lambda a: f32(a * a / 2)),
    Case(FLOATS, "to_fixed<int8>(a, 5)", lambda a, b: np.int8(np.clip(np.rint(a * 32), -128, 127))),
    Case(FLOATS, "to_fixed(a, 29)", lambda a, b: np.int32(np.clip(np.rint(a * 2**29), -(2**31), 2**31 - 1))),
    Case(HALVES, "bfloat16_to_int(a, 2)", lambda a, b, c: np.int32(np.floor(a * 4))),
    Case(FLOATS, "to_float(to_fixed(pa[0], 8), 8)", lambda a, b: f32(np.rint(a[0] * 256) / 256)),
    # Elementary functions.
    Case(FLOATS, "inv(a)", lambda a, b: f32(1 / a), only=21),
    Case(FLOATS, "inv(a)", lambda a, b: f32(1 / a), only=20, tolerance=1e-6),
    Case(FLOATS, "invsqrt(abs(a))", lambda a, b: f32(abs(a) ** -0.5), only=21, tolerance=2e-7),
    Case(FLOATS, "invsqrt(abs(a))", lambda a, b: f32(abs(a) ** -0.5), only=20, tolerance=7e-4),
    Case(FLOATS, "sqrt(abs(a))", lambda a, b: f32(np.sqrt(abs(a)))),
    Case(FLOATS, "aie::inv(pa[0]) + aie::invsqrt(4.0f)", lambda a, b: f32(1 / a[0]) + f32(0.5)),
    Case(HALVES, "inv(a)", lambda a, b, c: (1 / a).astype(bfloat16), tolerance=2**-6),
    Case(HALVES, f"invsqrt({POSITIVE})", lambda a, b, c: (stored(a) ** -0.5).astype(bfloat16), tolerance=2**-6),
    Case(HALVES, "div(a, b)", lambda a, b, c: f32(a / b), tolerance=2**-6),
    Case(FLOATS, "exp2<bfloat16>(a)", lambda a, b: chord(a), only=21),
    Case("", "exp2(v8float(-INFINITY, -127, 128, 1e30f, 0, 3, -1, 0.5f))",
         lambda: np.array([0, 0, np.inf, np.inf, 1, 8, 0.498046875, 1.5], bfloat16), only=21),
    Case(FLOATS, "tanh<bfloat16>(a)",
         lambda a, b: (np.sign(a) * np.maximum(np.tanh(abs(truncated(a))), np.minimum(abs(truncated(a)), 0.5)))
         .astype(bfloat16), only=21),
    # mlir-aie's helpers.
    Case("bfloat16:16", "getExpBf16(a)", table_exp),
    Case("bfloat16:16", "getTanhBf16(a)", lambda a: np.tanh(a).astype(bfloat16), tolerance=0.025),
    Case(FLOATS, "getInvBf16(fabsf(pa[0]))", lambda a, b: bfloat16(1 / float(bfloat16(abs(a[0]))))),
    Case(HALVES, "concat(getFloorBf16(a), getCeilBf16(a), getAbs(a), a)",
         lambda a, b, c: np.r_[np.floor(a), np.ceil(a), abs(a), a].astype(bfloat16)),
    Case(HALVES, f"getSqrtBf16({POSITIVE})", lambda a, b, c: np.sqrt(stored(a)).astype(bfloat16), tolerance=0.03),
    Case(HALVES, "getSigmoidBf16(abs(a))", lambda a, b, c: (1 / (1 + np.exp(-abs(a)))).astype(bfloat16),
         tolerance=0.03),
    Case("", "getErfBf16(v8bfloat16(0.25f, -0.5f, 3))", lambda: np.array([0.276, -0.52, 1, *[0] * 5], bfloat16),
         tolerance=0.01),
    # Complex lanes.
    Case(HALVES, "mul(a.cast_to<cbfloat16>(), b.cast_to<cbfloat16>()).to_vector<cbfloat16>()",
         lambda a, b, c, m: m.bfloat16((a.view(complex) * b.view(complex)).view(float)), modes=True),
    Case(FLOATS, "to_float(to_fixed<cint16>(a.cast_to<cfloat>(), 4), 4)", lambda a, b: f32(np.rint(a * 16) / 16)),
    Case(FLOATS, "to_float(to_fixed(cfloat{pa[0], pa[1]}))", lambda a, b: f32(np.rint(a[:2]) + 0)),
    Case("float:32", "return fft(pa, false);", lambda a: f32(np.fft.fft(a.view(complex)).view(float)), tolerance=1e-4),
    Case("float:32", "return fft(pa, true);", lambda a: f32(np.fft.ifft(16 * a.view(complex)).view(float)),
         tolerance=1e-4),
    # Block floats.
    Case("float:64", "in_memory(to_v64bfp16ebs8(a))", block_bytes, modes=True),
    Case("bfloat16:64", "v64accfloat(to_v64bfp16ebs8(ups(a)))", lambda a, m: f32(m.in_blocks(a)), modes=True),
    Case("", "set_rnd(rnd_conv_even); return in_memory(to_v64bfp16ebs8(v64float(127.5f, 3, -1e-30f)));",
         lambda: np.uint8([134, 64, 2, *[0] * 69])),
    Case("", "in_memory(to_v64bfp16ebs8(v64float(127.5f, 3, -1e-30f)))",
         lambda: np.uint8([133, 127, 3, 255, *[0] * 68])),
    Case("float:64", "to_v64bfp16ebs8(a).grow<128>(1).extract<32>(3).expand()", lambda a: f32(FLOOR.in_blocks(a)[32:])),
]  # fmt: skip

PREAMBLE = """
#include <lut_based_ops.h>
#include <vec_math.h>
auto in_memory(const v64bfp16ebs8 &v) {
  struct { bfp16ebs8 bytes[72]; } memory;
  block_vector_output_buffer_stream<bfp16ebs8, 64>(memory.bytes) << v;
  return memory;
}
// 16 points, by stages of radix 2, 4 and 2.
vector<cfloat, 16> fft(const float *points, bool inverse) {
  cfloat turns[4][8];
  const int sixteenths[] = {4, 2, 6, 1};
  for (int i = 0; i < 32; ++i) {
    const double angle = -M_PI / 8 * sixteenths[i / 8] * (i % 8);
    turns[i / 8][i % 8] = {float(std::cos(angle)), float(std::sin(angle))};
  }
  vector<cfloat, 16> odd, even;
  fft_dit_r2_stage<8>((const cfloat *)points, turns[0], 16, inverse, &odd[0]);
  fft_dit_r4_stage<2>(&odd[0], turns[0], turns[1], turns[2], 16, 0, 0, inverse, &even[0]);
  fft_dit_r2_stage<1>(&even[0], turns[3], 16, inverse, &odd[0]);
  return odd;
}
"""

test_each_operation_agrees_with_numpy = checker(CASES, PREAMBLE)
