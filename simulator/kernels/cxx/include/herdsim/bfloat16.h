// The scalar bfloat16. At run time a float narrows to it by the core's rounding mode. A constant narrows
// to the nearest value, because the compiler does that conversion.
#pragma once

#include <limits>
#include <type_traits>

#include "rounding.h"

#ifdef __clang__

// Peano's bfloat16 is this built-in type, so every expression means what it means there.
using bfloat16 = __bf16;

#if defined(__AVX512BF16__) || defined(__AVXNECONVERT__)
#error                                                                                                       \
    "Build for a CPU without bfloat16 instructions, such as x86-64-v4: they ignore the core's rounding mode."
#endif

// On x86 the compiler narrows by calling these two. The result is the low half of a float register.
extern "C" __attribute__((used, visibility("hidden"))) HERDSIM_OP float __truncsfbf2(float x) {
  return __builtin_bit_cast(float, uint32_t(aie::detail::bfloat16_rounder()(x)));
}
extern "C" __attribute__((used, visibility("hidden"))) HERDSIM_OP float __truncdfbf2(double x) {
  return __truncsfbf2(float(x));
}

#else

// g++ 12 has no such type. A class does, except in `c ? x : y` with one bfloat16 and one other number.
class bfloat16 {
  uint16_t bits_;

  static HERDSIM_OP uint16_t narrow(float x) { return aie::detail::bfloat16_rounder()(x); }

public:
  bfloat16() = default;

  template <class X>
    requires std::is_arithmetic_v<X> || std::is_enum_v<X>
  HERDSIM_INLINE constexpr bfloat16(X x)
      : bits_(std::is_constant_evaluated() || __builtin_constant_p(x)
                  ? aie::detail::bfloat16_rounder(rnd_conv_even)(float(x))
                  : narrow(float(x))) {}

  HERDSIM_INLINE constexpr operator float() const { return aie::detail::float_of_bfloat16(bits_); }

  HERDSIM_INLINE constexpr bfloat16 operator-() const {
    return __builtin_bit_cast(bfloat16, uint16_t(bits_ ^ 0x8000));
  }
  HERDSIM_INLINE constexpr bfloat16 &operator+=(float x) { return *this = float(*this) + x; }
  HERDSIM_INLINE constexpr bfloat16 &operator-=(float x) { return *this = float(*this) - x; }
  HERDSIM_INLINE constexpr bfloat16 &operator*=(float x) { return *this = float(*this) * x; }
  HERDSIM_INLINE constexpr bfloat16 &operator/=(float x) { return *this = float(*this) / x; }
};

#define HERDSIM_BFLOAT16_OPERATOR(op)                                                                        \
  template <class X>                                                                                         \
    requires std::is_same_v<X, bfloat16>                                                                     \
  HERDSIM_INLINE constexpr bfloat16 operator op(X a, X b) {                                                  \
    return float(a) op float(b);                                                                             \
  }
HERDSIM_BFLOAT16_OPERATOR(+)
HERDSIM_BFLOAT16_OPERATOR(-)
HERDSIM_BFLOAT16_OPERATOR(*)
HERDSIM_BFLOAT16_OPERATOR(/)
#undef HERDSIM_BFLOAT16_OPERATOR

#endif

template <> class std::numeric_limits<bfloat16> : public std::numeric_limits<float> {
  static HERDSIM_INLINE constexpr bfloat16 of(uint16_t bits) { return __builtin_bit_cast(bfloat16, bits); }

public:
  static constexpr int digits = 8;
  static constexpr int digits10 = 2;
  static constexpr int max_digits10 = 4;
  static constexpr bfloat16 min() { return of(0x0080); }
  static constexpr bfloat16 max() { return of(0x7f7f); }
  static constexpr bfloat16 lowest() { return of(0xff7f); }
  static constexpr bfloat16 epsilon() { return of(0x3c00); }
  static constexpr bfloat16 infinity() { return of(0x7f80); }
  static constexpr bfloat16 quiet_NaN() { return of(0x7fc0); }
};
