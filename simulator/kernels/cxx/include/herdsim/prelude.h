// What the AIE compilers give a kernel before it includes anything: types, keywords and intrinsics.
// The builder passes this file with -include.
#pragma once

#ifdef __cplusplus

// libc++ otherwise pulls in most of itself, which takes longer than the rest of a build.
#define _LIBCPP_REMOVE_TRANSITIVE_INCLUDES

// Sizes often come as -DN=64, and these headers use such letters as names.
#pragma push_macro("A")
#pragma push_macro("B")
#pragma push_macro("C")
#pragma push_macro("D")
#pragma push_macro("F")
#pragma push_macro("H")
#pragma push_macro("I")
#pragma push_macro("K")
#pragma push_macro("M")
#pragma push_macro("N")
#pragma push_macro("R")
#pragma push_macro("T")
#pragma push_macro("V")
#pragma push_macro("X")
#undef A
#undef B
#undef C
#undef D
#undef F
#undef H
#undef I
#undef K
#undef M
#undef N
#undef R
#undef T
#undef V
#undef X

#include "addressing.h"
#include "intrinsics_conversions.h"
#include "intrinsics_lanes.h"
#include "intrinsics_ports.h"
#include "intrinsics_products.h"
#include "intrinsics_shuffles.h"
#include "lookup.h"
#include "operators.h"
#include "tile.h"

#include "hints.h"

#pragma pop_macro("A")
#pragma pop_macro("B")
#pragma pop_macro("C")
#pragma pop_macro("D")
#pragma pop_macro("F")
#pragma pop_macro("H")
#pragma pop_macro("I")
#pragma pop_macro("K")
#pragma pop_macro("M")
#pragma pop_macro("N")
#pragma pop_macro("R")
#pragma pop_macro("T")
#pragma pop_macro("V")
#pragma pop_macro("X")

#endif
