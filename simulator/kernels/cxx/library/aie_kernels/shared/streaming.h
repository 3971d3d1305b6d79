// The loops of the kernels that work through their buffers once.
#pragma once

#include <aie_api/aie.hpp>
#include <aie_kernels/aie_kernel_utils.h>

namespace herdsim_streaming {

// The length of the kernels that are not told one.
constexpr int tile_length = 1024;
// The values of bfloat16 that one load or store moves.
constexpr unsigned port_lanes = aie::vector_decl_align / 2;

// The library's loops promise their trips and keep their buffers apart, so that they are pipelined. These do too,
// for their cycles. The host does not rely on the count, and an output may still be one of the inputs.
#define HERDSIM_PIPELINED AIE_LOOP_MIN_ITERATION_COUNT(16)

// Stores `f` of each vector of the inputs. A length that is not a multiple of Lanes is overrun, as on the
// core.
template <unsigned Lanes, class Out, class F, class... In>
void by_vectors(int length, Out *__restrict out, F f, const In *...in) {
  HERDSIM_PIPELINED
  for (; length > 0; length -= Lanes, out += Lanes, ((in += Lanes), ...))
    aie::store_v(out, aie::vector<Out, Lanes>(f(aie::load_v<Lanes>(in)...)));
}

template <class Out, class F, class... In> void by_elements(int length, Out *out, F f, const In *...in) {
  for (int at = 0; at < length; ++at)
    out[at] = f(in[at]...);
}

// Combines the vectors of `in` lane by lane.
template <class T, class F> aie::vector<T> fold_vectors(const T *in, int length, T start, F f) {
  auto folded = aie::broadcast<T>(start);
  HERDSIM_PIPELINED
  for (int at = 0; at < length; at += folded.size())
    folded = f(folded, aie::load_v(in + at));
  return folded;
}

// Adds up `f` of each 16 values, as floats.
template <class T, class F> float sum_of(const T *in, int length, F f) {
  auto sums = aie::zeros<accfloat, 16>();
  HERDSIM_PIPELINED
  for (int at = 0; at < length; at += 16)
    sums += f(aie::load_v<16>(in + at));
  return aie::reduce_add(sums.to_vector());
}

template <class T, class Folded, class F> Folded fold_elements(const T *in, int length, Folded folded, F f) {
  for (int at = 0; at < length; ++at)
    folded = f(folded, in[at]);
  return folded;
}

constexpr auto plus = [](const auto &a, const auto &b) { return aie::add(a, b); };
constexpr auto times = [](const auto &a, const auto &b) { return aie::mul(a, b); };
constexpr auto larger = [](const auto &a, const auto &b) { return aie::max(a, b); };
constexpr auto smaller = [](const auto &a, const auto &b) { return aie::min(a, b); };

} // namespace herdsim_streaming
