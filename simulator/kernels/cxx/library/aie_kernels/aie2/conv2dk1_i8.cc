// A 1 by 1 convolution with signed inputs and outputs. It needs -DINT8_ACT.

#include <aie_kernels/shared/convolution.h>

using namespace herdsim_convolution;

#ifdef INT8_ACT
extern "C" void conv2dk1_i8(int8 *line, int8 *weights, int8 *out, int32 width, int32 in_channels,
                            int32 out_channels, int32 scale) {
#ifdef SCALAR
  constexpr auto ties = aie::rounding_mode::positive_inf;
#else
  constexpr auto ties = aie::rounding_mode::symmetric_inf;
#endif
  pointwise(line, weights, out, width, in_channels, out_channels, scale, ties);
}
#endif
