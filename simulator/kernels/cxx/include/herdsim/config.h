// The target's macros, and the attributes that the other headers are written with.
#pragma once

#if __AIE_ARCH__ == 20
#define __AIE2__ 1
#define __AIE_ARCH_NAME_STR__ "AIE2"
#define AIE_VECTOR_LDST_ALIGN 32
#define AIE_API_ML_VERSION 200
#elif __AIE_ARCH__ == 21
#define __AIE2P__ 1
#define __AIE_ARCH_NAME_STR__ "AIE2P"
#define AIE_VECTOR_LDST_ALIGN 64
#define AIE_API_ML_VERSION 210
#define __AIE_HAS_BFP16__ 1
#define __AIE_HAS_ACC2048__ 1
#else
#error "Define __AIE_ARCH__ as 20 (AIE2) or 21 (AIE2P)."
#endif
#ifndef __AIEARCH__
#define __AIEARCH__ __AIE_ARCH__
#endif
#ifndef __AIENGINE__
#define __AIENGINE__ 1
#endif

// A kernel that has another version for the host must still take the branch that Peano takes.
#define __aie__ 1
#define __PEANO__ 1
#ifndef __AIECC__
#define __AIECC__ 1
#endif

// A kernel is built with a check on every access, and these headers must not be. So each operation is a
// HERDSIM_OP: a function that is never inlined and never instrumented, and that announces its own accesses.
// Its return address is the kernel's line. Whatever an operation calls is HERDSIM_INLINE, and becomes part of
// it.
#ifdef __clang__
#define HERDSIM_OP __attribute__((noinline, nomerge, no_sanitize("address", "kernel-address"))) inline
#define HERDSIM_INLINE __attribute__((always_inline, nodebug)) inline
#define HERDSIM_VECTORIZE _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#pragma clang diagnostic ignored "-Wpass-failed" // a few lane loops cannot be vectorised, which is harmless
#else
#define HERDSIM_OP __attribute__((noipa, no_sanitize("address", "kernel-address"))) inline
#define HERDSIM_INLINE __attribute__((always_inline)) inline
#define HERDSIM_VECTORIZE _Pragma("GCC ivdep")
#endif
#pragma GCC diagnostic ignored "-Wpsabi" // wide host vectors pass only between inlined functions

#define HERDSIM_CALLER __builtin_return_address(0)

// The heads of lambdas that become part of their operation: of a lane's index, and of lanes' values.
#define HERDSIM_LANE(i) [&]([[maybe_unused]] unsigned i) __attribute__((always_inline))
#define HERDSIM_OF(...) [&](__VA_ARGS__) __attribute__((always_inline))
