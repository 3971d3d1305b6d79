// Scales a tile of 16-bit samples by gain / 256, rounding to the nearest and saturating.
#include <aie_api/aie.hpp>

constexpr int kLanes = 32;

extern "C" void scale(const int16_t *__restrict in, int16_t *__restrict out, int32_t gain) {
  aie::set_rounding(aie::rounding_mode::positive_inf);
  aie::set_saturation(aie::saturation_mode::saturate);
  for (int i = 0; i < TILE; i += kLanes) {
    auto product = aie::mul(aie::load_v<kLanes>(in + i), int16_t(gain));
    aie::store_v(out + i, product.to_vector<int16_t>(8));
  }
}
