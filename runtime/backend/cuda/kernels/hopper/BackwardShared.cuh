// What the warps of Hopper's backward pass have in common.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH

#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda::backward {

/// Two warps load, and each of the other two writes the terms of one stage.
constexpr int stages = 2, loaderWarps = 2;
constexpr int loaderThreads = loaderWarps * warpLanes;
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

struct alignas(16) Item {
  int row, head, left;
  enum State { HasQueries, IsEmpty, IsEnd } state;
};

enum StepFlag { IsPartial = 1, IsLast = 2, IsEnd = 4 };

struct alignas(16) Step {
  int flags;
  /// The block of queries in `Sums`, and its turn before and after this step.
  int block, awaitedTurn, ownTurn;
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
  Item item;
  Step steps[stages];
  int mailbox[2];
  Ring<1> keyRing;
  Ring<stages> queryRing;
  Barrier termFilled[stages], termEmptied;
};

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH
