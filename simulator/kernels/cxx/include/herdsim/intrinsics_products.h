// The intrinsics that multiply, such as mac_elem_16 and mul_4x8_8x4. The accumulator is their last operand.
#pragma once

#include "matrix.h"
#include "native_types.h"
#include "sliding.h"

namespace aie::detail {

// A shape says how an intrinsic multiplies: `tag` is its accumulator, and `add` adds the product to one.

// Lanes products, each the sum of Terms products of lanes that are Lanes apart.
template <unsigned Lanes, unsigned Terms> struct elementwise_shape {
  static constexpr unsigned size = Lanes;

  // AIE2 has 1024 bits of accumulator for a product and AIE2P has 2048, which 16-bit operands fill.
  template <class A, class B>
  using tag = product_tag_t<
      std::conditional_t<(A::is_integral() && A::type_bits() == 16 && Lanes * 2 <= vector_decl_align), acc64,
                         accauto>,
      element_t<A>, element_t<B>>;

  template <class R, class A, class B> static HERDSIM_INLINE R add(R sum, const A &a, const B &b) {
    for (unsigned term = 0; term < Terms; ++term)
      sum = mac(sum, a.template extract<Lanes>(term), b.template extract<Lanes>(term));
    return sum;
  }
};

template <unsigned M, unsigned K, unsigned N> struct matrix_shape {
  static constexpr unsigned size = M * N;

  template <class A, class B>
  using tag =
      product_tag_t<std::conditional_t<(A::is_integral() && M * N * 2 <= vector_decl_align), acc64, accauto>,
                    element_t<A>, element_t<B>>;

  template <class R, class A, class B> static HERDSIM_INLINE R add(R sum, const A &a, const B &b) {
    multiply_matrices<M, K, N, false>(sum, false, a, b);
    return sum;
  }
};

// Lane i adds a[i + p] * b[p] over the points p.
template <unsigned Lanes, unsigned Points> struct convolution_shape : matrix_shape<1, Points, Lanes> {
  template <class R, class A, class B> static HERDSIM_INLINE R add(const R &sum, const A &a, const B &b) {
    return sliding_mac<Lanes, Points>(sum, b, 0, a, 0);
  }
};

// Block floats, with the second matrix given column by column.
struct block_shape {
  static constexpr unsigned size = 64;

  template <class A, class B> using tag = accfloat;

  template <class R, class A, class B> static HERDSIM_INLINE R add(R sum, const A &a, const B &b) {
    multiply_matrices<8, 8, 8, true>(sum, false, a, op_transpose(b));
    return sum;
  }
};

template <class Shape, class A, class B> HERDSIM_INLINE auto product(const A &a, const B &b) {
  return Shape::add(zeros<typename Shape::template tag<A, B>, Shape::size>(), a, b);
}

template <class Shape, class A, class B, class R>
HERDSIM_INLINE R configured(const A &a, const B &b, const R &acc, bool zero, bool negate_product,
                            bool negate_acc) {
  const R start = op_zero(negate_acc != negate_product ? neg(acc) : R(acc), zero);
  return negate_product ? neg(Shape::add(start, a, b)) : Shape::add(start, a, b);
}

template <Accum R> HERDSIM_OP R shifted_by_16(const R &acc, bool shift) {
  return map(acc, HERDSIM_OF(auto x) { return shift ? x << 16 : x; });
}

} // namespace aie::detail

