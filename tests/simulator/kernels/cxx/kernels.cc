// Kernels that work, and kernels that fail in each way. A comment marks each line that a test looks for.
#include <aie_api/aie.hpp>
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int table[5] = {1, 2, 3, 4, 5};

static inline void put(int *out, int i, int value) {
  out[i] = value; // put
}

__attribute__((noinline)) static int descend(volatile int *above) {
  volatile int here[64] = {*above};
  return descend(here) + here[1]; // descend
}

extern "C" {

void add(const int *in, int *out, int n, int amount) {
#pragma clang loop min_iteration_count(2) max_iteration_count(64)
  for (int i = 0; i < n; i++)
    put(out, i, in[i % 64] + amount); // add
}

void copy_vectors(const int *in, int *out, int from, int to) {
  for (int i = 0; i < 64; i += 16) {
    auto part = aie::load_v<16>(in + from + i); // load
    aie::store_v(out + to + i, aie::add(part, 1)); // store
  }
}

void mixed(float gain, const int *in, int8_t small, int *out, bfloat16 half, uint16_t wide) {
  memset(out, 0, 256);
  out[0] = int(gain * in[1]), out[1] = small, out[2] = int(float(half) * 4), out[3] = wide, out[4] = sqrtf(in[49]);
}

float total(const int *in) { return in[1] + in[2] + 0.5f; }

void count(const int *in, int *out) {
  static int calls;
  memset(out, 0, 256);
  out[0] = ++calls;
  out[1] = aie::get_rounding() == aie::rounding_mode::conv_even;
  if (in[0]) aie::set_rounding(aie::rounding_mode::conv_even);
}

void say(const int *in, int *out) {
  memset(out, 0, 256);
  printf("first is ");
  printf("%d\nno end", in[0]);
}

void tell(const int *in, int *out, int most) {
  static int calls;
  for (int i = 0; i < 64; i++)
    out[i] = in[i] + calls;
  if (++calls % 7 == 0) printf("call %d\n", calls);
  assert(calls < most); // most
}

int ticket(const int *) {
  static int calls;
  return ++calls / 50;
}

void write_once(int *row, int *out, int when) {
  static int calls;
  out[0] = row[0];
  if (calls++ == when) row[1] = 7;
}

void read_past(const int *in, int *out) {
  static int calls;
  memset(out, 0, 256);
  if (calls == 1) out[0] = in[64];
  if (calls++ == 10) out[1] = in[65];
}

void sum_into(const int *in, int *out) {
  for (int i = 0; i < 64; i++)
    out[i] += in[i]; // accumulate
}

void write_then_read(const int *, int *out, int step) {
  for (int i = 0; i < 64; i++)
    out[i] = i < step ? 1 : out[i - step] + 1;
}

void climb(const int *in, int *out, int by_division) {
  memset(out, by_division ? 300 / in[1] - 300 : 0, 256);
  while (out[0] < 300) out[0] += in[1];
}

void fail(const int *in, int *out, int how, int n) {
  volatile int local[4] = {};
  switch (how) {
  case 0: local[n] = 1; break; // local
  case 1: table[n] = 1; break; // static
  case 2: out[0] = in[1] / n; break; // divide
  case 3: *(volatile int *)(intptr_t)n = 3; break; // null
  case 4: out[0] = descend(local); break;
  case 5: while (local[0] == 0) {} break; // endless
  case 6: assert(n > 0); break; // assert
  case 7: memcpy(out, in, n); break; // memcpy
  case 8: abort(); // abort
  case 9: exit(0); // exit
  case 10: out[0] = in[n]; break; // far
  }
  out[1] = table[in[0]] + local[1];
}
}
