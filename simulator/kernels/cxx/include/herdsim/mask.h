// aie::mask: one bit for each lane of a vector.
#pragma once

#include "registers.h"

namespace aie {

template <unsigned N> class mask {
  static constexpr unsigned word_count = (N + 31) / 32;
  static constexpr unsigned word_bits = N < 32 ? N : 32;
  static constexpr uint32_t full_word = ~uint32_t(0) >> (32 - word_bits);

  uint32_t words_[word_count] = {};

public:
  // The mask whose bit i is `bit_at(i)`.
  template <class F> static HERDSIM_INLINE constexpr mask of(F bit_at) {
    mask result;
    for (unsigned w = 0; w < word_count; ++w) {
      uint32_t word = 0;
      for (unsigned bit = 0; bit < word_bits; ++bit)
        word |= uint32_t(bit_at(32 * w + bit) ? 1 : 0) << bit;
      result.words_[w] = word;
    }
    return result;
  }

  HERDSIM_INLINE constexpr mask() {}
  HERDSIM_INLINE constexpr explicit mask(bool all_set) {
    for (uint32_t &word : words_)
      word = all_set ? full_word : 0;
  }
  template <class... Rest>
  HERDSIM_INLINE constexpr explicit mask(unsigned first, Rest... rest)
      : words_{first & full_word, uint32_t(rest)...} {}

  template <class... Rest> static HERDSIM_INLINE constexpr mask from_uint32(unsigned first, Rest... rest) {
    return mask(first, rest...);
  }
  template <class... Rest> static constexpr mask from_uint64(uint64_t first, Rest... rest) {
    const uint64_t given[(N + 63) / 64] = {first, uint64_t(rest)...};
    return of(HERDSIM_LANE(i) { return given[i / 64] >> (i % 64) & 1; });
  }
  template <unsigned Size, class... Rest>
  static constexpr mask from_masks(const mask<Size> &first, const Rest &...rest) {
    const mask<Size> given[N / Size] = {first, rest...};
    return of(HERDSIM_LANE(i) { return given[i / Size].test(i % Size); });
  }

  static HERDSIM_INLINE constexpr unsigned size() { return N; }
  HERDSIM_INLINE constexpr bool test(unsigned i) const {
    return words_[N <= 32 ? 0 : i / 32] >> (i % 32) & 1;
  }
  HERDSIM_INLINE constexpr void set(unsigned i) { words_[i / 32] |= 1u << (i % 32); }
  HERDSIM_INLINE constexpr void clear(unsigned i) { words_[i / 32] &= ~(1u << (i % 32)); }

  HERDSIM_INLINE constexpr unsigned to_uint32(unsigned index = 0) const { return words_[index]; }
  HERDSIM_INLINE constexpr uint64_t to_uint64(unsigned index = 0) const {
    return words_[2 * index] | (word_count > 1 ? uint64_t(words_[2 * index + 1]) << 32 : 0);
  }

  template <unsigned Size> constexpr mask<Size> extract(unsigned index) const {
    return mask<Size>::of(HERDSIM_LANE(i) { return test(index * Size + i); });
  }
  template <unsigned Size> constexpr mask<Size> get_submask(unsigned index) const {
    return extract<Size>(index);
  }
  template <unsigned Size> constexpr mask &insert(unsigned index, const mask<Size> &part) {
    return *this = of(HERDSIM_LANE(i) { return i / Size == index ? part.test(i % Size) : test(i); });
  }

  constexpr unsigned count() const {
    unsigned total = 0;
    for (uint32_t word : words_)
      total += __builtin_popcount(word);
    return total;
  }
  // How many of the highest lanes are clear.
  constexpr unsigned clz() const {
    unsigned clear = 0;
    while (clear < N && !test(N - 1 - clear))
      ++clear;
    return clear;
  }
  constexpr bool empty() const { return count() == 0; }
  constexpr bool full() const { return count() == N; }

  constexpr bool operator==(const mask &) const = default;
  constexpr mask &operator&=(const mask &other) {
    for (unsigned w = 0; w < word_count; ++w)
      words_[w] &= other.words_[w];
    return *this;
  }
  constexpr mask operator~() const {
    mask result;
    for (unsigned w = 0; w < word_count; ++w)
      result.words_[w] = words_[w] ^ full_word;
    return result;
  }
  constexpr mask operator&(mask other) const { return other &= *this; }
  constexpr mask operator|(const mask &other) const { return ~(~*this & ~other); }
  constexpr mask operator<<(unsigned n) const {
    return of(HERDSIM_LANE(i) { return i >= n && test(i - n); });
  }
  constexpr mask operator>>(unsigned n) const {
    return of(HERDSIM_LANE(i) { return n < N - i && test(i + n); });
  }
  constexpr mask &operator|=(const mask &other) { return *this = *this | other; }
  constexpr mask &operator<<=(unsigned n) { return *this = *this << n; }
  constexpr mask &operator>>=(unsigned n) { return *this = *this >> n; }
};

} // namespace aie
