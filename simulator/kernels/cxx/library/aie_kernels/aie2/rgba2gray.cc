// The luminance of RGBA pixels, by the weights of ITU-R BT.601 with 15 bits after the point.

#include <aie_kernels/shared/colours.h>

using namespace herdsim_streaming;

extern "C" void rgba2grayLine(uint8_t *rgba, uint8_t *__restrict grey, int32_t width) {
  const aie::vector<int16, 8> weights(9798, 19235, 3736);
  const auto half = broadcast_to_v32acc32(1 << 14);
  HERDSIM_PIPELINED
  for (; width >= 32; width -= 32, rgba += 128, grey += 32) {
    const colours c(rgba);
    aie::store_v(grey,
                 aie::accumulate<32>(half, weights, 0, c.red, c.green, c.blue).to_vector<uint8>(15));
  }
}

extern "C" void rgba2grayTile(uint8_t *rgba, uint8_t *grey, int32_t height, int32_t width) {
  rgba2grayLine(rgba, grey, height * width);
}
