// Look-up tables: aie::parallel_lookup reads values from one, and aie::linear_approx reads straight lines.
#pragma once

#include "elementary.h"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

namespace detail {

// So that four lanes can read at once, a table is kept in two copies, and each copy repeats every run of
// this many bytes: the width of a memory bank.
inline constexpr int bank_bytes = vector_decl_align / 2;

HERDSIM_INLINE constexpr int table_offset(int index, int entry_bytes, bool repeat) {
  const int plain = index * entry_bytes;
  return plain + (plain & -bank_bytes) + (repeat ? bank_bytes : 0);
}

} // namespace detail

template <unsigned Accesses, class Offset, class Slope = Offset> struct lut {
  static_assert(Accesses == 4, "These cores read tables that are laid out for four accesses.");
  using offset_type = Offset;
  using slope_type = Slope;

  int entries;
  const void *copies[2];

  HERDSIM_INLINE lut(unsigned entries, const void *ab, const void *cd) : entries(entries), copies{ab, cd} {}

  // Each of four neighbouring lanes has a place of its own for an entry.
  template <class Entry> HERDSIM_INLINE Entry read(unsigned lane, int index) const {
    const char *address =
        (const char *)copies[lane / 2 % 2] + detail::table_offset(index, sizeof(Entry), lane % 2);
    herdsim_read(address, sizeof(Entry), 1, HERDSIM_CALLER);
    Entry entry;
    __builtin_memcpy(&entry, address, sizeof entry);
    return entry;
  }
};

// Lane i gets entry (input[i] >> step_bits) + bias. Beyond the table, the index saturates or loses its top
// bits.
template <class T, class Table, lut_oor_policy Policy = lut_oor_policy::saturate> class parallel_lookup {
  using value = typename Table::offset_type;
  using entry = std::conditional_t<sizeof(value) == 1, int16, detail::stored_t<value>>;

  Table table_;
  unsigned step_bits_;
  int bias_;

public:
  HERDSIM_INLINE parallel_lookup(const Table &table, unsigned step_bits = 0, unsigned bias = 0)
      : table_(table), step_bits_(step_bits), bias_(bias) {}

  template <unsigned N, Vector V> HERDSIM_OP vector<value, N> fetch(const V &input) const {
    detail::reading(input);
    // The key becomes a byte offset by a rounding shift, so only the bits below the offset's can round.
    constexpr int offset_bits = sizeof(entry) == 2 ? 2 : sizeof(entry) == 4 ? 3 : 4;
    const detail::rounder<int64_t> round(step_bits_, herdsim_core.rounding);
    const int last = table_.entries - 1;
    vector<value, N> result;
    for (unsigned i = 0; i < N; ++i) {
      const int index = (round(int64_t(input.lane(i)) << offset_bits) >> offset_bits) + bias_;
      const int bounded = Policy == lut_oor_policy::truncate ? index & last : detail::clamped(index, 0, last);
      result.put(i, table_.template read<entry>(i, bounded));
    }
    detail::issue(N, 4);
    return result;
  }
  template <Vector V> HERDSIM_INLINE auto fetch(const V &input) const { return fetch<V::size()>(input); }
};

// An entry is a slope and an offset. For integers the line runs from the start of the entry's step, and for
// bfloat16 from zero. A bfloat16 slope is stored as a float.
template <class T, class Table> class linear_approx {
  static constexpr bool floating = detail::is_floating_point_v<T>;
  struct line {
    typename Table::offset_type slope, offset;
  };

  Table table_;
  int step_bits_;
  int bias_;
  int offset_shift_;

public:
  HERDSIM_INLINE linear_approx(const Table &table, int step_bits, int bias = 0, int offset_shift = 0)
      : table_(table), step_bits_(step_bits), bias_(bias), offset_shift_(offset_shift) {}

  template <Vector V> HERDSIM_OP auto compute(const V &input) const {
    using tag = std::conditional_t<floating, accfloat, std::conditional_t<sizeof(T) == 1, acc32, acc64>>;
    detail::reading(input);
    accum<tag, V::size()> result;
    for (unsigned i = 0; i < V::size(); ++i) {
      const auto x = input.lane(i);
      if constexpr (floating) {
        const line l =
            entry(i, detail::saturate_whole<int32>(__builtin_floor(x * detail::power_of_two(-step_bits_))));
        result.put(i, detail::truncated_to_bfloat16(l.slope) * x + l.offset);
      } else {
        const line l = entry(i, x >> step_bits_);
        result.put(i,
                   int64_t(l.slope) * (x & ((1 << step_bits_) - 1)) + (int64_t(l.offset) << offset_shift_));
      }
    }
    detail::issue(V::size(), 4);
    return result;
  }

private:
  HERDSIM_INLINE line entry(unsigned lane, int64_t step) const {
    return table_.template read<line>(lane, detail::clamped<int64_t>(step + bias_, 0, table_.entries - 1));
  }
};

} // namespace aie

// The intrinsics read an Entry for each of 16 offsets, which count twice the bytes of the entries before it.
// Each entry fills 64 bits of the results.
#define HERDSIM_LOAD_LUT(name, Entry)                                                                        \
  template <aie::Vector Offsets, aie::Vector V>                                                              \
  HERDSIM_OP void load_lut_2x_##name(const void *ab, const void *cd, const Offsets &offsets, V &low,         \
                                     V &high) {                                                              \
    const aie::lut<4, Entry> table(0, ab, cd);                                                               \
    for (unsigned i = 0; i < 16; ++i)                                                                        \
      ((uint64_t *)(i < 8 ? low : high).data)[i % 8] =                                                       \
          table.read<Entry>(i, int(offsets.lane(i)) >> __builtin_ctz(2 * sizeof(Entry)));                    \
    aie::detail::issue(4, 1);                                                                                \
  }
HERDSIM_LOAD_LUT(int8, uint16_t)
HERDSIM_LOAD_LUT(int16, uint32_t)
HERDSIM_LOAD_LUT(int32, uint64_t)
HERDSIM_LOAD_LUT(float, uint64_t)
#undef HERDSIM_LOAD_LUT
