// The core's ten rounding modes and three saturation modes, on integers and on floats narrowed to bfloat16.
#pragma once

#include <stdint.h>

#include "config.h"
#include "hooks.h"

// The values of the core's rounding register. The first four are directed; the others round to the
// nearest value, and say where a tie goes.
enum : unsigned {
  rnd_floor = 0,
  rnd_ceil = 1,
  rnd_sym_floor = 2,
  rnd_sym_ceil = 3,
  rnd_neg_inf = 8,
  rnd_pos_inf = 9,
  rnd_sym_zero = 10,
  rnd_sym_inf = 11,
  rnd_conv_even = 12,
  rnd_conv_odd = 13,
};

namespace aie {

enum class rounding_mode : unsigned {
  floor = rnd_floor,
  ceil = rnd_ceil,
  symmetric_floor = rnd_sym_floor,
  symmetric_ceil = rnd_sym_ceil,
  negative_inf = rnd_neg_inf,
  positive_inf = rnd_pos_inf,
  symmetric_zero = rnd_sym_zero,
  symmetric_inf = rnd_sym_inf,
  conv_even = rnd_conv_even,
  conv_odd = rnd_conv_odd,
};

enum class saturation_mode : unsigned { none = 0, truncate = 1, saturate = 1, symmetric = 3 };

namespace detail {

// Drops the low `shift` bits of a signed integer, or of each lane of a host vector of them.
// Every mode is a bias added before the shift, so lanes need no branch.
template <class Int> struct rounder {
  int shift;
  Int dropped;      // a mask of the bits that go
  Int positive = 0; // the bias for a value that is not negative
  Int negative = 0; // the bias for a negative value
  Int odd = 0;      // further bias when the last bit kept is set

  HERDSIM_INLINE constexpr rounder(int bits, unsigned mode) : shift(bits), dropped((Int(1) << bits) - 1) {
    if (bits == 0)
      return;
    const Int half = Int(1) << (bits - 1);
    switch (mode) {
    case rnd_ceil: positive = negative = dropped; break;
    case rnd_sym_floor: negative = dropped; break;
    case rnd_sym_ceil: positive = dropped; break;
    case rnd_neg_inf: positive = negative = half - 1; break;
    case rnd_pos_inf: positive = negative = half; break;
    case rnd_sym_zero: positive = half - 1, negative = half; break;
    case rnd_sym_inf: positive = half, negative = half - 1; break;
    case rnd_conv_even: positive = negative = half - 1, odd = 1; break;
    case rnd_conv_odd: positive = negative = half, odd = -1; break;
    default: break;
    }
  }

  template <class X> HERDSIM_INLINE constexpr X operator()(const X &x) const {
    const X kept = x >> shift;
    const X sign = x >> (8 * sizeof(Int) - 1);
    const X bias = positive + (sign & (negative - positive)) + (-(kept & 1) & odd);
    return kept + (((x & dropped) + bias) >> shift);
  }
};

// Turns a float into the bits of a bfloat16. Denormals become zero, as on the core.
struct bfloat16_rounder {
  rounder<int32_t> round;

  HERDSIM_INLINE constexpr explicit bfloat16_rounder(unsigned mode) : round(16, mode) {}
  HERDSIM_INLINE bfloat16_rounder() : round(16, herdsim_core.rounding) {}

  HERDSIM_INLINE constexpr uint16_t operator()(float x) const {
    const int32_t bits = __builtin_bit_cast(int32_t, x);
    const int32_t magnitude = bits & 0x7fffffff;
    const int32_t rounded = round(bits < 0 ? -magnitude : magnitude);
    int32_t result = rounded < 0 ? -rounded : rounded;
    result = magnitude < 0x00800000 ? 0 : result;
    result = magnitude > 0x7f800000 ? (magnitude >> 16) | 0x40 : result;
    return uint16_t(result | ((bits >> 16) & 0x8000));
  }
};

HERDSIM_INLINE constexpr float float_of_bfloat16(uint16_t bits) {
  return __builtin_bit_cast(float, uint32_t(bits) << 16);
}

template <class X> HERDSIM_INLINE constexpr X clamped(X x, X low, X high) {
  return x < low ? low : x > high ? high : x;
}

// Limits a value to the range of an integer type, or leaves it to wrap when saturation is off.
struct saturator {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;

  HERDSIM_INLINE saturator(unsigned bits, bool is_signed, unsigned mode = herdsim_core.saturation) {
    if (mode == unsigned(saturation_mode::none) || bits == 64)
      return;
    high = (int64_t(1) << (bits - is_signed)) - 1;
    low = !is_signed ? 0 : mode == unsigned(saturation_mode::symmetric) ? -high : -high - 1;
  }

  HERDSIM_INLINE int64_t operator()(int64_t x) const { return clamped(x, low, high); }
};

} // namespace detail
} // namespace aie
