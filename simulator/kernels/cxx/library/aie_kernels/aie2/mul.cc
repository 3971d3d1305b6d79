// Products of 1024 pairs of values.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void eltwise_mul_bf16_scalar(bfloat16 *a, bfloat16 *b, bfloat16 *out) {
  by_elements(tile_length, out, times, a, b);
}
extern "C" void eltwise_mul_bf16_vector(bfloat16 *a, bfloat16 *b, bfloat16 *out) {
  by_vectors<port_lanes>(tile_length, out, times, a, b);
}
