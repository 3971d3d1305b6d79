// (alpha a + beta b + gamma) / 2^14, saturated. The kernel leaves saturation on.

#include <aie_kernels/shared/pixels.h>

using namespace herdsim_streaming;

extern "C" void addWeightedLine(pixel *a, pixel *b, pixel *out, int32_t width, int16_t alpha, int16_t beta,
                                pixel gamma) {
  aie::set_saturation(aie::saturation_mode::saturate);
  const auto blend = [&](const auto &x, const auto &y) {
    return aie::to_vector<pixel>(aie::mac(aie::mul(x, alpha), y, beta) + gamma, 14);
  };
  by_vectors<sizeof(pixel) == 1 ? 32 : 16>(width, out, blend, a, b);
}

extern "C" void addWeightedTile(pixel *a, pixel *b, pixel *out, int32_t height, int32_t width, int16_t alpha,
                                int16_t beta, pixel gamma) {
  addWeightedLine(a, b, out, height * width, alpha, beta, gamma);
}
