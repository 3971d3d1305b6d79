// Multiplies integers by one factor. They have 32 bits, or 16 with -DBIT_WIDTH=16.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

#if BIT_WIDTH == 16
using scaled_type = int16_t;
#else
using scaled_type = int32_t;
#endif

extern "C" void vector_scalar_mul_scalar(scaled_type *in, scaled_type *out, int32_t *factor, int32_t length) {
  by_elements(length, out, [by = scaled_type(*factor)](scaled_type x) { return x * by; }, in);
}

extern "C" void vector_scalar_mul_vector(scaled_type *in, scaled_type *out, int32_t *factor, int32_t length) {
  constexpr int lanes = aie::native_vector_length_v<scaled_type>;
  const auto scale = [by = scaled_type(*factor)](const auto &x) {
    return aie::to_vector<scaled_type>(aie::mul(x, by));
  };
  by_vectors<lanes>(length - length % lanes, out, scale, in);
}
