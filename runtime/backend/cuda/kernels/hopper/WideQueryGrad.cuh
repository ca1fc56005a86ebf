// The gradient of a tile of queries, half of them in each group. V is needed
// only at the start of a step, so one buffer serves it.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDEQUERYGRAD_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDEQUERYGRAD_CUH

#include "backend/cuda/kernels/hopper/WideShared.cuh"

namespace sprun::cuda::wide {

/// A block's shared memory, and what its warps do.
template <int Size, int ValueSize, bool Drops, bool Caps>
class QueryGradBlock {
public:
  static constexpr int queries = maskTile, keys = streamed;

  __device__ void initialise(const Arguments &a) {
    own = OwnedTokens::find<queries>(a, a.order[blockIdx.x],
                                     &MaskTile::heavyQueries);
    queriesLoaded.initialise(1);
    keyRing.initialise(1, consumerWarps);
    valueRing.initialise(1, consumerWarps);
  }

  __device__ __forceinline__ void produce(const Arguments &a) {
    if (laneIndex() == 0) {
      q.load(a.qMap, own.row, own.start, own.head, queriesLoaded);
      dout.load(a.doutMap, own.row, own.start, own.head, queriesLoaded);
    }
    if constexpr (Drops)
      for (int query = laneIndex(); query < queries; query += warpLanes)
        queryFactors[query] =
            a.queryFactor(own.row, own.head, own.start + query);
    queriesLoaded.arriveAsWarp();

    int kvHead = a.kvHeadOf(own.head);
    KeySteps<queries, keys> next(a, own);
    uint32_t use = 0;
    for (; kvHead >= 0 && next.advance(a, own); ++use)
      sendKeys(a, use, next.step, kvHead);
    Barrier &filled = keyRing.acquire(use);
    if (laneIndex() == 0)
      steps[use % stages] = {noMoreSteps};
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ void consume(const Arguments &a, int warp) {
    int groupTop = warp / groupWarps * groupRows, top = warp * fragmentRows;
    RowStatistics statistics(a, own.row, own.head, own.start + top);
    Fragment<Size> dq{};
    queriesLoaded.await(0);
    for (uint32_t use = 0;; ++use) {
      uint32_t stage = use % stages;
      keyRing.await(use);
      WalkStep step = readStep(steps[stage]);
      if (step.start == noMoreSteps)
        break;
      KeyMask<keys> keyMask(a.maskOf(own.row), own.start + top, step);
      Fragment<keys> scores[1], weightGrads;
      startDotProducts(scores[0], q, groupTop, k[stage]);
      valueRing.await(use);
      startDotProducts(weightGrads, dout, groupTop, v);
      awaitGemms<0>(scores[0], weightGrads);
      valueRing.release(use);
      if constexpr (Caps)
        capScores(scores[0], a.tanhScale);
      keyMask.apply(scores);
      if constexpr (Drops)
        KeptWeights(a.dropout, queryFactors + top, keyFactors[stage])
            .dropOthers(weightGrads);
      statistics.differentiate<Caps>(scores[0], weightGrads, a.exponentScale);
      Operand<keys> scoreGrads = round(scores[0]);
      startWeightedSums(dq, scoreGrads, k[stage]);
      awaitGemms<0>(dq);
      keyRing.release(use);
    }
    storeSums(a, dq, a.scale * a.dropout.gain, a.dq, own, q, warp);
  }

private:
  __device__ __forceinline__ void sendKeys(const Arguments &a, uint32_t use,
                                           WalkStep step, int kvHead) {
    uint32_t stage = use % stages;
    Barrier &keysFilled = keyRing.acquire(use);
    if (laneIndex() == 0) {
      k[stage].load(a.kMap, own.row, step.start, kvHead, keysFilled);
      steps[stage] = step;
    }
    if constexpr (Drops)
      for (int key = laneIndex(); key < keys; key += warpLanes)
        keyFactors[stage][key] = a.keyFactor(own.row, step.start + key);
    keysFilled.arriveAsWarp();
    Barrier &valuesFilled = valueRing.acquire(use);
    if (laneIndex() == 0)
      v.load(a.vMap, own.row, step.start, kvHead, valuesFilled);
    valuesFilled.arriveAsWarp();
  }

  Panels<queries, Size> q;
  Panels<queries, ValueSize> dout;
  Panels<keys, Size> k[stages];
  Panels<keys, ValueSize> v;
  uint32_t queryFactors[queries], keyFactors[stages][keys];
  OwnedTokens own;
  WalkStep steps[stages];
  Barrier queriesLoaded;
  Ring<stages> keyRing;
  Ring<1> valueRing;
};

} // namespace sprun::cuda::wide

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDEQUERYGRAD_CUH
