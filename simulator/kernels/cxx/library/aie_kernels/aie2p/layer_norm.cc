// Gives a row a mean of 0 and a variance of 1, with an epsilon of 1e-5.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

template <class T> static void normalise(T *in, T *out, int32_t length) {
  const int whole = length - length % 16;
  const float mean = sum_of(in, whole, [](const auto &x) { return x; }) / length;
  // As in mlir-aie, only floats are centred before they are squared.
  const T centre = std::is_same_v<T, float> ? mean : 0;
  const float squares =
      sum_of(in, whole, [&](const auto &x) { return aie::mul_square(x - centre); }) / length;
  const T scale = aie::invsqrt(squares - (mean - centre) * (mean - centre) + 1e-5f);
  by_vectors<16>(whole, out, [scale, by = T(mean)](const auto &x) { return aie::mul(x - by, scale); }, in);
}

extern "C" void layer_norm(bfloat16 *in, bfloat16 *out, int32_t length) { normalise(in, out, length); }
extern "C" void layer_norm_f32(float *in, float *out, int32_t length) { normalise(in, out, length); }
