// Products or sums of 1024 pairs of values, as the last argument chooses.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void eltwise_mul_add_bf16_scalar(bfloat16 *a, bfloat16 *b, bfloat16 *out, int32_t multiply) {
  multiply ? by_elements(tile_length, out, times, a, b) : by_elements(tile_length, out, plus, a, b);
}
extern "C" void eltwise_mul_add_bf16_vector(bfloat16 *a, bfloat16 *b, bfloat16 *out, int32_t multiply) {
  multiply ? by_vectors<16>(tile_length, out, times, a, b) : by_vectors<16>(tile_length, out, plus, a, b);
}
