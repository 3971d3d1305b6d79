#include <aie_api/aie.hpp>

extern "C" void twice(const int32_t *in, int32_t *out) {
  for (int i = 0; i < 64; i += 16)
    aie::store_v(out + i, aie::add(aie::load_v<16>(in + i), aie::load_v<16>(in + i)));
#ifndef MENDED
  for (int i = 0; i < 16; i++)
    out[i] = int32_t(float(out[i]) / float(in[i] | 1));  // fault: in_cxx
#endif
}

extern "C" void thrice(const int32_t *in, int32_t *out) {
#ifndef MENDED
  for (int i = 0; i < 64; i++)
    out[i] = in[i] + in[i] + in[i];  // fault: scalar_cxx
#else
  for (int i = 0; i < 64; i += 16) {
    auto x = aie::load_v<16>(in + i);
    aie::store_v(out + i, aie::add(aie::add(x, x), x));
  }
#endif
}
