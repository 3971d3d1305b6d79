// The core's own state: its modes, its place and its clock.
#pragma once

#include "rounding.h"

// The intrinsics.
HERDSIM_OP unsigned get_rnd() { return herdsim_core.rounding; }
HERDSIM_OP void set_rnd(unsigned mode) { herdsim_core.rounding = mode; }
HERDSIM_OP unsigned get_satmode() { return herdsim_core.saturation; }
HERDSIM_OP void set_satmode(unsigned mode) { herdsim_core.saturation = mode; }
HERDSIM_INLINE unsigned get_sat() { return get_satmode(); }
HERDSIM_INLINE void set_sat() { set_satmode(unsigned(aie::saturation_mode::saturate)); }
HERDSIM_INLINE void set_symsat() { set_satmode(unsigned(aie::saturation_mode::symmetric)); }
HERDSIM_INLINE void clr_sat() { set_satmode(unsigned(aie::saturation_mode::none)); }
HERDSIM_OP int get_coreid() { return herdsim_core.column << 16 | herdsim_core.row; }
// Each reading takes a cycle, so two never agree and a loop that waits for the clock ends.
HERDSIM_OP unsigned long long get_cycles() { return herdsim_core.cycles + ++herdsim_core.vector_ops; }

namespace aie {

HERDSIM_INLINE rounding_mode get_rounding() { return rounding_mode(get_rnd()); }
HERDSIM_INLINE void set_rounding(rounding_mode mode) { set_rnd(unsigned(mode)); }
HERDSIM_INLINE saturation_mode get_saturation() { return saturation_mode(get_satmode()); }
HERDSIM_INLINE void set_saturation(saturation_mode mode) { set_satmode(unsigned(mode)); }

HERDSIM_INLINE rounding_mode swap_rounding(rounding_mode mode) {
  const rounding_mode before = get_rounding();
  set_rounding(mode);
  return before;
}
HERDSIM_INLINE saturation_mode swap_saturation(saturation_mode mode) {
  const saturation_mode before = get_saturation();
  set_saturation(mode);
  return before;
}

struct tile_id {
  uint16_t row;
  uint16_t col;
};

struct tile {
  static tile current() { return {}; }

  tile_id global_id() const { return {uint16_t(get_coreid()), uint16_t(get_coreid() >> 16)}; }
  // The API takes 3 from the row on every device, although the cores of an NPU start at row 2.
  tile_id id() const { return {uint16_t(global_id().row - 3), global_id().col}; }
  uint64_t cycles() const { return get_cycles(); }

  rounding_mode get_rounding() const { return aie::get_rounding(); }
  void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
  saturation_mode get_saturation() const { return aie::get_saturation(); }
  void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
};

struct arch {
  enum ArchVersion : unsigned { AIE = 10, AIE_ML = 20, XDNA_1 = 20, XDNA_2 = 21, XDNA1 = 20, XDNA2 = 21 };
  enum ArchGeneration : unsigned { Gen1 = 1, Gen2 = 2 };
  static constexpr ArchVersion version = ArchVersion(__AIE_ARCH__);
  static constexpr ArchGeneration generation = Gen2;

  template <class... Choices> static constexpr bool is(Choices... choices) {
    return ((unsigned(choices) == unsigned(version) || unsigned(choices) == unsigned(generation)) || ...);
  }
};

} // namespace aie
