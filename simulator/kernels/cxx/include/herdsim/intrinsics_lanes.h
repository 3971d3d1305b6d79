// The intrinsics that compute on lanes, compare them, or pick some out.
#pragma once

#include "elementary.h"
#include "native_types.h"
#include "reshape.h"

// Intrinsics that are the API's operation of the same name. They are confined to registers, so that a
// kernel's own scalar max or abs is not disturbed. Argument-dependent look-up finds the API's first.
#define HERDSIM_SAME_AS(name, api)                                                                           \
  template <class... Args>                                                                                   \
    requires(aie::detail::Register<Args> || ...)                                                             \
  HERDSIM_INLINE auto name(const Args &...args) -> decltype(aie::api(args...)) {                             \
    return aie::api(args...);                                                                                \
  }
HERDSIM_SAME_AS(abs, abs)
HERDSIM_SAME_AS(add, add)
HERDSIM_SAME_AS(band, bit_and)
HERDSIM_SAME_AS(bneg, bit_not)
HERDSIM_SAME_AS(bor, bit_or)
HERDSIM_SAME_AS(bxor, bit_xor)
HERDSIM_SAME_AS(max, max)
HERDSIM_SAME_AS(maxdiff, maxdiff)
HERDSIM_SAME_AS(min, min)
HERDSIM_SAME_AS(neg, neg)
HERDSIM_SAME_AS(pack, pack)
HERDSIM_SAME_AS(sub, sub)
HERDSIM_SAME_AS(unpack, unpack)
#undef HERDSIM_SAME_AS
using aie::concat;

// The intrinsics' comparisons give an integer, and the API's give a mask. This is both.
namespace aie::detail {
template <unsigned N> struct mask_word : mask<N> {
  HERDSIM_INLINE operator std::conditional_t<(N > 32), uint64_t, unsigned>() const {
    return this->to_uint64();
  }
};
} // namespace aie::detail

#define HERDSIM_COMPARISON(name, api)                                                                        \
  template <class T, unsigned N>                                                                             \
  HERDSIM_INLINE auto name(const aie::vector<T, N> &a, const aie::vector<T, N> &b) {                         \
    return aie::detail::mask_word<N>{aie::api(a, b)};                                                        \
  }
HERDSIM_COMPARISON(eq, eq)
HERDSIM_COMPARISON(ne, neq)
HERDSIM_COMPARISON(lt, lt)
HERDSIM_COMPARISON(le, le)
HERDSIM_COMPARISON(gt, gt)
HERDSIM_COMPARISON(ge, ge)
#undef HERDSIM_COMPARISON

template <aie::Vector V> HERDSIM_INLINE auto eqz(const V &v) { return ::eq(v, aie::detail::splat<V>(0)); }
template <aie::Vector V> HERDSIM_INLINE auto ltz(const V &v) { return ::lt(v, aie::detail::splat<V>(0)); }
template <aie::Vector V> HERDSIM_INLINE auto gtz(const V &v) { return ::gt(v, aie::detail::splat<V>(0)); }
template <aie::Vector V, class Bits> HERDSIM_INLINE V max_lt(const V &a, const V &b, Bits &from_b) {
  from_b = ::lt(a, b);
  return aie::max(a, b);
}
template <aie::Vector V, class Bits> HERDSIM_INLINE V min_ge(const V &a, const V &b, Bits &from_b) {
  from_b = ::ge(a, b);
  return aie::min(a, b);
}

template <aie::Vector V> HERDSIM_INLINE V sel(const V &a, const V &b, uint64_t from_b) {
  return aie::select(a, b, aie::mask<V::size()>::from_uint64(from_b));
}

template <aie::Vector V> HERDSIM_INLINE auto extract_elem(const V &v, int index) {
  return v.get(index % V::size());
}
template <aie::Vector V> HERDSIM_INLINE auto ext_elem(const V &v, int index) {
  return extract_elem(v, index);
}
template <class T, unsigned N> HERDSIM_INLINE auto broadcast_elem(const aie::vector<T, N> &v, int index) {
  return aie::broadcast<T, N>(extract_elem(v, index));
}
template <aie::Vector V> HERDSIM_INLINE V broadcast_elem_128(const V &v, int index) {
  return v.template extract<128 / V::type_bits()>(index).template grow_replicate<V::size()>();
}
template <aie::Vector V> HERDSIM_INLINE V shiftr_elem(V v, typename V::value_type first) {
  return v.push(first);
}
template <aie::Vector V> HERDSIM_INLINE V shiftl_elem(const V &v, typename V::value_type last) {
  return aie::shuffle_down_fill(v, V(last), 1);
}
template <aie::Vector V> HERDSIM_INLINE V upd_elem(V v, int index, typename V::value_type x) {
  v.set(x, index % V::size());
  return v;
}
template <aie::detail::Register R, class Part> HERDSIM_INLINE R insert(R whole, int index, const Part &part) {
  if constexpr (aie::Elem<Part>)
    return upd_elem(whole, index, part);
  else
    return whole.insert(index, part);
}

// How many leading bits are zero, or for a signed number are copies of the sign.
template <class T>
  requires std::is_integral_v<T>
unsigned clb(T x) {
  const uint64_t bits = uint64_t(std::is_signed_v<T> && int64_t(x) < 0 ? ~x : x);
  return (bits == 0 ? 64 : __builtin_clzll(bits)) - (sizeof(T) == 8 ? 0 : 32);
}
inline unsigned population_count(unsigned x) { return __builtin_popcount(x); }

#if __AIE_ARCH__ == 21
template <unsigned N> HERDSIM_INLINE auto exp2(const aie::accum<accfloat, N> &acc) {
  return aie::exp2(acc.to_vector());
}
template <unsigned N> HERDSIM_INLINE auto tanh(const aie::accum<accfloat, N> &acc) {
  return aie::tanh(acc.to_vector());
}
HERDSIM_INLINE float _sqrtf(float x) { return aie::sqrt(x); }
HERDSIM_INLINE float inv(float x) { return aie::inv(x); }
HERDSIM_INLINE float invsqrt(float x) { return aie::invsqrt(x); }
#endif
