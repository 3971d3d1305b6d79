// The bitwise or of two lines or tiles.

#include <aie_kernels/shared/pixels.h>

using namespace herdsim_streaming;

extern "C" void bitwiseORLine(pixel *a, pixel *b, pixel *out, int32_t width) {
  by_vectors<pixel_lanes>(width, out, [](const auto &x, const auto &y) { return aie::bit_or(x, y); }, a, b);
}

extern "C" void bitwiseORTile(pixel *a, pixel *b, pixel *out, int32_t height, int32_t width) {
  bitwiseORLine(a, b, out, height * width);
}
