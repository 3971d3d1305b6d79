// The largest of `length` values, and the larger of two.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

#define HERDSIM_MAXIMA(T, suffix)                                                                            \
  extern "C" void reduce_max_scalar##suffix(T *in, T *out, int32_t length) {                                 \
    *out = fold_elements(in, length, std::numeric_limits<T>::lowest(), larger);                              \
  }                                                                                                          \
  extern "C" void reduce_max_vector##suffix(T *in, T *out, int32_t length) {                                 \
    *out = aie::reduce_max(fold_vectors(in, length, std::numeric_limits<T>::lowest(), larger));              \
  }                                                                                                          \
  extern "C" void compute_max##suffix(T *a, T *b, T *out) { *out = larger(*a, *b); }

HERDSIM_MAXIMA(int32_t, )
HERDSIM_MAXIMA(bfloat16, _bfloat16)
