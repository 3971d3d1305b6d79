// (x * linear) * silu(x * gate), for 1024 values.
#pragma once

#include <aie_kernels/shared/activations.h>

using namespace herdsim_streaming;

extern "C" void swiglu_bf16(bfloat16 *in, bfloat16 *linear, bfloat16 *gate, bfloat16 *out) {
  const auto gated = [](const auto &x, const auto &w, const auto &g) {
    return aie::mul(rounded_product(x, w), silu(rounded_product(x, g)));
  };
  by_vectors<16>(tile_length, out, gated, in, linear, gate);
}
