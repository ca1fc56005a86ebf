// What the warps of Hopper's backward pass have in common.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH

#include "backend/cuda/kernels/attention/Turns.cuh"
#include "backend/cuda/kernels/hopper/Plan.cuh"
#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda::backward {

/// A warp plans, one loads, and each of the other two writes the terms of one
/// stage.
enum Role { PlannerWarp, LoaderWarp, FirstWriterWarp };
constexpr int stages = 2;
constexpr int consumerThreads = consumerWarps * warpLanes;

/// A term is a 64×64 fragment from each group, in the order of their registers.
constexpr int termFloats = 2 * groupRows * panelColumns;
using Term = float4[consumerWarps][panelColumns / 8][warpLanes];

/// The groups split a term by queries or by columns, whichever has two panels.
template <int Size>
struct TermPart {
  __device__ explicit TermPart(int group)
      : queryPanel(Size == panelColumns ? group : 0),
        columnPanel(group - queryPanel) {}

  int queryPanel, columnPanel;
};

struct Arguments : Attention {
  KeyQueue queue;
  QuerySums<Term> sums;
  CUtensorMap qMap, doutMap, kMap, vMap, dqMap;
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
  /// With `keyRing`, though read after its release; and with `queryRing`.
  Step firstSteps[2], steps[stages];
  /// Here, it takes none of the planner's few registers.
  TurnOrder turns;
  /// Short, since other blocks may wait for a tile from when it is taken.
  Plan<3> plan;
  Ring<1> keyRing;
  Ring<stages> queryRing;
  Barrier valuesEmptied, termFilled[stages], termEmptied, sumLoaded;
};

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDSHARED_CUH
