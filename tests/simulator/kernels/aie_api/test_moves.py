"""Operations of the AIE API that move lanes, look them up, or multiply matrices."""

import numpy as np

from support.aie_api import Case, checker

f32, i8, i16, i32 = np.float32, np.int8, np.int16, np.int32
SHORTS = "int16:32 int16:32"


def zipped(a, b, chunk):
    return np.stack([a.reshape(-1, chunk), b.reshape(-1, chunk)], axis=1).ravel()


def flipped(values, rows, columns):
    return values.reshape(-1, rows, columns).transpose(0, 2, 1).ravel()


MOVES = {
    "a.extract<8>(2)": lambda a, b: a[16:24],
    "a.insert(1, b.extract<8>(3))": lambda a, b: np.r_[a[:8], b[24:], a[16:]],
    "a.grow<64>(1).extract<32>(1)": lambda a, b: a,
    "a.grow_replicate<64>()": lambda a, b: np.r_[a, a],
    "auto [low, high] = a.split<16>(); return concat(high, low);": lambda a, b: np.roll(a, 16),
    "concat(sups(a, 0), sups(b, 0)).extract<16>(2).to_vector<int16>()": lambda a, b: b[:16],
    "a.push(b[4])": lambda a, b: np.r_[b[4], a[:31]],
    "a[3] = b.get(9); a.set(1, 0); return a;": lambda a, b: np.r_[1, a[1:3], b[9], a[4:]],
    "v16int32(a).cast_to<int16>()": lambda a, b: a,
    "vector_cast<int16>(vector_cast<accfloat>(a))": lambda a, b: a,
    "__builtin_bit_cast(v16float, a)": lambda a, b: a,
    "reverse(a)": lambda a, b: a[::-1],
    "shuffle_down(a, 5).extract<16>(0)": lambda a, b: a[5:21],
    "shuffle_up(a, 5).extract<16>(1)": lambda a, b: a[11:27],
    "shuffle_down_fill(a, b, 5)": lambda a, b: np.r_[a[5:], b[:5]],
    "shuffle_up_fill(a, b, 5)": lambda a, b: np.r_[b[27:], a[:27]],
    "shuffle_down_rotate(a, 3)": lambda a, b: np.roll(a, -3),
    "shuffle_up_rotate(a, 3)": lambda a, b: np.roll(a, 3),
    "shuffle_down_replicate(a, 2)": lambda a, b: np.r_[a[2:], a[31], a[31]],
    "shuffle_up_replicate(a, 2)": lambda a, b: np.r_[a[0], a[0], a[:30]],
    "transpose(a, 8, 4)": lambda a, b: flipped(a, 8, 4),
    "transpose(a, 2, 16)": lambda a, b: flipped(a, 2, 16),
    "filter_even(a)": lambda a, b: a[::2],
    "filter_odd(a, 4)": lambda a, b: a.reshape(-1, 4)[1::2],
    "concat(interleave_zip(a, b, 1))": lambda a, b: zipped(a, b, 1),
    "concat(interleave_zip(a, b, interleave_zip_mode<int16, 32>(8)))": lambda a, b: zipped(a, b, 8),
    "concat(interleave_unzip(a, b, 2))": lambda a, b: np.r_[a, b].reshape(-1, 2, 2).transpose(1, 0, 2),
    "shift(a, b, 7)": lambda a, b: np.r_[a[7:], b[:7]],
    "shift_bytes(a, b, 6)": lambda a, b: np.r_[a[3:], b[:3]],
    "shuffle(a, b, T16_2x32_hi)": lambda a, b: zipped(a, b, 1)[32:],
    "shuffle(a, b, DINTLV_lo_32o64)": lambda a, b: np.r_[a, b].reshape(-1, 2)[::2],
    "shuffle(a, shuffle_T16_8x2)": lambda a, b: flipped(a, 8, 2),
    "insert(set_v32int16(0, extract_v16int16(a, 1)), 1, extract_v16int16(b, 0))": lambda a, b: np.r_[a[16:], b[:16]],
    "broadcast_elem_128(a, 2)": lambda a, b: np.tile(a[16:24], 4),
    "shiftl_elem(shiftr_elem(shiftr_elem(a, 1), 2), 3)": lambda a, b: np.r_[1, a[:30], 3],
    "load_unaligned_v<8>(pa + 3)": lambda a, b: a[3:11],
    "load_floor_v<8>(pa + 11)": lambda a, b: a[8:16],
    "store_unaligned_v(pa + 1, b.extract<8>(0)); return load_v(pa);": lambda a, b: np.r_[a[0], b[:8], a[9:]],
    "auto from = cbegin_vector<8>(pb) + 1; auto to = begin_restrict_vector<8>(pa); *to++ = *from++; *to = from[1];"
    " return load_v<16>(pa);": lambda a, b: np.r_[b[8:16], b[24:]],
    "auto it = begin_vector_circular<8>(pa, 24); it += 5; ++it; return *it;": lambda a, b: a[:8],
    "auto it = cbegin_random_circular<5>(pa); it -= 2; return *it;": lambda a, b: a[3],
    "*begin_unaligned_vector<8>(pa + 1) = *cbegin_unaligned_vector<8>(pb + 2); return pa[8];": lambda a, b: b[9],
    "auto in = make_vector_input_buffer_stream<8>(pb); auto to = make_vector_output_buffer_stream<8>(pa);"
    " in.pop(); to << in.pop(); return load_v<8>(pa);": lambda a, b: b[8:16],
    "auto s = make_tensor_buffer_stream(pa, make_tensor_descriptor<int16, 8>(tensor_dim(2, 1), tensor_dim(2, 2)));"
    " v8int16 w, x, y; s >> w >> x >> y; return concat(w, x, y, s.pop());":
        lambda a, b: a.reshape(4, 8)[[0, 2, 1, 3]],
    "const tensor_dim one(1, 0); auto d = make_tensor_descriptor<int16, 8>(one, one, tensor_dim(2, 1), "
    " tensor_dim(2, 2)); auto s = make_tensor_buffer_stream(pa, d); s.pop();"
    " auto inner = s.pop(); inner.pop(); return inner.pop();":
        lambda a, b: a[24:],
    "auto it = begin_pattern<2>(pa, 3, -1); it++; ++it; ++it; return *it;": lambda a, b: a[5],
    "addr_t i = 0, j = 0; int16 *p = pa; for (int n = 0; n < 5; ++n) p = add_3d_ptr(p, 10, 1, i, 1, 1, j, 3);"
    " return *p;": lambda a, b: a[16],
    "int16 sum = 0; unroll_times<4>([&](auto i) { constexpr unsigned n = i; sum += a[n]; }); return sum;":
        lambda a, b: a[:4].sum(),
}  # fmt: skip


