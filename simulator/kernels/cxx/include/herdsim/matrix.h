// The product of two small matrices, which aie::mmul and the matrix intrinsics share.
#pragma once

#include "blocks.h"
#include "multiply.h"

namespace aie::detail {

template <class X> inline constexpr bool is_block_vector = false;
template <class T, unsigned N> inline constexpr bool is_block_vector<block_vector<T, N>> = true;

template <class X> inline constexpr bool is_transposed = false;
template <class X> inline constexpr bool is_transposed<transposed<X>> = true;

// Widens a matrix of Rows by Columns into `out`, row by row.
template <unsigned Rows, unsigned Columns, class Lane, class X>
HERDSIM_INLINE void unpack_matrix(const X &x, Lane *out) {
  if constexpr (is_transposed<X>) {
    alignas(64) Lane flipped[Rows * Columns];
    unpack_matrix<Columns, Rows>(x.value, flipped);
#pragma GCC unroll 128
    for (unsigned i = 0; i < Rows * Columns; ++i)
      out[i] = flipped[i % Columns * Rows + i / Columns];
  } else if constexpr (is_block_vector<X>) {
    static_assert(X::size() == Rows * Columns, "The vector does not have the size of the matrix.");
    reading(x).to_floats(out);
  } else {
    static_assert(operand<X>::size >= Rows * Columns, "The vector is smaller than the matrix.");
    const auto lane_at = own_lanes(x);
    HERDSIM_VECTORIZE
    for (unsigned i = 0; i < Rows * Columns; ++i)
      out[i] = convert<Lane>(lane_at(i));
  }
}

// How many products of these types the core adds up in a cycle.
template <class A, class B> constexpr unsigned products_per_cycle(bool in_blocks) {
  if (in_blocks)
    return 512;
  if (is_floating_point_v<A>)
    return type_bits_v<A> == 16 ? (__AIE_ARCH__ == 20 ? 128 : 64) : 16;
  const unsigned rate = (__AIE_ARCH__ == 20 ? 256 : 512) * 64 / (type_bits_v<A> * type_bits_v<B>);
  return rate > 0 ? rate : 1;
}

// Adds the product of `a` (M by K) and `b` (K by N) to `sum`, or replaces `sum` with it. With InBlocks,
// operands that are not block floats are first rounded to them, eight values along K to a block.
template <unsigned M, unsigned K, unsigned N, bool InBlocks, class R, class A, class B>
HERDSIM_OP void multiply_matrices(R &sum, bool replace, const A &a, const B &b) {
  static_assert(!InBlocks || (K == 8 && (N == 8 || !Operand<B>)),
                "Block floats are multiplied eight by eight.");
  using lane = typename R::element_type;
  alignas(64) lane left[M * K];
  alignas(64) lane right[K * N];
  unpack_matrix<M, K>(a, left);
  unpack_matrix<K, N>(b, right);
  if constexpr (InBlocks && Operand<A>)
    block_rounder().round_rows<M>((eight_floats *)left);
  if constexpr (InBlocks && Operand<B>)
    block_rounder().round_columns((eight_floats *)right);
  if constexpr (Operand<A> && Operand<B>)
    issue(M * K * N, products_per_cycle<element_t<A>, element_t<B>>(InBlocks));
  else
    issue(M * K * N, 512);

  // Broadcasts from memory are far quicker than the shuffles that the compiler would use instead.
  asm("" : "+m"(left));
  if (replace)
    __builtin_memset(sum.data, 0, sizeof(R));
  for (unsigned m = 0; m < M; ++m) {
    if constexpr (is_complex_v<lane>) {
      for (unsigned i = 0; i < K * N; ++i)
        sum.data[m * N + i % N] = sum.data[m * N + i % N] + left[m * K + i / N] * right[i];
    } else {
      using row = host_t<lane, N>;
      row dot = {};
#pragma GCC unroll 16
      for (unsigned k = 0; k < K; ++k)
        dot += left[m * K + k] * ((const row *)right)[k];
      row total;
      __builtin_memcpy(&total, sum.data + m * N, sizeof total);
      total += dot;
      __builtin_memcpy(sum.data + m * N, &total, sizeof total);
    }
  }
}

} // namespace aie::detail
