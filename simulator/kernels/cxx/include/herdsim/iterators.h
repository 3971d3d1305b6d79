// Iterators and streams over memory, by elements and by vectors.
#pragma once

#include "memory.h"

namespace aie {

inline constexpr size_t dynamic_extent = size_t(-1);

namespace detail {

// What an unaligned iterator points at.
template <class V> struct unaligned_reference {
  void *address;
  HERDSIM_INLINE operator V() const { return V::load_from(address, 1); }
  HERDSIM_INLINE void operator=(const V &v) const { v.store_to(address, 1); }
};

// Steps through Items. If it is Circular, it wraps around after `count` of them.
template <class Item, bool Circular = false, bool Aligned = true> class cursor {
  Item *base_;
  ptrdiff_t index_ = 0;
  ptrdiff_t count_;

public:
  using value_type = std::remove_const_t<Item>;
  using difference_type = ptrdiff_t;

  HERDSIM_INLINE cursor(const void *base = nullptr, size_t count = 0) : base_((Item *)base), count_(count) {}

  HERDSIM_INLINE Item *operator->() const { return base_ + index_; }
  HERDSIM_INLINE decltype(auto) operator*() const {
    if constexpr (Aligned)
      return base_[index_];
    else if constexpr (std::is_const_v<Item>)
      return value_type::load_from(base_ + index_, 1);
    else
      return unaligned_reference<Item>{base_ + index_};
  }
  HERDSIM_INLINE decltype(auto) operator[](ptrdiff_t n) const { return *(*this + n); }

  HERDSIM_INLINE cursor &operator+=(ptrdiff_t n) {
    if constexpr (Circular)
      index_ = ((index_ + n) % count_ + count_) % count_;
    else
      base_ += n;
    return *this;
  }
  HERDSIM_INLINE cursor &operator-=(ptrdiff_t n) { return *this += -n; }
  HERDSIM_INLINE cursor &operator++() { return *this += 1; }
  HERDSIM_INLINE cursor &operator--() { return *this -= 1; }
  HERDSIM_INLINE cursor operator+(ptrdiff_t n) const { return cursor(*this) += n; }
  HERDSIM_INLINE cursor operator-(ptrdiff_t n) const { return cursor(*this) -= n; }
  HERDSIM_INLINE cursor operator++(int) { return (*this += 1) - 1; }
  HERDSIM_INLINE cursor operator--(int) { return (*this -= 1) + 1; }
  HERDSIM_INLINE ptrdiff_t operator-(const cursor &other) const { return operator->() - other.operator->(); }
  HERDSIM_INLINE bool operator==(const cursor &other) const { return *this - other == 0; }
};

// A vector of T that is const if T is.
template <class T, unsigned N>
using vector_of =
    std::conditional_t<std::is_const_v<T>, const vector<std::remove_const_t<T>, N>, vector<T, N>>;

template <class V, bool Aligned> class buffer_stream {
  cursor<V, false, Aligned> next_;

public:
  using vector_type = std::remove_const_t<V>;

  HERDSIM_INLINE buffer_stream(const void *base) : next_(base) {}
  HERDSIM_INLINE vector_type pop() { return *next_++; }
  HERDSIM_INLINE void push(const vector_type &v) { *next_++ = v; }
  HERDSIM_INLINE buffer_stream &operator>>(vector_type &v) { return v = pop(), *this; }
  HERDSIM_INLINE buffer_stream &operator<<(const vector_type &v) { return push(v), *this; }
};

} // namespace detail

#define HERDSIM_BANK aie_dm_resource = aie_dm_resource::none

// Defines the type `name`, its const form, and the functions begin_`suffix` and cbegin_`suffix`.
#define HERDSIM_VECTOR_ITERATOR(name, suffix, aligned)                                                       \
  template <class T, unsigned N, HERDSIM_BANK>                                                               \
  using name = detail::cursor<detail::vector_of<T, N>, false, aligned>;                                      \
  template <class T, unsigned N, HERDSIM_BANK> using const_##name = name<const T, N>;                        \
  template <unsigned N, HERDSIM_BANK, class T> HERDSIM_INLINE name<T, N> begin_##suffix(T *base) {           \
    return base;                                                                                             \
  }                                                                                                          \
  template <unsigned N, HERDSIM_BANK, class T>                                                               \
  HERDSIM_INLINE name<const T, N> cbegin_##suffix(const T *base) {                                           \
    return base;                                                                                             \
  }
