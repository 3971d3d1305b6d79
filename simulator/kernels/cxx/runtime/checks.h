// The checks of a kernel's accesses. This is a part of worker.cc.
//
// Kernels are built with the compiler's address checks: before an access they look at a shadow byte, and call
// __asan_report_* unless it is zero. All of the shared memory is marked there, but for the operands of the running
// call, so a good access costs one comparison. While a call is watched its operands stay marked, and so every
// access comes here to be recorded.
#pragma once

#include <execinfo.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "herdsim/hooks.h"
#include "protocol.h"

namespace {

// One core's copy of a library, which so has statics of its own.
struct Loaded {
  void *handle;
  Word base, size, number;
  int file;
};

Request request;
Outcome *outcome;
Word data;
// For each byte of the data: whether a watched call wrote it, and the site that read it before that.
uint32_t *marks;
Word stack_begin, stack_bytes;
uint32_t overruns[kOverruns];
int overrun_count;
Loaded *running;

unsigned char *shadow(Word address) { return reinterpret_cast<unsigned char *>((address >> 3) + kShadowOffset); }

void allow(Word begin, Word size) {
  memset(shadow(begin), 0, ((begin & 7) + size) >> 3);
  if (Word rest = (begin + size) & 7) *shadow(begin + size) = static_cast<unsigned char>(rest);
}

void forbid(Word begin, Word size) { memset(shadow(begin), kForbidden, ((begin & 7) + size + 7) >> 3); }

uint32_t site(const void *after) {
  Word offset = reinterpret_cast<Word>(after) - 1 - running->base;
  return offset >= running->size ? 0 : static_cast<uint32_t>(running->number << 24 | offset);
}

void describe(Status status, const void *caller, const char *text = "") {
  outcome->status = status;
  snprintf(outcome->text, sizeof outcome->text, "%s", text);
  memset(outcome->sites, 0, sizeof outcome->sites);
  if (!running) return;
  outcome->sites[0] = site(caller);
  void *frames[kFrames - 1];
  for (int i = 0, depth = backtrace(frames, kFrames - 1); i < depth; i++) outcome->sites[i + 1] = site(frames[i]);
}

// A fault ends the process, since the kernel may have damaged anything in it.
[[noreturn]] void stop(Status status, const void *caller, const char *text = "") {
  describe(status, caller, text);
  fflush(stdout);
  _exit(0);
}

void describe_access(Word address, Word size, bool is_write, Word detail) {
  outcome->address = address - data;
  outcome->size = size;
  outcome->is_write = is_write;
  outcome->detail = detail;
}

[[noreturn]] void bad_access(Status status, Word address, Word size, bool is_write, Word detail, const void *caller) {
  describe_access(address, size, is_write, detail);
  stop(status, caller);
}

void record(Word offset, Word size, bool is_write, const void *caller) {
  uint32_t *mark = marks + offset, reader = site(caller) + !site(caller);
  if (is_write)
    for (Word i = 0; i < size; i++) mark[i] |= kWritten;
  else
    for (Word i = 0; i < size; i++) mark[i] = mark[i] ? mark[i] : reader;
}

// Report an access after which the call goes on: once for each instruction, and not while another report waits.
void tolerate(Word address, Word size, bool is_write, Place place, const void *caller) {
  if (!running || outcome->status != kDone || overrun_count == kOverruns) return;
  for (int i = 0; i < overrun_count; i++)
    if (overruns[i] == site(caller)) return;
  overruns[overrun_count++] = site(caller);
  describe_access(address, size, is_write, place);
  describe(kOverrun, caller);
}

// An access to the shared memory that leaves its buffer.
const Operand *overrun(Word address, Word size, bool is_write, const void *caller) {
  const Operand *operand = request.operands, *end = operand + request.operand_count;
  Word offset = address - data;
  auto is_near = [&] {
    Word start = offset - operand->begin + kNearBytes, room = operand->size + 2 * kNearBytes;
    return start <= room && size <= room - start;
  };
  while (operand < end && !is_near()) operand++;
  if (operand == end || (is_write && !request.may_overrun))
    bad_access(kOutOfBounds, address, size, is_write, kShared, caller);
  Word first = offset < operand->begin ? operand->begin : offset, limit = operand->begin + operand->size;
  Word last = offset + size < limit ? offset + size : limit;
  if (request.action == kWatch && first < last) record(first, last - first, is_write, caller);
  tolerate(address, size, is_write, kShared, caller);
  return operand;
}

// The operand that these bytes belong to, or null if they lie in no shared memory and may be touched.
inline const Operand *check(Word address, Word size, bool is_write, const void *caller) {
  Word offset = address - data;
  for (Word i = 0; i < request.operand_count; i++) {
    const Operand &operand = request.operands[i];
    if (offset - operand.begin <= operand.size && size <= operand.size - (offset - operand.begin)) {
      if (request.action == kWatch) record(offset, size, is_write, caller);
      return &operand;
    }
  }
  if (offset < kDataBytes) return overrun(address, size, is_write, caller);
  for (Word at = address; at - address < size; at = (at | 7) + 1) {
    Word last = (at | 7) - address < size ? 7 : (address + size - 1) & 7;
    signed char allowed = static_cast<signed char>(*shadow(at));
    if (!allowed || static_cast<signed char>(last) < allowed) continue;
    Place place = address - stack_begin < stack_bytes ? kLocal : kStatic;
    if (is_write) bad_access(kOutOfBounds, address, size, is_write, place, caller);
    tolerate(address, size, is_write, place, caller);
    break;
  }
  return nullptr;
}

void scalar_access(Word address, Word size, bool is_write, const void *caller) {
  if (const Operand *operand = check(address, size, is_write, caller))
    outcome->scalar_accesses += (size + operand->element_bytes - 1) / operand->element_bytes;
}

// Clang reports a wide or unaligned access for its first byte and again for its last, each time with the whole size.
void wide_access(Word address, Word size, bool is_write, const void *caller) {
  static Word last_byte;
  bool is_repeat = address == last_byte;
  last_byte = is_repeat ? 0 : address + size - 1;
  if (!is_repeat) scalar_access(address, size, is_write, caller);
}

// The last read and the last write that a header announced while a call's work is counted.
struct Announced {
  Word address, size;
} announced[2];

// Only a buffer's alignment is the core's: statics and the stack are laid out by another compiler there.
inline void vector_access(const void *pointer, Word size, Word alignment, bool is_write, const void *caller) {
  Word address = reinterpret_cast<Word>(pointer);
  if (!size || !check(address, size, is_write, caller)) return;
  if (address & (alignment - 1)) bad_access(kMisaligned, address, size, is_write, alignment, caller);
  if (request.action != kProbe) return;
  (is_write ? outcome->vector_stores : outcome->vector_loads) += size;
  announced[is_write] = {address, size};
}

// Whether a header's copy becomes a call depends on how wide the host's vectors are, so it must not count again.
inline void library_access(const void *pointer, Word size, bool is_write, const void *caller) {
  Word address = reinterpret_cast<Word>(pointer), offset = address - announced[is_write].address;
  if (!size || !check(address, size, is_write, caller) || request.action != kProbe) return;
  if (offset > announced[is_write].size || size > announced[is_write].size - offset)
    (is_write ? outcome->vector_stores : outcome->vector_loads) += size;
}

// The compiler's record of a static, with the room that it has left after it.
struct Global {
  Word begin, size, size_with_gap, unused[5];
};

}  // namespace

