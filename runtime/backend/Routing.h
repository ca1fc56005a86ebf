// What both backends must agree on in mixtures of experts. It is constexpr so
// that GPUs can run it too.

#ifndef SPRUN_BACKEND_ROUTING_H
#define SPRUN_BACKEND_ROUTING_H

#include "backend/Tensor.h"
#include "schema/Activation.h"

#include <algorithm>
#include <bit>

namespace sprun {

/// A score and its index as one number, which is higher for the one that top_k
/// prefers. It is never 0.
constexpr uint64_t meritOf(float score, int32_t index) {
  constexpr uint32_t sign = 0x80000000, infinity = 0x7F800000;
  auto bits = std::bit_cast<uint32_t>(score);
  uint32_t size = bits & ~sign;
  uint32_t order = size > infinity ? ~0U
                   : bits & sign   ? sign - size
                                   : sign + size;
  return uint64_t{order} << 32 | ~static_cast<uint32_t>(index);
}

constexpr int32_t indexOfMerit(uint64_t merit) {
  return static_cast<int32_t>(~static_cast<uint32_t>(merit));
}

/// The sum of a group's two highest scores, or NaN if any score is.
constexpr float scoreOfGroup(const float *scores, int32_t count) {
  uint64_t best = 0, second = 0;
  for (int32_t index = 0; index < count; ++index) {
    uint64_t merit = meritOf(scores[index], index);
    second = std::max(second, std::min(best, merit));
    best = std::max(best, merit);
  }
  return scores[indexOfMerit(best)] + scores[indexOfMerit(second)];
}

/// Where each expert's rows lie in a sorted buffer. They are within it whatever
/// the offsets hold.
struct ExpertRuns {
  ExpertRuns(const Tensor &offsets, const Tensor &sorted)
      : offsets(offsets.at<int32_t>()),
        experts(static_cast<int32_t>(offsets.shape[0] - 1)),
        capacity(static_cast<int32_t>(
            std::min<int64_t>(sorted.shape[0], INT32_MAX))) {}

  constexpr int32_t start(int64_t expert) const {
    return std::max(std::min(offsets[expert], capacity), 0);
  }
  constexpr int32_t rows(int64_t expert) const {
    return std::max(start(expert + 1) - start(expert), 0);
  }
  constexpr int32_t usedRows() const { return start(experts); }

  const int32_t *offsets;
  int32_t experts, capacity;
};

/// y = g sigmoid(alpha g + cubic g³) (u + shift), with g and u clamped to
/// `limit`.
struct GatedUnit {
  template <typename Call>
  static GatedUnit of(const Call &call) {
    constexpr float none = std::numeric_limits<float>::infinity();
    if (call.geglu.value_or(false))
      return {none, geluLinear, geluCubic, 0};
    return {static_cast<float>(call.limit.value_or(none)),
            static_cast<float>(call.alpha.value_or(1)), 0,
            call.limit ? 1.0F : 0.0F};
  }

  float limit, alpha, cubic, shift;
};

} // namespace sprun

#endif // SPRUN_BACKEND_ROUTING_H
