// How fp8_transpose gives rows of different scales one scale. Every scale is a
// power of two, so this is arithmetic on exponents.

#ifndef SPRUN_BACKEND_FP8EXPONENTS_H
#define SPRUN_BACKEND_FP8EXPONENTS_H

#include "backend/Tensor.h"
#include "schema/kernels/Fp8.h"

#include <bit>

namespace sprun {

struct Fp8Exponents {
  /// Any code is 0 after this many halvings.
  static constexpr int mostHalvings = 19;

  explicit Fp8Exponents(const kernels::Fp8Transpose<Tensor> &call)
      : scales(call.scales.at<float>()), partner(call.partner.at<float>()),
        roundsUp(call.roundsUp) {}

  constexpr int ofRow(int64_t row) const {
    return exponentOf(scales[row]) + (partner ? exponentOf(partner[row]) : 0);
  }
  /// `largest` is the greatest exponent of any row, here and below.
  constexpr int countHalvings(int64_t row, int largest) const {
    return std::min(takeShare(largest - ofRow(row)), int{mostHalvings});
  }
  constexpr float getCommonScale(int largest) const {
    return std::bit_cast<float>(
        static_cast<uint32_t>(std::max(takeShare(largest) + 127, 0)) << 23);
  }

  const float *scales, *partner;
  bool roundsUp;

private:
  static constexpr int exponentOf(float scale) {
    return static_cast<int>(std::bit_cast<uint32_t>(scale) >> 23 & 0xFF) - 127;
  }
  constexpr int takeShare(int exponent) const {
    return partner ? (exponent + roundsUp) >> 1 : exponent;
  }
};

} // namespace sprun

#endif // SPRUN_BACKEND_FP8EXPONENTS_H
