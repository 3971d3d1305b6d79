// The types that a lane can hold, and what the operations need to know of each.
#pragma once

#include <stddef.h>
#include <type_traits>

#include "bfloat16.h"

namespace aie::detail {

// A 4-bit integer. Alone it takes a byte, so pointers to it step by bytes; a vector packs two to a byte.
template <bool Signed> struct nibble {
  uint8_t bits;

  nibble() = default;
  HERDSIM_INLINE constexpr nibble(int x) : bits(x & 15) {}
  HERDSIM_INLINE constexpr operator int() const { return Signed ? ((bits & 15) ^ 8) - 8 : bits & 15; }
};

template <class Part> struct complex {
  Part real;
  Part imag;

  friend HERDSIM_INLINE constexpr complex operator-(complex a) { return {Part(-a.real), Part(-a.imag)}; }
  friend HERDSIM_INLINE constexpr complex operator+(complex a, complex b) {
    return {Part(a.real + b.real), Part(a.imag + b.imag)};
  }
  friend HERDSIM_INLINE constexpr complex operator-(complex a, complex b) { return a + -b; }
  friend HERDSIM_INLINE constexpr complex operator*(complex a, complex b) {
    return {Part(a.real * b.real - a.imag * b.imag), Part(a.real * b.imag + a.imag * b.real)};
  }
  friend HERDSIM_INLINE constexpr bool operator==(complex a, complex b) {
    return a.real == b.real && a.imag == b.imag;
  }
};

// The tag of an accumulator whose lanes are of this type.
template <class Lane> struct accumulator_tag {
  using lane = Lane;
};

} // namespace aie::detail

using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;
using int4 = aie::detail::nibble<true>;
using uint4 = aie::detail::nibble<false>;
using cint16 = aie::detail::complex<int16>;
using cint32 = aie::detail::complex<int32>;
using cfloat = aie::detail::complex<float>;
using cbfloat16 = aie::detail::complex<bfloat16>;
using int4_t = int4;
using uint4_t = uint4;
using cint16_t = cint16;
using cint32_t = cint32;
using cfloat_t = cfloat;

// A tag names the least width wanted. The cores have lanes of 32 and of 64 bits.
using acc32 = aie::detail::accumulator_tag<int32_t>;
using acc64 = aie::detail::accumulator_tag<int64_t>;
using accfloat = aie::detail::accumulator_tag<float>;
using cacc64 = aie::detail::accumulator_tag<aie::detail::complex<int64_t>>;
using caccfloat = aie::detail::accumulator_tag<cfloat>;
using acc16 = acc32;
using acc24 = acc32;
using acc40 = acc64;
using acc48 = acc64;
using acc56 = acc64;
using cacc32 = cacc64;
using cacc40 = cacc64;
using cacc48 = cacc64;
using cacc56 = cacc64;
struct accauto {};

enum class aie_dm_resource { none, a, b, c, d, ab, ac, ad, bc, bd, cd, stack };
template <class T> using aie_dm_resource_remove_t = T;

