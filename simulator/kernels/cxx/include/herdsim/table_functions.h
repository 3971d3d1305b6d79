// mlir-aie's table-driven exp, reciprocal and tanh. These carry their own tables.
#ifndef __LUT_BASED_OPS_H__
#define __LUT_BASED_OPS_H__

#include "../aie_api/aie.hpp"
#include "tables.h"

// The functions are templates so that only the tables in use are worked out.

// The argument is taken as fixed point with 8 whole bits and 8 after the point, so it wraps beyond 128.
template <class Bits = uint16_t> v16accfloat getExpBf16(v16bfloat16 x) {
  using namespace aie::detail;
  static constexpr table<Bits, 256> wholes(exp_of_whole), fractions(exp_of_fraction);
  using lut = aie::lut<4, bfloat16>;
  using lookup = aie::parallel_lookup<uint16, lut, aie::lut_oor_policy::truncate>;
  const auto key = aie::to_fixed<int16>(x, 8).cast_to<uint16>();
  return aie::mul(lookup(lut(256, wholes.values, wholes.values), 8).fetch(key),
                  lookup(lut(256, fractions.values, fractions.values), 0).fetch(key));
}

// The sign of the argument is ignored.
inline bfloat16 getInvBf16(float x) {
  const uint32_t rounded = (__builtin_bit_cast(uint32_t, x) + 0x8000) >> 16;
  const uint32_t mantissa = rounded & 0x7f, exponent = rounded >> 7 & 0xff;
  const uint32_t inverse_exponent = (mantissa == 0 ? 254 : 253) - exponent;
  return __builtin_bit_cast(bfloat16,
                            uint16_t(inverse_exponent << 7 | aie::detail::reciprocal_mantissa(mantissa)));
}

template <class Coefficient = float> v16bfloat16 getTanhBf16(v16bfloat16 x) {
  static constexpr aie::detail::table<Coefficient, 64> lines(aie::detail::tanh_coefficient);
  using lut = aie::lut<4, float, bfloat16>;
  return aie::linear_approx<bfloat16, lut>(lut(32, lines.values, lines.values), -2, 16).compute(x);
}

#endif
