// A convolution whose stride is its width, so that each square patch of 4-channel pixels gives one output.
//
// `input` is [group of 8 patches][pair of pixels][patch][8 values], `weights` is [group of 8 output channels]
// [pair of pixels][8 values][channel], and `output` is [channel group][patch group][patch][channel]. Sums are
// shifted down by `scale` and saturate. Ties round away from zero, or upwards with -DSCALAR.

#include <aie_api/aie.hpp>

extern "C" void conv2dk14_i8(uint8_t *input, int8_t *weights, int8_t *output, int32_t input_width,
                             [[maybe_unused]] int32_t input_channels, int32_t output_channels,
                             int32_t patch_width, int32_t scale) {
  const int pairs = patch_width * patch_width / 2;
  aie::set_saturation(aie::saturation_mode::saturate);
#ifdef SCALAR
  const int patch_groups = input_width / patch_width / 8;
  aie::set_rounding(aie::rounding_mode::positive_inf);
#else
  const int patch_groups = input_width / patch_width / 16 * 2; // mlir-aie's kernel takes two groups at a time
  aie::set_rounding(aie::rounding_mode::symmetric_inf);
#endif
  for (int tile = 0; tile < output_channels / 8 * patch_groups; ++tile) {
    const uint8_t *patches = input + tile % patch_groups * pairs * 64;
    const int8_t *filters = weights + tile / patch_groups * pairs * 64;
    aie::mmul<8, 8, 8, uint8, int8> sums;
    for (int pair = 0; pair < pairs; ++pair)
      sums.mac(aie::load_v<64>(patches + 64 * pair), aie::load_v<64>(filters + 64 * pair));
    aie::store_v(output + 64 * tile, sums.to_vector<int8>(scale));
  }
}
