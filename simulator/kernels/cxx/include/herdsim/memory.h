// Loads and stores of vectors.
#pragma once

#include "accum.h"

namespace aie {

namespace detail {

template <class T> HERDSIM_INLINE T *floor_address(T *address, size_t bytes) {
  return (T *)(uintptr_t(address) & ~uintptr_t(bytes - 1));
}

} // namespace detail

template <unsigned N, aie_dm_resource = aie_dm_resource::none, Elem T>
HERDSIM_INLINE vector<T, N> load_v(const T *source) {
  return vector<T, N>::load_from(source);
}
template <aie_dm_resource = aie_dm_resource::none, Elem T> HERDSIM_INLINE vector<T> load_v(const T *source) {
  return vector<T>::load_from(source);
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, Elem T>
HERDSIM_INLINE vector<T, N> load_unaligned_v(const T *source, unsigned aligned_lanes = 1) {
  return vector<T, N>::load_from(source, vector<T, N>::promised_alignment(aligned_lanes));
}
template <aie_dm_resource = aie_dm_resource::none, Elem T>
HERDSIM_INLINE vector<T> load_unaligned_v(const T *source, unsigned aligned_lanes = 1) {
  return load_unaligned_v<native_vector_length_v<T>>(source, aligned_lanes);
}

// The floor forms first round the address down to a multiple of so many bytes, or lanes.
template <unsigned N, aie_dm_resource = aie_dm_resource::none, Elem T>
HERDSIM_INLINE vector<T, N> load_floor_bytes_v(const T *source, size_t bytes) {
  return load_v<N>(detail::floor_address(source, bytes));
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, Elem T>
HERDSIM_INLINE vector<T, N> load_floor_v(const T *source, unsigned lanes = N) {
  return load_floor_bytes_v<N>(source, lanes * sizeof(T));
}

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
HERDSIM_INLINE T *store_v(T *target, const vector<T, N> &v) {
  v.store_to(target);
  return target;
}

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
HERDSIM_INLINE T *store_unaligned_v(T *target, const vector<T, N> &v, unsigned aligned_lanes = 1) {
  v.store_unaligned(target, aligned_lanes);
  return target;
}

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
HERDSIM_INLINE T *store_floor_bytes_v(T *target, const vector<T, N> &v, size_t bytes) {
  v.store_to(detail::floor_address(target, bytes));
  return target;
}
template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
HERDSIM_INLINE T *store_floor_v(T *target, const vector<T, N> &v, unsigned lanes = N) {
  return store_floor_bytes_v(target, v, lanes * sizeof(T));
}

} // namespace aie
