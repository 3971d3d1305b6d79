// AIE2P's block floats. In bfp16ebs8, eight values share an exponent and keep a signed 8-bit mantissa each.
// A value is mantissa * 2^(exponent - 133).
#pragma once

#include "accum.h"

// One block as it lies in memory.
struct bfp16ebs8 {
  uint8_t exponent;
  int8_t mantissas[8];
};

namespace aie {

namespace detail {

template <> inline constexpr bool is_block_type<bfp16ebs8> = true;

// Matrix products are the hottest code of most kernels, so they use the host's vectors directly.
template <class T, unsigned N> struct host_vector {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, unsigned N> using host_t = typename host_vector<T, N>::type;

template <unsigned Distance, class H, size_t... I> HERDSIM_INLINE H larger_of_pair(const H &x, std::index_sequence<I...>) {
  const H partner = __builtin_shufflevector(x, x, (I ^ Distance)...);
  return x > partner ? x : partner;
}

// Gives each lane the largest value in its block, whose eight lanes are Stride apart.
template <unsigned Stride, class H> HERDSIM_INLINE H largest_in_block(const H &x) {
  constexpr std::make_index_sequence<sizeof(H) / sizeof(int32_t)> all;
  return larger_of_pair<Stride>(larger_of_pair<2 * Stride>(larger_of_pair<4 * Stride>(x, all), all), all);
}

// N floats as mantissas, each beside the exponent of its block.
template <unsigned N> struct block_lanes {
  using ints = host_t<int32_t, N>;
  using floats = host_t<float, N>;

  ints mantissa;
  ints exponent;

  // Rounds by the core's mode. If a mantissa rounds up to 128, its block takes the next exponent.
  template <unsigned Stride> static HERDSIM_INLINE block_lanes of(const float *values) {
    ints bits;
    __builtin_memcpy(&bits, values, sizeof bits);
    const ints own = (bits >> 23) & 0xff;
    const ints sign = bits >> 31;
    const ints significand = ((((bits & 0x7fffff) | 0x800000) & (own != 0)) ^ sign) - sign;
    block_lanes result;
    result.exponent = largest_in_block<Stride>(own);
    result.align(significand, own);
    int32_t any = 0;
    for (unsigned i = 0; i < N; ++i)
      any |= result.mantissa[i] + 128;
    if (any > 255) {
      result.exponent += largest_in_block<Stride>((result.mantissa + 128) >> 8);
      result.align(significand, own);
    }
    return result;
  }

  HERDSIM_INLINE void align(const ints &significand, const ints &own) {
    const ints gap = exponent - own;
    const ints shift = gap < 30 ? gap : 30;
    const ints aligned = significand >> shift;
    const ints inexact = ((aligned << shift) != significand) & 1;
    mantissa = rounder<int32_t>(17, herdsim_core.rounding)(aligned | inexact);
  }

  HERDSIM_INLINE void to_floats(float *values) const {
    const floats result = __builtin_convertvector(mantissa, floats) * (1.0f / 64) * floats(exponent << 23);
    __builtin_memcpy(values, &result, sizeof result);
  }
};

} // namespace detail

template <class T, unsigned N> class block_vector {
  static_assert(detail::is_block_type<T>, "bfp16ebs8 is the only block type that is modelled.");

public:
  using value_type = T;
  using native_type = block_vector;

  T data[N / 8];

  static HERDSIM_INLINE constexpr unsigned size() { return N; }
  static HERDSIM_INLINE constexpr unsigned block_size() { return 8; }
  static HERDSIM_INLINE constexpr unsigned blocks() { return N / 8; }
  static HERDSIM_INLINE constexpr unsigned memory_bytes() { return sizeof(data); }
  static HERDSIM_INLINE constexpr unsigned memory_bits() { return 8 * sizeof(data); }
  static HERDSIM_INLINE constexpr unsigned bytes() { return memory_bytes(); }
  static HERDSIM_INLINE constexpr unsigned bits() { return memory_bits(); }

  static HERDSIM_INLINE block_vector compress(const accum<accfloat, N> &values) {
    const auto lanes = detail::block_lanes<N>::template of<1>(values.data);
    const auto mantissas = __builtin_convertvector(lanes.mantissa, detail::host_t<int8_t, N>);
    block_vector result;
    for (unsigned block = 0; block < N / 8; ++block) {
      result.data[block].exponent = lanes.exponent[8 * block];
      __builtin_memcpy(result.data[block].mantissas, (const char *)&mantissas + 8 * block, 8);
    }
    detail::issue(N, 64);
    return result;
  }

  HERDSIM_INLINE void to_floats(float *values) const {
    for (unsigned block = 0; block < N / 8; ++block) {
      detail::host_t<int8_t, 8> mantissas;
      __builtin_memcpy(&mantissas, data[block].mantissas, 8);
      using ints = detail::host_t<int32_t, 8>;
      detail::block_lanes<8>{__builtin_convertvector(mantissas, ints), ints{} + data[block].exponent}.to_floats(values + 8 * block);
    }
  }

  HERDSIM_OP accum<accfloat, N> expand() const {
    accum<accfloat, N> result;
    detail::reading(*this).to_floats(result.data);
    detail::issue(N, 64);
    return result;
  }

  template <unsigned Size> HERDSIM_INLINE block_vector<T, Size> extract(unsigned index) const {
    return detail::extract<block_vector<T, Size>>(*this, index);
  }
  template <unsigned Size> HERDSIM_INLINE block_vector &insert(unsigned index, const block_vector<T, Size> &part) {
    return detail::insert(*this, index, part);
  }
  template <unsigned Size> HERDSIM_INLINE block_vector<T, Size> grow(unsigned index = 0) const {
    return detail::grow<block_vector<T, Size>>(*this, index);
  }
};

// Block vectors move to and from memory only through streams.
template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none> class block_vector_buffer_stream {
  using item = block_vector<T, N>;
  item *next_;

public:
  HERDSIM_INLINE block_vector_buffer_stream(const T *base) : next_((item *)base) {}

  // Skips so many vectors.
  HERDSIM_INLINE void seek(int vectors) { next_ += vectors; }

  HERDSIM_OP item pop() {
    herdsim_read(next_, sizeof(item), 1, HERDSIM_CALLER);
    return *next_++;
  }
  HERDSIM_OP void push(const item &v) {
    herdsim_write(next_, sizeof(item), 1, HERDSIM_CALLER);
    *next_++ = v;
  }
  HERDSIM_INLINE item pop_seek(int vectors) {
    const item v = pop();
    seek(vectors);
    return v;
  }
  HERDSIM_INLINE block_vector_buffer_stream &operator>>(item &v) { return v = pop(), *this; }
  HERDSIM_INLINE block_vector_buffer_stream &operator<<(const item &v) { return push(v), *this; }
};

#define HERDSIM_BLOCK_STREAM(name)                                                                           \
  template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none> using name = block_vector_buffer_stream<T, N>;
HERDSIM_BLOCK_STREAM(block_vector_input_buffer_stream)
HERDSIM_BLOCK_STREAM(block_vector_output_buffer_stream)
HERDSIM_BLOCK_STREAM(block_vector_restrict_input_buffer_stream)
HERDSIM_BLOCK_STREAM(block_vector_restrict_output_buffer_stream)
#undef HERDSIM_BLOCK_STREAM

template <class T, unsigned N> using bfp_vector = block_vector<T, N>;

} // namespace aie
