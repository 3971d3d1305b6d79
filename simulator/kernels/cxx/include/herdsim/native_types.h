// The compilers' own vector types, such as v32int16, and the intrinsics that are named after each.
// Here they are the same types as the API's vectors and accumulators.
#pragma once

#include "blocks.h"
#include "operands.h"

namespace aie::detail {

template <class R, class X> HERDSIM_OP R splat(X x) {
  return compute<R>(lanes_of<typename R::element_type>(x));
}

} // namespace aie::detail

// The functions are templates only so that a kernel pays for none but those it calls.
#define HERDSIM_NATIVE(Class, kind, lanes)                                                                   \
  using v##lanes##kind = aie::Class<kind, lanes>;                                                            \
  template <class R = v##lanes##kind> HERDSIM_INLINE R undef_v##lanes##kind() {                              \
    return aie::detail::splat<R>(0);                                                                         \
  }                                                                                                          \
  template <class R = v##lanes##kind> HERDSIM_INLINE R broadcast_zero_to_v##lanes##kind() {                  \
    return aie::detail::splat<R>(0);                                                                         \
  }                                                                                                          \
  template <class R = v##lanes##kind> HERDSIM_INLINE R broadcast_one_to_v##lanes##kind() {                   \
    return aie::detail::splat<R>(1);                                                                         \
  }                                                                                                          \
  template <class X, class R = v##lanes##kind> HERDSIM_INLINE R broadcast_to_v##lanes##kind(X x) {           \
    return aie::detail::splat<R>(x);                                                                         \
  }                                                                                                          \
  template <class Whole, class R = v##lanes##kind>                                                           \
  HERDSIM_INLINE R extract_v##lanes##kind(const Whole &whole, int index) {                                   \
    return aie::detail::extract<R>(whole, index);                                                            \
  }                                                                                                          \
  template <class Part, class R = v##lanes##kind>                                                            \
  HERDSIM_INLINE R set_v##lanes##kind(int index, const Part &part) {                                         \
    return aie::detail::grow<R>(part, index);                                                                \
  }
#define HERDSIM_NATIVE_SIZES(Class, kind, a, b, c, d, e)                                                     \
  HERDSIM_NATIVE(Class, kind, a)                                                                             \
  HERDSIM_NATIVE(Class, kind, b)                                                                             \
  HERDSIM_NATIVE(Class, kind, c)                                                                             \
  HERDSIM_NATIVE(Class, kind, d)                                                                             \
  HERDSIM_NATIVE(Class, kind, e)

HERDSIM_NATIVE_SIZES(vector, int4, 16, 32, 64, 128, 256)
HERDSIM_NATIVE_SIZES(vector, uint4, 16, 32, 64, 128, 256)
HERDSIM_NATIVE_SIZES(vector, int8, 8, 16, 32, 64, 128)
HERDSIM_NATIVE_SIZES(vector, uint8, 8, 16, 32, 64, 128)
HERDSIM_NATIVE_SIZES(vector, int16, 4, 8, 16, 32, 64)
HERDSIM_NATIVE_SIZES(vector, uint16, 4, 8, 16, 32, 64)
HERDSIM_NATIVE_SIZES(vector, bfloat16, 4, 8, 16, 32, 64)
HERDSIM_NATIVE_SIZES(vector, int32, 2, 4, 8, 16, 32)
HERDSIM_NATIVE_SIZES(vector, uint32, 2, 4, 8, 16, 32)
HERDSIM_NATIVE_SIZES(vector, float, 4, 8, 16, 32, 64)
HERDSIM_NATIVE_SIZES(vector, cint16, 2, 4, 8, 16, 32)
HERDSIM_NATIVE_SIZES(vector, cint32, 1, 2, 4, 8, 16)
HERDSIM_NATIVE_SIZES(accum, acc32, 4, 8, 16, 32, 64)
HERDSIM_NATIVE_SIZES(accum, acc64, 2, 4, 8, 16, 32)
HERDSIM_NATIVE_SIZES(accum, accfloat, 4, 8, 16, 32, 64)
#undef HERDSIM_NATIVE
#undef HERDSIM_NATIVE_SIZES

using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;
using v128bfp16ebs8 = aie::block_vector<bfp16ebs8, 128>;

// The broadcasts that are named after an element type fill 512 bits.
#define HERDSIM_BROADCAST(suffix, kind)                                                                      \
  template <class T = kind> HERDSIM_INLINE auto broadcast_##suffix(std::type_identity_t<T> x) {              \
    return aie::broadcast<T>(x);                                                                             \
  }                                                                                                          \
  template <class T = kind> HERDSIM_INLINE auto broadcast_zero_##suffix() { return aie::zeros<T>(); }        \
  template <class T = kind> HERDSIM_INLINE auto broadcast_one_##suffix() { return aie::broadcast<T>(1); }
HERDSIM_BROADCAST(s8, int8)
HERDSIM_BROADCAST(u8, uint8)
HERDSIM_BROADCAST(s16, int16)
HERDSIM_BROADCAST(u16, uint16)
HERDSIM_BROADCAST(s32, int32)
HERDSIM_BROADCAST(u32, uint32)
HERDSIM_BROADCAST(bfloat16, bfloat16)
HERDSIM_BROADCAST(float, float)
#undef HERDSIM_BROADCAST
