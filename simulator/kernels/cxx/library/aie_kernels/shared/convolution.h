// One line of an 8-bit convolution, four pixels by eight output channels at a time.
//
// A line is [group of 8 channels][pixel][channel]. Weights end in [input channel][output channel], 8 by 8.
// Sums are shifted down by `scale`, rounded to the nearest and saturated. The kernels leave those modes set.
#pragma once

#include <aie_api/aie.hpp>
#include <aie_kernels/aie_kernel_utils.h>

namespace herdsim_convolution {

template <class In> using sums_of = aie::mmul<4, 8, 8, In, int8>;

// Stores `tile(group, x)` for each group of output channels and each fourth pixel.
template <class Out, class F>
void each_tile(Out *out, int width, int channels, aie::rounding_mode ties, F tile) {
  aie::set_saturation(aie::saturation_mode::saturate);
  aie::set_rounding(ties);
  for (int group = 0; group < channels / 8; ++group)
    for (int x = 0; x < width; x += 4)
      aie::store_v(out + 8 * (group * width + x), tile(group, x));
}

// Adds the 1 by 1 convolution of so many groups of input channels.
template <class In>
void add_points(sums_of<In> &sums, const In *line, const int8 *weights, int width, int groups, int x) {
  AIE_LOOP_MIN_ITERATION_COUNT(4)
  for (int group = 0; group < groups; ++group)
    sums.mac(aie::load_v<32>(line + 8 * (group * width + x)), aie::load_v<64>(weights + 64 * group));
}

template <class In, class Out>
void pointwise(const In *line, const int8 *weights, Out *out, int width, int in_channels, int out_channels,
               int scale, aie::rounding_mode ties) {
  each_tile(out, width, out_channels, ties, [&](int group, int x) {
    sums_of<In> sums;
    add_points(sums, line, weights + 8 * group * in_channels, width, in_channels / 8, x);
    return sums.template to_vector<Out>(scale);
  });
}

// -DINT8_ACT chooses signed inputs, and the name that ends in _i8 rather than _ui8.
#ifdef INT8_ACT
using activation = int8;
#define HERDSIM_CONVOLUTION(name) extern "C" void name##_i8
#else
using activation = uint8;
#define HERDSIM_CONVOLUTION(name) extern "C" void name##_ui8
#endif

} // namespace herdsim_convolution
