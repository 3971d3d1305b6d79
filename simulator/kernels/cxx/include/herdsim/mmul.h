// aie::mmul: an M by N matrix in an accumulator, to which products of M by K and K by N matrices are added.
#pragma once

#include "matrix.h"

namespace aie {

namespace detail {

#if __AIE_ARCH__ == 21 && defined(AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16) &&                               \
    AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 + 0
inline constexpr bool bfloat16_in_blocks = true;
#else
inline constexpr bool bfloat16_in_blocks = false;
#endif

template <unsigned K, class A, class B, class Tag> auto matrix_tag() {
  if constexpr (is_block_type<B>)
    return accfloat();
  else if constexpr (is_one_of<A, int16, uint16> && is_one_of<B, int16, uint16> && K >= 4)
    return acc64(); // the only instructions for these shapes have 64-bit lanes
  else
    return product_tag_t<Tag, A, B>();
}

} // namespace detail

template <unsigned Rows, unsigned Inner, unsigned Columns, class A, class B = A, class Tag = accauto>
class mmul {
public:
  static constexpr unsigned M = Rows;
  static constexpr unsigned K = Inner;
  static constexpr unsigned N = Columns;
  static constexpr unsigned size_A = M * K;
  static constexpr unsigned size_B = K * N;
  static constexpr unsigned size_C = M * N;
  using accum_type = accum<decltype(detail::matrix_tag<K, A, B, Tag>()), size_C>;

  // Set this, and the next mac starts from nothing.
  bool zero = false;

  static HERDSIM_INLINE constexpr unsigned size() { return size_C; }

  HERDSIM_INLINE mmul() : sum_(zeros<typename accum_type::value_type, size_C>()) {}
  HERDSIM_INLINE mmul(const accum_type &acc) : sum_(acc) {}
  template <class T>
  HERDSIM_INLINE mmul(const vector<T, size_C> &v, int shift = 0)
      : sum_(detail::widen<accum_type>(v, shift, detail::is_signed_v<T>)) {}

  HERDSIM_INLINE accum_type to_accum() const { return sum_; }
  HERDSIM_INLINE operator accum_type() const { return sum_; }
  template <class T> HERDSIM_INLINE auto to_vector(int shift = 0) const {
    return sum_.template to_vector<T>(shift);
  }

  template <class X, class Y> HERDSIM_INLINE void mul(const X &a, const Y &b) { multiply(true, a, b); }
  template <class X, class Y> HERDSIM_INLINE void mac(const X &a, const Y &b) { multiply(zero, a, b); }

private:
  static constexpr bool in_blocks =
      detail::is_block_type<B> ||
      (detail::bfloat16_in_blocks && std::is_same_v<A, bfloat16> && K == 8 && N == 8);

  accum_type sum_;

  template <class X, class Y> HERDSIM_INLINE void multiply(bool replace, const X &a, const Y &b) {
    if constexpr (Vector<X>)
      static_assert(std::is_same_v<X, vector<A, size_A>>,
                    "The first operand is not an M by K vector of the first type.");
    if constexpr (Vector<Y>)
      static_assert(std::is_same_v<Y, vector<B, size_B>>,
                    "The second operand is not a K by N vector of the second type.");
    detail::multiply_matrices<M, K, N, in_blocks>(sum_, replace, a, b);
    zero = false;
  }
};

} // namespace aie
