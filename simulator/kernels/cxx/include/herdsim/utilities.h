// The API's helpers for unrolling loops and for printing.
#pragma once

#include <stdio.h>

#include "operands.h"

namespace aie {

// The index that an unrolled body is given. It converts to a constant.
template <class T, T Start, T End, T Value, T Step = 1> struct unroll_context {
  constexpr operator T() const { return Value; }
  static constexpr T current() { return Value; }
  static constexpr T min() { return Start; }
  static constexpr T max() { return End - 1; }
};

template <class T, T Start, T End, T Step = 1, T Value = Start, class F>
HERDSIM_INLINE void unroll_for(F &&body) {
  if constexpr (Step > 0 ? Value < End : Value > End) {
    if constexpr (std::is_invocable_v<F>)
      body();
    else
      body(unroll_context<T, Start, End, Value, Step>());
    unroll_for<T, Start, End, Step, Value + Step>(body);
  }
}
template <unsigned Times, class F> HERDSIM_INLINE void unroll_times(F &&body) {
  unroll_for<unsigned, 0, Times>(body);
}

namespace utils {
using aie::unroll_for;
using aie::unroll_times;
} // namespace utils

namespace detail {

template <class X> void print_lane(X x) {
  if constexpr (is_complex_v<X>) {
    print_lane(x.real);
    print_lane(x.imag);
  } else if constexpr (is_floating_point_v<X>) {
    printf("%f ", double(x));
  } else {
    printf("%lld ", (long long)x);
  }
}

} // namespace detail

template <class R> void print(const R &r, bool newline = false, const char *prefix = nullptr) {
  printf("%s", prefix ? prefix : "");
  for (unsigned i = 0; i < R::size(); ++i) {
    if constexpr (detail::Register<R>)
      detail::print_lane(r.lane(i));
    else
      printf("%d", r.test(i));
  }
  printf("%s", newline ? "\n" : "");
}

template <detail::Register R> void print_matrix(const R &r, unsigned columns, const char *prefix = nullptr) {
  printf("%s", prefix ? prefix : "");
  for (unsigned i = 0; i < R::size(); ++i) {
    detail::print_lane(r.lane(i));
    printf("%s", (i + 1) % columns == 0 ? "\n" : "");
  }
}

} // namespace aie
