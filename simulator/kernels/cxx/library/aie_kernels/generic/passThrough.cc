// Copies a line or a tile, 64 bytes at a time.

#include <aie_kernels/shared/pixels.h>

using namespace herdsim_streaming;

extern "C" void passThroughLine(pixel *in, pixel *out, int32_t width) {
  by_vectors<pixel_lanes>(width, out, [](auto line) { return line; }, in);
}

extern "C" void passThroughTile(pixel *in, pixel *out, int32_t height, int32_t width) {
  passThroughLine(in, out, height * width);
}
