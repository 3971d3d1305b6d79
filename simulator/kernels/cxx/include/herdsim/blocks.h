// AIE2P's block floats. In bfp16ebs8, eight values share an exponent and keep a signed 8-bit mantissa each.
// A value is mantissa * 2^(exponent - 133).
#pragma once

#include "accum.h"

// In memory a block is its exponent and then its mantissas, in 9 bytes. Peano steps a pointer to blocks by
// single bytes, so this type has the size of one.
struct bfp16ebs8 {
  uint8_t first_byte;
};

namespace aie {

namespace detail {

template <> inline constexpr bool is_block_type<bfp16ebs8> = true;

// Matrix products are the hottest code of most kernels, so they use the host's vectors directly.
template <class T, unsigned N> struct host_vector {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, unsigned N> using host_t = typename host_vector<T, N>::type;

using eight_ints = host_t<int32_t, 8>;
using eight_floats = host_t<float, 8>;

// Rounds floats to block floats by the core's mode, eight at a time.
//
// A block's exponent is kept as a float's exponent field. Values are scaled by it to below 4, where a
// mantissa's last bit is worth 1/32.
class block_rounder {
  static constexpr int32_t exponent_field = 0x7f800000;
  static constexpr float step = 1.0f / 32;

  unsigned mode_ = herdsim_core.rounding;
  int32_t carry_;

  static HERDSIM_INLINE eight_ints larger(eight_ints a, eight_ints b) { return a > b ? a : b; }

  // The exponent that each value needs: its own, or the next if its mantissa would round up to 128.
  HERDSIM_INLINE eight_ints needed(eight_floats x) const {
    const eight_ints bits = eight_ints(x);
    return (bits + (~(bits >> 31) & carry_)) & exponent_field;
  }

  HERDSIM_INLINE eight_floats to_steps(eight_floats x) const {
    constexpr float coarse = 1.5f * (1 << 23) * step; // a float this large has no bits below a step
    const eight_floats even = (x + coarse) - coarse;
    if (mode_ == rnd_conv_even)
      return even;
    const eight_floats down = even > x ? even - step : even;
    if (mode_ == rnd_floor)
      return down;
    const eight_floats up = even < x ? even + step : even;
    const eight_floats inward = x < 0 ? up : down, outward = x < 0 ? down : up;
    const auto tie = x + x == up + down;
    switch (mode_) {
    case rnd_ceil: return up;
    case rnd_sym_floor: return inward;
    case rnd_sym_ceil: return outward;
    case rnd_neg_inf: return tie ? down : even;
    case rnd_pos_inf: return tie ? up : even;
    case rnd_sym_zero: return tie ? inward : even;
    case rnd_sym_inf: return tie ? outward : even;
    default: return tie ? up + down - even : even;
    }
  }

  HERDSIM_INLINE eight_floats scaled(eight_floats x, eight_ints exponent) const {
    return to_steps(x * eight_floats(exponent_field - larger(exponent, eight_ints{} + (1 << 23))));
  }
  HERDSIM_INLINE eight_floats rounded(eight_floats x, eight_ints exponent) const {
    return scaled(x, exponent) * (eight_floats(exponent) * 0.5f);
  }

  HERDSIM_INLINE eight_ints exponent_of(eight_floats block) const {
    eight_ints e = needed(block);
    e = larger(e, __builtin_shufflevector(e, e, 4, 5, 6, 7, 0, 1, 2, 3));
    e = larger(e, __builtin_shufflevector(e, e, 2, 3, 0, 1, 6, 7, 4, 5));
    return larger(e, __builtin_shufflevector(e, e, 1, 0, 3, 2, 5, 4, 7, 6));
  }

public:
  HERDSIM_INLINE block_rounder() {
    const rounder<int32_t> to_seven_bits(17, mode_);
    carry_ = to_seven_bits.positive + to_seven_bits.odd;
  }

  // Stores the mantissas, and gives the exponent.
  HERDSIM_INLINE uint8_t compress(eight_floats block, int8_t *mantissas) const {
    const eight_ints exponent = exponent_of(block);
    const eight_ints wide = __builtin_convertvector(scaled(block, exponent) / step, eight_ints);
    const auto bytes = __builtin_convertvector(wide, host_t<int8_t, 8>);
    __builtin_memcpy(mantissas, &bytes, 8);
    return exponent[0] >> 23;
  }

  static HERDSIM_INLINE eight_floats expand(const int8_t *mantissas, uint8_t exponent) {
    host_t<int8_t, 8> bytes;
    __builtin_memcpy(&bytes, mantissas, 8);
    const eight_floats wide =
        __builtin_convertvector(__builtin_convertvector(bytes, eight_ints), eight_floats);
    return wide * (step / 2) * __builtin_bit_cast(float, exponent << 23);
  }

  // These two round a matrix of eight columns in place. A block is a row, or a column of eight rows.
  template <unsigned Rows> HERDSIM_INLINE void round_rows(eight_floats *rows) const {
    for (unsigned row = 0; row < Rows; ++row)
      rows[row] = rounded(rows[row], exponent_of(rows[row]));
  }
  HERDSIM_INLINE void round_columns(eight_floats *rows) const {
    eight_ints exponents = {};
    for (unsigned row = 0; row < 8; ++row)
      exponents = larger(exponents, needed(rows[row]));
    for (unsigned row = 0; row < 8; ++row)
      rows[row] = rounded(rows[row], exponents);
  }
};

} // namespace detail

template <class T, unsigned N> class block_vector {
  static_assert(detail::is_block_type<T>, "bfp16ebs8 is the only block type that is modelled.");

public:
  using value_type = T;
  using native_type = block_vector;

  vector<int8, N> mantissa;
  vector<int8, N / 8> exponent;

  static HERDSIM_INLINE constexpr unsigned size() { return N; }
  static HERDSIM_INLINE constexpr unsigned block_size() { return 8; }
  static HERDSIM_INLINE constexpr unsigned blocks() { return N / 8; }
  static HERDSIM_INLINE constexpr unsigned memory_bytes() { return N / 8 * 9; }
  static HERDSIM_INLINE constexpr unsigned memory_bits() { return 8 * memory_bytes(); }
  static HERDSIM_INLINE constexpr unsigned bytes() { return memory_bytes(); }
  static HERDSIM_INLINE constexpr unsigned bits() { return memory_bits(); }

  static HERDSIM_INLINE block_vector compress(const accum<accfloat, N> &values) {
    const detail::block_rounder round;
    block_vector result;
    for (unsigned block = 0; block < N / 8; ++block)
      result.exponent.data[block] = round.compress(((const detail::eight_floats *)values.data)[block],
                                                   result.mantissa.data + 8 * block);
    detail::issue(N, 64);
    return result;
  }

  HERDSIM_INLINE void to_floats(float *values) const {
    for (unsigned block = 0; block < N / 8; ++block)
      ((detail::eight_floats *)values)[block] =
          detail::block_rounder::expand(mantissa.data + 8 * block, exponent.data[block]);
  }

  HERDSIM_OP accum<accfloat, N> expand() const {
    accum<accfloat, N> result;
    detail::reading(*this).to_floats(result.data);
    detail::issue(N, 64);
    return result;
  }

  template <unsigned Size> HERDSIM_INLINE block_vector<T, Size> extract(unsigned index) const {
    return {mantissa.template extract<Size>(index), exponent.template extract<Size / 8>(index)};
  }
  template <unsigned Size>
  HERDSIM_INLINE block_vector &insert(unsigned index, const block_vector<T, Size> &part) {
    mantissa.insert(index, part.mantissa);
    exponent.insert(index, part.exponent);
    return *this;
  }
  template <unsigned Size> HERDSIM_INLINE block_vector<T, Size> grow(unsigned index = 0) const {
    return {mantissa.template grow<Size>(index), exponent.template grow<Size / 8>(index)};
  }
};

// Block vectors move to and from memory only through streams.
template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none> class block_vector_buffer_stream {
  using item = block_vector<T, N>;
  int8_t *next_;

public:
  HERDSIM_INLINE block_vector_buffer_stream(const T *base) : next_((int8_t *)base) {}

  // Skips so many vectors.
  HERDSIM_INLINE void seek(int vectors) { next_ += vectors * int(item::memory_bytes()); }

  HERDSIM_OP item pop() {
    herdsim_read(next_, item::memory_bytes(), 1, HERDSIM_CALLER);
    item v;
    for (unsigned block = 0; block < N / 8; ++block, next_ += 9) {
      v.exponent.data[block] = next_[0];
      __builtin_memcpy(v.mantissa.data + 8 * block, next_ + 1, 8);
    }
    return v;
  }
  HERDSIM_OP void push(const item &v) {
    herdsim_write(next_, item::memory_bytes(), 1, HERDSIM_CALLER);
    for (unsigned block = 0; block < N / 8; ++block, next_ += 9) {
      next_[0] = v.exponent.data[block];
      __builtin_memcpy(next_ + 1, v.mantissa.data + 8 * block, 8);
    }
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
  template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none>                                    \
  using name = block_vector_buffer_stream<T, N>;
HERDSIM_BLOCK_STREAM(block_vector_input_buffer_stream)
HERDSIM_BLOCK_STREAM(block_vector_output_buffer_stream)
HERDSIM_BLOCK_STREAM(block_vector_restrict_input_buffer_stream)
HERDSIM_BLOCK_STREAM(block_vector_restrict_output_buffer_stream)
#undef HERDSIM_BLOCK_STREAM

template <class T, unsigned N> using bfp_vector = block_vector<T, N>;

} // namespace aie
