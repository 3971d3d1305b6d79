// Compares pixels with a limit. The kinds, 0 to 4, are OpenCV's: binary, its inverse, truncate, to zero, its
// inverse.

#include <aie_kernels/shared/pixels.h>

using namespace herdsim_streaming;

using pixels = aie::vector<pixel>;

static void apply_limits(pixel *in, pixel *out, int length, const pixels &limit, const pixels &high,
                         int kind) {
  const auto choose = [&](const pixels &x) {
    const auto above = aie::gt(x, limit);
    if (kind == 2 || kind > 4)
      return aie::select(x, limit, above);
    return aie::select(0, kind < 2 ? high : x, kind == 0 || kind == 3 ? above : ~above);
  };
  by_vectors<pixel_lanes>(length, out, choose, in);
}

extern "C" void thresholdLine(pixel *in, pixel *out, int32_t width, pixel limit, pixel high, uint8_t kind) {
  apply_limits(in, out, width, aie::broadcast(limit), aie::broadcast(high), kind);
}

extern "C" void thresholdTile(pixel *in, pixel *out, int32_t height, int32_t width, pixel limit, pixel high,
                              uint8_t kind) {
  thresholdLine(in, out, height * width, limit, high, kind);
}

extern "C" void threshold(pixel *in, pixel *out, int32_t limit, int32_t high, int32_t width, int32_t height) {
  thresholdLine(in, out, height * width, limit, high, 0);
}

#if BIT_WIDTH == 8
// Each of four channels has a limit and a high value of its own.
extern "C" void threshold4ChLine(pixel *in, pixel *out, int32_t width, pixel limit0, pixel limit1,
                                 pixel limit2, pixel limit3, pixel high0, pixel high1, pixel high2,
                                 pixel high3, uint8_t kind) {
  using channels = aie::vector<pixel, 4>;
  apply_limits(in, out, width, channels(limit0, limit1, limit2, limit3).grow_replicate<pixel_lanes>(),
               channels(high0, high1, high2, high3).grow_replicate<pixel_lanes>(), kind);
}
#endif
