// The intrinsics that compute on lanes, convert them or move them.
#pragma once

#include "elementary.h"
#include "native_types.h"
#include "reshape.h"

// Intrinsics that are the API's operation of the same name. They are confined to registers, so that a
// kernel's own scalar max or abs is not disturbed. Argument-dependent look-up finds the API's first.
#define HERDSIM_SAME_AS(name, api)                                                                           \
  template <class... Args>                                                                                   \
    requires(aie::detail::Register<Args> || ...)                                                             \
  HERDSIM_INLINE auto name(const Args &...args)->decltype(aie::api(args...)) {                               \
    return aie::api(args...);                                                                                \
  }
HERDSIM_SAME_AS(abs, abs)
HERDSIM_SAME_AS(add, add)
HERDSIM_SAME_AS(band, bit_and)
HERDSIM_SAME_AS(bneg, bit_not)
HERDSIM_SAME_AS(bor, bit_or)
HERDSIM_SAME_AS(bxor, bit_xor)
HERDSIM_SAME_AS(max, max)
HERDSIM_SAME_AS(maxdiff, maxdiff)
HERDSIM_SAME_AS(min, min)
HERDSIM_SAME_AS(neg, neg)
HERDSIM_SAME_AS(pack, pack)
HERDSIM_SAME_AS(sub, sub)
HERDSIM_SAME_AS(unpack, unpack)
#undef HERDSIM_SAME_AS
using aie::concat;

// The intrinsics' comparisons give an integer, and the API's give a mask. This is both.
namespace aie::detail {
template <unsigned N> struct mask_word : mask<N> {
  HERDSIM_INLINE operator std::conditional_t<(N > 32), uint64_t, unsigned>() const { return this->to_uint64(); }
};
} // namespace aie::detail

#define HERDSIM_COMPARISON(name, api)                                                                        \
  template <class T, unsigned N> HERDSIM_INLINE auto name(const aie::vector<T, N> &a, const aie::vector<T, N> &b) { \
    return aie::detail::mask_word<N>{aie::api(a, b)};                                                        \
  }
HERDSIM_COMPARISON(eq, eq)
HERDSIM_COMPARISON(ne, neq)
HERDSIM_COMPARISON(lt, lt)
HERDSIM_COMPARISON(le, le)
HERDSIM_COMPARISON(gt, gt)
HERDSIM_COMPARISON(ge, ge)
#undef HERDSIM_COMPARISON

template <aie::Vector V> HERDSIM_INLINE V sel(const V &a, const V &b, uint64_t from_b) {
  return aie::select(a, b, aie::mask<V::size()>::from_uint64(from_b));
}

template <aie::Vector V> HERDSIM_INLINE auto extract_elem(const V &v, int index) { return v.get(index % V::size()); }
template <aie::Vector V> HERDSIM_INLINE auto ext_elem(const V &v, int index) { return extract_elem(v, index); }
template <class T, unsigned N> HERDSIM_INLINE auto broadcast_elem(const aie::vector<T, N> &v, int index) {
  return aie::broadcast<T, N>(extract_elem(v, index));
}
template <aie::Vector V> HERDSIM_INLINE V upd_elem(V v, int index, typename V::value_type x) {
  v.set(x, index % V::size());
  return v;
}
template <aie::detail::Register R, class Part> HERDSIM_INLINE R insert(R whole, int index, const Part &part) {
  if constexpr (aie::Elem<Part>)
    return upd_elem(whole, index, part);
  else
    return whole.insert(index, part);
}

// The lanes of `a` and then `b`, starting so many lanes or bytes in.
template <aie::detail::Register R> HERDSIM_INLINE R shift(const R &a, const R &b, unsigned lanes) {
  return aie::detail::window(a, b, lanes % (2 * R::size()));
}
template <aie::detail::Register R> HERDSIM_INLINE R shift_bytes(const R &a, const R &b, unsigned bytes) {
  using raw = aie::vector<uint8, sizeof(R)>;
  return R(shift(raw(a), raw(b), bytes));
}

