// A 1 by 1 convolution whose input channels come in two halves. Its signed 8-bit result is added to `skip`,
// and shifted down again by `skip_scale`.

#include <aie_kernels/shared/convolution.h>

using namespace herdsim_convolution;

HERDSIM_CONVOLUTION(conv2dk1_skip)(uint8 *lower, uint8 *upper, int8 *weights, uint8 *out, activation *skip,
                                   int32 width, int32 in_channels, int32 out_channels, int32 scale,
                                   int32 skip_scale) {
  each_tile(out, width, out_channels, aie::rounding_mode::positive_inf, [&](int group, int x) {
    const int8 *own = weights + 8 * group * in_channels;
    sums_of<uint8> sums;
    add_points(sums, lower, own, width, in_channels / 16, x);
    add_points(sums, upper, own + 4 * in_channels, width, in_channels / 16, x);
    const auto residual = aie::from_vector<acc32>(aie::load_v<32>(skip + 8 * (group * width + x)));
    return (residual + sums.to_vector<int8>(scale)).to_vector<uint8>(skip_scale);
  });
}
