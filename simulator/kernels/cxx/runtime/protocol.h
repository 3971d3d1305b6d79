// What the worker and herdsim say to each other. worker.py and shared.py have the Python side of each structure.
#pragma once

#include <stdint.h>

using Word = uint64_t;

constexpr Word kShadowOffset = Word{1} << 44;
constexpr Word kShadowChunk = 1 << 16;
constexpr Word kDataBytes = 1 << 30;
constexpr Word kNearBytes = 1 << 15;  // Half of the gap between two buffers.
constexpr unsigned char kForbidden = 0xff;
constexpr uint32_t kWritten = 1u << 31;
constexpr int kIntegers = 32, kFloats = 8, kOperands = 16, kFrames = 24, kCores = 1024, kLoaded = 8192, kOverruns = 64;
constexpr int kTicksInASecond = 4, kQueued = 64;

enum Action : Word { kLoad, kRun, kWatch, kProbe, kReset, kRunQueue };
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

// What a request gave. A site is the number of a library, and then 24 bits of an address in it. `position` is
// that of the last request of a queue that was begun.
struct Outcome {
  Word status, printed_bytes, result, position;
  Word address, size, is_write, detail;
  Word vector_loads, vector_stores, vector_ops, scalar_accesses;
  Word sites[kFrames];
  char text[1024];
  char printed[(1 << 20) - 1024 - 8 * (12 + kFrames)];
};
