// One line of a 3 by 3 convolution, padded with zeros, with unsigned outputs.
//
// Weights are [output group][input group][row][column][8][8], and this call's begin at output channel
// `first_channel`. `region` is 0 for the top line, which has none above it, 2 for the bottom line, and
// otherwise 1.

#include <aie_kernels/shared/convolution.h>

using namespace herdsim_convolution;

HERDSIM_CONVOLUTION(conv2dk3)(activation *above, activation *line, activation *below, int8 *weights,
                              uint8 *out, int32 width, int32 in_channels, int32 out_channels,
                              int32 /* kernel width */, int32 /* kernel height */, int32 region, int32 scale,
                              int32 first_channel) {
  const activation *rows[] = {above, line, below};
  const auto padding = aie::zeros<activation, 32>();
  each_tile(out, width, out_channels, aie::rounding_mode::positive_inf, [&](int group, int x) {
    sums_of<activation> sums;
    for (int in = 0; in < in_channels / 8; ++in) {
      for (int row = region == 0; row < 3 - (region == 2); ++row) {
        const activation *pixels = rows[row] + 8 * (in * width + x);
        const int8 *taps =
            weights + 64 * (9 * ((group + first_channel / 8) * (in_channels / 8) + in) + 3 * row);
        const auto centre = aie::load_v<32>(pixels);
        sums.mac(aie::shuffle_up_fill(centre, x > 0 ? aie::load_v<32>(pixels - 32) : padding, 8),
                 aie::load_v<64>(taps));
        sums.mac(centre, aie::load_v<64>(taps + 64));
        sums.mac(aie::shuffle_down_fill(centre, x + 4 < width ? aie::load_v<32>(pixels + 32) : padding, 8),
                 aie::load_v<64>(taps + 128));
      }
    }
    return sums.to_vector<uint8>(scale);
  });
}
