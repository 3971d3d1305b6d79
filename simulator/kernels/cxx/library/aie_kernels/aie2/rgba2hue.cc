// The hue of RGBA pixels, where 256 is a full turn from red to red.

#include <aie_kernels/shared/colours.h>

using namespace herdsim_streaming;

extern "C" void rgba2hueTile(uint8_t *rgba, uint8_t *hue, int32_t height, int32_t width) {
  for (int at = 0; at < height * width; ++at) {
    const uint8_t *colour = rgba + 4 * at;
    const int top = colour[0] >= std::max(colour[1], colour[2]) ? 0 : colour[1] >= colour[2] ? 1 : 2;
    const int next = colour[(top + 1) % 3], last = colour[(top + 2) % 3];
    const int spread = colour[top] - std::min(next, last);
    hue[at] = spread == 0 ? 0 : (170 * top + 85 * (next - last) / spread + 1) >> 1;
  }
}

// On AIE2 a line divides by way of a table of reciprocals, which can differ by one.
extern "C" void rgba2hueLine(uint8_t *rgba, uint8_t *hue, int32_t width) {
  if (__AIE_ARCH__ != 20)
    return rgba2hueTile(rgba, hue, 1, width);
  for (int at = 0; at + 32 <= width; at += 32) {
    const colours c(rgba + 4 * at);
    const auto top = aie::max(c.red, aie::max(c.green, c.blue));
    const auto spread = top - aie::min(c.red, aie::min(c.green, c.blue));
    v32uint16 slope;
    for (unsigned i = 0; i < 32; ++i)
      slope[i] = 85 * 512 / std::max<int>(spread[i], 1);
    const auto around = [&](int centre, const v32uint8 &next, const v32uint8 &last) {
      return (aie::mul(next, slope) - aie::mul(last, slope) + 512 * centre).to_vector<uint8>(10);
    };
    auto angle = aie::select(around(341, c.red, c.green), around(1, c.green, c.blue), top == c.red);
    angle = aie::select(angle, around(171, c.blue, c.red), top == c.green);
    aie::store_v(hue + at, aie::select(angle, 0, spread == 0));
  }
}
