// Lets one definition of an operation take vectors, scalars and the API's op_ wrappers in any position.
#pragma once

#include "accum.h"
#include "mask.h"

namespace aie::detail {

// A vector whose signedness is chosen at run time, from op_sign.
template <class V> struct with_sign {
  V value;
  bool is_signed;
};

// `type` is an operand's element type. `size` is its number of lanes, and 0 for a scalar.
template <class X> struct operand {};
template <Element X> struct operand<X> {
  using type =
      std::conditional_t<std::is_same_v<X, double>, float, std::conditional_t<std::is_enum_v<X>, int, X>>;
  static constexpr unsigned size = 0;
};
template <class T, unsigned N> struct operand<vector<T, N>> {
  using type = T;
  static constexpr unsigned size = N;
};
template <class V> struct operand<with_sign<V>> : operand<V> {};

template <class X> using element_t = typename operand<X>::type;

template <class X>
concept Operand = requires { typename element_t<X>; };

// At least one is a vector, and if both are, they are of one length.
template <class A, class B>
concept Operands = (operand<A>::size + operand<B>::size > 0) &&
                   (operand<A>::size == operand<B>::size || operand<A>::size * operand<B>::size == 0);

// Two vectors of one type, or a vector and a scalar.
template <class A, class B>
concept Alike = (Vector<A> && (std::is_same_v<A, B> || Element<B>)) || (Element<A> && Vector<B>);

template <class A, class B> using common_vector_t = std::conditional_t<Vector<A>, A, B>;

template <class A, class B>
inline constexpr unsigned common_size = operand<A>::size ? operand<A>::size : operand<B>::size;

// A function from an index to that lane of the operand. A scalar is first converted to T.
template <class T, class X> HERDSIM_INLINE auto lanes_of(const X &x) {
  if constexpr (Register<X>) {
    return reading(x).reader();
  } else if constexpr (Element<X>) {
    lane_t<T> value;
    if constexpr (std::is_same_v<X, T>)
      value = lane_of(reading(x));
    else if constexpr (std::is_same_v<T, bfloat16>)
      value = float_of_bfloat16(bfloat16_rounder(rnd_conv_even)(float(reading(x))));
    else
      value = lane_of(convert<T>(reading(x)));
    return [value](unsigned) __attribute__((always_inline)) { return value; };
  } else {
    constexpr unsigned bits = type_bits_v<element_t<X>>;
    const int64_t sign = x.is_signed ? int64_t(1) << (bits - 1) : 0;
    return [&x, sign](unsigned i) __attribute__((always_inline)) {
      return ((x.value.lane(i) & ((int64_t(1) << bits) - 1)) ^ sign) - sign;
    };
  }
}

// The lanes of an operand, in its own type.
template <class X> HERDSIM_INLINE auto own_lanes(const X &x) { return lanes_of<element_t<X>>(x); }

template <class V, class F> HERDSIM_INLINE V map(const V &v, F f) {
  reading(v);
  return compute<V>(HERDSIM_LANE(i) { return f(v.lane(i)); });
}

template <class A, class B, class F> HERDSIM_INLINE auto zip(const A &a, const B &b, F f) {
  using V = common_vector_t<A, B>;
  const auto x = lanes_of<typename V::element_type>(a);
  const auto y = lanes_of<typename V::element_type>(b);
  return compute<V>(HERDSIM_LANE(i) { return f(x(i), y(i)); });
}

template <class A, class B, class F> HERDSIM_INLINE auto compare(const A &a, const B &b, F f) {
  using V = common_vector_t<A, B>;
  const auto x = lanes_of<typename V::element_type>(a);
  const auto y = lanes_of<typename V::element_type>(b);
  issue(V::size_bytes, 64);
  return mask<V::size()>::of(HERDSIM_LANE(i) { return f(x(i), y(i)); });
}

} // namespace aie::detail

// Defines aie::name(a, b) on two vectors, or a vector and a scalar. `combine` is zip or compare, and the
// expression is in their lanes x and y.
#define HERDSIM_BINARY(name, combine, ...)                                                                   \
  template <class A, class B>                                                                                \
    requires detail::Alike<A, B>                                                                             \
  HERDSIM_OP auto name(const A &a, const B &b) {                                                             \
    return detail::combine(a, b, HERDSIM_OF(auto x, auto y) { return __VA_ARGS__; });                        \
  }
