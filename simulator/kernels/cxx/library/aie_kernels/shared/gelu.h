// GELU of 1024 values, by its tanh form.
#pragma once

#include <aie_kernels/shared/activations.h>

using namespace herdsim_streaming;

extern "C" void gelu_bf16(bfloat16 *in, bfloat16 *out) { by_vectors<16>(tile_length, out, gelu, in); }
