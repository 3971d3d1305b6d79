// Loops whose cycles test_cycles.py works out.
#define AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 1
#include <aie_api/aie.hpp>
#include <aie_kernels/aie_kernel_utils.h>

#define SQUARE_ALL                                                                                           \
  for (int i = 0; i < trips; ++i, in += 32, out += 32)                                                       \
    aie::store_v(out, aie::mul_square(aie::load_v<32>(in)).to_vector<bfloat16>());

extern "C" {

void square_promised(bfloat16 *__restrict in, bfloat16 *__restrict out, int trips) {
  AIE_LOOP_MIN_ITERATION_COUNT(16) SQUARE_ALL
}
void square_aliased(bfloat16 *in, bfloat16 *out, int trips) { AIE_LOOP_MIN_ITERATION_COUNT(16) SQUARE_ALL }
void square_unpromised(bfloat16 *__restrict in, bfloat16 *__restrict out, int trips) { SQUARE_ALL }
void square_unrolled(bfloat16 *__restrict in, bfloat16 *__restrict out, int trips) {
  AIE_LOOP_UNROLL(4) SQUARE_ALL
}

void divide(float *in, float *out, int count) {
  for (int i = 0; i < count; ++i) {
    float value = in[i];
    value = 3 / value; // division
    out[i] = value;
  }
}

// 64x64 by 64x32, in blocks of two by two products. The second factor follows the first.
void multiply(const bfloat16 *__restrict factors, float *__restrict sums) {
  using Product = aie::mmul<8, 8, 8, bfloat16, bfloat16, accauto>;
  for (int row = 0; row < 8; row += 2)
    for (int column = 0; column < 4; column += 2) {
      const auto corner = [&](int n) { return sums + ((row + n / 2) * 4 + column + n % 2) * 64; };
      Product block[] = {aie::load_v<64>(corner(0)), aie::load_v<64>(corner(1)), aie::load_v<64>(corner(2)),
                         aie::load_v<64>(corner(3))};
      const bfloat16 *left = factors + row * 512, *right = factors + 4096 + column * 64;
      for (int step = 0; step < 8; ++step, left += 64, right += 256)
        AIE_LOOP_UNROLL_FULL
        for (int n = 0; n < 4; ++n)
          block[n].mac(aie::load_v<64>(left + n / 2 * 512), aie::load_v<64>(right + n % 2 * 64));
      AIE_LOOP_UNROLL_FULL
      for (int n = 0; n < 4; ++n)
        aie::store_v(corner(n), block[n].to_vector<float>());
    }
}

#define ROUNDS(hint)                                                                                         \
  unsigned state = in[0];                                                                                    \
  hint for (int i = 0; i < 1600; ++i) state = state * state + i;                                             \
  for (int i = 0; i < 64; ++i) out[i] = state;

void rounds_rolled(int *in, int *out) { ROUNDS() }
void rounds_unrolled(int *in, int *out) { ROUNDS(AIE_LOOP_UNROLL_FULL) }
}
