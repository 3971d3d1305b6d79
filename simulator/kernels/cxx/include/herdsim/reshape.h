// Operations that move lanes without changing them.
#pragma once

#include "accum.h"

namespace aie {

namespace detail {

// The register whose lane i is lane `source_of(i)` of `v`.
template <class R, class V, class F> HERDSIM_INLINE R permute(const V &v, F source_of) {
  reading(v);
  return arrange<R>(HERDSIM_LANE(i) { return v.stored(source_of(i)); });
}

// The same, from the lanes of `low` followed by those of `high`.
template <class V, class F> HERDSIM_INLINE V permute(const V &low, const V &high, F source_of) {
  lanes<typename V::element_type, 2 * V::size()> both;
  __builtin_memcpy(both.data, reading(low).data, sizeof(V));
  __builtin_memcpy((char *)both.data + sizeof(V), reading(high).data, sizeof(V));
  return arrange<V>(HERDSIM_LANE(i) { return both.stored(source_of(i)); });
}

template <class V> HERDSIM_OP V window(const V &low, const V &high, unsigned start) {
  require(start <= V::size(), "A shuffle moves lanes by no more than the length of the vector.");
  return permute(low, high, HERDSIM_LANE(i) { return start + i; });
}

HERDSIM_INLINE void check_chunk(unsigned chunk, unsigned limit) {
  require(is_power_of_two(chunk) && chunk <= limit,
          "A chunk of lanes is a power of two that fits in the result.");
}

// Where lane i of the even chunks, or of the odd ones, lies among all the lanes.
HERDSIM_INLINE unsigned among_chunks(unsigned i, unsigned chunk, bool odd) {
  return i + (i & -chunk) + (odd ? chunk : 0);
}

template <class T, unsigned N>
HERDSIM_OP vector<T, N / 2> filter(const vector<T, N> &v, unsigned chunk, bool odd) {
  check_chunk(chunk, N / 2);
  if (chunk == 1) // the usual case, with a stride that the compiler can see
    return permute<vector<T, N / 2>>(v, HERDSIM_LANE(i) { return 2 * i + odd; });
  return permute<vector<T, N / 2>>(v, HERDSIM_LANE(i) { return among_chunks(i, chunk, odd); });
}

template <class V> HERDSIM_OP V unzip_half(const V &a, const V &b, unsigned chunk, bool odd) {
  check_chunk(chunk, V::size());
  return permute(a, b, HERDSIM_LANE(i) { return among_chunks(i, chunk, odd); });
}

template <class V> HERDSIM_OP V zip_half(const V &a, const V &b, unsigned chunk, bool upper) {
  check_chunk(chunk, V::size());
  return permute(a, b, HERDSIM_LANE(i) {
    const unsigned place = i + (upper ? V::size() : 0);
    return (place / 2 & -chunk) + (place & (chunk - 1)) + (place & chunk ? V::size() : 0);
  });
}

} // namespace detail

// `down` is towards lane 0. The plain forms leave the vacated lanes undefined on the core, and zero here.
template <Vector V> HERDSIM_INLINE V shuffle_down_fill(const V &v, const V &fill, unsigned n) {
  return detail::window(v, fill, n);
}
template <Vector V> HERDSIM_INLINE V shuffle_up_fill(const V &v, const V &fill, unsigned n) {
  return detail::window(fill, v, V::size() - n);
}
template <class T, unsigned N> HERDSIM_INLINE auto shuffle_down(const vector<T, N> &v, unsigned n) {
  return shuffle_down_fill(v, zeros<T, N>(), n);
}
template <class T, unsigned N> HERDSIM_INLINE auto shuffle_up(const vector<T, N> &v, unsigned n) {
  return shuffle_up_fill(v, zeros<T, N>(), n);
}
template <Vector V> HERDSIM_INLINE V shuffle_down_rotate(const V &v, unsigned n) {
  return shuffle_down_fill(v, v, n);
}
template <Vector V> HERDSIM_INLINE V shuffle_up_rotate(const V &v, unsigned n) {
  return shuffle_up_fill(v, v, n);
}
template <class T, unsigned N> HERDSIM_INLINE auto shuffle_down_replicate(const vector<T, N> &v, unsigned n) {
  return shuffle_down_fill(v, broadcast<T, N>(v.get(N - 1)), n);
}
template <class T, unsigned N> HERDSIM_INLINE auto shuffle_up_replicate(const vector<T, N> &v, unsigned n) {
  return shuffle_up_fill(v, broadcast<T, N>(v.get(0)), n);
}

template <Vector V> HERDSIM_OP V reverse(const V &v) {
  return detail::permute<V>(v, HERDSIM_LANE(i) { return V::size() - 1 - i; });
}

// `v` is a matrix, row by row.
template <Vector V> HERDSIM_OP V transpose(const V &v, unsigned rows, unsigned columns) {
  detail::require(rows * columns == V::size(),
                  "The rows and columns of a transpose must cover the vector exactly.");
  if (rows == 8) // the usual case, with a pattern that the compiler can see
    return detail::permute<V>(v, HERDSIM_LANE(i) { return i % 8 * (V::size() / 8) + i / 8; });
  const unsigned row_bits = __builtin_ctz(rows);
  return detail::permute<V>(v, HERDSIM_LANE(i) { return (i & (rows - 1)) * columns + (i >> row_bits); });
}

// Kernels have copied this private name from the API's own matrix products.
namespace detail {
template <class T, unsigned N> struct transpose {
  static HERDSIM_INLINE auto run(const vector<T, N> &v, unsigned rows, unsigned columns) {
    return aie::transpose(v, rows, columns);
  }
};
} // namespace detail

template <Vector V> HERDSIM_INLINE auto filter_even(const V &v, unsigned chunk = 1) {
  return detail::filter(v, chunk, false);
}
template <Vector V> HERDSIM_INLINE auto filter_odd(const V &v, unsigned chunk = 1) {
  return detail::filter(v, chunk, true);
}

// A chunk size that is chosen ahead of its use.
template <class T, unsigned N> struct interleave_zip_mode {
  unsigned chunk;
  constexpr explicit interleave_zip_mode(unsigned chunk) : chunk(chunk) {}
  constexpr operator unsigned() const { return chunk; }
};
template <class T, unsigned N> using interleave_unzip_mode = interleave_zip_mode<T, N>;

// Takes a chunk from each vector in turn.
template <Vector V> HERDSIM_INLINE std::pair<V, V> interleave_zip(const V &a, const V &b, unsigned chunk) {
  return {detail::zip_half(a, b, chunk, false), detail::zip_half(a, b, chunk, true)};
}
template <Vector V> HERDSIM_INLINE std::pair<V, V> interleave_unzip(const V &a, const V &b, unsigned chunk) {
  return {detail::unzip_half(a, b, chunk, false), detail::unzip_half(a, b, chunk, true)};
}

} // namespace aie