def product(m, k, n, left, right, result, **options):
    """mul and then mac, so twice the product."""
    body = f"mmul<{m}, {k}, {n}, {left}, {right}> p; p.mul(a, b); p.mac(a, b); return p.to_accum();"

    def expected(a, b):
        return (2 * a.reshape(m, k) @ b.reshape(k, n)).astype(result)

    return Case(f"{left}:{m * k} {right}:{k * n}", body, expected, **options)


def positive_product(m, k, n):
    """Without cancellation, so that a relative tolerance means something."""
    body = f"mmul<{m}, {k}, {n}, bfloat16> p(abs(c)); p.mac(abs(a), abs(b)); return p.to_vector<float>();"

    def expected(a, b, c):
        return f32(abs(a).reshape(m, k) @ abs(b).reshape(k, n) + abs(c).reshape(m, n))

    return Case(f"bfloat16:{m * k} bfloat16:{k * n} float:{m * n}", body, expected, tolerance=3e-7)


def block_product(a, b_by_columns, modes):
    return f32(modes.in_blocks(a).reshape(-1, 8) @ modes.in_blocks(b_by_columns).reshape(8, 8).T)


def sliding(coefficients, data, lanes, points, step, x, y):
    at = np.arange(points)
    return i32(data[(2 + at * x + np.arange(lanes)[:, None] * y) % 32] @ coefficients[(1 + at * step) % 32])


def table(values, architecture, per_entry=1):
    """The entries of a table whose every bank width is repeated."""
    run = (16 if architecture == 20 else 32) // 2
    return values.reshape(-1, 2, run)[:, 0].reshape(-1, per_entry).squeeze()


