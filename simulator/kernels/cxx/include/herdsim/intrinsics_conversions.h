// The intrinsics that convert between vectors, accumulators, floats and fixed point.
#pragma once

#include "elementary.h"
#include "native_types.h"

namespace aie::detail {
template <Accum R> HERDSIM_INLINE const R &as_accum(const R &acc) { return acc; }
template <unsigned N> HERDSIM_INLINE auto as_accum(const vector<float, N> &v) {
  return from_vector<accfloat>(v);
}
} // namespace aie::detail

// Conversions from accumulators, named after their result.
#define HERDSIM_NARROW(lanes, kind)                                                                          \
  template <class R> HERDSIM_INLINE auto to_v##lanes##kind(const R &acc, int shift = 0) {                    \
    return aie::detail::as_accum(acc).template to_vector<kind>(shift);                                       \
  }                                                                                                          \
  template <class R> HERDSIM_INLINE auto srs_to_v##lanes##kind(const R &acc, int shift = 0) {                \
    return to_v##lanes##kind(acc, shift);                                                                    \
  }
#define HERDSIM_WIDEN(lanes, tag)                                                                            \
  template <class T>                                                                                         \
  HERDSIM_INLINE auto ups_to_v##lanes##tag(const aie::vector<T, lanes> &v, int shift = 0) {                  \
    return aie::from_vector<tag>(v, shift);                                                                  \
  }
#define HERDSIM_CONVERSIONS(lanes)                                                                           \
  HERDSIM_NARROW(lanes, int8)                                                                                \
  HERDSIM_NARROW(lanes, uint8)                                                                               \
  HERDSIM_NARROW(lanes, int16)                                                                               \
  HERDSIM_NARROW(lanes, uint16)                                                                              \
  HERDSIM_NARROW(lanes, int32)                                                                               \
  HERDSIM_NARROW(lanes, uint32)                                                                              \
  HERDSIM_NARROW(lanes, bfloat16)                                                                            \
  HERDSIM_WIDEN(lanes, acc32)                                                                                \
  HERDSIM_WIDEN(lanes, acc64)                                                                                \
  HERDSIM_WIDEN(lanes, accfloat)
HERDSIM_CONVERSIONS(8)
HERDSIM_CONVERSIONS(16)
HERDSIM_CONVERSIONS(32)
HERDSIM_CONVERSIONS(64)
HERDSIM_NARROW(64, bfp16ebs8)
#undef HERDSIM_NARROW
#undef HERDSIM_WIDEN
#undef HERDSIM_CONVERSIONS

// The short forms divide a lane's width by four (s) or by two (l), or multiply it likewise. u is unsigned.
#define HERDSIM_SRS(name, ratio, is_signed)                                                                  \
  template <aie::Accum R> HERDSIM_INLINE auto name(const R &acc, int shift, bool sign = is_signed) {         \
    return acc.template to_vector_sign<aie::detail::integer_t<R::accum_bits() / ratio, is_signed>>(sign,     \
                                                                                                   shift);   \
  }
HERDSIM_SRS(ssrs, 4, true)
HERDSIM_SRS(lsrs, 2, true)
HERDSIM_SRS(ussrs, 4, false)
HERDSIM_SRS(ulsrs, 2, false)
#undef HERDSIM_SRS

template <aie::Vector V> HERDSIM_INLINE auto sups(const V &v, int shift) {
  return aie::from_vector<std::conditional_t<(V::type_bits() < 32), acc32, acc64>>(v, shift);
}
template <aie::Vector V> HERDSIM_INLINE auto lups(const V &v, int shift) {
  return aie::from_vector<acc64>(v, shift);
}
template <unsigned N> HERDSIM_INLINE auto ups(const aie::vector<bfloat16, N> &v) {
  return aie::from_vector<accfloat>(v);
}
template <unsigned N> HERDSIM_INLINE auto srs(const aie::accum<accfloat, N> &acc) {
  return acc.template to_vector<bfloat16>();
}

template <unsigned N> HERDSIM_INLINE auto bfloat16_to_int(const aie::vector<bfloat16, N> &v, int shift) {
  return aie::to_fixed<int32>(v, shift);
}
HERDSIM_INLINE float fix2float(int x, int shift = 0) { return aie::to_float(x, shift); }
template <class T = int32> HERDSIM_INLINE T float2fix(float x, int shift = 0) {
  return aie::to_fixed<T>(x, shift);
}
