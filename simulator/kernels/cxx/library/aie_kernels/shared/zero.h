// Fill an M by N tile with zeros. Other kernels include this file, and it defines no symbol itself.
#ifndef ZERO_CC
#define ZERO_CC

#include <aie_api/aie.hpp>

template <class T, int M, int N> void zero_scalar(T *tile) {
  for (T *end = tile + M * N; tile != end; ++tile)
    *tile = 0;
}

template <class T, int M, int N> void zero_vectorized(T *tile) {
  constexpr int lanes = aie::vector_decl_align / sizeof(T);
  static_assert(M * N % lanes == 0, "The tile must be a whole number of vectors.");
  const auto nothing = aie::zeros<T, lanes>();
  for (int left = M * N; left > 0; left -= lanes, tile += lanes)
    aie::store_v(tile, nothing);
}

#endif