def lookups(architecture):
    run = 8 if architecture == 20 else 16
    inputs = "int16:64 int16:16"
    # The repeats are made to agree with their originals.
    lay_out = (
        f"for (int i = 0; i < 64; ++i) pa[i] = pa[i & ~{run}]; using L [[maybe_unused]] = lut<4, int16>;"
    )

    def lines(a, b):
        slope, offset = table(a, architecture, 2)[np.clip((b >> 11) + 8, 0, 15)].T
        return slope * (b & 2047) + (offset << 3)

    bodies = {
        "parallel_lookup<int16, L>(L(32, pa, pa), 10, 16).fetch(b)":
            lambda a, b: i16(table(a, architecture)[np.clip((b >> 10) + 16, 0, 31)]),
        "parallel_lookup<uint16, L, lut_oor_policy::truncate>(L(32, pa, pa), 2).fetch(b.cast_to<uint16>())":
            lambda a, b: i16(table(a, architecture)[b >> 2 & 31]),
        "linear_approx<int16, L>(L(16, pa, pa), 11, 8, 3).compute(b)": lines,
        "[&] { v32int16 x, y; load_lut_2x_int32(pa, pa, (b & 127).unpack(), x, y); return concat(x, y); }()":
            lambda a, b: i16(table(a, architecture, 4)[(b & 127) >> 4]),
    }  # fmt: skip
    return [Case(inputs, f"{lay_out} return {body};", f, only=architecture) for body, f in bodies.items()]


def nibble_product(a, b):
    right = (np.stack([b & 15, b >> 4 & 15], axis=1) ^ 8) - 8
    return i32(a.reshape(4, 16) @ right.reshape(16, 8))


CASES = [
    *(Case(SHORTS, body, lambda a, b, f=f: np.asarray(f(a, b)).astype(i16)) for body, f in MOVES.items()),
    *lookups(20),
    *lookups(21),
    product(4, 8, 8, "int8", "int8", i32),
    product(8, 8, 8, "uint8", "int8", i32),
    product(4, 4, 4, "int16", "int16", np.int64),
    product(4, 2, 8, "int16", "int16", i32),
    product(4, 4, 8, "int16", "int8", i32),
    product(4, 2, 4, "int32", "int16", np.int64),
    positive_product(4, 8, 4),
    positive_product(8, 8, 8),
    Case("int8:64 int8:64", "mmul<4, 16, 8, int8, int4> p; p.mac(a, b.cast_to<int4>()); return p.to_accum();",
         nibble_product),
    Case("int8:32 int8:64", "mmul<4, 8, 8, int8> p(a, 2); p.zero = true; p.mac(a, b); return p.to_vector<int8>(9);",
         lambda a, b, m: m.integer(a.reshape(4, 8) @ b.reshape(8, 8), "int8", 9), modes=True),
    Case("int8:64 int8:64", "msc_4x8_8x8(a, b, broadcast_to_v32acc32(1))",
         lambda a, b: i32(1 - a[:32].reshape(4, 8) @ b.reshape(8, 8))),
    Case("float:64 float:64", "mul_8x8_8x8T(to_v64bfp16ebs8(a), to_v64bfp16ebs8(b))", block_product, modes=True),
    Case("bfloat16:64 float:64",
         "mmul<8, 8, 8, bfloat16, bfp16ebs8> p; p.mac(a, op_transpose(to_v64bfp16ebs8(b))); return p.to_accum();",
         block_product, modes=True),
    Case(SHORTS, "sliding_mul<16, 4>(a, 1, b, 2)", lambda a, b: sliding(a, b, 16, 4, 1, 1, 1)),
    Case(SHORTS, "sliding_mul_ops<16, 8, 2, 3, 2, int16, int16>::negmul(a, 1, b, 2)",
         lambda a, b: -sliding(a, b, 16, 8, 2, 3, 2)),
    Case(SHORTS, "sliding_mac_ch<2, 8, 2>(zeros<acc32, 16>(), a, 0, b, 1)",
         lambda a, b: i32(a[:8] * b[8:24].reshape(2, 8) + a[8:16] * b[16:].reshape(2, 8))),
]  # fmt: skip

test_each_operation_agrees_with_numpy = checker(CASES)

EMULATED = [
    Case(
        f"bfloat16:{m * 8} bfloat16:64",
        f"mmul<{m}, 8, 8, bfloat16> p; p.mac(a, b); return p.to_accum();",
        lambda a, b, modes: block_product(a, b.reshape(8, 8).T, modes),
        modes=True,
    )
    for m in (4, 8)
]

test_bfloat16_products_can_go_through_block_floats = checker(
    EMULATED, flags=["-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"], targets=[("", 21), ("g++", 21)]
)
