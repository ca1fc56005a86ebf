// The 8-bit floats of the OCP's specifications.

#ifndef SPRUN_SUPPORT_FP8_H
#define SPRUN_SUPPORT_FP8_H

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace sprun {

/// It has no infinity, and one NaN of each sign.
struct Fp8E4M3 {
  static constexpr float largest = 448;

  /// The nearest finite value, with ties to even.
  static Fp8E4M3 nearest(float value) {
    float size = std::min(std::abs(value), largest);
    auto wide = std::bit_cast<uint32_t>(size);
    uint32_t magnitude =
        std::isnan(value) ? 0x7F
        : size < 0x1p-6F
            ? static_cast<uint32_t>(std::nearbyint(size * 0x1p9F))
            : ((wide + 0x7FFFF + (wide >> 20 & 1)) >> 20) - ((127 - 7) << 3);
    return {static_cast<uint8_t>(magnitude | (std::signbit(value) ? 0x80 : 0))};
  }

  explicit operator float() const {
    uint32_t magnitude = bits & 0x7FU;
    // Subnormals count in steps of 2^-9. The rest only need f32's bias.
    float value =
        magnitude == 0x7F ? NAN
        : magnitude < 8
            ? static_cast<float>(magnitude) * 0x1p-9F
            : std::bit_cast<float>((magnitude << 20) + ((127 - 7) << 23));
    return bits & 0x80 ? -value : value;
  }

  uint8_t bits;
};

/// The upper half of an f16.
struct Fp8E5M2 {
  explicit operator float() const {
    return std::bit_cast<_Float16>(static_cast<uint16_t>(bits << 8));
  }

  uint8_t bits;
};

/// An exponent alone.
struct Fp8E8M0 {
  explicit operator float() const {
    return bits == 0xFF ? NAN : std::ldexp(1.0F, bits - 127);
  }

  uint8_t bits;
};

} // namespace sprun

#endif // SPRUN_SUPPORT_FP8_H
