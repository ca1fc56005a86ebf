#ifndef SPRUN_SUPPORT_BFLOAT16_H
#define SPRUN_SUPPORT_BFLOAT16_H

#include <bit>
#include <cstdint>

namespace sprun {

/// The upper half of an f32.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  /// Rounds to the nearest value, and ties to even.
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bool isNan = (wide & 0x7FFFFFFF) > 0x7F800000;
    bits = (isNan ? wide | 0x400000 : wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }

  explicit operator float() const {
    return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
  }
};

} // namespace sprun

#endif // SPRUN_SUPPORT_BFLOAT16_H
