// C++ operators on vectors. The native vector types have them, so they need no `using namespace
// aie::operators`.
#pragma once

#include "multiply.h"

namespace aie {
inline namespace operators {

#define HERDSIM_OPERATOR(op, name)                                                                           \
  template <class A, class B>                                                                                \
    requires(detail::Alike<A, B> || Accum<A>)                                                                \
  HERDSIM_INLINE auto operator op(const A &a, const B &b) {                                                  \
    return name(a, b);                                                                                       \
  }
#define HERDSIM_ASSIGNING_OPERATOR(op, name)                                                                 \
  HERDSIM_OPERATOR(op, name)                                                                                 \
  template <detail::Register A, class B> HERDSIM_INLINE A &operator op## = (A & a, const B &b) {             \
    return a = name(a, b);                                                                                   \
  }

HERDSIM_ASSIGNING_OPERATOR(+, add)
HERDSIM_ASSIGNING_OPERATOR(-, sub)
HERDSIM_ASSIGNING_OPERATOR(&, bit_and)
HERDSIM_ASSIGNING_OPERATOR(|, bit_or)
HERDSIM_ASSIGNING_OPERATOR(^, bit_xor)
HERDSIM_ASSIGNING_OPERATOR(<<, upshift)
HERDSIM_ASSIGNING_OPERATOR(>>, downshift)
HERDSIM_OPERATOR(<, lt)
HERDSIM_OPERATOR(<=, le)
HERDSIM_OPERATOR(>, gt)
HERDSIM_OPERATOR(>=, ge)
HERDSIM_OPERATOR(==, eq)
HERDSIM_OPERATOR(!=, neq)
#undef HERDSIM_OPERATOR
#undef HERDSIM_ASSIGNING_OPERATOR

template <detail::Register R> HERDSIM_INLINE R operator-(const R &r) { return neg(r); }
template <Vector V> HERDSIM_INLINE V operator~(const V &v) { return bit_not(v); }

} // namespace operators
} // namespace aie
