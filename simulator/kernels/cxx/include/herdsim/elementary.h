// Reciprocals, roots, exp2 and tanh, and conversions between floats and fixed point.
#pragma once

#include "multiply.h"

namespace aie {

namespace detail {

HERDSIM_INLINE constexpr double power_of_two(int n) {
  return __builtin_bit_cast(double, uint64_t(1023 + n) << 52);
}

// e to the x, for |x| < 700, to about 12 digits or as many as X has. It needs no library, so it vectorises
// and can build tables at compile time.
template <class X> HERDSIM_INLINE constexpr X exponential(X x) {
  constexpr X ln2 = 0.6931471805599453;
  const int twos = int(x * (1 / ln2) + (x < 0 ? X(-0.5) : X(0.5)));
  const X rest = x - twos * ln2;
  X series = 1;
#pragma GCC unroll 10
  for (int term = 10; term > 0; --term)
    series = 1 + series * rest * (X(1) / term);
  return series * X(power_of_two(twos));
}

template <class X> HERDSIM_INLINE constexpr X hyperbolic_tangent(X x) {
  return 1 - 2 / (exponential(2 * x) + 1);
}

HERDSIM_INLINE constexpr float nearest_bfloat16(float x) {
  return float_of_bfloat16(bfloat16_rounder(rnd_conv_even)(x));
}

HERDSIM_INLINE float truncated_to_bfloat16(float x) {
  return float_of_bfloat16(__builtin_bit_cast(uint32_t, x) >> 16);
}

// AIE2P's exp2 writes 128 x into the bits of a bfloat16, so it is a straight line between powers of two.
// A negative x is complemented rather than negated, which makes the result one step lower.
HERDSIM_INLINE uint16_t core_exp2(float x) {
  const float argument = truncated_to_bfloat16(x);
  const float size = __builtin_fabsf(argument);
  const int32_t steps = int32_t(128 * (size < 256 ? size : 256));
  const int32_t bits = argument < 0 ? 0x3f7f - steps : 0x3f80 + steps;
  return argument != argument ? 0x7fc0 : bits < 0x80 ? 0 : bits > 0x7f80 ? 0x7f80 : bits;
}

// AIE2P's tanh returns its argument up to 0.5. Its table beyond that is not published, so the true value
// stands in.
HERDSIM_INLINE float core_tanh(float x) {
  const float argument = truncated_to_bfloat16(x);
  const float size = __builtin_fabsf(argument);
  const float curve = nearest_bfloat16(hyperbolic_tangent(size < 20 ? size : 20));
  return size > 0.5f ? __builtin_copysignf(curve > 0.5f ? curve : 0.5f, argument) : argument;
}

// Without an instruction for them, the API refines a guess made from the bits of x, rounding each step to T.
// The methods and their constants are those of Moroz and others.
template <class T> struct newton {
  narrower<T> narrow;

  HERDSIM_INLINE newton() {}
  HERDSIM_INLINE float step(float x) const { return lane_of_stored<T>(narrow(x)); }
  static HERDSIM_INLINE constexpr float constant(float x) {
    return type_bits_v<T> == 16 ? nearest_bfloat16(x) : x;
  }

  HERDSIM_INLINE float reciprocal(float x) const {
    constexpr int32_t seed = type_bits_v<T> == 16 ? 0x7eb50000 : 0x7eb53567;
    const float guess = __builtin_bit_cast(float, seed - __builtin_bit_cast(int32_t, x));
    const float negated = step(-step(step(1.436142f - x * guess) * guess) * constant(1.9395974f));
    return -negated * step(2 + negated * x);
  }

  HERDSIM_INLINE float reciprocal_root(float x) const {
    constexpr float scale = 0.703952253f;
    const float guess = step(__builtin_bit_cast(float, 0x5f1ffff9 - (__builtin_bit_cast(int32_t, x) >> 1)));
    return guess * step(scale * 2.38924456f - step(x * constant(scale)) * step(guess * guess));
  }
};

// AIE2P has scalar instructions for floats, which are right to the last place or nearly.
template <class T> inline constexpr bool has_exact_inverse = __AIE_ARCH__ == 21 && std::is_same_v<T, float>;

// Saturates a whole number to an integer type. NaN becomes the lowest value.
template <class T> HERDSIM_INLINE int64_t saturate_whole(double x) {
  const saturator range(type_bits_v<T>, is_signed_v<T>, unsigned(saturation_mode::saturate));
  return int64_t(x > range.low ? (x < range.high ? x : range.high) : range.low);
}

template <class T>
concept Real = is_one_of<T, float, bfloat16>;

} // namespace detail

template <detail::Real T, unsigned N> HERDSIM_OP vector<T, N> inv(const vector<T, N> &v) {
  const detail::newton<T> refine;
  detail::issue(4 * N, 16);
  return detail::map(v, HERDSIM_OF(float x) { return detail::has_exact_inverse<T> ? 1 / x : refine.reciprocal(x); });
}
template <detail::Real T, unsigned N> HERDSIM_OP vector<T, N> invsqrt(const vector<T, N> &v) {
  const detail::newton<T> refine;
  detail::issue(4 * N, 16);
  return detail::map(v, HERDSIM_OF(float x) {
    return detail::has_exact_inverse<T> ? 1 / __builtin_sqrtf(x) : refine.reciprocal_root(x);
  });
}
template <detail::Real T, unsigned N> HERDSIM_OP vector<T, N> sqrt(const vector<T, N> &v) {
  detail::issue(N, 1);
  return detail::map(v, HERDSIM_OF(float x) { return __builtin_sqrtf(x); });
}

template <Elem T> HERDSIM_OP auto inv(T x) {
  if constexpr (std::is_same_v<T, bfloat16>)
    return inv(broadcast<T, 8>(x)).get(0);
  else
    return 1 / float(x);
}
template <Elem T> HERDSIM_OP auto invsqrt(T x) {
  if constexpr (std::is_same_v<T, bfloat16>)
    return invsqrt(broadcast<T, 8>(x)).get(0);
  else
    return 1 / __builtin_sqrtf(x);
}
template <Elem T> HERDSIM_OP T sqrt(T x) { return T(__builtin_sqrtf(x)); }

// A quotient is a product with the reciprocal.
template <class A, class B>
  requires detail::Operands<A, B>
HERDSIM_INLINE auto div(const A &a, const B &b) {
  return mul(a, inv(b));
}
template <detail::Real T> HERDSIM_INLINE T div(T a, T b) { return a * inv(b); }

#if __AIE_ARCH__ == 21
template <class T = bfloat16, unsigned N> HERDSIM_OP vector<T, N> exp2(const vector<float, N> &v) {
  detail::reading(v);
  return detail::compute<vector<T, N>>(
      HERDSIM_LANE(i) { return detail::float_of_bfloat16(detail::core_exp2(v.lane(i))); });
}
template <class T = bfloat16, unsigned N> HERDSIM_OP vector<T, N> tanh(const vector<float, N> &v) {
  detail::reading(v);
  return detail::compute<vector<T, N>>(HERDSIM_LANE(i) { return detail::core_tanh(v.lane(i)); });
}
#endif

// `shift` is the number of bits after the binary point.
template <class T = float, class X>
  requires(Accum<X> || detail::operand<X>::size > 0)
HERDSIM_OP auto to_float(const X &fixed, int shift = 0) {
  const auto x = detail::lanes_of<int>(fixed);
  const float scale = detail::power_of_two(-shift);
  if constexpr (Accum<X>) {
    return detail::compute<vector<T, X::size()>>(HERDSIM_LANE(i) { return float(x(i)) * scale; });
  } else {
    using result =
        std::conditional_t<detail::is_complex_v<detail::element_t<X>>, detail::complex<detail::part_t<T>>, T>;
    return detail::compute<vector<result, detail::operand<X>::size>>(
        HERDSIM_LANE(
                i) { return detail::on_parts(x(i), HERDSIM_OF(auto part) { return float(part) * scale; }); });
  }
}
template <class T = float> HERDSIM_OP T to_float(int fixed, int shift = 0) {
  return T(float(fixed) * float(detail::power_of_two(-shift)));
}

// A float rounds to the nearest even number, and saturates. A bfloat16 goes to 16 or 32 signed bits by
// another instruction, which rounds down and saturates at 32 bits.
template <class T = int32, detail::Real From, unsigned N>
HERDSIM_OP vector<T, N> to_fixed(const vector<From, N> &v, int shift = 0) {
  detail::reading(v);
  const double scale = detail::power_of_two(shift);
  return detail::compute<vector<T, N>>(
      HERDSIM_LANE(i) {
    if constexpr (std::is_same_v<From, bfloat16> && detail::is_one_of<T, int16, int32>)
      return detail::saturate_whole<int32>(__builtin_floor(v.lane(i) * scale));
    else
      return detail::saturate_whole<T>(__builtin_rint(v.lane(i) * scale));
  });
}
template <class T = cint32, detail::Real Part, unsigned N>
HERDSIM_INLINE vector<T, N> to_fixed(const vector<detail::complex<Part>, N> &v, int shift = 0) {
  return to_fixed<detail::part_t<T>>(v.template cast_to<Part>(), shift).template cast_to<T>();
}
template <class T = int32> HERDSIM_OP T to_fixed(float x, int shift = 0) {
  return T(detail::saturate_whole<T>(__builtin_rint(x * detail::power_of_two(shift))));
}

template <class T = cint32> HERDSIM_INLINE T to_fixed(cfloat z, int shift = 0) {
  return {to_fixed<detail::part_t<T>>(z.real, shift), to_fixed<detail::part_t<T>>(z.imag, shift)};
}
template <class T = cfloat, class Part> HERDSIM_INLINE T to_float(detail::complex<Part> z, int shift = 0) {
  return {to_float<detail::part_t<T>>(z.real, shift), to_float<detail::part_t<T>>(z.imag, shift)};
}

} // namespace aie
