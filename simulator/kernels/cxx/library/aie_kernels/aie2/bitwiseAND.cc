// The bitwise and of two lines or tiles.

#include <aie_kernels/shared/pixels.h>

using namespace herdsim_streaming;

extern "C" void bitwiseANDLine(pixel *a, pixel *b, pixel *out, int32_t width) {
  by_vectors<pixel_lanes>(width, out, [](const auto &x, const auto &y) { return aie::bit_and(x, y); }, a, b);
}

extern "C" void bitwiseANDTile(pixel *a, pixel *b, pixel *out, int32_t height, int32_t width) {
  bitwiseANDLine(a, b, out, height * width);
}
