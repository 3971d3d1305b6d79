// A 1 by 1 convolution with unsigned outputs, which makes it a ReLU too.

#include <aie_kernels/shared/convolution.h>

using namespace herdsim_convolution;

HERDSIM_CONVOLUTION(conv2dk1)(activation *line, int8 *weights, uint8 *out, int32 width, int32 in_channels,
                              int32 out_channels, int32 scale) {
  pointwise(line, weights, out, width, in_channels, out_channels, scale, aie::rounding_mode::positive_inf);
}
