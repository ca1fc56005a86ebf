// What the warps of Hopper's forward pass with packed heads have in common.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PACKEDSHARED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PACKEDSHARED_CUH

#include "backend/cuda/kernels/hopper/Plan.cuh"
#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda::packed {

/// Two warps load K and work out the mask's bits, and one loads Q and V.
enum Role { KeyWarps = 2, ValueWarp = KeyWarps, PlannerWarp };
constexpr int groups = 3, halfKeys = maskTile / 2;

/// A step's flags have these for each group, after those of `StepFlag`.
enum GroupFlag {
  SeesLeftHalf = 1,
  SeesRightHalf = 2,
  SeesBothHalves = SeesLeftHalf | SeesRightHalf,
  NeedsMask = 4,
  /// Otherwise the group only lets the steps pass.
  HasQueries = 8
};

__device__ constexpr int shiftOf(int group) { return 8 + 4 * group; }

struct Arguments : Attention {
  WorkOrder order;
  /// So many consecutive query heads are expected to read one KV head.
  int packedHeads;
  CUtensorMap qMap, kMap, vMap;
};

/// A group's 64 queries of one head. Units run through the packed heads, and
/// then on to the queries above. So a causal row's one short item is its
/// lightest.
struct Unit {
  __device__ Unit next(const Arguments &a) const {
    return (head + 1) % a.packedHeads != 0
               ? Unit{head + 1, top}
               : Unit{head + 1 - a.packedHeads, top - groupRows};
  }

  int head, top;
};

/// The most items, of a unit for each group, that start in one tile of queries.
__host__ __device__ constexpr int countItemsPerTile(int packedHeads) {
  return (maskTile / groupRows * packedHeads + groups - 1) / groups;
}

template <int Size>
struct Shared {
  static constexpr int stages = Size == 64 ? 4 : 2;
  /// The groups take these in turn. With one to spare, a group's next Q is on
  /// its way as soon as the group before it is done with its own.
  static constexpr int querySlots = groups + 1;

  Panels<groupRows, Size> q[querySlots];
  Panels<maskTile, Size> k[stages], v[stages];
  std::byte staging[groups * groupWarps][fragmentRows * panelRowBytes];
  /// With `NeedsMask`: `hiddenFrom` for each band of queries and key.
  uint32_t hidden[stages][groups][groupRows / 32][maskTile];
  /// With each Q, though read after its release; and with each K.
  Step firstSteps[2 * querySlots];
  int flags[stages];
  /// The planner's item. Here, it takes none of its few registers.
  Step item;
  TileSpan span;
  Plan<4> plan;
  Ring<querySlots> qRing;
  Ring<stages> kRing, vRing;
};

} // namespace sprun::cuda::packed

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PACKEDSHARED_CUH
