// The entries of the tables behind mlir-aie's lut_based_ops.h, each worked out from its formula.
#pragma once

#include "lookup.h"

namespace aie::detail {

// Rounds to the nearest bfloat16. Unlike the core's conversion, it keeps denormals.
constexpr uint16_t table_bits(double x) {
  return rounder<int64_t>(16, rnd_conv_even)(int64_t(__builtin_bit_cast(uint32_t, float(x))));
}

// e to the x is a product of two entries, for the whole part of x as a signed byte and for its 256ths.
constexpr uint16_t exp_of_whole(unsigned byte) {
  return table_bits(exponential(clamped<double>(int8_t(byte), -128, 88)));
}
constexpr uint16_t exp_of_fraction(unsigned byte) { return table_bits(exponential(byte / 256.0)); }

// The mantissa of the reciprocal of a bfloat16, from its mantissa.
constexpr uint8_t reciprocal_mantissa(unsigned mantissa) {
  return int(256.0 * 128 / (128 + mantissa) + 0.5) % 128;
}

// tanh is 32 straight lines over [-4, 4), whose slopes and offsets alternate. Each is the tangent at the
// middle of its step, except that the outermost are flat and the innermost are y = x.
constexpr float tanh_coefficient(unsigned index) {
  const int step = int(index / 2) - 16;
  const bool is_slope = index % 2 == 0;
  if (step == -16 || step == 15)
    return is_slope ? 0 : step < 0 ? -1 : 1;
  if (step == -1 || step == 0)
    return is_slope ? 1 : 0;
  const double middle = (step + 0.5) / 4, height = hyperbolic_tangent(middle);
  const float slope = nearest_bfloat16(1 - height * height);
  return is_slope ? slope : nearest_bfloat16(height - slope * middle);
}

// Count values, laid out as one of the two copies that aie::lut takes.
template <class T, unsigned Count> struct table {
  alignas(vector_decl_align) T values[2 * Count] = {};

  template <class F> constexpr explicit table(F value_at) {
    for (unsigned i = 0; i < Count; ++i) {
      const unsigned place = table_offset(i, sizeof(T), false) / sizeof(T);
      values[place] = values[place + bank_bytes / sizeof(T)] = value_at(i);
    }
  }
};

} // namespace aie::detail
