// The parts, conjugates and magnitudes of complex numbers and of vectors of them.
#pragma once

#include "operands.h"

namespace aie {

template <class Part> HERDSIM_INLINE Part real(detail::complex<Part> z) { return z.real; }
template <class Part> HERDSIM_INLINE Part imag(detail::complex<Part> z) { return z.imag; }
template <class Part> HERDSIM_INLINE Part abs_square(detail::complex<Part> z) {
  return z.real * z.real + z.imag * z.imag;
}
template <class Part> HERDSIM_INLINE detail::complex<Part> conj(detail::complex<Part> z) {
  return {z.real, Part(-z.imag)};
}

template <class Part, unsigned N> HERDSIM_OP vector<Part, N> real(const vector<detail::complex<Part>, N> &v) {
  detail::reading(v);
  return detail::arrange<vector<Part, N>>(HERDSIM_LANE(i) { return v.stored(i).real; });
}
template <class Part, unsigned N> HERDSIM_OP vector<Part, N> imag(const vector<detail::complex<Part>, N> &v) {
  detail::reading(v);
  return detail::arrange<vector<Part, N>>(HERDSIM_LANE(i) { return v.stored(i).imag; });
}
template <Vector V> HERDSIM_OP V conj(const V &v) {
  return detail::map(v, HERDSIM_OF(auto z) { return conj(z); });
}

template <class T = int32, class Part, unsigned N>
HERDSIM_OP auto abs_square(const vector<detail::complex<Part>, N> &v, int shift = 0) {
  constexpr bool floating = detail::is_floating_point_v<Part>;
  using tag = std::conditional_t<floating, accfloat, acc64>;
  detail::reading(v);
  const auto sums = detail::compute<accum<tag, N>>(
      HERDSIM_LANE(i) {
    return abs_square(detail::convert<detail::complex<typename tag::lane>>(v.lane(i)));
  });
  return sums.template to_vector<std::conditional_t<floating, float, T>>(shift);
}

} // namespace aie
