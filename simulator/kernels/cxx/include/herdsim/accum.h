// aie::accum: the wide lanes that products go to, and the conversions to and from vectors.
#pragma once

#include "vector.h"

namespace aie {

template <class T, unsigned N> class block_vector;

namespace detail {

template <class T> inline constexpr bool is_block_type = false;

// Shift, round and saturate. A negative shift is to the left.
template <class T, class R> HERDSIM_INLINE auto shift_down(const R &source, int shift, bool is_signed) {
  const rounder<int64_t> round(clamped(shift, 0, 62), herdsim_core.rounding);
  const saturator limit(type_bits_v<part_t<T>>, is_signed);
  const int up = clamped(-shift, 0, 62);
  return compute<vector<T, R::size()>>(
      HERDSIM_LANE(
              i) { return on_parts(source.lane(i), HERDSIM_OF(int64_t x) { return limit(round(x << up)); }); });
}

// Widen and shift, reading each lane as signed or as unsigned.
template <class R, class T, unsigned N>
HERDSIM_INLINE R shift_up(const vector<T, N> &v, int shift, bool is_signed) {
  using wide = part_t<typename R::element_type>;
  constexpr unsigned bits = type_bits_v<part_t<T>>;
  constexpr int64_t all = (int64_t(1) << bits) - 1;
  const int64_t sign = is_signed ? int64_t(1) << (bits - 1) : 0;
  const saturator limit(8 * sizeof(wide), true);
  const int up = clamped(shift, 0, 63), down = clamped(-shift, 0, 63);
  return compute<R>(
      HERDSIM_LANE(i) {
    return on_parts(v.lane(i), HERDSIM_OF(int64_t x) { return limit((((x & all) ^ sign) - sign) << up >> down); });
  });
}

// Floats and integers are never converted to each other here. A 32-bit lane of the other kind keeps its bits.
template <class Lane, class T> constexpr bool keeps_bits() {
  constexpr bool alike = is_floating_point_v<Lane> == is_floating_point_v<T>;
  static_assert(alike || (sizeof(Lane) == 4 && sizeof(T) == 4),
                "Floats and integers do not share accumulators. Use aie::to_float or aie::to_fixed.");
  return !alike;
}

template <class R, class T, unsigned N> HERDSIM_OP R widen(const vector<T, N> &v, int shift, bool is_signed) {
  reading(v);
  if constexpr (keeps_bits<typename R::element_type, T>())
    return from_bytes<R>(v.data);
  else if constexpr (is_floating_point_v<T>)
    return compute<R>(HERDSIM_LANE(i) { return v.lane(i); });
  else
    return shift_up<R>(v, shift, is_signed);
}

} // namespace detail

template <class Tag, unsigned N> class accum : public detail::lanes<typename Tag::lane, N> {
  using lane_type = typename Tag::lane;

public:
  HERDSIM_REGISTER_MEMBERS(accum, Tag)

  using value_type = Tag;

  template <class T>
    requires(detail::is_floating_point_v<T> == detail::is_floating_point_v<lane_type>)
  HERDSIM_INLINE explicit accum(const vector<T, N> &v, int shift = 0)
      : accum(detail::widen<accum>(v, shift, detail::is_signed_v<T>)) {}
  template <class T>
  HERDSIM_INLINE explicit accum(const block_vector<T, N> &v, int = 0) : accum(v.expand()) {}

  template <class T> HERDSIM_INLINE accum &operator=(const vector<T, N> &v) {
    return *this = detail::widen<accum>(v, 0, detail::is_signed_v<T>);
  }

  static HERDSIM_INLINE constexpr unsigned accum_bits() { return 8 * sizeof(detail::part_t<lane_type>); }
  static HERDSIM_INLINE constexpr unsigned value_bits() { return 8 * sizeof(lane_type); }

  template <class V> HERDSIM_INLINE void from_vector(const V &v, int shift = 0) { *this = accum(v, shift); }
  template <class T>
  HERDSIM_INLINE void from_vector_sign(const vector<T, N> &v, bool is_signed, int shift = 0) {
    *this = detail::widen<accum>(v, shift, is_signed);
  }

  template <class T> HERDSIM_OP auto to_vector_sign(bool is_signed, int shift = 0) const {
    detail::reading(*this);
    if constexpr (detail::is_block_type<T>)
      return block_vector<T, N>::compress(*this);
    else if constexpr (detail::keeps_bits<lane_type, T>() || std::is_same_v<T, float>)
      return detail::from_bytes<vector<T, N>>(this->data);
    else if constexpr (detail::is_floating_point_v<T>)
      return detail::compute<vector<T, N>>(HERDSIM_LANE(i) { return this->lane(i); });
    else
      return detail::shift_down<T>(*this, shift, is_signed);
  }
  template <class T = lane_type> HERDSIM_INLINE auto to_vector(int shift = 0) const {
    return to_vector_sign<T>(detail::is_signed_v<T>, shift);
  }

  template <class T>
    requires(detail::is_floating_point_v<T> && detail::is_floating_point_v<lane_type>)
  HERDSIM_INLINE operator vector<T, N>() const {
    return to_vector<T>();
  }

  template <class Other> HERDSIM_INLINE auto cast_to() const {
    return detail::reinterpret<accum<Other, sizeof(accum) / sizeof(typename Other::lane)>>(*this);
  }
};

template <class Tag, unsigned N, Accum... Rest>
HERDSIM_INLINE auto concat(const accum<Tag, N> &first, const Rest &...rest) {
  return detail::join<accum<Tag, (N + ... + Rest::size())>>(first, rest...);
}

template <detail::Register... Parts> HERDSIM_INLINE auto concat(const std::tuple<Parts...> &parts) {
  return std::apply([](const Parts &...each) { return concat(each...); }, parts);
}
template <detail::Register Part> HERDSIM_INLINE auto concat(const std::pair<Part, Part> &parts) {
  return concat(parts.first, parts.second);
}

// The same bits, as a vector of Kind or as an accumulator with that tag.
template <class Kind, detail::Register R> HERDSIM_INLINE auto vector_cast(const R &r) {
  if constexpr (Elem<Kind>)
    return detail::reinterpret<vector<Kind, R::bits() / detail::type_bits_v<Kind>>>(r);
  else
    return detail::reinterpret<accum<Kind, R::bytes() / sizeof(typename Kind::lane)>>(r);
}

template <AccumElemBaseType Tag, unsigned N = native_vector_length_v<Tag>> HERDSIM_OP accum<Tag, N> zeros() {
  return detail::compute<accum<Tag, N>>(HERDSIM_LANE(i) { return 0; });
}

template <class T, class Source> HERDSIM_INLINE auto to_vector(const Source &source, int shift = 0) {
  return source.template to_vector<T>(shift);
}

template <class Tag, class T, unsigned N>
HERDSIM_INLINE accum<Tag, N> from_vector(const vector<T, N> &v, int shift = 0) {
  return accum<Tag, N>(v, shift);
}

} // namespace aie
