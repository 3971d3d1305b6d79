// c += A b, where A is DIM_M by DIM_K.
//
// The scalar kernel takes A row by row. The vector kernel takes it transposed in 32-bit words: the first two
// columns of every row, then the next two, and so on.

#include <aie_kernels/aie_kernel_utils.h>
#include <aie_kernels/shared/zero.h>

#ifndef DIM_M
#define DIM_M 32
#endif
#ifndef DIM_K
#define DIM_K 32
#endif

extern "C" void matvec_scalar_i16_i32(int16 *a, int16 *b, int32 *c) {
  for (int at = 0; at < DIM_M * DIM_K; ++at)
    c[at / DIM_K] += a[at] * b[at % DIM_K];
}

extern "C" void matvec_vectorized_i16_i32(int16 *a, int16 *b, int32 *__restrict c) {
  static_assert(DIM_M % 16 == 0 && DIM_K % 8 == 0, "DIM_M must be a multiple of 16, and DIM_K of 8.");
  for (int row = 0; row < DIM_M; row += 16) {
    auto sums = aie::from_vector<acc32>(aie::load_v<16>(c + row));
    for (int first = 0; first < DIM_K; first += 8) {
      const auto weights = aie::load_v<8>(b + first);
      AIE_LOOP_UNROLL_FULL
      for (int column = 0; column < 8; column += 2) {
        const auto pairs = aie::load_v<32>(a + (first + column) * DIM_M + 2 * row);
        sums = aie::accumulate<16>(sums, weights, column, aie::filter_even(pairs), aie::filter_odd(pairs));
      }
    }
    aie::store_v(c + row, sums.to_vector<int32>());
  }
}

extern "C" void zero_scalar_i32(int32 *c) { zero_scalar<int32, DIM_M, 1>(c); }
extern "C" void zero_vectorized_i32(int32 *c) { zero_vectorized<int32, DIM_M, 1>(c); }
