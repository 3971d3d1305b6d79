// The type of the kernels that are built with -DBIT_WIDTH=8, 16 or 32.
#pragma once

#include "streaming.h"

#if BIT_WIDTH == 8
using pixel = uint8_t;
#elif BIT_WIDTH == 16
using pixel = int16_t;
#else
using pixel = int32_t;
#endif

constexpr int pixel_lanes = aie::native_vector_length_v<pixel>;
