// Rotates each pair of neighbouring values. `angles` has a cosine and then a sine for each pair.

#include <aie_kernels/shared/activations.h>

using namespace herdsim_streaming;

extern "C" void rope(bfloat16 *in, bfloat16 *angles, bfloat16 *out, int32_t length) {
  const auto rotate = [](const v16bfloat16 &x, const v16bfloat16 &angle) {
    const auto [cosines, sines] = aie::interleave_unzip(angle, angle, 1);
    const auto [firsts, seconds] = aie::interleave_unzip(x, x, 1);
    return aie::interleave_zip(rounded_product(firsts, cosines) - rounded_product(seconds, sines),
                               rounded_product(firsts, sines) + rounded_product(seconds, cosines), 1)
        .first;
  };
  by_vectors<16>(length, out, rotate, in, angles);
}
