"""Integer operations of the AIE API are exact."""

import numpy as np

from support.aie_api import TYPES, Case, checker

i8, u8, i16, u16, i32, i64 = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64

LANEWISE = {
    "add(a, b)": np.add,
    "a - b": np.subtract,
    "max(a, b)": np.maximum,
    "min(a, b)": np.minimum,
    "maxdiff(a, b)": lambda a, b: np.maximum(a - b, 0),
    "select(a, b, lt(a, 5))": lambda a, b: np.where(a < 5, b, a),
    "bit_xor(a, b) & ~b": lambda a, b: (a ^ b) & ~b,
    "abs(a)": lambda a, b: np.abs(a),
}
COMPARISONS = {"eq": np.equal, "neq": np.not_equal, "lt": np.less, "le": np.less_equal}
COMPARISONS |= {"gt": np.greater, "ge": np.greater_equal}


def of_type(kind, lanes):
    dtype, two = TYPES[kind], f"{kind}:{lanes} {kind}:{lanes}"
    limits, sums = np.iinfo(dtype), i64 if dtype.itemsize == 4 else i32
    for expression, function in LANEWISE.items():
        yield Case(two, expression, lambda a, b, f=function: f(a, b).astype(dtype))
    yield Case(two, "saturating_add(a, b)", lambda a, b: np.clip(a + b, limits.min, limits.max).astype(dtype))
    yield Case(two, "mul(a, b)", lambda a, b: (a * b).astype(sums))
    yield Case(two, "reduce_add(a)", lambda a, b: a.sum().astype(dtype))
    yield Case(two, "downshift(a, 3)", lambda a, b, m: m.integer(a, kind, 3), modes=True)


def nibbles(raw, signed=False):
    values = np.stack([raw & 15, raw >> 4], axis=1).ravel()
    return (values ^ 8) - 8 if signed else values


def packed(values):
    return (values[::2] & 15 | values[1::2] << 4).astype(u8)


def complex_of(parts):
    return parts[::2] + 1j * parts[1::2]


def parts_of(values, dtype):
    return np.stack([values.real, values.imag], axis=1).astype(i64).astype(dtype)


