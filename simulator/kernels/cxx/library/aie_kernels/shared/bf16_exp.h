// e to the x, for 1024 values.
#pragma once

#include <aie_kernels/shared/activations.h>

using namespace herdsim_streaming;

extern "C" void exp_bf16_1024(bfloat16 *in, bfloat16 *out) {
  by_vectors<16>(tile_length, out, natural_exp, in);
}
