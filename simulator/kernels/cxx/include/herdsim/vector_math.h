// The functions of mlir-aie's vec_math.h. They are coarse, and these use the same formulas.
#ifndef VEC_MATH_H
#define VEC_MATH_H

#include "../aie_api/aie.hpp"

namespace aie::detail {

template <unsigned N> using bfloats = vector<bfloat16, N>;

template <unsigned N, class X> bfloats<N> rounded(const bfloats<N> &a, const X &b) { return mul(a, b); }

} // namespace aie::detail

template <aie::Vector V> V getAbs(const V &x) { return aie::abs(x); }

// One Newton step from a guess made of the bits of x.
template <unsigned N> auto getRsqrtBf16(const aie::detail::bfloats<N> &x) {
  using aie::detail::rounded;
  const aie::detail::bfloats<N> guess(0x5f37 - (x.template cast_to<int16>() >> 1));
  return rounded(1.5f - rounded(rounded(rounded(x, 0.5f), guess), guess), guess);
}

template <unsigned N> auto getSqrtBf16(const aie::detail::bfloats<N> &x) {
  return aie::detail::rounded(x, getRsqrtBf16(x));
}

// Three terms of the Taylor series, limited to [-1, 1].
template <unsigned N> auto getErfBf16(const aie::detail::bfloats<N> &x) {
  using aie::detail::rounded;
  const aie::vector<bfloat16, 8> terms(1.1283792f, -0.37612639f, 0.11283792f);
  const auto square = rounded(x, x);
  const auto series =
      aie::accumulate<N>(terms, 0, x, rounded(square, x), rounded(rounded(square, square), x));
  return aie::clamp(series.template to_vector<bfloat16>(), -1, 1);
}

// 1/2 + x/4 - x|x|/32, with x limited to [-4, 4].
template <unsigned N> aie::detail::bfloats<N> getSigmoidBf16(const aie::detail::bfloats<N> &unlimited) {
  const auto x = aie::clamp(unlimited, -4, 4);
  return aie::msc(aie::mul(x, 0.25f) + 0.5f, aie::detail::rounded(aie::abs(x), 1.0f / 32), x);
}

// From 256 on, every bfloat16 is whole.
template <unsigned N> auto getFloorBf16(const aie::detail::bfloats<N> &x) {
  return aie::select(x, aie::to_float<bfloat16>(aie::to_fixed(x)), aie::abs(x) < 256);
}

template <unsigned N> auto getCeilBf16(const aie::detail::bfloats<N> &x) { return 0 - getFloorBf16(0 - x); }

#endif
