// Turns grey pixels into opaque RGBA ones.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void gray2rgbaLine(uint8_t *grey, uint8_t *__restrict rgba, int32_t width) {
  const auto opaque = broadcast_to_v16acc64(0xff000000);
  HERDSIM_PIPELINED
  for (; width > 0; width -= 16, grey += 16, rgba += 64) {
    const auto words = aie::mac(opaque, aie::load_v<16>(grey), 0x010101).to_vector<uint32>();
    aie::store_v(rgba, words.cast_to<uint8>());
  }
}

extern "C" void gray2rgbaTile(uint8_t *grey, uint8_t *rgba, int32_t height, int32_t width) {
  gray2rgbaLine(grey, rgba, height * width);
}
