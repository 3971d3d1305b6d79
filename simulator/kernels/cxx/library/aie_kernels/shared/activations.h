// Activation functions on 16 lanes. Every product is rounded to bfloat16, at the points where mlir-aie's
// kernels round. AIE2 takes tanh and exp from tables, and AIE2P from its own instructions.
#pragma once

#include <lut_based_ops.h>

#include "streaming.h"

namespace herdsim_streaming {

template <class Factor> v16bfloat16 rounded_product(const v16bfloat16 &x, const Factor &factor) {
  return aie::mul(x, factor);
}

inline v16bfloat16 one_plus_tanh(const v16accfloat &x) {
#if __AIE_ARCH__ == 20
  return getTanhBf16(x) + 1;
#else
  return tanh(x) + 1;
#endif
}

inline v16bfloat16 silu(const v16bfloat16 &x) {
  const bfloat16 half = 0.5f;
  return rounded_product(x, rounded_product(one_plus_tanh(aie::mul(x, half)), half));
}

inline v16bfloat16 gelu(const v16bfloat16 &x) {
  const bfloat16 half = 0.5f, cubic = 0.044715f, root_of_2_over_pi = 0.79788456f;
  const v16bfloat16 bent = x + rounded_product(rounded_product(x, rounded_product(x, x)), cubic);
  return rounded_product(x, rounded_product(one_plus_tanh(aie::mul(bent, root_of_2_over_pi)), half));
}

constexpr float log2_of_e = 1.442695f;

inline v16bfloat16 natural_exp(const v16bfloat16 &x) {
#if __AIE_ARCH__ == 20
  return getExpBf16(x);
#else
  return exp2(aie::mul(x, bfloat16(log2_of_e)));
#endif
}

} // namespace herdsim_streaming
