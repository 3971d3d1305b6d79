// C += A B with all three in bfp16ebs8, as 8 by 8 tiles of 72 bytes. A and C go row by row. B is transposed:
// its tiles go column by column, and each block is a column. -DMATMUL_ONLY, -DZERO_ONLY and -DSHUFFLE_ONLY
// choose among the three functions.

#include <aie_api/aie.hpp>
#include <aie_kernels/aie_kernel_utils.h>
#include <aie_kernels/shared/sizes.h>

#if !defined(MATMUL_ONLY) && !defined(ZERO_ONLY) && !defined(SHUFFLE_ONLY)
#define HERDSIM_ALL
#endif

[[maybe_unused]] static auto tile_at(const bfp16ebs8 *matrix, int index) {
  aie::block_vector_buffer_stream<bfp16ebs8, 64> stream(matrix);
  stream.seek(index);
  return stream;
}

#if defined(MATMUL_ONLY) || defined(HERDSIM_ALL)
extern "C" void matmul_vectorized_bfp16(bfp16ebs8 *a, bfp16ebs8 *b, bfp16ebs8 *c) {
  static_assert(DIM_M % 16 == 0 && DIM_N % 16 == 0 && DIM_K % 8 == 0,
                "DIM_M and DIM_N must be multiples of 16, and DIM_K of 8.");
  constexpr int depth = DIM_K / 8, across = DIM_N / 8;
  for (int row = 0; row < DIM_M / 8; row += 2) {
    for (int column = 0; column < across; column += 2) {
      const auto result = [&](int corner) {
        return tile_at(c, (row + corner / 2) * across + column + corner % 2);
      };
      v64accfloat sums[4];
      AIE_LOOP_UNROLL_FULL
      for (int corner = 0; corner < 4; ++corner)
        sums[corner].from_vector(result(corner).pop());
      auto upper = tile_at(a, row * depth), lower = tile_at(a, (row + 1) * depth);
      auto left = tile_at(b, column * depth), right = tile_at(b, (column + 1) * depth);
      for (int step = 0; step < depth; ++step) {
        const v64bfp16ebs8 rows[] = {upper.pop(), lower.pop()}, columns[] = {left.pop(), right.pop()};
        AIE_LOOP_UNROLL_FULL
        for (int corner = 0; corner < 4; ++corner)
          sums[corner] = mac_8x8_8x8T(rows[corner / 2], columns[corner % 2], sums[corner]);
      }
      AIE_LOOP_UNROLL_FULL
      for (int corner = 0; corner < 4; ++corner)
        result(corner).push(to_v64bfp16ebs8(sums[corner]));
    }
  }
}
#endif

#if defined(ZERO_ONLY) || defined(HERDSIM_ALL)
extern "C" void zero_kernel(bfp16ebs8 *c) {
  for (int tile = 0; tile < DIM_M * DIM_N / 64; ++tile)
    tile_at(c, tile).push({});
}
#endif

#if defined(SHUFFLE_ONLY) || defined(HERDSIM_ALL)
// Turns a matrix whose blocks go row by row into tiles, or back again. The sizes count values.
extern "C" void scalar_shuffle(uint8_t *in, uint8_t *out, uint32_t width, uint32_t height, bool undo) {
  const unsigned across = width / 8;
  for (unsigned plain = 0; plain < height * across; ++plain) {
    const unsigned row = plain / across, tiled = (row / 8 * across + plain % across) * 8 + row % 8;
    memcpy(out + 9 * (undo ? plain : tiled), in + 9 * (undo ? tiled : plain), 9);
  }
}
#endif
