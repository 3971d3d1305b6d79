// Operations that combine all the lanes of a vector.
#pragma once

#include "operands.h"

namespace aie {

namespace detail {

// Combines the upper half of the lanes with the lower half until one lane is left, as the core does.
// The order matters for floats. bfloat16 is combined as float, and rounded once.
template <class T, unsigned N, class F> HERDSIM_INLINE T fold(const vector<T, N> &v, F f) {
  reading(v);
  lane_t<T> partial[N];
  for (unsigned i = 0; i < N; ++i)
    partial[i] = v.lane(i);
#pragma GCC unroll 8
  for (unsigned half = N / 2; half > 0; half /= 2) {
    for (unsigned i = 0; i < half; ++i)
      partial[i] = f(partial[i], partial[i + half]);
    issue(2, 1);
  }
  return narrow<T>(partial[0]);
}

} // namespace detail

template <class T, unsigned N> HERDSIM_OP T reduce_add(const vector<T, N> &v) {
  return detail::fold(v, HERDSIM_OF(auto x, auto y) { return x + y; });
}
template <class T, unsigned N> HERDSIM_OP T reduce_mul(const vector<T, N> &v) {
  return detail::fold(v, HERDSIM_OF(auto x, auto y) { return x * y; });
}
template <class T, unsigned N> HERDSIM_OP T reduce_max(const vector<T, N> &v) {
  return detail::fold(v, HERDSIM_OF(auto x, auto y) { return x < y ? y : x; });
}
template <class T, unsigned N> HERDSIM_OP T reduce_min(const vector<T, N> &v) {
  return detail::fold(v, HERDSIM_OF(auto x, auto y) { return x < y ? x : y; });
}

// Lane i is the sum of the i-th vector.
template <Vector V, Vector... Rest> HERDSIM_INLINE V reduce_add_v(const V &first, const Rest &...rest) {
  return V(reduce_add(first), reduce_add(rest)...);
}

// The API's older names.
template <Vector V> HERDSIM_INLINE auto add_reduce(const V &v) { return reduce_add(v); }
template <Vector V> HERDSIM_INLINE auto mul_reduce(const V &v) { return reduce_mul(v); }
template <Vector V> HERDSIM_INLINE auto max_reduce(const V &v) { return reduce_max(v); }
template <Vector V> HERDSIM_INLINE auto min_reduce(const V &v) { return reduce_min(v); }
template <Vector... Vs> HERDSIM_INLINE auto add_reduce_v(const Vs &...vs) { return reduce_add_v(vs...); }

} // namespace aie
