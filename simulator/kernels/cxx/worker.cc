// The process that runs kernels. worker.py starts it, and has the Python side of each structure here.
//
// Kernels are built with the compiler's address checks: before an access they look at a shadow byte, and call
// __asan_report_* unless it is zero. All of the shared memory is marked there, but for the operands of the running
// call, so a good access costs one comparison. While a call is watched its operands stay marked, and so every
// access comes here to be recorded.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "herdsim/hooks.h"

herdsim_core_state herdsim_core;

namespace {

using Word = uint64_t;

constexpr Word kShadowOffset = Word{1} << 44;
constexpr Word kShadowChunk = 1 << 16;
constexpr Word kDataBytes = 1 << 30;
constexpr Word kNearBytes = 1 << 15;  // Half of the gap between two buffers.
constexpr unsigned char kForbidden = 0xff;
constexpr uint32_t kWritten = 1u << 31;
constexpr int kIntegers = 32, kFloats = 8, kOperands = 16, kFrames = 24, kCores = 1024, kLoaded = 8192, kOverruns = 64;
constexpr int kTicksInASecond = 4;

enum Action : Word { kLoad, kRun, kWatch, kProbe, kReset };
enum Status : Word { kDone, kOutOfBounds, kMisaligned, kSignal, kEndless, kBrokenRule, kRefused, kAssertion, kLost,
                    kOverrun };
enum Place : Word { kShared, kLocal, kStatic };

// The buffer behind a pointer, by its offset in the shared memory.
struct Operand {
  Word begin, size, element_bytes;
};

// Bit i of `pointers` says that integer i is an offset in the shared memory. A read just outside a buffer does not
// stop the call, and with `may_overrun` neither does a write.
struct Request {
  Word action, function, core, column, row, returns_float, may_overrun, pointers, operand_count;
  Word integers[kIntegers], floats[kFloats];
  Operand operands[kOperands];
};

// What a request gave. A site is the number of a library, and then 24 bits of an address in it.
struct Outcome {
  Word status, printed_bytes, result;
  Word address, size, is_write, detail;
  Word vector_loads, vector_stores, vector_ops, scalar_accesses;
  Word sites[kFrames];
  char text[1024];
  char printed[(1 << 20) - 1024 - 8 * (11 + kFrames)];
};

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
herdsim_core_state cores[kCores];
Loaded loaded[kLoaded], *running;
int loaded_count, ticks, most_ticks;
Word stack_begin, stack_bytes;
uint32_t overruns[kOverruns];
int overrun_count;

struct Function {
  void *address;
  Loaded *library;
} functions[kLoaded];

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
  if (operand == end || (is_write && !request.may_overrun)) bad_access(kOutOfBounds, address, size, is_write, kShared, caller);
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

// Only a buffer's alignment is the core's: statics and the stack are laid out by another compiler there.
inline void vector_access(const void *pointer, Word size, Word alignment, bool is_write, const void *caller) {
  Word address = reinterpret_cast<Word>(pointer);
  if (!size || !check(address, size, is_write, caller)) return;
  if (address & (alignment - 1)) bad_access(kMisaligned, address, size, is_write, alignment, caller);
  if (request.action == kProbe) (is_write ? outcome->vector_stores : outcome->vector_loads) += size;
}

const void *instruction_after(void *context) {
  const mcontext_t &state = static_cast<ucontext_t *>(context)->uc_mcontext;
#ifdef __x86_64__
  return reinterpret_cast<const char *>(state.gregs[REG_RIP]) + 1;
#else
  return reinterpret_cast<const char *>(state.pc) + 1;
#endif
}

// The shadow of all memory would take terabytes of addresses, so each part is mapped when it is first touched.
bool map_shadow(Word address) {
  if (address - kShadowOffset >= 2 * kShadowOffset) return false;
  Word begin = address & ~(kShadowChunk - 1);
  void *chunk = reinterpret_cast<void *>(begin);
  if (mmap(chunk, kShadowChunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != chunk) return false;
  if (((begin - kShadowOffset) << 3) - data < kDataBytes) memset(chunk, kForbidden, kShadowChunk);
  return true;
}

void on_signal(int number, siginfo_t *info, void *context) {
  Word address = reinterpret_cast<Word>(info->si_addr);
  if (number == SIGSEGV && map_shadow(address)) return;
  if (number == SIGVTALRM) {
    if (running && ++ticks > most_ticks) stop(kEndless, instruction_after(context));
    return;
  }
  outcome->address = address;
  outcome->detail = static_cast<Word>(number);
  outcome->size = address - (stack_begin - (1 << 20)) < (2 << 20);  // Whether the stack has run out.
  stop(kSignal, instruction_after(context));
}

void start_clock() {
  timeval tick = {0, 1000000 / kTicksInASecond};
  itimerval clock = {tick, tick};
  setitimer(ITIMER_VIRTUAL, &clock, nullptr);
}

ssize_t keep_printed(void *, const char *text, size_t size) {
  size_t room = sizeof outcome->printed - outcome->printed_bytes, kept = size < room ? size : room;
  memcpy(outcome->printed + outcome->printed_bytes, text, kept);
  outcome->printed_bytes += kept;
  return static_cast<ssize_t>(size);
}

// The library is at operand 0, and the symbol in `text`. Integer 0 is its number, and 1 the copy to use or make.
void load() {
  Loaded &library = loaded[request.integers[1]];
  if (!library.handle) {
    char path[64];
    library.file = memfd_create("kernel", 0);
    const Operand &image = request.operands[0];
    ssize_t written = write(library.file, reinterpret_cast<void *>(data + image.begin), image.size);
    if (written != static_cast<ssize_t>(image.size)) stop(kLost, nullptr, "its code cannot be copied");
    // The file stays open, because libraries of one name are taken to be the same.
    snprintf(path, sizeof path, "/proc/self/fd/%d", library.file);
    link_map *map;
    if (!(library.handle = dlopen(path, RTLD_NOW)) || dlinfo(library.handle, RTLD_DI_LINKMAP, &map))
      stop(kLost, nullptr, dlerror());
    library.base = map->l_addr;
    library.size = reinterpret_cast<Word>(map->l_ld) - map->l_addr;  // Its dynamic section follows its code.
    library.number = request.integers[0];
    loaded_count++;
  }
  functions[request.function] = {dlsym(library.handle, outcome->text), &library};
  if (!functions[request.function].address) stop(kLost, nullptr, dlerror());
}

// Integers and floats fill registers of their own in order, so one call with many of each fits any signature.
template <typename Result, int... i>
Word invoke(void *address) {
  double f[kFloats];
  memcpy(f, request.floats, sizeof f);
  using Signature = Result(double, double, double, double, double, double, double, double, decltype(i + Word{})...);
  Result result =
      reinterpret_cast<Signature *>(address)(f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], request.integers[i]...);
  Word bits;
  memcpy(&bits, &result, sizeof bits);
  return bits;
}

template <typename Result, int... i>
Word call_with_all(void *address) {
  if constexpr (sizeof...(i) == kIntegers)
    return invoke<Result, i...>(address);
  else
    return call_with_all<Result, i..., sizeof...(i)>(address);
}

void run() {
  const Function &function = functions[request.function];
  for (int i = 0; i < kIntegers; i++) request.integers[i] += request.pointers >> i & 1 ? data : 0;
  const Operand *end = request.operands + (request.action == kRun ? request.operand_count : 0);
  for (const Operand *operand = request.operands; operand < end; operand++) allow(data + operand->begin, operand->size);
  herdsim_core = cores[request.core];
  herdsim_core.column = static_cast<int>(request.column);
  herdsim_core.row = static_cast<int>(request.row);
  herdsim_core.vector_ops = 0;
  herdsim_core.stack_begin = stack_begin;
  herdsim_core.stack_bytes = stack_bytes;
  ticks = 0;
  running = function.library;
  outcome->result = request.returns_float ? call_with_all<double>(function.address) : call_with_all<Word>(function.address);
  running = nullptr;
  outcome->vector_ops = herdsim_core.vector_ops;
  cores[request.core] = herdsim_core;
  fflush(stdout);
  for (const Operand *operand = request.operands; operand < end; operand++) forbid(data + operand->begin, operand->size);
}

// Count a call's work in a child, which leaves no trace in the statics and may fail.
void probe() {
  outcome->vector_loads = outcome->vector_stores = outcome->vector_ops = outcome->scalar_accesses = 0;
  pid_t child = fork();
  if (!child) {
    start_clock();
    run();
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  outcome->status = kDone;
  outcome->printed_bytes = 0;
}

void reset() {
  for (; loaded_count; loaded[loaded_count] = {}) {
    dlclose(loaded[--loaded_count].handle);
    close(loaded[loaded_count].file);
  }
  memset(cores, 0, sizeof cores);
}

void handle_signals() {
  static char stack[1 << 18];
  stack_t own = {stack, 0, sizeof stack};
  sigaltstack(&own, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaddset(&action.sa_mask, SIGVTALRM);
  const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM};
  for (int number : numbers) sigaction(number, &action, nullptr);
  void *frame;
  backtrace(&frame, 1);  // Its first use loads a library, which a handler must not do.
  start_clock();
}

void serve() {
  while (read(STDIN_FILENO, &request, sizeof request) == sizeof request) {
    if (request.action == kLoad)
      load();
    else if (request.action == kProbe)
      probe();
    else if (request.action == kReset)
      reset();
    else
      run();
    char has_news = outcome->printed_bytes || outcome->status;
    if (write(STDOUT_FILENO, &has_news, 1) != 1) return;
  }
}

// The compiler's record of a static, with the room that it has left after it.
struct Global {
  Word begin, size, size_with_gap, unused[5];
};

}  // namespace

#define CALLER __builtin_return_address(0)

extern "C" {

// `file` holds the data, then the marks, then the outcome. One call may take `seconds` of the processor.
int herdsim_serve(int file, double seconds) {
  const Word bytes = 5 * kDataBytes + sizeof(Outcome), span = 8 * kShadowChunk;
  stack_bytes = 8 << 20;
  // A chunk of the shadow is all for the data, or not at all. The room that is left out guards the stack.
  void *room = mmap(nullptr, bytes + stack_bytes + 4 * span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  stack_begin = reinterpret_cast<Word>(room) + 2 * span;
  data = (stack_begin + stack_bytes + 2 * span) & ~(span - 1);
  if (room == MAP_FAILED || mprotect(reinterpret_cast<void *>(stack_begin), stack_bytes, PROT_READ | PROT_WRITE) ||
      mmap(reinterpret_cast<void *>(data), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
    return 1;
  marks = reinterpret_cast<uint32_t *>(data + kDataBytes);
  outcome = reinterpret_cast<Outcome *>(marks + kDataBytes);
  most_ticks = static_cast<int>(seconds * kTicksInASecond);
  stdout = stderr = fopencookie(nullptr, "w", {nullptr, keep_printed, nullptr, nullptr});
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  handle_signals();
  ucontext_t outer, inner;
  getcontext(&inner);
  inner.uc_stack = {reinterpret_cast<void *>(stack_begin), 0, stack_bytes};
  inner.uc_link = &outer;
  makecontext(&inner, serve, 0);
  swapcontext(&outer, &inner);
  _exit(0);
}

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
  vector_access(from, size, 1, false, CALLER);
  vector_access(to, size, 1, true, CALLER);
  return memmove(to, from, size);
}
void *__wrap_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__wrap_memset(void *to, int value, size_t size) {
  vector_access(to, size, 1, true, CALLER);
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
