// Stages of a decimation-in-time FFT, of radix 2 and 4.
#pragma once

#include "complex.h"

namespace aie {

namespace detail {

// The input is n / (Radix * Width) groups of Radix runs of Width points. Run r of group g is turned by
// twiddles[r - 1][g], and the runs' butterflies go to Radix equal parts of the output. Sums are exact until
// their last shift.
template <unsigned Radix, unsigned Width, class In, class Twiddle, class Out>
HERDSIM_OP void fft_stage(const In *in, const Twiddle *const (&twiddles)[Radix - 1], unsigned n,
                          unsigned twiddle_shift, unsigned shift, bool inverse, Out *out) {
  using sums = accum<product_tag_t<accauto, In, Twiddle>, Radix>;
  using wide = typename sums::element_type;
  require(n % (Radix * Width) == 0,
          "The points of an FFT stage must be a multiple of its radix times its vectorization.");
  herdsim_read(in, n * sizeof(In), 16, HERDSIM_CALLER);
  for (const Twiddle *table : twiddles)
    herdsim_read(table, n / (Radix * Width) * sizeof(Twiddle), 1, HERDSIM_CALLER);
  herdsim_write(out, n * sizeof(Out), 16, HERDSIM_CALLER);

  const auto operations = herdsim_core.vector_ops;
  const wide butterfly_turn = Radix == 2 ? wide{-1, 0} : wide{0, part_t<wide>(inverse ? 1 : -1)};
  for (unsigned point = 0; point < n / Radix; ++point) {
    const unsigned group = point / Width;
    sums parts = zeros<typename sums::value_type, Radix>();
    for (unsigned run = 0; run < Radix; ++run) {
      const wide twiddle =
          run == 0 ? convert<wide>(int64_t(1) << twiddle_shift) : convert<wide>(twiddles[run - 1][group]);
      wide term = convert<wide>(in[(group * Radix + run) * Width + point % Width]) *
                  (inverse ? conj(twiddle) : twiddle);
      for (wide &part : parts.data) {
        part = part + term;
        for (unsigned turn = 0; turn < run; ++turn)
          term = term * butterfly_turn;
      }
    }
    const auto results = parts.template to_vector<Out>(shift);
    for (unsigned part = 0; part < Radix; ++part)
      out[part * (n / Radix) + point] = results.data[part];
  }
  herdsim_core.vector_ops = operations + n * Radix / 16;
}

} // namespace detail

template <unsigned Width, class In, class Out, class Twiddle>
HERDSIM_INLINE void fft_dit_r2_stage(const In *in, const Twiddle *twiddles, unsigned n,
                                     unsigned twiddle_shift, unsigned shift, bool inverse, Out *out) {
  detail::fft_stage<2, Width, In, Twiddle>(in, {twiddles}, n, twiddle_shift, shift, inverse, out);
}
template <unsigned Width>
HERDSIM_INLINE void fft_dit_r2_stage(const cfloat *in, const cfloat *twiddles, unsigned n, bool inverse,
                                     cfloat *out) {
  fft_dit_r2_stage<Width>(in, twiddles, n, 0, 0, inverse, out);
}

// The API takes the twiddles of the second run first.
template <unsigned Width, class In, class Out, class Twiddle>
HERDSIM_INLINE void fft_dit_r4_stage(const In *in, const Twiddle *second, const Twiddle *first,
                                     const Twiddle *third, unsigned n, unsigned twiddle_shift, unsigned shift,
                                     bool inverse, Out *out) {
  detail::fft_stage<4, Width, In, Twiddle>(in, {first, second, third}, n, twiddle_shift, shift, inverse, out);
}

} // namespace aie
