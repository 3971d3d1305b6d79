// aie::vector: N lanes of type T, laid out as they are in the core's memory.
#pragma once

#include "registers.h"

namespace aie {

template <class T, unsigned N> class vector : public detail::lanes<T, N> {
  static constexpr unsigned element_bits = detail::type_bits_v<T>;
  static constexpr bool element_signed = detail::is_signed_v<T>;
  template <unsigned Bits> using resized = detail::integer_t<Bits, element_signed>;

  // What operator[] gives for a 4-bit lane, which has no address of its own.
  struct nibble_reference {
    vector &owner;
    unsigned index;
    HERDSIM_INLINE operator int() const { return owner.get(index); }
    HERDSIM_INLINE operator T() const { return owner.get(index); }
    HERDSIM_INLINE void operator=(T x) { owner.set(x, index); }
    HERDSIM_INLINE void operator=(const nibble_reference &other) { *this = other.owner.get(other.index); }
  };

  static HERDSIM_INLINE void check(unsigned index) {
    detail::require(index < N, "The index of the lane is beyond the end of the vector.");
  }
  HERDSIM_OP T &place(unsigned index) {
    check(index);
    return (T &)this->data[index];
  }

public:
  HERDSIM_REGISTER_MEMBERS(vector, T)

  using value_type = T;

  // Lanes that are given no value are zero.
  template <Elem... Rest>
    requires(sizeof...(Rest) < N)
  HERDSIM_OP explicit(sizeof...(Rest) == 0) vector(T first, Rest... rest) {
    __builtin_memset(this->data, 0, sizeof(vector));
    this->put(0, detail::stored_of(first));
    [[maybe_unused]] unsigned next = 1;
    (this->put(next++, detail::stored_of(T(rest))), ...);
  }

  static HERDSIM_INLINE constexpr unsigned type_bits() { return element_bits; }
  static HERDSIM_INLINE constexpr bool is_signed() { return element_signed; }
  static HERDSIM_INLINE constexpr bool is_integral() { return detail::is_integral_v<T>; }

  HERDSIM_OP T get(unsigned index) const {
    check(index);
    detail::reading(this->data[this->packed ? index / 2 : index]);
    return __builtin_bit_cast(T, this->stored(index));
  }
  HERDSIM_OP void set(T x, unsigned index) {
    check(index);
    detail::writing(this->data[this->packed ? index / 2 : index]);
    this->put(index, detail::stored_of(x));
  }

  HERDSIM_INLINE T operator[](unsigned index) const { return get(index); }
  HERDSIM_INLINE decltype(auto) operator[](unsigned index) {
    if constexpr (element_bits == 4)
      return nibble_reference{*this, index};
    else
      return place(index);
  }
  HERDSIM_INLINE decltype(auto) elem_ref(unsigned index) { return (*this)[index]; }
  HERDSIM_INLINE T elem_ref(unsigned index) const { return get(index); }
  HERDSIM_INLINE T elem_const_ref(unsigned index) const { return get(index); }

  // Moves every lane up by one, and puts `x` in lane 0.
  HERDSIM_OP vector &push(T x) {
    detail::reading(*this);
    return *this = detail::arrange<vector>(
               HERDSIM_LANE(i) { return i == 0 ? detail::stored_of(x) : this->stored(i - 1); });
  }

  template <class U> HERDSIM_INLINE auto cast_to() const {
    return detail::reinterpret<vector<U, N * element_bits / detail::type_bits_v<U>>>(*this);
  }

  // Widens each lane, reading it as signed or as unsigned.
  template <class U = resized<2 * element_bits>> HERDSIM_OP vector<U, N> unpack_sign(bool is_signed) const {
    const auto lane_at = detail::reading(*this).reader();
    constexpr int32_t all = (1 << element_bits) - 1;
    const int32_t sign = is_signed ? 1 << (element_bits - 1) : 0;
    return detail::compute<vector<U, N>>(HERDSIM_LANE(i) { return ((lane_at(i) & all) ^ sign) - sign; });
  }
  template <class U = resized<2 * element_bits>> HERDSIM_INLINE vector<U, N> unpack() const {
    return unpack_sign<U>(element_signed);
  }

  // Narrows each lane, by the core's saturation mode.
  template <class U = resized<element_bits / 2>> HERDSIM_OP vector<U, N> pack_sign(bool is_signed) const {
    detail::reading(*this);
    constexpr int64_t all = (int64_t(1) << element_bits) - 1;
    const int64_t sign = is_signed ? int64_t(1) << (element_bits - 1) : 0;
    const detail::saturator limit(detail::type_bits_v<U>, is_signed);
    return detail::compute<vector<U, N>>(
        HERDSIM_LANE(i) { return limit(((this->lane(i) & all) ^ sign) - sign); });
  }
  template <class U = resized<element_bits / 2>> HERDSIM_INLINE vector<U, N> pack() const {
    return pack_sign<U>(element_signed);
  }

  // Every load and store of the API comes here.
  static HERDSIM_OP vector load_from(const void *source, unsigned alignment = alignof(vector)) {
    herdsim_read(source, sizeof(vector), alignment, HERDSIM_CALLER);
    return detail::from_bytes<vector>(source);
  }
  HERDSIM_OP void store_to(void *target, unsigned alignment = alignof(vector)) const {
    detail::reading(*this);
    herdsim_write(target, sizeof(vector), alignment, HERDSIM_CALLER);
    __builtin_memmove(target, this->data, sizeof(vector));
  }

  template <aie_dm_resource = aie_dm_resource::none> HERDSIM_INLINE void load(const T *source) {
    *this = load_from(source);
  }
  template <aie_dm_resource = aie_dm_resource::none> HERDSIM_INLINE void store(T *target) const {
    store_to(target);
  }
  template <aie_dm_resource = aie_dm_resource::none>
  HERDSIM_INLINE void load_unaligned(const T *source, unsigned aligned_lanes = 1) {
    *this = load_from(source, promised_alignment(aligned_lanes));
  }
  template <aie_dm_resource = aie_dm_resource::none>
  HERDSIM_INLINE void store_unaligned(T *target, unsigned aligned_lanes = 1) const {
    store_to(target, promised_alignment(aligned_lanes));
  }

  // The alignment in bytes of an address that a kernel says is a multiple of so many lanes.
  static HERDSIM_INLINE constexpr unsigned promised_alignment(unsigned lanes) {
    return detail::clamped<unsigned>(detail::alignment_for(lanes * element_bits / 8), 1, alignof(vector));
  }
};

template <class T, unsigned N, Vector... Rest>
HERDSIM_INLINE auto concat(const vector<T, N> &first, const Rest &...rest) {
  return detail::join<vector<T, (N + ... + Rest::size())>>(first, rest...);
}

template <Elem T, unsigned N = native_vector_length_v<T>> HERDSIM_OP vector<T, N> broadcast(T x) {
  const auto stored = detail::stored_of(x);
  return detail::arrange<vector<T, N>>(HERDSIM_LANE(i) { return stored; });
}

template <Elem T, unsigned N = native_vector_length_v<T>> HERDSIM_OP vector<T, N> zeros() {
  return detail::arrange<vector<T, N>>(HERDSIM_LANE(i) { return detail::stored_t<T>{}; });
}

template <Elem T> HERDSIM_INLINE T zero() { return T{}; }

} // namespace aie