#define CALLER __builtin_return_address(0)

extern "C" {

void herdsim_read(const void *address, unsigned bytes, unsigned alignment, const void *caller) {
  vector_access(address, bytes, alignment, false, caller);
}
void herdsim_write(const void *address, unsigned bytes, unsigned alignment, const void *caller) {
  vector_access(address, bytes, alignment, true, caller);
}
void herdsim_fault(const char *problem, const void *caller) { stop(kBrokenRule, caller, problem); }
void herdsim_refuse(const char *feature, const void *caller) { stop(kRefused, caller, feature); }

// The linker sends a kernel's calls of these functions here.
void *__wrap_memmove(void *to, const void *from, size_t size) {
  library_access(from, size, false, CALLER);
  library_access(to, size, true, CALLER);
  return memmove(to, from, size);
}
void *__wrap_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__wrap_memset(void *to, int value, size_t size) {
  library_access(to, size, true, CALLER);
  return memset(to, value, size);
}
void __wrap___assert_fail(const char *condition) { stop(kAssertion, CALLER, condition); }
void __wrap_exit() { stop(kBrokenRule, CALLER, "it calls exit, which would halt the core"); }
int __wrap___cxa_atexit() { return 0; }

// What the compiler's checks call.
#define REPORTS(size)                                                                                     \
  void __asan_report_load##size##_noabort(Word address) { scalar_access(address, size, false, CALLER); } \
  void __asan_report_store##size##_noabort(Word address) { scalar_access(address, size, true, CALLER); }
REPORTS(1)
REPORTS(2)
REPORTS(4)
REPORTS(8)
REPORTS(16)
void __asan_report_load_n_noabort(Word address, Word size) { wide_access(address, size, false, CALLER); }
void __asan_report_store_n_noabort(Word address, Word size) { wide_access(address, size, true, CALLER); }

#define SETS_SHADOW(value) \
  void __asan_set_shadow_##value(void *begin, size_t size) { memset(begin, 0x##value, size); }
SETS_SHADOW(00)
SETS_SHADOW(f1)
SETS_SHADOW(f2)
SETS_SHADOW(f3)
SETS_SHADOW(f8)

void __asan_register_globals(const Global *globals, Word count) {
  for (const Global *global = globals; global < globals + count; global++) {
    forbid(global->begin, global->size_with_gap);
    allow(global->begin, global->size);
  }
}
void __asan_unregister_globals(const Global *globals, Word count) {
  for (Word i = 0; i < count; i++) allow(globals[i].begin, globals[i].size_with_gap);
}
void __asan_handle_no_return() {}
void __asan_before_dynamic_init() {}
void __asan_after_dynamic_init() {}
}
