// What the warps of Hopper's forward pass have in common.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDSHARED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDSHARED_CUH

#include "backend/cuda/kernels/hopper/Plan.cuh"
#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda::forward {

/// Two warps load Q and K and work out the mask's bits, and one loads V.
enum Role { KeyWarps = 2, ValueWarp = KeyWarps, PlannerWarp };
constexpr int stages = 2;

struct Arguments : Attention {
  WorkOrder order;
  CUtensorMap qMap, kMap, vMap;
};

template <int Size>
struct Shared {
  Panels<maskTile, Size> q[stages], k[stages], v[stages];
  std::byte staging[consumerWarps][fragmentRows * panelRowBytes];
  /// With a partial tile of K: `hiddenFrom` for each band of queries and key.
  uint32_t hidden[stages][maskTile / 32][maskTile];
  /// For dropout. They are read after their Q or K is released.
  uint32_t queryFactors[2 * stages][maskTile], keyFactors[2 * stages][maskTile];
  /// With each Q, and with each K.
  Step firstSteps[stages];
  int flags[stages];
  Plan<4> plan;
  Ring<stages> qRing, kRing, vRing;
};

} // namespace sprun::cuda::forward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDSHARED_CUH
