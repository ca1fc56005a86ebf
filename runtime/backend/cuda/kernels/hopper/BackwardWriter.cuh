// The warps that add terms to the queries' gradients, each in its turn.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDWRITER_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDWRITER_CUH

#include "backend/cuda/kernels/hopper/BackwardShared.cuh"

namespace sprun::cuda::backward {

/// Orders TMA's accesses to global memory with this thread's own.
__device__ inline void fenceGlobalCopies() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

/// The first term replaces the sum. Returns once `term` has been read.
__device__ inline void sendTerm(Term &sum, const Term &term, bool isFirst) {
  asm volatile(
      "{\n"
      ".reg .pred isFirst;\n"
      "setp.ne.b32 isFirst, %3, 0;\n"
      "@isFirst cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
      "@!isFirst cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 "
      "[%0], [%1], %2;\n"
      "cp.async.bulk.commit_group;\n"
      "cp.async.bulk.wait_group.read 0;\n"
      "}" ::"l"(sum),
      "r"(sharedAddress(term)), "n"(sizeof term), "r"(int{isFirst})
      : "memory");
}

/// Each consumer has left its rounded gradients at the start of its part of
/// `term`. Returns once they have been read.
template <int Size>
__device__ void sendGradients(const CUtensorMap &map, const Step &step,
                              const Term &term) {
#pragma unroll 1
  for (int warp = 0; warp < consumerWarps; ++warp) {
    TermPart<Size> part(warp / groupWarps);
    int top = step.top + part.queryPanel * groupRows +
              warp % groupWarps * fragmentRows;
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, "
                 "{%1, %2, %3, %4}], [%5];" ::"l"(&map),
                 "r"(part.columnPanel * panelColumns), "r"(step.head), "r"(top),
                 "r"(step.row), "r"(sharedAddress(term[warp]))
                 : "memory");
  }
  asm volatile("cp.async.bulk.commit_group;\n"
               "cp.async.bulk.wait_group.read 0;" ::
                   : "memory");
}

__device__ inline void awaitSentTerms() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  fenceGlobalCopies();
}

template <int Size>
__device__ __forceinline__ void writeTerms(const Arguments &a,
                                           Shared<Size> &shared, int stage) {
  for (uint32_t use = stage;; use += stages) {
    shared.queryRing.await(use);
    Step step = shared.steps[stage];
    if (step.flags & IsEnd)
      return;
    shared.queryRing.release(use);
    int64_t block =
        (a.paddedStart(step.row, step.head) + step.top) / shared.queries;
    bool follows = step.flags & FollowsOthers,
         finishes = step.flags & FinishesQueries;
    if (laneIndex() == 0) {
      awaitTurn(a.sums.turns + block, step.awaitedTurn);
      fenceGlobalCopies();
      if (finishes && follows) {
        shared.termEmptied.await(static_cast<int>(use) - 1);
        loadArray(shared.term, a.sums.terms[block], shared.sumLoaded);
        shared.sumLoaded.arrive();
      }
      shared.termFilled[stage].await(static_cast<int>(use / stages));
      if (finishes)
        sendGradients<Size>(a.dqMap, step, shared.term);
      else
        sendTerm(a.sums.terms[block], shared.term, !follows);
      shared.termEmptied.arrive();
      if (!finishes) {
        awaitSentTerms();
        passTurn(a.sums.turns + block, step.left / maskTile + 1);
      }
    }
    __syncwarp();
  }
}

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDWRITER_CUH