namespace aie::detail {

template <class T, class... Choices> inline constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

// `stored` is how a register keeps a lane, and `lane` is the type in which the host computes with it.
template <class T> struct element {
  using stored = T;
  using lane = std::conditional_t<(sizeof(T) < 4), int32_t, T>;
  using part = T;
  static constexpr unsigned bits = 8 * sizeof(T);
  static constexpr bool is_signed = std::is_signed_v<T>;
};
template <> struct element<bfloat16> : element<float> {
  using stored = uint16_t;
  using part = bfloat16;
  static constexpr unsigned bits = 16;
};
template <bool Signed> struct element<nibble<Signed>> : element<uint8_t> {
  using part = nibble<Signed>;
  static constexpr unsigned bits = 4;
  static constexpr bool is_signed = Signed;
};
template <class Part> struct element<complex<Part>> : element<Part> {
  using stored = complex<typename element<Part>::stored>;
  using lane = complex<typename element<Part>::lane>;
  static constexpr unsigned bits = 16 * sizeof(Part);
};

template <class T> using stored_t = typename element<T>::stored;
template <class T> using lane_t = typename element<T>::lane;
template <class T> using part_t = typename element<T>::part;
template <class T> inline constexpr unsigned type_bits_v = element<T>::bits;
template <class T> inline constexpr bool is_signed_v = element<T>::is_signed;
template <class T> inline constexpr bool is_complex_v = !std::is_same_v<T, part_t<T>>;
template <class T> inline constexpr bool is_floating_point_v = is_one_of<part_t<T>, float, double, bfloat16>;
template <class T> inline constexpr bool is_integral_v = !is_floating_point_v<T>;

template <class T>
concept Element = std::is_arithmetic_v<T> || std::is_enum_v<T> ||
                  is_one_of<T, bfloat16, int4, uint4, cint16, cint32, cfloat, cbfloat16>;

template <unsigned Bits, bool Signed> auto integer_of() {
  if constexpr (Bits == 4)
    return nibble<Signed>();
  else if constexpr (Bits == 8)
    return std::conditional_t<Signed, int8, uint8>();
  else if constexpr (Bits == 16)
    return std::conditional_t<Signed, int16, uint16>();
  else
    return std::conditional_t<Signed, int32, uint32>();
}
template <unsigned Bits, bool Signed> using integer_t = decltype(integer_of<Bits, Signed>());

// The accumulator that a product of A and B goes to, unless the kernel names one.
template <class A, class B> auto default_tag() {
  constexpr bool complex = is_complex_v<A> || is_complex_v<B>;
  if constexpr (is_floating_point_v<A> || is_floating_point_v<B>)
    return std::conditional_t<complex, caccfloat, accfloat>();
  else if constexpr (complex)
    return cacc64();
  else
    return std::conditional_t<(type_bits_v<A> > 16 || type_bits_v<B> > 16), acc64, acc32>();
}
template <class Tag, class A, class B>
using product_tag_t = std::conditional_t<std::is_same_v<Tag, accauto>, decltype(default_tag<A, B>()), Tag>;

// A plain C++ conversion that also takes real numbers to complex ones.
template <class To, class From> HERDSIM_INLINE constexpr To convert(From x) {
  if constexpr (is_complex_v<From>)
    return {part_t<To>(x.real), part_t<To>(x.imag)};
  else if constexpr (is_complex_v<To>)
    return {part_t<To>(x), 0};
  else
    return To(x);
}

// Applies `f` to a real number, or to both parts of a complex one.
template <class X, class F> HERDSIM_INLINE constexpr auto on_parts(X x, F f) {
  if constexpr (is_complex_v<X>)
    return complex<decltype(f(x.real))>{f(x.real), f(x.imag)};
  else
    return f(x);
}

template <class T> HERDSIM_INLINE constexpr stored_t<T> stored_of(const T &x) {
  return __builtin_bit_cast(stored_t<T>, x);
}

// Clang makes a vector of bfloat16 by converting each lane to float and back, so the type is hidden from it.
HERDSIM_INLINE uint16_t stored_of(const bfloat16 &x) {
  uint16_t bits = __builtin_bit_cast(uint16_t, x);
  asm("" : "+r"(bits));
  return bits;
}

template <class T> HERDSIM_INLINE constexpr lane_t<T> lane_of_stored(stored_t<T> x) {
  if constexpr (std::is_same_v<T, bfloat16>)
    return float_of_bfloat16(x);
  else if constexpr (std::is_same_v<T, cbfloat16>)
    return {float_of_bfloat16(x.real), float_of_bfloat16(x.imag)};
  else
    return convert<lane_t<T>>(__builtin_bit_cast(T, x));
}

template <class T> HERDSIM_INLINE constexpr lane_t<T> lane_of(const T &x) {
  return lane_of_stored<T>(stored_of(x));
}

// Takes a computed lane back to a stored T. Integers wrap, and bfloat16 rounds by the core's mode.
template <class T> struct narrower {
  HERDSIM_INLINE narrower() {}
  template <class X> HERDSIM_INLINE stored_t<T> operator()(X x) const { return convert<stored_t<T>>(x); }
};
template <> struct narrower<bfloat16> : bfloat16_rounder {
  HERDSIM_INLINE narrower() {}
};
template <> struct narrower<cbfloat16> {
  bfloat16_rounder round;

  HERDSIM_INLINE narrower() {}
  HERDSIM_INLINE stored_t<cbfloat16> operator()(cfloat x) const { return {round(x.real), round(x.imag)}; }
};

template <class T, class X> HERDSIM_INLINE T narrow(X x) { return __builtin_bit_cast(T, narrower<T>()(x)); }

} // namespace aie::detail

namespace aie {

inline constexpr unsigned vector_decl_align = AIE_VECTOR_LDST_ALIGN;
template <class T> inline constexpr unsigned native_vector_length_v = 512 / detail::type_bits_v<T>;
template <class Lane>
inline constexpr unsigned native_vector_length_v<detail::accumulator_tag<Lane>> =
    std::is_same_v<Lane, int32> ? 32 : 16;

} // namespace aie
