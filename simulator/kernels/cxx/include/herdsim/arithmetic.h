// Sums, differences, signs, bitwise operations and shifts, lane by lane.
#pragma once

#include "operands.h"

namespace aie {

namespace detail {

// Limits a sum to the range of V's lanes, whatever the core's saturation mode.
template <class V> HERDSIM_INLINE int64_t saturated(int64_t x) {
  return saturator(V::type_bits(), V::is_signed(), unsigned(saturation_mode::saturate))(x);
}

template <class X> HERDSIM_INLINE X magnitude(X x) {
  if constexpr (std::is_same_v<X, float>)
    return __builtin_fabsf(x);
  else if constexpr (std::is_signed_v<X>)
    return x < 0 ? -x : x;
  else
    return x;
}

// Combines an accumulator with another, with a vector or with a scalar.
template <class R, class X, class F> HERDSIM_INLINE R accumulate_with(const R &acc, const X &other, F f) {
  using lane = typename R::element_type;
  const auto y = lanes_of<lane>(other);
  reading(acc);
  return compute<R>(HERDSIM_LANE(i) { return f(acc.lane(i), convert<lane>(y(i))); });
}

template <class X, unsigned N>
concept Addend = Element<X> || (Register<X> && X::size() == N);

template <class A, class B, class F> HERDSIM_INLINE auto zip_bits(const A &a, const B &b, F f) {
  using V = common_vector_t<A, B>;
  using T = typename V::value_type;
  using word = integer_t<(type_bits_v<T> < 8 ? 8 : type_bits_v<T>), false>;
  const auto words_of = HERDSIM_OF(const auto &x) {
    if constexpr (Vector<decltype(x)>)
      return [&v = reading(x)](unsigned i)
                 __attribute__((always_inline)) { return __builtin_bit_cast(word, v.stored(i)); };
    else
      return [w = __builtin_bit_cast(word, T(x))](unsigned) __attribute__((always_inline)) { return w; };
  };
  const auto x = words_of(a);
  const auto y = words_of(b);
  return arrange<V>(HERDSIM_LANE(i) { return __builtin_bit_cast(stored_t<T>, word(f(x(i), y(i)))); });
}

} // namespace detail

HERDSIM_BINARY(add, zip, x + y)
HERDSIM_BINARY(sub, zip, x - y)
HERDSIM_BINARY(saturating_add, zip, detail::saturated<detail::common_vector_t<A, B>>(int64_t(x) + y))
HERDSIM_BINARY(saturating_sub, zip, detail::saturated<detail::common_vector_t<A, B>>(int64_t(x) - y))
HERDSIM_BINARY(bit_and, zip_bits, (x & y))
HERDSIM_BINARY(bit_or, zip_bits, x | y)
HERDSIM_BINARY(bit_xor, zip_bits, x ^ y)

template <class Tag, unsigned N, detail::Addend<N> X>
HERDSIM_OP accum<Tag, N> add(const accum<Tag, N> &acc, const X &other) {
  return detail::accumulate_with(acc, other, HERDSIM_OF(auto x, auto y) { return x + y; });
}
template <class Tag, unsigned N, detail::Addend<N> X>
HERDSIM_OP accum<Tag, N> sub(const accum<Tag, N> &acc, const X &other) {
  return detail::accumulate_with(acc, other, HERDSIM_OF(auto x, auto y) { return x - y; });
}

template <detail::Register R> HERDSIM_OP R neg(const R &r) {
  return detail::map(r, HERDSIM_OF(auto x) { return -x; });
}
template <Vector V> HERDSIM_OP V abs(const V &v) {
  return detail::map(v, HERDSIM_OF(auto x) { return detail::magnitude(x); });
}
template <Vector V> HERDSIM_OP V bit_not(const V &v) {
  return detail::zip_bits(v, v, HERDSIM_OF(auto x, auto) { return ~x; });
}

template <Elem T> HERDSIM_INLINE T neg(T x) { return -x; }
template <Elem T> HERDSIM_INLINE T abs(T x) { return T(detail::magnitude(detail::lane_of(x))); }
template <Elem A, Elem B> HERDSIM_INLINE auto add(A a, B b) { return a + b; }
template <Elem A, Elem B> HERDSIM_INLINE auto sub(A a, B b) { return a - b; }

// The core shifts through an accumulator, so these two follow its rounding and saturation modes.
template <Vector V> HERDSIM_OP V upshift(const V &v, unsigned shift) {
  return detail::shift_down<typename V::value_type>(detail::reading(v), -int(shift), V::is_signed());
}
template <Vector V> HERDSIM_OP V downshift(const V &v, unsigned shift) {
  return detail::shift_down<typename V::value_type>(detail::reading(v), shift, V::is_signed());
}
template <class T, unsigned N>
HERDSIM_INLINE vector<T, N> logical_downshift(const vector<T, N> &v, unsigned shift) {
  using unsigned_type = detail::integer_t<detail::type_bits_v<detail::part_t<T>>, false>;
  return downshift(v.template cast_to<unsigned_type>(), shift).template cast_to<T>();
}

template <Vector V> HERDSIM_INLINE auto unpack(const V &v) { return v.unpack(); }
template <Vector V> HERDSIM_INLINE auto pack(const V &v) { return v.pack(); }
template <class V> HERDSIM_INLINE auto unpack(const detail::with_sign<V> &v) {
  return v.value.unpack_sign(v.is_signed);
}
template <class V> HERDSIM_INLINE auto pack(const detail::with_sign<V> &v) {
  return v.value.pack_sign(v.is_signed);
}

} // namespace aie
