// The sum of `length` integers.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void reduce_add_scalar(int32_t *in, int32_t *out, int32_t length) {
  *out = fold_elements(in, length, 0, plus);
}

extern "C" void reduce_add_vector(int32_t *in, int32_t *out, int32_t length) {
  *out = aie::reduce_add(fold_vectors(in, length, 0, plus));
}
