// Keywords and scheduling hints of the AIE compilers. None of them changes what a kernel computes.
#pragma once

// Peano is an older clang, which accepts `x.template f(...)`.
#ifdef __clang__
#if __has_warning("-Wmissing-template-arg-list-after-template-kw")
#pragma clang diagnostic ignored "-Wmissing-template-arg-list-after-template-kw"
#endif
#endif

#define restrict __restrict

#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d
#define __aie_dm_resource_ab
#define __aie_dm_resource_ac
#define __aie_dm_resource_ad
#define __aie_dm_resource_bc
#define __aie_dm_resource_bd
#define __aie_dm_resource_cd
#define __aie_dm_resource_stack
#define __aie_register(...)
#define __aie_inline __attribute__((always_inline))
#define __aie_noinline __attribute__((noinline))

#define chess_allocate(...)
#define chess_flatten_loop
#define chess_keep_free_for_pipelining(...)
#define chess_keep_sw_loop
#define chess_loop_count(...)
#define chess_loop_range(...)
#define chess_modulo_scheduling_budget_ratio(...)
#define chess_no_hw_loop
#define chess_no_prepare_for_pipelining
#define chess_no_unroll
#define chess_peel_pipelined_loop(...)
#define chess_pipeline_adjust_preamble(...)
#define chess_pipeline_initiation_interval(...)
#define chess_pipeline_non_leaf_loop_solution(...)
#define chess_prepare_for_pipelining
#define chess_require_pipelining(...)
#define chess_storage(...)
#define chess_unroll_loop(...)
#define chess_unroll_loop_assuming_multiple(...)
#define chess_unroll_loop_preamble(...)

#define chess_alignof(...) alignof(__VA_ARGS__)
#define chess_const(...) __builtin_constant_p(__VA_ARGS__)
#define chess_copy(...) (__VA_ARGS__)
#define chess_dont_care(...) (__VA_ARGS__{})
#define chess_dont_warn_dead(...) ((void)(__VA_ARGS__))
#define chess_manifest(...) (__builtin_constant_p(__VA_ARGS__) && (__VA_ARGS__))
#define chess_memory_fence() ((void)0)
#define chess_report(...) ((void)(__VA_ARGS__))
#define chess_separator() ((void)0)
#define chess_separator_scheduler(...) ((void)0)
#define chess_separator_scheduler_local() ((void)0)
#define __builtin_aie2p_sched_barrier() ((void)0)
#define __builtin_aiev2_sched_barrier() ((void)0)

// Markers for the hardware trace.
inline void event0() {}
inline void event1() {}
