// What the two kernels of Hopper's backward pass for wide heads have in common.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDESHARED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDESHARED_CUH

#include "backend/cuda/kernels/attention/Steps.cuh"
#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda::wide {

/// The tokens that a block meets in one step.
constexpr int streamed = 64;
constexpr int stages = 2;

/// A step's `start` once there are no more.
constexpr int noMoreSteps = -1;

struct Arguments : Attention {
  WorkOrder order;
  CUtensorMap qMap, doutMap, kMap, vMap;
};

__device__ inline WalkStep readStep(const WalkStep &step) {
  return {uniform(step.start), uniform(step.isPartial) != 0};
}

/// Stores a warp's sums by way of its rows of `spent`, which only its own group
/// has read.
template <int Columns, int Tokens, int Size>
__device__ __forceinline__ void
storeSums(const Arguments &a, Fragment<Columns> &sums, float scale,
          const Heads &to, const OwnedTokens &own, Panels<Tokens, Size> &spent,
          int warp) {
  int top = warp * fragmentRows % Tokens;
  meetAt(consumerBarrier + warp / groupWarps, groupThreads);
  sums.scaleRows({scale, scale});
  storeFragment(sums, spent.bytes + top * panelRowBytes, to,
                {own.row, own.start + top, own.head, 0}, a.length);
}

} // namespace sprun::cuda::wide

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDESHARED_CUH
