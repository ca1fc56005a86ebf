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

template <int Size, int ValueSize>
struct Shared {
  /// Wide heads leave less room for keys. The widest leave none for a second Q,
  /// nor for one in the registers.
  static constexpr int keys = Size <= 128 ? maskTile : 64;
  static constexpr bool holdsQueries = Size < 256;
  static constexpr int queryStages = holdsQueries ? stages : 1;

  Panels<maskTile, Size> q[queryStages];
  Panels<keys, Size> k[stages];
  Panels<keys, ValueSize> v[stages];
  std::byte staging[consumerWarps][fragmentRows * panelRowBytes];
  /// With a partial tile of K: `hiddenFrom` for each band of queries and key.
  uint32_t hidden[stages][maskTile / 32][keys];
  /// For dropout. They are read after their Q or K is released.
  uint32_t queryFactors[2 * stages][maskTile], keyFactors[2 * stages][keys];
  /// With each Q, and with each K.
  Step firstSteps[queryStages];
  int flags[stages];
  Plan<4> plan;
  Ring<queryStages> qRing;
  Ring<stages> kRing, vRing;
};

} // namespace sprun::cuda::forward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDSHARED_CUH
