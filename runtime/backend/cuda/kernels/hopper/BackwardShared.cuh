// What the warps of Hopper's backward pass have in common.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH

#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda::backward {

/// A warp plans, one loads, and each of the other two writes the terms of one
/// stage.
enum Role { PlannerWarp, LoaderWarp, FirstWriterWarp };
constexpr int stages = 2;
constexpr int consumerThreads = consumerWarps * warpLanes;

/// A term is a 64×64 fragment from each group, in the order of their registers.
constexpr int termFloats = 2 * groupRows * panelColumns;
using Term = float4[panelColumns / 8][consumerThreads];

struct Sums {
  /// For each block of queries: one more than the last tile of keys that has
  /// added its term, or 0.
  int32_t *turns;
  Term *terms;
};

struct Arguments : Attention {
  WorkOrder order;
  Sums sums;
  CUtensorMap qMap, doutMap, kMap, vMap;
};

enum StepFlag {
  IsPartial = 1,
  /// Among the steps of its tile.
  IsFirst = 2,
  IsLast = 4,
  /// It stands for a tile that no query sees.
  IsEmpty = 8,
  IsEnd = 16
};

/// A tile of keys meets a block of queries.
struct alignas(16) Step {
  int flags, row, kvHead, tile;
  int head, top;
  /// The block's turn before this step.
  int awaitedTurn;
};

template <int Size>
struct Shared {
  static constexpr int queries = termFloats / Size;

  Panels<maskTile, Size> k, v;
  Panels<queries, Size> q[stages], dout[stages];
  /// Transposed, like the scores. With two, one barrier a step is enough.
  Panels<maskTile, queries> scoreGrads[stages];
  Term term;
  float shifts[stages][queries], deltas[stages][queries];
  uint32_t hidden[stages][queries / 32][maskTile];
  uint32_t keyFactors[maskTile], queryFactors[stages][queries];
  /// With `planRing`, `keyRing` and `queryRing`.
  Step plan, firstStep, steps[stages];
  Ring<1> planRing, keyRing;
  Ring<stages> queryRing;
  Barrier termFilled[stages], termEmptied;
};

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH
