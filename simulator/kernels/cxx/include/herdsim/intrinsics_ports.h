// The intrinsics that reach outside the core. A kernel that has them builds, and is refused if it calls one:
// a call runs from start to end at once, so it cannot wait for another core.
#pragma once

#include "native_types.h"

namespace aie::detail {

template <class Result = void> HERDSIM_OP Result refuse(const char *feature) {
  herdsim_refuse(feature, HERDSIM_CALLER);
}

} // namespace aie::detail

#define HERDSIM_REFUSED(Result, name, feature)                                                               \
  template <class R = Result, class... Args> HERDSIM_INLINE R name(const Args &...) {                        \
    return aie::detail::refuse<R>(feature " inside a C++ kernel (" #name ")");                               \
  }

HERDSIM_REFUSED(void, acquire_equal, "a lock")
HERDSIM_REFUSED(void, acquire_greater_equal, "a lock")
HERDSIM_REFUSED(void, acquire, "a lock")
HERDSIM_REFUSED(void, release, "a lock")
HERDSIM_REFUSED(void, put_ms, "a stream")
HERDSIM_REFUSED(int, get_ss_int, "a stream")
HERDSIM_REFUSED(unsigned, get_ss_uint, "a stream")
HERDSIM_REFUSED(float, get_ss_float, "a stream")
HERDSIM_REFUSED(uint32, read_tm, "a tile register")
HERDSIM_REFUSED(void, write_tm, "a tile register")
HERDSIM_REFUSED(void, put_mcd, "a cascade")

#define HERDSIM_CASCADE(type) HERDSIM_REFUSED(type, get_scd_##type, "a cascade")
HERDSIM_CASCADE(v64int8)
HERDSIM_CASCADE(v64uint8)
HERDSIM_CASCADE(v32int16)
HERDSIM_CASCADE(v32uint16)
HERDSIM_CASCADE(v32bfloat16)
HERDSIM_CASCADE(v16int32)
HERDSIM_CASCADE(v16uint32)
HERDSIM_CASCADE(v32int32)
HERDSIM_CASCADE(v16float)
HERDSIM_CASCADE(v16acc32)
HERDSIM_CASCADE(v32acc32)
HERDSIM_CASCADE(v8acc64)
HERDSIM_CASCADE(v16acc64)
HERDSIM_CASCADE(v16accfloat)
HERDSIM_CASCADE(v32accfloat)
#undef HERDSIM_CASCADE
#undef HERDSIM_REFUSED
