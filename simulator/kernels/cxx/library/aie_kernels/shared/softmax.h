// Softmax of `length` values. Only AIE2P's first takes away the largest of them.
#pragma once

#include <aie_kernels/shared/activations.h>

using namespace herdsim_streaming;

extern "C" void softmax_bf16(bfloat16 *in, bfloat16 *out, int32_t length) {
  constexpr unsigned lanes = port_lanes;
  using values = aie::vector<bfloat16, lanes>;
  length -= length % lanes;
#if __AIE_ARCH__ == 20
  const auto power = natural_exp;
#else
  const bfloat16 base = log2_of_e;
  const auto scaled_max = [&](const values &top, const values &x) {
    return aie::max(top, values(aie::mul(x, base)));
  };
  const bfloat16 top = aie::reduce_max(fold_vectors<bfloat16>(in, length, -32768.0f, scaled_max));
  const auto power = [&](const values &x) { return exp2(aie::mul(x, base) - top); };
#endif
  auto totals = aie::zeros<accfloat, lanes>();
  const auto counted_power = [&](const values &x) {
    const values weight = power(x);
    totals += weight;
    return weight;
  };
  by_vectors<lanes>(length, out, counted_power, in);
  const bfloat16 share = aie::inv(aie::reduce_add(totals.to_vector()));
  by_vectors<lanes>(length, out, [&](const values &weight) { return aie::mul(weight, share); }, out);
}
