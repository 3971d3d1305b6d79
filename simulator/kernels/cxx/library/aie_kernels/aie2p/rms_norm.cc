// Divides a row by its root mean square, with an epsilon of 1e-5.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void rms_norm(bfloat16 *in, bfloat16 *out, int32_t length) {
  const int whole = length - length % 16;
  const float squares = sum_of(in, whole, [](const auto &x) { return aie::mul_square(x); });
  const float total =
      fold_elements(in + whole, length - whole, squares, [](float sum, float x) { return sum + x * x; });
  const float scale = aie::invsqrt(total / length + 1e-5f);
  by_vectors<16>(whole, out, [by = bfloat16(scale)](const auto &x) { return aie::mul(x, by); }, in);
  by_elements(length - whole, out + whole, [&](float x) { return x * scale; }, in + whole);
}
