// The AIE API, for the host. docs/aie-api.md says what is here, and how closely it follows the hardware.
#pragma once

#include "../herdsim/prelude.h"

// Kernels rely on the API to bring in these parts of the standard library.
#include <cassert>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#if __has_include(                                                                                           \
    <__algorithm/clamp.h>) // libc++'s whole <algorithm> and <array> would double the time of a build
#include <__algorithm/clamp.h>
#include <__algorithm/max.h>
#include <__algorithm/min.h>
#else
#include <algorithm>
#include <array>
#endif

#include "../herdsim/fft.h"
#include "../herdsim/iterators.h"
#include "../herdsim/mmul.h"
#include "../herdsim/reduce.h"
#include "../herdsim/utilities.h"
