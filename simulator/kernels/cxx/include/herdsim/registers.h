// What vectors and accumulators share: their storage, their checked copies, and the loops that fill them.
#pragma once

#include <tuple>
#include <utility>

#include "elements.h"

namespace aie {

template <class T, unsigned N = native_vector_length_v<T>> class vector;
template <class Tag, unsigned N> class accum;

template <class X> inline constexpr bool is_vector_v = false;
template <class T, unsigned N> inline constexpr bool is_vector_v<vector<T, N>> = true;
template <class X> inline constexpr bool is_accum_v = false;
template <class Tag, unsigned N> inline constexpr bool is_accum_v<accum<Tag, N>> = true;

template <class X>
concept Vector = is_vector_v<std::remove_cvref_t<X>>;
template <class X>
concept Accum = is_accum_v<std::remove_cvref_t<X>>;
template <class X>
concept Elem = detail::Element<std::remove_cvref_t<X>>;
template <class X>
concept RealVector = Vector<X> && std::remove_cvref_t<X>::is_real();
template <class X>
concept ComplexVector = Vector<X> && std::remove_cvref_t<X>::is_complex();
template <class X>
concept ElemBaseType = Elem<X>;
template <class X>
concept AccumElemBaseType = std::is_same_v<X, accauto> || requires { typename X::lane; };

namespace detail {

template <class X>
concept Register = Vector<X> || Accum<X>;

HERDSIM_INLINE void require(bool holds, const char *problem) {
  if (__builtin_expect(!holds, false))
    herdsim_fault(problem, HERDSIM_CALLER);
}

HERDSIM_INLINE constexpr bool is_power_of_two(unsigned n) { return n != 0 && (n & (n - 1)) == 0; }

// The alignment that a load or a store of this size needs. The core ignores the address bits below it.
HERDSIM_INLINE constexpr unsigned alignment_for(unsigned bytes) {
  const unsigned natural = bytes & -bytes;
  return natural < vector_decl_align ? natural : vector_decl_align;
}

HERDSIM_INLINE bool on_stack(const void *address) {
  return uintptr_t(address) - herdsim_core.stack_begin < herdsim_core.stack_bytes;
}

// A register that an operation is handed may really be memory, as in `*(v32int16 *)pointer`.
template <class R> HERDSIM_INLINE const R &reading(const R &r) {
  if (!on_stack(&r))
    herdsim_read(&r, sizeof(R), alignof(R), HERDSIM_CALLER);
  return r;
}
template <class R> HERDSIM_INLINE R &writing(R &r) {
  if (!on_stack(&r))
    herdsim_write(&r, sizeof(R), alignof(R), HERDSIM_CALLER);
  return r;
}

// Counts the instructions for an operation on `work` units, of which one instruction does `width`.
HERDSIM_INLINE void issue(unsigned work, unsigned width) {
  herdsim_core.vector_ops += (work + width - 1) / width;
}

template <class T, unsigned N> struct lanes {
  static constexpr bool packed = type_bits_v<T> == 4;
  static constexpr unsigned size_bytes = N * type_bits_v<T> / 8;
  using element_type = T;

  alignas(alignment_for(size_bytes)) stored_t<T> data[packed ? N / 2 : N];

  static HERDSIM_INLINE constexpr unsigned size() { return N; }
  static HERDSIM_INLINE constexpr unsigned bits() { return 8 * size_bytes; }
  static HERDSIM_INLINE constexpr unsigned bytes() { return size_bytes; }
  static HERDSIM_INLINE constexpr bool is_complex() { return is_complex_v<T>; }
  static HERDSIM_INLINE constexpr bool is_real() { return !is_complex_v<T>; }
  static HERDSIM_INLINE constexpr bool is_floating_point() { return is_floating_point_v<T>; }

  HERDSIM_INLINE stored_t<T> stored(unsigned i) const {
    if constexpr (packed)
      return (data[i / 2] >> (i % 2 * 4)) & 15;
    else
      return data[i];
  }
  HERDSIM_INLINE lane_t<T> lane(unsigned i) const { return lane_of_stored<T>(stored(i)); }

  // A function from an index to that lane. It first spreads 4-bit lanes out, so that a loop over it
  // vectorises.
  HERDSIM_INLINE auto reader() const {
    if constexpr (packed) {
      lanes<uint16_t, N / 2> pairs;
      pairs.fill(HERDSIM_LANE(i) { return (data[i] & 15) | (data[i] >> 4) << 8; });
      return [pairs](unsigned i) __attribute__((always_inline)) {
        return lane_of_stored<T>(((const uint8_t *)pairs.data)[i]);
      };
    } else {
      return HERDSIM_LANE(i) { return lane(i); };
    }
  }

  HERDSIM_INLINE void put(unsigned i, stored_t<T> x) {
    if constexpr (packed)
      data[i / 2] = (data[i / 2] & (i % 2 ? 0x0f : 0xf0)) | (x & 15) << (i % 2 * 4);
    else
      data[i] = x;
  }

  // Sets every lane to `stored_at(i)`, which must not read these lanes.
  template <class F> HERDSIM_INLINE void fill(F stored_at) {
    HERDSIM_VECTORIZE
    for (unsigned i = 0; i < (packed ? N / 2 : N); ++i) {
      if constexpr (packed)
        data[i] = (stored_at(2 * i) & 15) | stored_at(2 * i + 1) << 4;
      else
        data[i] = stored_at(i);
    }
  }
};

// A register whose lanes are moved from elsewhere, bit for bit.
template <class R, class F> HERDSIM_INLINE R arrange(F stored_at) {
  R result;
  result.fill(stored_at);
  issue(R::size_bytes, 64);
  return result;
}

// A register whose lanes are computed, and then narrowed to its type.
template <class R, class F> HERDSIM_INLINE R compute(F lane_at) {
  const narrower<typename R::element_type> narrow;
  R result;
  result.fill(HERDSIM_LANE(i) { return narrow(lane_at(i)); });
  issue(R::size_bytes, Vector<R> ? 64 : 4 * vector_decl_align);
  return result;
}

template <class R> HERDSIM_INLINE R from_bytes(const void *source) {
  R result;
  __builtin_memcpy(result.data, source, sizeof(R));
  return result;
}

template <class Part, class Whole> HERDSIM_INLINE unsigned offset_of_part(unsigned index) {
  static_assert(Part::size() <= Whole::size(), "The part is larger than the whole.");
  require(index < Whole::size() / Part::size(), "The index of the part is beyond the end of the vector.");
  return index * sizeof(Part);
}

template <class Part, class Whole> HERDSIM_OP Part extract(const Whole &whole, unsigned index) {
  return from_bytes<Part>((const char *)&reading(whole) + offset_of_part<Part, Whole>(index));
}

template <class Whole, class Part> HERDSIM_OP Whole &insert(Whole &whole, unsigned index, const Part &part) {
  Part &place = *(Part *)((char *)&whole + offset_of_part<Part, Whole>(index));
  __builtin_memmove(writing(place).data, reading(part).data, sizeof(Part));
  return whole;
}

// The lanes that are added are undefined on the core, and zero here.
template <class Whole, class Part> HERDSIM_OP Whole grow(const Part &part, unsigned index) {
  Whole whole;
  __builtin_memset(whole.data, 0, sizeof(Whole));
  __builtin_memcpy((char *)&whole + offset_of_part<Part, Whole>(index), reading(part).data, sizeof(Part));
  return whole;
}

template <class Whole, class Part> HERDSIM_OP Whole replicate(const Part &part) {
  reading(part);
  return arrange<Whole>(HERDSIM_LANE(i) { return part.stored(i % Part::size()); });
}

template <class Whole, class... Parts> HERDSIM_OP Whole join(const Parts &...parts) {
  static_assert(sizeof(Whole) == (sizeof(Parts) + ...), "The parts do not add up to the whole.");
  Whole whole;
  char *next = (char *)&whole;
  ((__builtin_memcpy(next, reading(parts).data, sizeof(Parts)), next += sizeof(Parts)), ...);
  return whole;
}

template <class Part, class Whole, size_t... Index>
HERDSIM_INLINE auto split(const Whole &whole, std::index_sequence<Index...>) {
  return std::tuple(extract<Part>(whole, Index)...);
}

template <class To, class From> HERDSIM_OP To reinterpret(const From &from) {
  static_assert(sizeof(To) == sizeof(From), "A cast keeps the number of bits.");
  return from_bytes<To>(reading(from).data);
}

} // namespace detail
} // namespace aie

