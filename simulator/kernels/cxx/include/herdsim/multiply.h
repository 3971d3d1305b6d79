// Products lane by lane, which go to accumulators, and the op_ wrappers that modify their operands.
#pragma once

#include "arithmetic.h"
#include "compare.h"
#include "complex.h"

namespace aie {

namespace detail {

// An accumulator from which the product is to be taken away, from op_sub.
template <class R> struct subtracting : R {};

template <class X> struct transposed {
  X value;
};

template <class Tag, class A, class B>
using product_t = accum<product_tag_t<Tag, element_t<A>, element_t<B>>, common_size<A, B>>;

// The register R whose lane i is `finish(i, a[i] * b[i])`.
template <class R, class A, class B, class F> HERDSIM_INLINE R multiply(const A &a, const B &b, F finish) {
  static_assert(R::size() == common_size<A, B>, "The accumulator and the vectors differ in length.");
  using lane = typename R::element_type;
  const auto x = own_lanes(a);
  const auto y = own_lanes(b);
  // The core has no multiplier for floats. It adds up products of their bfloat16 pieces.
  if constexpr (is_one_of<float, element_t<A>, element_t<B>>)
    issue(8 * R::size(), 16);
  return compute<R>(HERDSIM_LANE(i) { return finish(i, convert<lane>(x(i)) * convert<lane>(y(i))); });
}

} // namespace detail

template <class X> HERDSIM_INLINE X op_none(const X &x) { return x; }
template <class X> HERDSIM_INLINE X op_abs(const X &x) { return abs(x); }
template <class X> HERDSIM_INLINE X op_conj(const X &x) { return conj(x); }
template <Vector V> HERDSIM_INLINE V op_max(const V &a, const V &b) { return max(a, b); }
template <Vector V> HERDSIM_INLINE V op_min(const V &a, const V &b) { return min(a, b); }
template <Vector V> HERDSIM_INLINE detail::with_sign<V> op_sign(const V &v, bool is_signed) {
  return {v, is_signed};
}
template <class X> HERDSIM_INLINE detail::transposed<X> op_transpose(const X &x) { return {x}; }
template <Accum R> HERDSIM_INLINE R op_add(const R &acc) { return acc; }
template <Accum R> HERDSIM_INLINE detail::subtracting<R> op_sub(const R &acc) { return {acc}; }
template <class Tag, unsigned N>
HERDSIM_INLINE accum<Tag, N> op_zero(const accum<Tag, N> &acc, bool to_zero) {
  return to_zero ? zeros<Tag, N>() : accum<Tag, N>(acc);
}

template <AccumElemBaseType Tag = accauto, class A, class B>
  requires detail::Operands<A, B>
HERDSIM_OP auto mul(const A &a, const B &b) {
  return detail::multiply<detail::product_t<Tag, A, B>>(a, b, HERDSIM_OF(unsigned, auto p) { return p; });
}

template <AccumElemBaseType Tag = accauto, class A, class B>
  requires detail::Operands<A, B>
HERDSIM_OP auto negmul(const A &a, const B &b) {
  return detail::multiply<detail::product_t<Tag, A, B>>(a, b, HERDSIM_OF(unsigned, auto p) { return -p; });
}

template <class Tag, unsigned N, class A, class B>
  requires detail::Operands<A, B>
HERDSIM_OP accum<Tag, N> mac(const accum<Tag, N> &acc, const A &a, const B &b) {
  detail::reading(acc);
  return detail::multiply<accum<Tag, N>>(a, b, HERDSIM_OF(unsigned i, auto p) { return acc.lane(i) + p; });
}

template <class Tag, unsigned N, class A, class B>
  requires detail::Operands<A, B>
HERDSIM_OP accum<Tag, N> msc(const accum<Tag, N> &acc, const A &a, const B &b) {
  detail::reading(acc);
  return detail::multiply<accum<Tag, N>>(a, b, HERDSIM_OF(unsigned i, auto p) { return acc.lane(i) - p; });
}

template <class R, class A, class B>
HERDSIM_INLINE R mac(const detail::subtracting<R> &acc, const A &a, const B &b) {
  return msc(acc, a, b);
}

template <Elem A, Elem B> HERDSIM_INLINE auto mul(A a, B b) { return a * b; }
template <Elem C, Elem A, Elem B> HERDSIM_INLINE C mac(C c, A a, B b) { return c + a * b; }
template <Elem C, Elem A, Elem B> HERDSIM_INLINE C msc(C c, A a, B b) { return c - a * b; }

template <AccumElemBaseType Tag = accauto, Vector V> HERDSIM_INLINE auto mul_square(const V &v) {
  return mul<Tag>(v, v);
}
template <Accum R, Vector V> HERDSIM_INLINE R mac_square(const R &acc, const V &v) { return mac(acc, v, v); }
template <Accum R, Vector V> HERDSIM_INLINE R msc_square(const R &acc, const V &v) { return msc(acc, v, v); }

// Adds up the first Lanes lanes of each data vector, weighted by consecutive coefficients.
template <unsigned Lanes, class Tag, Vector Coefficients, Vector... Data>
HERDSIM_INLINE accum<Tag, Lanes> accumulate(const accum<Tag, Lanes> &acc, const Coefficients &coefficients,
                                            unsigned start, const Data &...data) {
  accum<Tag, Lanes> sum = acc;
  ((sum = mac(sum, coefficients.get(start++), data.template grow_extract<Lanes>(0))), ...);
  return sum;
}
template <unsigned Lanes, AccumElemBaseType Tag = accauto, class C, unsigned Count, class D, unsigned N,
          Vector... Data>
HERDSIM_INLINE auto accumulate(const vector<C, Count> &coefficients, unsigned start,
                               const vector<D, N> &first, const Data &...rest) {
  return accumulate<Lanes>(zeros<detail::product_tag_t<Tag, C, D>, Lanes>(), coefficients, start, first,
                           rest...);
}

} // namespace aie
