// One thread's block of a GEMM, as dense and grouped GEMMs describe it.

#if defined(SPRUN_BACKEND_CPU_GEMMBLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_GEMMBLOCK_INL_H
#undef SPRUN_BACKEND_CPU_GEMMBLOCK_INL_H
#else
#define SPRUN_BACKEND_CPU_GEMMBLOCK_INL_H
#endif

#include "backend/cpu/Panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// result = left × right + bias, which may be null.
template <typename T, typename Result>
struct GemmBlock {
  Lines<T> left, right;
  Matrix<Result> result;
  const float *bias;
  /// Whether the result's present values are added too.
  bool accumulates;
};

/// The blocks that a kernel takes, and the bytes of scratch that it needs.
struct GemmLimits {
  int64_t maxRows, maxColumns, rowUnit, columnUnit, scratchBytes;
};

/// The size of equal parts of `total`, each a multiple of `unit`, and at most
/// `limit`, which is one too.
inline int64_t evenPart(int64_t total, int64_t limit, int64_t unit) {
  return roundUp(hwy::DivCeil(total, hwy::DivCeil(total, limit)), unit);
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_GEMMBLOCK_INL_H
