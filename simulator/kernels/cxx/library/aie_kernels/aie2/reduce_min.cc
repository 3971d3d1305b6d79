// The smallest of `length` integers.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void reduce_min_scalar(int32_t *in, int32_t *out, int32_t length) {
  *out = fold_elements(in, length, INT32_MAX, smaller);
}

extern "C" void reduce_min_vector(int32_t *in, int32_t *out, int32_t length) {
  *out = aie::reduce_min(fold_vectors(in, length, INT32_MAX, smaller));
}
