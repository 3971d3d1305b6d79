// Replaces the negative ones of 1024 values with zero.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void bf16_relu(bfloat16 *in, bfloat16 *out) {
  by_vectors<32>(tile_length, out, [](const auto &x) { return aie::max(x, 0); }, in);
}
