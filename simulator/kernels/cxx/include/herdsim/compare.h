// Comparisons, and the operations that choose between lanes.
#pragma once

#include "operands.h"

namespace aie {

HERDSIM_BINARY(eq, compare, x == y)
HERDSIM_BINARY(neq, compare, !(x == y))
HERDSIM_BINARY(lt, compare, x < y)
HERDSIM_BINARY(le, compare, x <= y)
HERDSIM_BINARY(gt, compare, x > y)
HERDSIM_BINARY(ge, compare, x >= y)
HERDSIM_BINARY(max, zip, x < y ? y : x)
HERDSIM_BINARY(min, zip, x < y ? x : y)
HERDSIM_BINARY(maxdiff, zip, x > y ? x - y : 0)

template <Elem T> HERDSIM_INLINE bool eq(T a, T b) { return a == b; }
template <Elem T> HERDSIM_INLINE bool neq(T a, T b) { return !(a == b); }
template <Elem T> HERDSIM_INLINE bool lt(T a, T b) { return a < b; }
template <Elem T> HERDSIM_INLINE bool le(T a, T b) { return a <= b; }
template <Elem T> HERDSIM_INLINE bool gt(T a, T b) { return a > b; }
template <Elem T> HERDSIM_INLINE bool ge(T a, T b) { return a >= b; }
template <Elem A, Elem B> HERDSIM_INLINE auto max(A a, B b) {
  return a < b ? decltype(a + b)(b) : decltype(a + b)(a);
}
template <Elem A, Elem B> HERDSIM_INLINE auto min(A a, B b) {
  return a < b ? decltype(a + b)(a) : decltype(a + b)(b);
}
template <Elem T> HERDSIM_INLINE T max(T a, T b) { return a < b ? b : a; }
template <Elem T> HERDSIM_INLINE T min(T a, T b) { return a < b ? a : b; }

// The forms of an integer operation that are told at run time whether the lanes are signed.
#define HERDSIM_WITH_SIGN(name)                                                                              \
  template <class A, class B>                                                                                \
    requires detail::Alike<A, B>                                                                             \
  HERDSIM_INLINE auto name(const A &a, const B &b, bool is_signed) {                                         \
    using V = detail::common_vector_t<A, B>;                                                                 \
    using Signed = detail::integer_t<V::type_bits(), true>;                                                  \
    using Unsigned = detail::integer_t<V::type_bits(), false>;                                               \
    return is_signed ? V(name(detail::as<Signed>(a), detail::as<Signed>(b)))                                 \
                     : V(name(detail::as<Unsigned>(a), detail::as<Unsigned>(b)));                            \
  }
namespace detail {
template <class T, Vector V> HERDSIM_INLINE auto as(const V &v) { return v.template cast_to<T>(); }
template <class T, Elem X> HERDSIM_INLINE T as(X x) { return T(x); }
} // namespace detail
HERDSIM_WITH_SIGN(max)
HERDSIM_WITH_SIGN(min)
HERDSIM_WITH_SIGN(maxdiff)
#undef HERDSIM_WITH_SIGN

// The mask has a bit set where the lane came from `b`.
template <Vector V> HERDSIM_INLINE auto max_cmp(const V &a, const V &b) {
  return std::tuple(max(a, b), lt(a, b));
}
template <Vector V> HERDSIM_INLINE auto min_cmp(const V &a, const V &b) {
  return std::tuple(min(a, b), ge(a, b));
}

template <Vector V, class Low, class High>
HERDSIM_INLINE V clamp(const V &v, const Low &low, const High &high) {
  return min(max(v, low), high);
}

template <class A, class B>
  requires detail::Alike<A, B>
HERDSIM_INLINE bool equal(const A &a, const B &b) {
  return eq(a, b).full();
}
template <class A, class B>
  requires detail::Alike<A, B>
HERDSIM_INLINE bool not_equal(const A &a, const B &b) {
  return !equal(a, b);
}
template <Elem T, Vector V> HERDSIM_INLINE bool contains(T x, const V &v) { return !eq(x, v).empty(); }

// A lane comes from `b` where its bit is set, and from `a` where it is clear.
template <class T, unsigned N>
HERDSIM_OP vector<T, N> select(const vector<T, N> &a, const vector<T, N> &b, const mask<N> &from_b) {
  detail::reading(a);
  detail::reading(b);
  return detail::arrange<vector<T, N>>(
      HERDSIM_LANE(i) {
    const auto x = a.stored(i), y = b.stored(i);
    return from_b.test(i) ? y : x;
  });
}
template <class T, unsigned N, Elem X>
HERDSIM_INLINE auto select(X a, const vector<T, N> &b, const mask<N> &from_b) {
  return select(broadcast<T, N>(a), b, from_b);
}
template <class T, unsigned N, Elem X>
HERDSIM_INLINE auto select(const vector<T, N> &a, X b, const mask<N> &from_b) {
  return select(a, broadcast<T, N>(b), from_b);
}
template <Elem T, unsigned N> HERDSIM_INLINE auto select(T a, T b, const mask<N> &from_b) {
  return select(broadcast<T, N>(a), b, from_b);
}

} // namespace aie
