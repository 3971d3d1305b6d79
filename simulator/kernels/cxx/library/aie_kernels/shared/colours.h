// 32 RGBA pixels, as a vector for each colour.
#pragma once

#include "streaming.h"

struct colours {
  v32uint8 red, green, blue;

  explicit colours(const uint8_t *rgba) {
    const auto bytes = aie::concat(aie::load_v<32>(rgba), aie::load_v<32>(rgba + 32),
                                   aie::load_v<32>(rgba + 64), aie::load_v<32>(rgba + 96));
    red = aie::filter_even(aie::filter_even(bytes));
    green = aie::filter_even(aie::filter_odd(bytes));
    blue = aie::filter_odd(aie::filter_even(bytes));
  }
};