HERDSIM_VECTOR_ITERATOR(vector_iterator, vector, true)
HERDSIM_VECTOR_ITERATOR(restrict_vector_iterator, restrict_vector, true)
HERDSIM_VECTOR_ITERATOR(unaligned_vector_iterator, unaligned_vector, false)

// The length of a circular buffer, in elements, is an argument, a template argument or an array's own.
#define HERDSIM_CIRCULAR(of_elements, of_vectors, Const)                                                     \
  template <HERDSIM_BANK, class T> HERDSIM_INLINE auto of_elements(Const T *base, size_t length) {           \
    return detail::cursor<Const T, true>(base, length);                                                      \
  }                                                                                                          \
  template <size_t Length, HERDSIM_BANK, class T> HERDSIM_INLINE auto of_elements(Const T *base) {           \
    return of_elements(base, Length);                                                                        \
  }                                                                                                          \
  template <HERDSIM_BANK, class T, size_t Length> HERDSIM_INLINE auto of_elements(Const T(&base)[Length]) {  \
    return of_elements(base, Length);                                                                        \
  }                                                                                                          \
  template <unsigned N, HERDSIM_BANK, class T>                                                               \
  HERDSIM_INLINE auto of_vectors(Const T *base, size_t length) {                                             \
    return detail::cursor<detail::vector_of<Const T, N>, true>(base, length / N);                            \
  }                                                                                                          \
  template <unsigned N, size_t Length, HERDSIM_BANK, class T>                                                \
  HERDSIM_INLINE auto of_vectors(Const T *base) {                                                            \
    return of_vectors<N>(base, Length);                                                                      \
  }                                                                                                          \
  template <unsigned N, HERDSIM_BANK, class T, size_t Length>                                                \
  HERDSIM_INLINE auto of_vectors(Const T(&base)[Length]) {                                                   \
    return of_vectors<N>(base, Length);                                                                      \
  }
HERDSIM_CIRCULAR(begin_circular, begin_vector_circular, )
HERDSIM_CIRCULAR(cbegin_circular, cbegin_vector_circular, const)
HERDSIM_CIRCULAR(begin_random_circular, begin_vector_random_circular, )
HERDSIM_CIRCULAR(cbegin_random_circular, cbegin_vector_random_circular, const)

#define HERDSIM_BUFFER_STREAM(name, Const, aligned)                                                          \
  template <class T, unsigned N, HERDSIM_BANK>                                                               \
  using name = detail::buffer_stream<detail::vector_of<Const T, N>, aligned>;                                \
  template <unsigned N, HERDSIM_BANK, class T> HERDSIM_INLINE name<T, N> make_##name(Const T *base) {        \
    return base;                                                                                             \
  }
HERDSIM_BUFFER_STREAM(vector_input_buffer_stream, const, true)
HERDSIM_BUFFER_STREAM(vector_output_buffer_stream, , true)
HERDSIM_BUFFER_STREAM(unaligned_vector_input_buffer_stream, const, false)
HERDSIM_BUFFER_STREAM(unaligned_vector_output_buffer_stream, , false)

#undef HERDSIM_VECTOR_ITERATOR
#undef HERDSIM_CIRCULAR
#undef HERDSIM_BUFFER_STREAM
#undef HERDSIM_BANK

template <unsigned N, class... Ts> HERDSIM_INLINE auto begin_vectors(Ts *...bases) {
  return std::tuple(begin_vector<N>(bases)...);
}
template <unsigned N, class... Ts> HERDSIM_INLINE auto cbegin_vectors(const Ts *...bases) {
  return std::tuple(cbegin_vector<N>(bases)...);
}

template <class T> HERDSIM_INLINE T *begin(T *base, size_t) { return base; }
template <class T> HERDSIM_INLINE T *end(T *base, size_t length) { return base + length; }
template <class T> HERDSIM_INLINE const T *cbegin(const T *base, size_t) { return base; }
template <class T> HERDSIM_INLINE const T *cend(const T *base, size_t length) { return base + length; }

} // namespace aie
