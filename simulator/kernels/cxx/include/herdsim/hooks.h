// What the AIE headers ask of the runtime that runs a kernel. This file is valid C and C++.
//
// `caller` is a return address inside the kernel's own code, so the line table gives its file and line.
#ifndef HERDSIM_HOOKS_H
#define HERDSIM_HOOKS_H

#ifdef __cplusplus
extern "C" {
#endif

// The registers of the core that is running. They outlive a call, and all zeros is the state after reset.
struct herdsim_core_state {
  int rounding;   // an aie::rounding_mode; 0 is floor
  int saturation; // an aie::saturation_mode; 0 is none
  int column;
  int row;
  unsigned long long cycles; // the core's clock when the call began
  // The stack that kernels run on. Copies of vectors within it are not announced.
  unsigned long stack_begin;
  unsigned long stack_bytes;
  unsigned long long vector_ops; // a rough count of the vector instructions issued, loads and stores aside
};
extern struct herdsim_core_state herdsim_core;

// Announce a vector access, just before it is made. `address` must be a multiple of `alignment`.
// It may lie in L1, in the kernel's static data or on its stack. A bad access does not return.
void herdsim_read(const void *address, unsigned bytes, unsigned alignment, const void *caller);
void herdsim_write(const void *address, unsigned bytes, unsigned alignment, const void *caller);

// Stop, because the kernel broke a rule of the API. `problem` is a whole sentence.
__attribute__((noreturn)) void herdsim_fault(const char *problem, const void *caller);

// Stop, because the kernel needs something that is not modelled. `feature` is a noun phrase.
__attribute__((noreturn)) void herdsim_refuse(const char *feature, const void *caller);

#ifdef __cplusplus
}
#endif

#endif
