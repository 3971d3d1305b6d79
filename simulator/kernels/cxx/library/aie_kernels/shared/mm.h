// C += A B, where A is DIM_M by DIM_K and B is DIM_K by DIM_N.
//
// matmul_IN_OUT takes each matrix as small tiles, one after another and row by row: r by s for A, s by t for
// B and r by t for C. matmul_scalar_IN_OUT takes plain matrices. With -DB_COL_MAJ or -DC_COL_MAJ, that matrix
// is transposed. A flag such as -Dbf16_f32_ONLY chooses one pair of types.
#pragma once

#include <aie_kernels/aie_kernel_utils.h>

#include "sizes.h"
#include "zero.h"

namespace herdsim_mm {

#ifdef B_COL_MAJ
constexpr bool b_transposed = true;
#else
constexpr bool b_transposed = false;
#endif
#ifdef C_COL_MAJ
constexpr bool c_transposed = true;
#else
constexpr bool c_transposed = false;
#endif

template <class In> auto instruction_for() {
  constexpr bool aie2 = __AIE_ARCH__ == 20;
  if constexpr (std::is_same_v<In, int8>)
    return aie::mmul<aie2 ? 4 : 8, 8, 8, In>();
  else if constexpr (std::is_same_v<In, int16>)
    return aie::mmul<4, 4, aie2 ? 4 : 8, In>();
  else
    return aie::mmul<aie::detail::bfloat16_in_blocks ? 8 : 4, 8, aie2 ? 4 : 8, In>();
}

// A matrix of Rows by Columns, made of tiles of Height by Width.
template <class T, int Rows, int Columns, int Height, int Width, bool Transposed> struct tiled {
  static_assert(Rows % Height == 0 && Columns % Width == 0, "The matrix must be a whole number of tiles.");
  T *base;

  T *place(int row, int column) const {
    return base +
           (Transposed ? column * (Rows / Height) + row : row * (Columns / Width) + column) * Height * Width;
  }
  auto load(int row, int column) const {
    if constexpr (Transposed)
      return aie::transpose(aie::load_v<Height * Width>(place(row, column)), Width, Height);
    else
      return aie::load_v<Height * Width>(place(row, column));
  }
  void store(int row, int column, const aie::vector<T, Height * Width> &tile) const {
    if constexpr (Transposed)
      aie::store_v(place(row, column), aie::transpose(tile, Height, Width));
    else
      aie::store_v(place(row, column), tile);
  }
};

template <class In, class Out> void multiply_tiles(In *left, In *right, Out *__restrict result) {
  using product = decltype(instruction_for<In>());
  constexpr int r = product::M, s = product::K, t = product::N;
  // mlir-aie's kernels work on groups of tiles, and refuse to build for other sizes.
  constexpr bool aie2 = __AIE_ARCH__ == 20, floats = std::is_same_v<In, bfloat16>;
  constexpr int group_rows = aie2 && !std::is_same_v<In, int16> ? 4 : 2,
                group_columns = aie2 && floats ? 4 : 2;
  static_assert(DIM_M % (group_rows * r) == 0,
                "DIM_M is not a whole number of this kernel's groups of tiles.");
  static_assert(DIM_N % (group_columns * t) == 0,
                "DIM_N is not a whole number of this kernel's groups of tiles.");

  const tiled<In, DIM_M, DIM_K, r, s, false> a{left};
  const tiled<In, DIM_K, DIM_N, s, t, b_transposed> b{right};
  const tiled<Out, DIM_M, DIM_N, r, t, c_transposed> c{result};
  const aie::rounding_mode callers = aie::get_rounding();
  if (floats && aie::detail::bfloat16_in_blocks)
    aie::set_rounding(aie::rounding_mode::conv_even);

  constexpr int corners = group_rows * group_columns;
  for (int row = 0; row < DIM_M / r; row += group_rows) {
    for (int column = 0; column < DIM_N / t; column += group_columns) {
      product sums[corners];
      AIE_LOOP_UNROLL_FULL
      for (int corner = 0; corner < corners; ++corner)
        sums[corner] = product(c.load(row + corner / group_columns, column + corner % group_columns));
      for (int inner = 0; inner < DIM_K / s; ++inner) {
        aie::vector<In, r * s> rows[group_rows];
        aie::vector<In, s * t> columns[group_columns];
        AIE_LOOP_UNROLL_FULL
        for (int down = 0; down < group_rows; ++down)
          rows[down] = a.load(row + down, inner);
        AIE_LOOP_UNROLL_FULL
        for (int across = 0; across < group_columns; ++across)
          columns[across] = b.load(inner, column + across);
        AIE_LOOP_UNROLL_FULL
        for (int corner = 0; corner < corners; ++corner)
          sums[corner].mac(rows[corner / group_columns], columns[corner % group_columns]);
      }
      AIE_LOOP_UNROLL_FULL
      for (int corner = 0; corner < corners; ++corner)
        c.store(row + corner / group_columns, column + corner % group_columns,
                sums[corner].template to_vector<Out>());
    }
  }
  aie::set_rounding(callers);
}

template <class In, class Out> void multiply_plain(In *left, In *right, Out *result) {
  const tiled<In, DIM_K, DIM_N, 1, 1, b_transposed> b{right};
  const tiled<Out, DIM_M, DIM_N, 1, 1, c_transposed> c{result};
  for (int at = 0; at < DIM_M * DIM_N; ++at) {
    const int row = at / DIM_N, column = at % DIM_N;
    Out dot = 0;
    for (int inner = 0; inner < DIM_K; ++inner)
      dot += left[row * DIM_K + inner] * *b.place(inner, column);
    *c.place(row, column) += dot;
  }
}

} // namespace herdsim_mm

#define HERDSIM_MATMUL(In, in, Out, out)                                                                     \
  extern "C" void matmul_##in##_##out(In *a, In *b, Out *c) { herdsim_mm::multiply_tiles(a, b, c); }         \
  extern "C" void matmul_scalar_##in##_##out(In *a, In *b, Out *c) { herdsim_mm::multiply_plain(a, b, c); }  \
  extern "C" void zero_##out(Out *c) { zero_vectorized<Out, DIM_M, DIM_N>(c); }                              \
  extern "C" void zero_scalar_##out(Out *c) { zero_scalar<Out, DIM_M, DIM_N>(c); }

#if defined(i8_i8_ONLY)
HERDSIM_MATMUL(int8, i8, int8, i8)
#elif defined(i8_i16_ONLY)
HERDSIM_MATMUL(int8, i8, int16, i16)
#elif defined(i8_i32_ONLY)
HERDSIM_MATMUL(int8, i8, int32, i32)
#elif defined(i16_i16_ONLY)
HERDSIM_MATMUL(int16, i16, int16, i16)
#elif defined(i16_i32_ONLY)
HERDSIM_MATMUL(int16, i16, int32, i32)
#elif defined(bf16_bf16_ONLY)
HERDSIM_MATMUL(bfloat16, bf16, bfloat16, bf16)
#elif defined(bf16_f32_ONLY)
HERDSIM_MATMUL(bfloat16, bf16, float, f32)
#else
HERDSIM_MATMUL(int8, i8, int8, i8)
HERDSIM_MATMUL(int16, i16, int16, i16)
HERDSIM_MATMUL(int16, i16, int32, i32)
HERDSIM_MATMUL(bfloat16, bf16, bfloat16, bf16)
HERDSIM_MATMUL(bfloat16, bf16, float, f32)
#endif