// A shuffle mode T<bits>_<rows>x<columns> reads its operands as matrices of that shape, and transposes each.
// When one matrix fills both operands, _lo and _hi choose a half of the result.
namespace aie::detail {

struct shuffle_shape {
  unsigned char element_bytes, rows, columns, half;
};

// X(number, bits, rows, columns), where the number is the hardware's. A mode with halves takes two numbers.
#define HERDSIM_SHUFFLES(X, HALVES)                                                                          \
  HALVES(0, 8, 64, 2) HALVES(2, 16, 32, 2) HALVES(4, 32, 16, 2) HALVES(6, 64, 8, 2) HALVES(8, 128, 4, 2)     \
  HALVES(10, 256, 2, 2) HALVES(12, 128, 2, 4) HALVES(14, 64, 2, 8) HALVES(16, 32, 2, 16)                     \
  HALVES(18, 16, 2, 32) HALVES(20, 8, 2, 64) HALVES(22, 512, 1, 2) HALVES(24, 16, 16, 4)                     \
  HALVES(26, 16, 4, 16) X(28, 16, 8, 4) X(29, 16, 4, 8) HALVES(30, 32, 8, 4) HALVES(32, 32, 4, 8)            \
  X(34, 32, 4, 4) X(35, 8, 8, 8) X(36, 8, 16, 4) X(37, 8, 4, 16) X(39, 16, 4, 4) X(40, 16, 4, 2)             \
  X(41, 16, 2, 4) X(42, 16, 8, 2) X(43, 16, 2, 8) X(44, 16, 16, 2) X(45, 16, 2, 16) X(46, 8, 8, 4)           \
  X(47, 8, 4, 8) X(48, 32, 8, 2) X(49, 32, 2, 8) X(50, 64, 4, 2) X(51, 64, 2, 4) HALVES(52, 16, 8, 8)

HERDSIM_INLINE shuffle_shape shape_of_shuffle(unsigned mode) {
#define HERDSIM_WHOLE(number, bits, rows, columns) case number: return {bits / 8, rows, columns, 0};
#define HERDSIM_HALVES(number, bits, rows, columns)                                                          \
  HERDSIM_WHOLE(number, bits, rows, columns) case number + 1: return {bits / 8, rows, columns, 1};
  switch (mode) {
    HERDSIM_SHUFFLES(HERDSIM_WHOLE, HERDSIM_HALVES)
  default: herdsim_refuse("this shuffle mode", HERDSIM_CALLER);
  }
#undef HERDSIM_WHOLE
#undef HERDSIM_HALVES
}

} // namespace aie::detail

#define HERDSIM_MODE(name, number) name = number, shuffle_##name = number,
#define HERDSIM_WHOLE(number, bits, rows, columns) HERDSIM_MODE(T##bits##_##rows##x##columns, number)
#define HERDSIM_HALVES(number, bits, rows, columns)                                                          \
  HERDSIM_WHOLE(number, bits, rows, columns)                                                                 \
  HERDSIM_MODE(T##bits##_##rows##x##columns##_lo, number) HERDSIM_MODE(T##bits##_##rows##x##columns##_hi, number + 1)
#define HERDSIM_INTERLEAVE(sizes, apart, together)                                                           \
  DINTLV_lo_##sizes = apart, DINTLV_hi_##sizes, INTLV_lo_##sizes = together, INTLV_hi_##sizes,
enum eShuffleMode : unsigned {
  HERDSIM_SHUFFLES(HERDSIM_WHOLE, HERDSIM_HALVES)
  HERDSIM_INTERLEAVE(8o16, T8_64x2, T8_2x64)
  HERDSIM_INTERLEAVE(16o32, T16_32x2, T16_2x32)
  HERDSIM_INTERLEAVE(32o64, T32_16x2, T32_2x16)
  HERDSIM_INTERLEAVE(64o128, T64_8x2, T64_2x8)
  HERDSIM_INTERLEAVE(128o256, T128_4x2, T128_2x4)
  HERDSIM_INTERLEAVE(256o512, T256_2x2, T256_2x2)
};
#undef HERDSIM_MODE
#undef HERDSIM_WHOLE
#undef HERDSIM_HALVES
#undef HERDSIM_INTERLEAVE
#undef HERDSIM_SHUFFLES

template <aie::Vector V> HERDSIM_OP V shuffle(const V &a, const V &b, unsigned mode) {
  static_assert(sizeof(V) == 64, "A shuffle takes vectors of 512 bits.");
  const auto shape = aie::detail::shape_of_shuffle(mode);
  const unsigned size = shape.element_bytes, count = shape.rows * shape.columns;
  const uint8_t *sources[2] = {(const uint8_t *)&aie::detail::reading(a), (const uint8_t *)&aie::detail::reading(b)};
  V result;
  for (unsigned i = 0; i < 64 / size; ++i) {
    const unsigned place = i + shape.half * 64 / size, within = place % count;
    const unsigned from = (place - within + within % shape.rows * shape.columns + within / shape.rows) * size;
    __builtin_memcpy((uint8_t *)&result + i * size, sources[from / 64] + from % 64, size);
  }
  aie::detail::issue(1, 1);
  return result;
}
template <aie::Vector V> HERDSIM_INLINE V shuffle(const V &a, unsigned mode) { return shuffle(a, a, mode); }

namespace aie::detail {
template <Accum R> HERDSIM_INLINE const R &as_accum(const R &acc) { return acc; }
template <unsigned N> HERDSIM_INLINE auto as_accum(const vector<float, N> &v) { return from_vector<accfloat>(v); }
} // namespace aie::detail

// Conversions from accumulators, named after their result.
#define HERDSIM_NARROW(lanes, kind)                                                                          \
  template <class R> HERDSIM_INLINE auto to_v##lanes##kind(const R &acc, int shift = 0) { \
    return aie::detail::as_accum(acc).template to_vector<kind>(shift);                                                            \
  }                                                                                                          \
  template <class R> HERDSIM_INLINE auto srs_to_v##lanes##kind(const R &acc, int shift = 0) { \
    return to_v##lanes##kind(acc, shift);                                                              \
  }
