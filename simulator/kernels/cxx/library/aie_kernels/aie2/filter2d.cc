// One line of a 3 by 3 filter, with the end pixels repeated. The nine weights have 12 bits after the point,
// of which the top 4 are used. The kernel leaves saturation on.

#include <aie_kernels/shared/streaming.h>

using namespace herdsim_streaming;

extern "C" void filter2dLine(uint8_t *above, uint8_t *line, uint8_t *below, uint8_t *__restrict out, int32_t width,
                             int16_t *weights) {
  aie::set_saturation(aie::saturation_mode::saturate);
  const uint8_t *rows[] = {above, line, below};
  HERDSIM_PIPELINED
  for (int at = 0; at < width; at += 32) {
    auto sums = aie::zeros<acc32, 32>();
    AIE_LOOP_UNROLL_FULL
    for (int row = 0; row < 3; ++row) {
      const auto centre = aie::load_v<32>(rows[row] + at);
      // From pixel 64 on, mlir-aie's kernel starts each vector with a left neighbour that is one too far left.
      const auto before = aie::broadcast<uint8, 32>(rows[row][at >= 64 ? at - 2 : std::max(at - 1, 0)]);
      const auto after = aie::broadcast<uint8, 32>(rows[row][std::min(at + 32, width - 1)]);
      const aie::vector<int8, 16> taps(weights[3 * row] >> 8, weights[3 * row + 1] >> 8,
                                       weights[3 * row + 2] >> 8);
      sums = aie::accumulate<32>(sums, taps, 0, aie::shuffle_up_fill(centre, before, 1), centre,
                                 aie::shuffle_down_fill(centre, after, 1));
    }
    aie::store_v(out + at, sums.to_vector<uint8>(4));
  }
}
