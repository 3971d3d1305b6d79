// The process that runs kernels: it loads them, calls them, and catches what stops them. worker.py starts it.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "checks.h"

herdsim_core_state herdsim_core;

namespace {

herdsim_core_state cores[kCores];
Loaded loaded[kLoaded];
int loaded_count, ticks, most_ticks;

struct Function {
  void *address;
  Loaded *library;
} functions[kLoaded];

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
    if (++ticks > most_ticks) stop(kEndless, instruction_after(context));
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
  for (const Operand *operand = request.operands; operand < end; operand++)
    allow(data + operand->begin, operand->size);
  herdsim_core = cores[request.core];
  herdsim_core.column = static_cast<int>(request.column);
  herdsim_core.row = static_cast<int>(request.row);
  herdsim_core.vector_ops = 0;
  herdsim_core.stack_begin = stack_begin;
  herdsim_core.stack_bytes = stack_bytes;
  running = function.library;
  outcome->result =
      request.returns_float ? call_with_all<double>(function.address) : call_with_all<Word>(function.address);
  running = nullptr;
  outcome->vector_ops = herdsim_core.vector_ops;
  cores[request.core] = herdsim_core;
  fflush(stdout);
  for (const Operand *operand = request.operands; operand < end; operand++)
    forbid(data + operand->begin, operand->size);
}

// Count a call's work in a child, which leaves no trace in the statics. It may fail, and its status stays to say how.
void probe() {
  outcome->vector_loads = outcome->vector_stores = outcome->vector_ops = outcome->scalar_accesses = 0;
  pid_t child = fork();
  if (!child) {
    start_clock();
    run();
    _exit(0);
  }
  waitpid(child, nullptr, 0);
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

bool has_news() { return outcome->printed_bytes || outcome->status; }

// The request gives the number of those that follow it. They are run up to the first that has something to tell.
void run_queue() {
  static Request queue[kQueued];
  const Word count = request.function, bytes = count * sizeof(Request);
  for (Word got = 0; got < bytes;) {
    const ssize_t more = read(STDIN_FILENO, reinterpret_cast<char *>(queue) + got, bytes - got);
    if (more <= 0) _exit(0);
    got += static_cast<Word>(more);
  }
  for (Word i = 0; i < count && !has_news(); i++) {
    request = queue[i];
    outcome->position = i;
    ticks = 0;
    run();
  }
}

void serve() {
  while (read(STDIN_FILENO, &request, sizeof request) == sizeof request) {
    ticks = 0;
    if (request.action == kLoad)
      load();
    else if (request.action == kProbe)
      probe();
    else if (request.action == kReset)
      reset();
    else if (request.action == kRunQueue)
      run_queue();
    else
      run();
    char answer = has_news();
    if (write(STDOUT_FILENO, &answer, 1) != 1) return;
  }
}

}  // namespace

// `file` holds the data, then the marks, then the outcome. One call may take `seconds` of the processor.
extern "C" int herdsim_serve(int file, double seconds) {
  const Word bytes = 5 * kDataBytes + sizeof(Outcome), span = 8 * kShadowChunk;
  stack_bytes = 8 << 20;
  // A chunk of the shadow is all for the data, or not at all. The room that is left out guards the stack.
  void *room = mmap(nullptr, bytes + stack_bytes + 4 * span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  stack_begin = reinterpret_cast<Word>(room) + 2 * span;
  data = (stack_begin + stack_bytes + 2 * span) & ~(span - 1);
  const int access = PROT_READ | PROT_WRITE;
  if (room == MAP_FAILED || mprotect(reinterpret_cast<void *>(stack_begin), stack_bytes, access) ||
      mmap(reinterpret_cast<void *>(data), bytes, access, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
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