// The members that vector<Kind, N> and accum<Kind, N> have in common.
//
// Copies announce accesses to memory. They are templates, beside a plain move and deleted copies that no call
// matches, so that the class stays trivially copyable for unions and bit casts.
#define HERDSIM_REGISTER_MEMBERS(Self, Kind)                                                                 \
  Self() = default;                                                                                          \
  Self(Self &&) = default;                                                                                   \
  Self(const volatile Self &) = delete;                                                                      \
  Self &operator=(const volatile Self &) = delete;                                                           \
  template <class = void> HERDSIM_OP Self(const Self &other) {                                               \
    __builtin_memcpy(this->data, detail::reading(other).data, sizeof(Self));                                 \
  }                                                                                                          \
  template <class = void> HERDSIM_OP Self &operator=(const Self &other) {                                    \
    detail::reading(other);                                                                                  \
    __builtin_memmove(detail::writing(*this).data, other.data, sizeof(Self));                                \
    return *this;                                                                                            \
  }                                                                                                          \
                                                                                                             \
  /* A cast between native types, such as (v32int16)x, keeps the bits. */                                    \
  template <detail::Register R>                                                                              \
    requires(!std::is_same_v<R, Self> && R::size_bytes == Self::size_bytes)                                  \
  HERDSIM_OP explicit Self(const R &other) {                                                                 \
    __builtin_memcpy(this->data, detail::reading(other).data, sizeof(Self));                                 \
  }                                                                                                          \
                                                                                                             \
  using native_type = Self;                                                                                  \
  using storage_t = Self;                                                                                    \
  HERDSIM_INLINE Self to_native() const { return *this; }                                                    \
                                                                                                             \
  template <unsigned Size> HERDSIM_INLINE Self<Kind, Size> extract(unsigned index) const {                   \
    return detail::extract<Self<Kind, Size>>(*this, index);                                                  \
  }                                                                                                          \
  template <unsigned Size> HERDSIM_INLINE Self &insert(unsigned index, const Self<Kind, Size> &part) {       \
    return detail::insert(*this, index, part);                                                               \
  }                                                                                                          \
  template <unsigned Size> HERDSIM_INLINE Self<Kind, Size> grow(unsigned index = 0) const {                  \
    return detail::grow<Self<Kind, Size>>(*this, index);                                                     \
  }                                                                                                          \
  template <unsigned Size> HERDSIM_INLINE Self<Kind, Size> grow_replicate() const {                          \
    return detail::replicate<Self<Kind, Size>>(*this);                                                       \
  }                                                                                                          \
  template <unsigned Size> HERDSIM_INLINE Self<Kind, Size> grow_extract(unsigned index) const {              \
    if constexpr (Size > N)                                                                                  \
      return grow<Size>();                                                                                   \
    else                                                                                                     \
      return extract<Size>(index);                                                                           \
  }                                                                                                          \
  template <unsigned Size> HERDSIM_INLINE auto split() const {                                               \
    return detail::split<Self<Kind, Size>>(*this, std::make_index_sequence<N / Size>());                     \
  }                                                                                                          \
  template <class... Parts> HERDSIM_INLINE Self &upd_all(const Parts &...parts) {                            \
    return *this = detail::join<Self>(parts...);                                                             \
  }