#define HERDSIM_PRODUCTS(name, ...)                                                                          \
  template <class A, class B> HERDSIM_INLINE auto mul_##name(const A &a, const B &b) {                       \
    return aie::detail::product<aie::detail::__VA_ARGS__>(a, b);                                             \
  }                                                                                                          \
  template <class A, class B> HERDSIM_INLINE auto negmul_##name(const A &a, const B &b) {                    \
    return aie::neg(mul_##name(a, b));                                                                       \
  }                                                                                                          \
  template <class A, class B> HERDSIM_INLINE auto mul_##name##_conf(const A &a, const B &b, int negate) {    \
    return negate ? negmul_##name(a, b) : mul_##name(a, b);                                                  \
  }                                                                                                          \
  template <class A, class B, aie::Accum R>                                                                  \
  HERDSIM_INLINE R mac_##name(const A &a, const B &b, const R &acc) {                                        \
    return aie::detail::__VA_ARGS__::add(acc, a, b);                                                         \
  }                                                                                                          \
  template <class A, class B, aie::Accum R>                                                                  \
  HERDSIM_INLINE R msc_##name(const A &a, const B &b, const R &acc) {                                        \
    return aie::neg(mac_##name(a, b, aie::neg(acc)));                                                        \
  }                                                                                                          \
  template <class A, class B, aie::Accum R>                                                                  \
  HERDSIM_INLINE R addmac_##name(const A &a, const B &b, const R &acc, const R &other) {                     \
    return mac_##name(a, b, aie::add(acc, other));                                                           \
  }                                                                                                          \
  template <class A, class B, aie::Accum R>                                                                  \
  HERDSIM_INLINE R mac_##name##_conf(const A &a, const B &b, const R &acc, int zero, int negate_product,     \
                                     int negate_acc) {                                                       \
    return aie::detail::configured<aie::detail::__VA_ARGS__>(a, b, acc, zero, negate_product, negate_acc);   \
  }                                                                                                          \
  template <class A, class B, aie::Accum R>                                                                  \
  HERDSIM_INLINE R mac_##name##_conf(const A &a, const B &b, const R &acc, int zero, int shift,              \
                                     int negate_product, int negate_acc) {                                   \
    return mac_##name##_conf(a, b, aie::detail::shifted_by_16(acc, shift), zero, negate_product,             \
                             negate_acc);                                                                    \
  }                                                                                                          \
  template <class A, class B, aie::Accum R, class... Flags>                                                  \
  HERDSIM_INLINE R msc_##name##_conf(const A &a, const B &b, const R &acc, Flags... flags) {                 \
    return aie::neg(mac_##name##_conf(a, b, aie::neg(acc), flags...));                                       \
  }
#define HERDSIM_MATRIX(m, k, n) HERDSIM_PRODUCTS(m##x##k##_##k##x##n, matrix_shape<m, k, n>)

HERDSIM_PRODUCTS(elem_16, elementwise_shape<16, 1>)
HERDSIM_PRODUCTS(elem_32, elementwise_shape<32, 1>)
HERDSIM_PRODUCTS(elem_64, elementwise_shape<64, 1>)
HERDSIM_PRODUCTS(elem_16_2, elementwise_shape<16, 2>)
HERDSIM_PRODUCTS(elem_32_2, elementwise_shape<32, 2>)
HERDSIM_PRODUCTS(elem_64_2, elementwise_shape<64, 2>)
HERDSIM_PRODUCTS(conv_16x4, convolution_shape<16, 4>)
HERDSIM_PRODUCTS(conv_32x4, convolution_shape<32, 4>)
HERDSIM_PRODUCTS(conv_32x8, convolution_shape<32, 8>)
HERDSIM_PRODUCTS(conv_64x8, convolution_shape<64, 8>)
HERDSIM_PRODUCTS(8x8_8x8T, block_shape)
HERDSIM_MATRIX(2, 4, 8)
HERDSIM_MATRIX(2, 8, 8)
HERDSIM_MATRIX(4, 2, 4)
HERDSIM_MATRIX(4, 2, 8)
HERDSIM_MATRIX(4, 4, 4)
HERDSIM_MATRIX(4, 4, 8)
HERDSIM_MATRIX(4, 8, 4)
HERDSIM_MATRIX(4, 8, 8)
HERDSIM_MATRIX(4, 16, 8)
HERDSIM_MATRIX(4, 16, 16)
HERDSIM_MATRIX(8, 2, 8)
HERDSIM_MATRIX(8, 4, 8)
HERDSIM_MATRIX(8, 8, 8)
#undef HERDSIM_PRODUCTS
#undef HERDSIM_MATRIX

// The most exact of the core's ways to multiply floats.
template <class V> HERDSIM_INLINE auto mul_elem_16_accuracy_safe(const V &a, const V &b) {
  return mul_elem_16(a, b);
}
template <class V, class R>
HERDSIM_INLINE R mac_elem_16_accuracy_safe(const V &a, const V &b, const R &acc, int zero = 0,
                                           int negate_product = 0, int negate_acc = 0) {
  return mac_elem_16_conf(a, b, acc, zero, negate_product, negate_acc);
}
