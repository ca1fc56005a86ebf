// Shares the blocks of a GEMM among threads.

#if defined(SPRUN_BACKEND_CPU_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_GEMM_INL_H
#undef SPRUN_BACKEND_CPU_GEMM_INL_H
#else
#define SPRUN_BACKEND_CPU_GEMM_INL_H
#endif

#include "backend/cpu/AmxGemm-inl.h"
#include "backend/cpu/VectorGemm-inl.h"

#include <atomic>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// For operands of this type.
inline GemmLimits gemmLimits(DType type, const Team &team) {
  return type == DType::BF16 && team.hasAmx() ? amx_gemm::limits
                                              : vector_gemm::limits;
}

/// Computes blockAt(index) for each index, and then calls finish(index). A
/// thread claims its next block early, to fetch it meanwhile.
template <typename BlockAt, typename Finish>
void computeBlocks(Team &team, int64_t count, const BlockAt &blockAt,
                   const Finish &finish) {
  std::atomic<int64_t> unclaimed = team.size();
  auto compute = [&]<typename T, typename Result>(
                     const GemmBlock<T, Result> &block, int64_t next,
                     int thread) {
    float *scratch = team.scratch<float>(thread);
    if constexpr (std::is_same_v<T, BFloat16>)
      if (AmxProducts *amx = team.amx(thread))
        return amx_gemm::compute(block, *amx, scratch);
    vector_gemm::compute(block, next < count ? blockAt(next) : block, scratch);
  };
  team.forEach(team.size(), [&](int64_t thread) {
    for (int64_t index = thread; index < count;) {
      int64_t next = unclaimed++;
      compute(blockAt(index), next, static_cast<int>(thread));
      finish(index);
      index = next;
    }
  });
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_GEMM_INL_H