#define HERDSIM_WIDEN(lanes, tag)                                                                            \
  template <class T> HERDSIM_INLINE auto ups_to_v##lanes##tag(const aie::vector<T, lanes> &v, int shift = 0) { \
    return aie::from_vector<tag>(v, shift);                                                                  \
  }
#define HERDSIM_CONVERSIONS(lanes)                                                                           \
  HERDSIM_NARROW(lanes, int8) HERDSIM_NARROW(lanes, uint8) HERDSIM_NARROW(lanes, int16)                      \
  HERDSIM_NARROW(lanes, uint16) HERDSIM_NARROW(lanes, int32) HERDSIM_NARROW(lanes, uint32)                   \
  HERDSIM_NARROW(lanes, bfloat16) HERDSIM_WIDEN(lanes, acc32) HERDSIM_WIDEN(lanes, acc64) HERDSIM_WIDEN(lanes, accfloat)
HERDSIM_CONVERSIONS(8)
HERDSIM_CONVERSIONS(16)
HERDSIM_CONVERSIONS(32)
HERDSIM_CONVERSIONS(64)
HERDSIM_NARROW(64, bfp16ebs8)
#undef HERDSIM_NARROW
#undef HERDSIM_WIDEN
#undef HERDSIM_CONVERSIONS

// The short forms divide a lane's width by four (s) or by two (l), or multiply it likewise. u is unsigned.
#define HERDSIM_SRS(name, ratio, is_signed)                                                                  \
  template <aie::Accum R> HERDSIM_INLINE auto name(const R &acc, int shift, bool sign = is_signed) {         \
    return acc.template to_vector_sign<aie::detail::integer_t<R::accum_bits() / ratio, is_signed>>(sign, shift); \
  }
HERDSIM_SRS(ssrs, 4, true)
HERDSIM_SRS(lsrs, 2, true)
HERDSIM_SRS(ussrs, 4, false)
HERDSIM_SRS(ulsrs, 2, false)
#undef HERDSIM_SRS

template <aie::Vector V> HERDSIM_INLINE auto sups(const V &v, int shift) {
  return aie::from_vector<std::conditional_t<(V::type_bits() < 32), acc32, acc64>>(v, shift);
}
template <aie::Vector V> HERDSIM_INLINE auto lups(const V &v, int shift) { return aie::from_vector<acc64>(v, shift); }
template <unsigned N> HERDSIM_INLINE auto ups(const aie::vector<bfloat16, N> &v) { return aie::from_vector<accfloat>(v); }
template <unsigned N> HERDSIM_INLINE auto srs(const aie::accum<accfloat, N> &acc) { return acc.template to_vector<bfloat16>(); }

template <unsigned N> HERDSIM_INLINE auto bfloat16_to_int(const aie::vector<bfloat16, N> &v, int shift) {
  return aie::to_fixed<int32>(v, shift);
}
HERDSIM_INLINE float fix2float(int x, int shift = 0) { return aie::to_float(x, shift); }
template <class T = int32> HERDSIM_INLINE T float2fix(float x, int shift = 0) { return aie::to_fixed<T>(x, shift); }

#if __AIE_ARCH__ == 21
template <unsigned N> HERDSIM_INLINE auto exp2(const aie::accum<accfloat, N> &acc) { return aie::exp2(acc.to_vector()); }
template <unsigned N> HERDSIM_INLINE auto tanh(const aie::accum<accfloat, N> &acc) { return aie::tanh(acc.to_vector()); }
HERDSIM_INLINE float inv(float x) { return aie::inv(x); }
HERDSIM_INLINE float invsqrt(float x) { return aie::invsqrt(x); }
#endif

template <class T> HERDSIM_INLINE T *byte_incr(T *pointer, int bytes) { return (T *)((const char *)pointer + bytes); }
