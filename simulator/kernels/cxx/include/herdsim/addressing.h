// The core's address generators, which step through memory in two or three dimensions, and the API's
// tensor streams on top of them.
#pragma once

#include "memory.h"

using addr_t = int;

// Each call takes one step. A dimension takes `count` steps of its own, and then hands one to the next.
template <class T> T *add_2d_byte(T *pointer, int outer_step, int count, addr_t &taken, int step) {
  const bool wraps = taken >= count;
  taken = wraps ? 0 : taken + 1;
  return (T *)((const char *)pointer + (wraps ? outer_step : step));
}
template <class T>
T *add_3d_byte(T *pointer, int outer_step, int count, addr_t &taken, int step, int middle_count,
               addr_t &middle_taken, int middle_step) {
  if (taken < count)
    return add_2d_byte(pointer, 0, count, taken, step);
  taken = 0;
  return add_2d_byte(pointer, outer_step, middle_count, middle_taken, middle_step);
}
template <class T> T *add_2d_ptr(T *pointer, int outer_step, int count, addr_t &taken, int step) {
  return add_2d_byte(pointer, outer_step * sizeof(T), count, taken, step * sizeof(T));
}
template <class T>
T *add_3d_ptr(T *pointer, int outer_step, int count, addr_t &taken, int step, int middle_count,
              addr_t &middle_taken, int middle_step) {
  return add_3d_byte(pointer, outer_step * sizeof(T), count, taken, step * sizeof(T), middle_count,
                     middle_taken, middle_step * sizeof(T));
}
template <class T> T *byte_incr(T *pointer, int bytes) { return (T *)((const char *)pointer + bytes); }

namespace aie {

struct tensor_dim {
  unsigned num = 1;
  int step = 0;

  constexpr tensor_dim() = default;
  constexpr tensor_dim(unsigned num, int step) : num(num), step(step) {}
};

// The dimensions of a tensor of vectors, the outermost first, with their steps in bytes.
template <unsigned Rank, class T, unsigned N> struct tensor_descriptor {
  using vector_type = vector<T, N>;
  tensor_dim dimensions[Rank];
};

template <class T, unsigned N, class... Dimensions>
constexpr auto make_tensor_descriptor_bytes(Dimensions... each) {
  return tensor_descriptor<sizeof...(each), T, N>{{each...}};
}
template <class T, unsigned N, class... Dimensions>
constexpr auto make_tensor_descriptor(Dimensions... each) {
  return make_tensor_descriptor_bytes<T, N>(tensor_dim(each.num, each.step * int(sizeof(vector<T, N>)))...);
}

// A stream walks the outermost three dimensions. If there are more, it yields streams that walk the rest.
template <unsigned Rank, class T, unsigned N> class tensor_buffer_stream {
  static constexpr unsigned own_rank = Rank < 3 ? Rank : 3;

  char *base_;
  tensor_dim dimensions_[Rank];
  unsigned taken_ = 0;

  // The outermost dimension never wraps around.
  HERDSIM_INLINE T *advance() {
    char *address = base_;
    unsigned rest = taken_++;
    for (unsigned d = own_rank - 1; d > 0; rest /= dimensions_[d--].num)
      address += int(rest % dimensions_[d].num) * dimensions_[d].step;
    return (T *)(address + int(rest) * dimensions_[0].step);
  }

public:
  HERDSIM_INLINE tensor_buffer_stream(const T *base, const tensor_dim *dimensions) : base_((char *)base) {
    for (unsigned d = 0; d < Rank; ++d)
      dimensions_[d] = dimensions[d];
  }

  HERDSIM_INLINE auto pop() {
    if constexpr (Rank > own_rank)
      return tensor_buffer_stream<Rank - own_rank, T, N>(advance(), dimensions_ + own_rank);
    else
      return load_v<N>(advance());
  }
  HERDSIM_INLINE void push(const vector<T, N> &v)
    requires(Rank == own_rank)
  {
    store_v(advance(), v);
  }
  HERDSIM_INLINE tensor_buffer_stream &operator>>(vector<T, N> &v) { return v = pop(), *this; }
  HERDSIM_INLINE tensor_buffer_stream &operator<<(const vector<T, N> &v) { return push(v), *this; }
};

template <aie_dm_resource = aie_dm_resource::none, unsigned Rank, class T, unsigned N>
HERDSIM_INLINE auto make_tensor_buffer_stream(const T *base, const tensor_descriptor<Rank, T, N> &tensor) {
  return tensor_buffer_stream<Rank, T, N>(base, tensor.dimensions);
}
template <aie_dm_resource = aie_dm_resource::none, unsigned Rank, class T, unsigned N>
HERDSIM_INLINE auto make_restrict_tensor_buffer_stream(const T *base,
                                                       const tensor_descriptor<Rank, T, N> &tensor) {
  return make_tensor_buffer_stream(base, tensor);
}

// Steps through elements by each of its strides in turn.
template <class T, unsigned Steps> struct pattern_iterator {
  T *place;
  ptrdiff_t strides[Steps];
  unsigned taken = 0;

  T &operator*() const { return *place; }
  pattern_iterator &operator++() { return place += strides[taken++ % Steps], *this; }
  pattern_iterator operator++(int) {
    const pattern_iterator before = *this;
    return ++*this, before;
  }
};

template <unsigned Steps, class T, class... Strides>
pattern_iterator<T, Steps> begin_pattern(T *base, Strides... strides) {
  return {base, {ptrdiff_t(strides)...}};
}

} // namespace aie
