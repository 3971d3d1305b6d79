// mlir-aie's names for loop hints. Those that Peano heeds are kept where the kernel's cycles are worked out.
#pragma once

#ifdef HERDSIM_LOOP_HINTS
#define HERDSIM_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define HERDSIM_LOOP_HINT(...) HERDSIM_PRAGMA(clang loop __VA_ARGS__)
#else
#define HERDSIM_LOOP_HINT(...)
#endif

#define AIE_ALLOCATE(...)
#define AIE_KEEP_FREE_FOR_PIPELINING(...)
#define AIE_KEEP_SW_LOOP
#define AIE_LOOP_FLATTEN
#define AIE_LOOP_GPR_REALLOC
#define AIE_LOOP_HINT(...)
#define AIE_LOOP_MAX_ITERATION_COUNT(...)
#define AIE_LOOP_MIN_ITERATION_COUNT(...) HERDSIM_LOOP_HINT(min_iteration_count(__VA_ARGS__))
#define AIE_LOOP_NO_UNROLL HERDSIM_LOOP_HINT(unroll(disable))
#define AIE_LOOP_RANGE(least, ...) AIE_LOOP_MIN_ITERATION_COUNT(least)
#define AIE_LOOP_UNROLL(...) HERDSIM_LOOP_HINT(unroll_count(__VA_ARGS__))
#define AIE_LOOP_UNROLL_FULL HERDSIM_LOOP_HINT(unroll(full))
#define AIE_MODULO_SCHEDULING_BUDGET_RATIO(...)
#define AIE_NO_HW_LOOP
#define AIE_NO_PREPARE_FOR_PIPELINING
#define AIE_PEEL_PIPELINED_LOOP(...)
#define AIE_PREPARE_FOR_PIPELINING
#define AIE_PREPARE_FOR_POSTPIPELINING
#define AIE_TRY_INITIATION_INTERVAL(...)
