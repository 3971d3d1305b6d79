// Sliding products, for filters: each lane is a dot product of the coefficients with a window of the data.
#pragma once

#include "multiply.h"

namespace aie {

namespace detail {

// Lane l of a single channel adds coefficients[c + p * CoeffStep] * data[d + l * StepY + p * StepX] over the
// points p. With several channels, they lie side by side in both vectors. Indices wrap around.
template <unsigned Channels, unsigned Points, int CoeffStep, int StepX, int StepY, class R, class C, class D>
HERDSIM_OP R slide(const R &acc, const C &coefficients, unsigned c, const D &data, unsigned d) {
  using lane = typename R::element_type;
  const auto weight = own_lanes(coefficients);
  const auto sample = own_lanes(data);
  reading(acc);
  issue(R::size() * Points, 128);
  return compute<R>(
      HERDSIM_LANE(i) {
    const unsigned output = i / Channels, channel = i % Channels;
    lane sum = acc.lane(i);
    for (unsigned p = 0; p < Points; ++p) {
      const unsigned at_weight = (c + p * CoeffStep) * Channels + channel;
      const unsigned at_sample = (d + output * StepY + p * StepX) * Channels + channel;
      sum = sum + convert<lane>(weight(at_weight % operand<C>::size)) *
                      convert<lane>(sample(at_sample % operand<D>::size));
    }
    return sum;
  });
}

} // namespace detail

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep, int StepX, int StepY,
          class Coeff, class Data, class Tag = accauto>
struct sliding_mul_ch_ops {
  using coeff_type = Coeff;
  using data_type = Data;
  using accum_type = accum<detail::product_tag_t<Tag, Coeff, Data>, Outputs * Channels>;
  static constexpr unsigned lanes = Outputs * Channels;
  static constexpr unsigned points = Points;

  template <class R, class C, class D>
  static HERDSIM_INLINE R mac(const R &acc, const C &coefficients, unsigned c, const D &data, unsigned d) {
    return detail::slide<Channels, Points, CoeffStep, StepX, StepY>(acc, coefficients, c, data, d);
  }
  template <class R, class C, class D>
  static HERDSIM_INLINE R mac(const detail::subtracting<R> &acc, const C &coefficients, unsigned c,
                              const D &data, unsigned d) {
    return neg(mac(neg<R>(acc), coefficients, c, data, d));
  }
  template <class C, class D>
  static HERDSIM_INLINE accum_type mul(const C &coefficients, unsigned c, const D &data, unsigned d) {
    return mac(zeros<typename accum_type::value_type, lanes>(), coefficients, c, data, d);
  }
  template <class C, class D>
  static HERDSIM_INLINE accum_type negmul(const C &coefficients, unsigned c, const D &data, unsigned d) {
    return neg(mul(coefficients, c, data, d));
  }
};

template <unsigned Lanes, unsigned Points, int CoeffStep, int StepX, int StepY, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_ops = sliding_mul_ch_ops<Lanes, 1, Points, CoeffStep, StepX, StepY, Coeff, Data, Tag>;

// The x, y and xy forms take one step, for the axes in their name.
#define HERDSIM_SLIDING_AXES(axes, x, y)                                                                     \
  template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,               \
            class Tag = accauto>                                                                             \
  using sliding_mul_##axes##_ops = sliding_mul_ops<Lanes, Points, CoeffStep, x, y, Coeff, Data, Tag>;        \
  template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep, int Step, class Coeff,      \
            class Data, class Tag = accauto>                                                                 \
  using sliding_mul_ch_##axes##_ops =                                                                        \
      sliding_mul_ch_ops<Outputs, Channels, Points, CoeffStep, x, y, Coeff, Data, Tag>;
HERDSIM_SLIDING_AXES(x, Step, 1)
HERDSIM_SLIDING_AXES(y, 1, Step)
HERDSIM_SLIDING_AXES(xy, Step, Step)
#undef HERDSIM_SLIDING_AXES

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep = 1, int StepX = 1,
          int StepY = StepX, class Tag = accauto, class C, class D>
HERDSIM_INLINE auto sliding_mul_ch(const C &coefficients, unsigned c, const D &data, unsigned d) {
  return sliding_mul_ch_ops<Outputs, Channels, Points, CoeffStep, StepX, StepY, detail::element_t<C>,
                            detail::element_t<D>, Tag>::mul(coefficients, c, data, d);
}

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep = 1, int StepX = 1,
          int StepY = StepX, class R, class C, class D>
HERDSIM_INLINE auto sliding_mac_ch(const R &acc, const C &coefficients, unsigned c, const D &data,
                                   unsigned d) {
  return sliding_mul_ch_ops<Outputs, Channels, Points, CoeffStep, StepX, StepY, detail::element_t<C>,
                            detail::element_t<D>>::mac(acc, coefficients, c, data, d);
}

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int StepX = 1, int StepY = StepX,
          class Tag = accauto, class C, class D>
HERDSIM_INLINE auto sliding_mul(const C &coefficients, unsigned c, const D &data, unsigned d) {
  return sliding_mul_ch<Lanes, 1, Points, CoeffStep, StepX, StepY, Tag>(coefficients, c, data, d);
}

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int StepX = 1, int StepY = StepX, class R,
          class C, class D>
HERDSIM_INLINE auto sliding_mac(const R &acc, const C &coefficients, unsigned c, const D &data, unsigned d) {
  return sliding_mac_ch<Lanes, 1, Points, CoeffStep, StepX, StepY>(acc, coefficients, c, data, d);
}

} // namespace aie
