// Rounding modifiers, and the bf16 format.

#ifndef SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_ROUNDING_H
#define SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_ROUNDING_H

#include "decode/Form.h"
#include "machine/FloatMode.h"

#include <cmath>

namespace emulator::ptx {

inline unsigned roundingOf(std::string_view modifier) {
  return modifier.starts_with("rz")   ? _MM_ROUND_TOWARD_ZERO
         : modifier.starts_with("rm") ? _MM_ROUND_DOWN
         : modifier.starts_with("rp") ? _MM_ROUND_UP
                                      : _MM_ROUND_NEAREST;
}

inline FloatMode takeFloatMode(Form &form) {
  return {roundingOf(form.takeOneOf({"rn", "rz", "rm", "rp"})),
          form.take("ftz")};
}

/// The compiler cannot move arithmetic out of the mode, as `action` is opaque.
inline Action inMode(FloatMode mode, Action action) {
  if (mode == FloatMode{})
    return action;
  return [mode, action = std::move(action)](Warp &warp) {
    ScopedFloatMode scope(mode);
    action(warp);
  };
}

/// Clamps to [0, 1], and turns NaN into 0.
inline float saturate(float value) {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

inline float fromBf16(uint32_t bits) {
  return std::bit_cast<float>(bits << 16);
}

inline uint32_t toBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// Goes through a float that is rounded to odd, so that it rounds only once.
inline uint32_t toBf16(double value) {
  auto nearest = float(value);
  auto bits = std::bit_cast<uint32_t>(nearest);
  if (double(nearest) != value && !std::isnan(value))
    bits = (bits - (std::abs(double(nearest)) > std::abs(value))) | 1;
  return toBf16(std::bit_cast<float>(bits));
}

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_ROUNDING_H
