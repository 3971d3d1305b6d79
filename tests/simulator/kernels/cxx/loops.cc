// Loops whose cycles test_cycles.py works out.
#define AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 1
#include <aie_api/aie.hpp>
#include <aie_kernels/aie_kernel_utils.h>
#include <string.h>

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

void sum_of_nothing(int *in, int *out) {
  aie::vector<int, 16> undefined;
  out[0] = aie::reduce_add(undefined);
}

void add_to_lanes(int *in, int *out) {
  typedef int Lanes __attribute__((vector_size(64)));
  *(Lanes *)out = *(Lanes *)in + 3;
}

void loop_or_not(int *__restrict in, int *__restrict out, int count) {
  if (in[0])
    for (int i = 0; i < count; ++i) out[i] = in[i];
  else
    AIE_LOOP_UNROLL_FULL for (int i = 0; i < 12; ++i) out[i] = in[i] + i;
}

void loop_if_asked(int *__restrict in, int *__restrict out, int count) {
  if (in[0] && count > 0)
    for (int i = 0; i < count; ++i) out[i] = in[i] + 1;
}

void copy_given(int *in, int *out, int size) { memcpy(out, in, size); }
void copy_read(int *in, int *out) { memcpy(out, in, in[0]); }
void copy_short(int *in, int *out) { memcpy(out, in, 256); }
void count_bits(int *in, int *out) { out[0] = __builtin_popcount(in[0]); }

void call_through(int *in, int *out) {
  void (*volatile function)(int *, int *) = count_bits;
  function(in, out);
}

#define ROUNDS(hint)                                                                                         \
  unsigned state = in[0];                                                                                    \
  hint for (int i = 0; i < 2200; ++i) state = state * state + i;                                             \
  for (int i = 0; i < 64; ++i) out[i] = state;

void rounds_rolled(int *in, int *out) { ROUNDS() }
void rounds_unrolled(int *in, int *out) { ROUNDS(AIE_LOOP_UNROLL_FULL) }
}