BYTES, SHORTS, WORDS = "int8:64 int8:64", "int16:32 int16:32 int16:32", "int32:16 int32:16"
Z = "a.cast_to<cint16>(), b.cast_to<cint16>()"
CASES = [
    *of_type("int8", 64),
    *of_type("uint16", 32),
    *of_type("int32", 16),
    *of_type("uint32", 16),
    *(Case(BYTES, f"flags(aie::{n}(a, b))", lambda a, b, f=f: f(a, b).astype(u8)) for n, f in COMPARISONS.items()),
    Case(BYTES, "sub(7, a)", lambda a, b: (7 - a).astype(i8)),
    Case(BYTES, "bit_or(3, -a)", lambda a, b: (3 | -a).astype(i8)),
    Case(BYTES, "saturating_sub(a, b)", lambda a, b: np.clip(a - b, -128, 127).astype(i8)),
    Case(BYTES, "clamp(a, -3, 90)", lambda a, b: np.clip(a, -3, 90).astype(i8)),
    Case(BYTES, "max(a, b, false)", lambda a, b: np.maximum(a & 255, b & 255).astype(i8)),
    Case(BYTES, "flags(std::get<1>(max_cmp(a, b)))", lambda a, b: (a < b).astype(u8)),
    Case(BYTES, "flags(std::get<1>(min_cmp(a, b)))", lambda a, b: (a >= b).astype(u8)),
    Case(BYTES, "equal(a, a) && not_equal(a, b) && contains(a[9], a)", lambda a, b: u8(1)),
    Case(BYTES, "reduce_max(a)", lambda a, b: i8(a.max())),
    Case(BYTES, "reduce_min(b)", lambda a, b: i8(b.min())),
    Case(WORDS, "reduce_mul(a | 1)", lambda a, b: (a | 1).prod().astype(i32)),
    Case(WORDS, "reduce_add_v(a, b).extract<2>(0)", lambda a, b: np.array([a.sum(), b.sum()]).astype(i32)),
    # Masks.
    Case(BYTES, "flags(((a < b) & ~(a < 0)) | (b == 0))",
         lambda a, b: ((a < b) & (a >= 0) | (b == 0)).astype(u8)),
    Case(BYTES, "flags((a < b) << 35)", lambda a, b: np.r_[[0] * 35, (a < b)[:29]].astype(u8)),
    Case(BYTES, "flags(((a < b) >> 3).extract<16>(1))", lambda a, b: (a < b)[19:35].astype(u8)),
    Case(BYTES, "(a < b).count()", lambda a, b: i32((a < b).sum())),
    Case(BYTES, "(a < b).to_uint64()", lambda a, b: np.packbits(a < b, bitorder="little")),
    Case("", "mask<64>::from_masks(mask<32>(true), mask<32>::from_uint32(5)).clz()", lambda: i32(29)),
    Case("", "flags(mask<16>::from_uint32(0x8003))", lambda: u8([1, 1, *[0] * 13, 1])),
    # Accumulators.
    Case(SHORTS, "mac(mul(a, b), a, c)", lambda a, b, c: (a * b + a * c).astype(i32)),
    Case(SHORTS, "msc(mul<acc48>(a, b), c, int16(-9))", lambda a, b, c: a * b + 9 * c),
    Case(SHORTS, "mac(op_sub(negmul(a, b)), op_abs(c >> 1), c)", lambda a, b, c: i32(-a * b - abs(c >> 1) * c)),
    Case(SHORTS, "mul(a, 70000)", lambda a, b, c: a * 70000),
    Case(SHORTS, "mul(op_sign(a, false), b)", lambda a, b, c: i32((a & 0xFFFF) * b)),
    Case(SHORTS, "mac_square(op_zero(mul(a, b), true), c)", lambda a, b, c: i32(c * c)),
    Case(SHORTS, "sub(add(mul_square(a), b), 4)", lambda a, b, c: i32(a * a + b - 4)),
    Case(SHORTS, "accumulate<16>(a, 3, b, c)", lambda a, b, c: i32(a[3] * b + a[4] * c)[:16]),
    Case(SHORTS, "from_vector<acc64>(a, 20)", lambda a, b, c: a << 20),
    Case("uint8:32 int8:32", "mul(a, b)", lambda a, b: i32(a * b)),
    Case(SHORTS, "mul(a, b).to_vector<int16>(14)", lambda a, b, c, m: m.integer(a * b, "int16", 14), modes=True),
    Case(BYTES, "mul(a, b).to_vector<int8>(1)", lambda a, b, m: m.integer(a * b, "int8", 1), modes=True),
    Case(BYTES, "mul(a, b).to_vector<uint8>(4)", lambda a, b, m: m.integer(a * b, "uint8", 4), modes=True),
    Case(WORDS, "mul(a, b).to_vector<int32>(30)", lambda a, b, m: m.integer(a * b, "int32", 30), modes=True),
    Case(BYTES, "upshift(a, 2)", lambda a, b, m: m.integer(a << 2, "int8"), modes=True),
    Case(BYTES, "logical_downshift(a, 3)", lambda a, b: i8((a & 255) >> 3)),
    Case(SHORTS, "a.pack()", lambda a, b, c, m: m.integer(a, "int8"), modes=True),
    Case(BYTES, "a.unpack()", lambda a, b: i16(a)),
    Case(BYTES, "a.unpack_sign<int16>(false)", lambda a, b: i16(a & 255)),
    # 4-bit lanes: the low half of a byte is first.
    Case("uint8:32", "a.cast_to<uint4>().unpack()", lambda a: u8(nibbles(a))),
    Case("uint8:32", "load_v<64>((int4 *)pa).unpack()", lambda a: i8(nibbles(a, signed=True))),
    Case("uint8:32", "to_float(a.cast_to<int4>())", lambda a: np.float32(nibbles(a, signed=True))),
    Case("uint8:32", "add(a.cast_to<uint4>(), 3)", lambda a: packed(nibbles(a) + 3)),
    Case("uint8:32", "auto v = a.cast_to<uint4>(); v[1] = v[2]; return v.extract<4>(0).unpack();",
         lambda a: u8(nibbles(a)[[0, 2, 2, 3]])),
    Case("uint8:64", "a.pack()", packed),
    # Complex lanes.
    Case(SHORTS, f"add({Z})", lambda a, b, c: i16(a + b)),
    Case(SHORTS, f"mul({Z})", lambda a, b, c: parts_of(complex_of(a) * complex_of(b), i64)),
    Case(SHORTS, "mul(op_conj(a.cast_to<cint16>()), int16(3)).to_vector<cint32>(1)",
         lambda a, b, c: np.stack([a[::2] * 3 >> 1, i64(i16(-a[1::2])) * 3 >> 1], axis=1).astype(i32)),
    Case(SHORTS, "real(a.cast_to<cint16>()) - imag(b.cast_to<cint16>())", lambda a, b, c: i16(a[::2] - b[1::2])),
    Case(SHORTS, "abs_square(a.cast_to<cint16>(), 2)", lambda a, b, c: i32((a[::2] ** 2 + a[1::2] ** 2) >> 2)),
    # Intrinsics.
    Case("", "v4uint32(clb(5), clb(-5), clb(5ull), population_count(7))", lambda: i32([29, 29, 61, 3])),
    Case(WORDS, "::bxor(::band(a, b), ::bneg(::add(a, b)))", lambda a, b: i32((a & b) ^ ~(a + b))),
    Case(WORDS, "unsigned bits = ::gt(a, b); return sel(a, b, bits);", lambda a, b: i32(np.minimum(a, b))),
    Case(WORDS, "upd_elem(broadcast_to_v16int32(7), 2, ext_elem(a, 5))", lambda a, b: i32([7, 7, a[5], *[7] * 13])),
    Case(WORDS, "unsigned bits; auto top = max_lt(a, b, bits); return sel(top, b, bits ^ ltz(a));",
         lambda a, b: i32(np.where((a < b) ^ (a < 0), b, np.maximum(a, b)))),
    Case(SHORTS, "mul_conv_16x4(a, b)", lambda a, b, c: np.correlate(a[:19], b[:4])),
    Case(SHORTS, "msc_elem_16_conf(a, b, addmac_elem_16(a, c, mul_elem_16(b, c), mul_elem_16(a, a)), 0, 0, 0, 1)",
         lambda a, b, c: -(a * c + b * c + a * a + a * b)[:16]),
    Case(WORDS, "lsrs(lups(a, 3), 5)", lambda a, b, m: m.integer(a, "int32", 2), modes=True),
    Case(BYTES, "ssrs(sups(a, 4), 2)", lambda a, b: i8(a << 2)),
    Case(SHORTS, "mul_elem_16_2(a, b)", lambda a, b, c: (a * b).reshape(2, 16).sum(axis=0)),
    Case(BYTES, "mac_elem_32_2_conf(a, b, broadcast_to_v32acc32(5), 0, 1, 1, 0)",
         lambda a, b: i32((5 << 16) - (a * b).reshape(2, 32).sum(axis=0))),
]  # fmt: skip

test_each_operation_agrees_with_numpy = checker(CASES)
