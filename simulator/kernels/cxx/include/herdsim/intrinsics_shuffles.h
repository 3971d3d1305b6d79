// The intrinsics that shift and shuffle the lanes of two registers.
#pragma once

#include "native_types.h"
#include "reshape.h"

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

// clang-format off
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
// clang-format on

template <aie::Vector V> HERDSIM_OP V shuffle(const V &a, const V &b, unsigned mode) {
  static_assert(sizeof(V) == 64, "A shuffle takes vectors of 512 bits.");
  const auto shape = aie::detail::shape_of_shuffle(mode);
  const unsigned size = shape.element_bytes, count = shape.rows * shape.columns;
  const uint8_t *sources[2] = {(const uint8_t *)&aie::detail::reading(a),
                               (const uint8_t *)&aie::detail::reading(b)};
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
