// What the kernels on a tile of logits share.

#if defined(SPRUN_BACKEND_CPU_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_SOFTMAX_INL_H
#undef SPRUN_BACKEND_CPU_SOFTMAX_INL_H
#else
#define SPRUN_BACKEND_CPU_SOFTMAX_INL_H
#endif

#include "backend/TargetRows.h"
#include "backend/cpu/Simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// Without a cap, it changes nothing.
class SoftCap {
public:
  explicit SoftCap(std::optional<double> cap)
      : cap(static_cast<float>(cap.value_or(0))) {}

  HWY_INLINE Vec operator()(Vec logits) const {
    return cap == 0 ? logits : splat(cap) * tanh(logits * splat(1 / cap));
  }
  float operator()(float logit) const {
    return hn::GetLane((*this)(splat(logit)));
  }

  /// Takes the gradient of capped logits to that of the logits.
  HWY_INLINE Vec differentiate(Vec capped, Vec gradient) const {
    return cap == 0 ? gradient : gradient * tanhSlope(capped * splat(1 / cap));
  }
  float differentiate(float capped, float gradient) const {
    return hn::GetLane(differentiate(splat(capped), splat(gradient)));
  }

private:
  float cap;
};

/// Padding lanes become -infinity, which a softmax ignores.
HWY_INLINE Vec hidePadding(Vec logits, Lanes at) {
  return at.isFull() ? logits
                     : hn::IfThenElse(hn::FirstN(f32s, at.count()), logits,
                                      splat(-infinity));
}

struct Combined {
  float logSumExp, labelLogit;
};

inline Combined combineRanks(const Tensor &statistics, int64_t row) {
  float shift = -infinity, sum = 0, labelLogit = 0;
  for (int64_t rank = 0; rank < statistics.shape[0]; ++rank)
    shift = std::max(shift, statistics.at<float>(rank, row)[0]);
  for (int64_t rank = 0; rank < statistics.shape[0]; ++rank) {
    sum += std::exp(statistics.at<float>(rank, row)[0] - shift);
    labelLogit += statistics.at<float>(rank, row)[1];
  }
  return {shift + std::log(sum), labelLogit};
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_SOFTMAX_INL_H
