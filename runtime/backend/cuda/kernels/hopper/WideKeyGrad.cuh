// The gradients of 64 keys and values. Each of the two would fill half of a
// group's registers, so each has a group of its own:
//
//   group 0    scores = K Qᵀ ──▶ weights ──────────────▶ dV += weights dO
//                                   │
//   group 1    grads = V dOᵀ ───────┴─▶ scores' grads ─▶ dK += those Q

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDEKEYGRAD_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDEKEYGRAD_CUH

#include "backend/cuda/kernels/hopper/WideShared.cuh"

namespace sprun::cuda::wide {

/// A block's shared memory, and what its warps do.
template <int Size, int ValueSize, bool Drops, bool Caps>
class KeyGradBlock {
public:
  static constexpr int queries = streamed, keys = groupRows;

  __device__ void initialise(const Arguments &a) {
    own = OwnedTokens::find<keys>(a, a.order[blockIdx.x], &MaskTile::heavyKeys);
    keysLoaded.initialise(1);
    queryRing.initialise(1, consumerWarps);
    weightRing.initialise(groupWarps, groupWarps);
  }

  __device__ __forceinline__ void produce(const Arguments &a) {
    if (laneIndex() == 0) {
      k.load(a.kMap, own.row, own.start, own.head, keysLoaded);
      v.load(a.vMap, own.row, own.start, own.head, keysLoaded);
    }
    if constexpr (Drops)
      for (int key = laneIndex(); key < keys; key += warpLanes)
        keyFactors[key] = a.keyFactor(own.row, own.start + key);
    keysLoaded.arriveAsWarp();

    QuerySteps<queries, keys> next(a, own);
    uint32_t use = 0;
    for (; next.advance(a, own); ++use)
      sendQueries(a, use, next.step, next.head);
    Barrier &filled = queryRing.acquire(use);
    if (laneIndex() == 0)
      steps[use % stages] = {noMoreSteps};
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ void consume(const Arguments &a, int warp) {
    keysLoaded.await(0);
    if (warp < groupWarps)
      sumValueGrads(a, warp);
    else
      sumKeyGrads(a, warp);
  }

private:
  __device__ __forceinline__ void sendQueries(const Arguments &a, uint32_t use,
                                              WalkStep step, int head) {
    uint32_t stage = use % stages;
    Barrier &filled = queryRing.acquire(use);
    if (laneIndex() == 0) {
      q[stage].load(a.qMap, own.row, step.start, head, filled);
      dout[stage].load(a.doutMap, own.row, step.start, head, filled);
      int64_t first = a.paddedStart(own.row, head) + step.start;
      loadArray(shifts[stage], a.shifts + first, filled);
      loadArray(deltas[stage], a.deltas + first, filled);
      steps[stage] = step;
    }
    if constexpr (Drops)
      for (int query = laneIndex(); query < queries; query += warpLanes)
        queryFactors[stage][query] =
            a.queryFactor(own.row, head, step.start + query);
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ void sumValueGrads(const Arguments &a, int warp) {
    Fragment<ValueSize> dv{};
    for (uint32_t use = 0;; ++use) {
      uint32_t stage = use % stages;
      queryRing.await(use);
      WalkStep step = readStep(steps[stage]);
      if (step.start == noMoreSteps)
        break;
      Fragment<queries> scores;
      startDotProducts(scores, k, 0, q[stage]);
      KeyBounds bounds[2] = {};
      if (step.isPartial)
#pragma unroll
        for (int half = 0; half < 2; ++half)
          bounds[half] = a.maskOf(own.row).boundsOf(
              own.start + warp * fragmentRows + ownRow() + 8 * half);
      awaitGemms<0>(scores);
      if constexpr (Caps)
        capScores(scores, a.tanhScale);
      if (step.isPartial)
        hideQueries(scores, [&](int half, int band) {
          return bounds[half].hiddenFrom(step.start + 32 * band);
        });
      weigh(a, scores, use, warp);
      Operand<queries> rounded = round(scores);
      startWeightedSums(dv, rounded, dout[stage]);
      awaitGemms<0>(dv);
      queryRing.release(use);
    }
    storeSums(a, dv, a.dropout.gain, a.dv, own, k, warp);
  }

  /// Turns scores into weights, and hands those to the other group. There they
  /// have the cap's slope as a factor, and are negative where dropout takes
  /// them.
  __device__ __forceinline__ void
  weigh(const Arguments &a, Fragment<queries> &scores, uint32_t use, int warp) {
    Fragment<queries> handed = scores;
    exponentiateColumns(scores, a.exponentScale, shifts[use % stages]);
    handed.forEach([&](float &x, int group, int half, int i) {
      x = scores.values[group][2 * half + i] * (Caps ? tanhSlope(x) : 1);
    });
    if constexpr (Drops) {
      KeptWeights(a.dropout, keyFactors + warp * fragmentRows,
                  queryFactors[use % stages])
          .negateOthers(handed);
      scores = handed;
      scores.forEach([](float &x, int, int, int) { x = fmaxf(x, 0); });
    }
    Barrier &filled = weightRing.acquire(use);
#pragma unroll
    for (int group = 0; group < handed.groups; ++group) {
      const float (&x)[4] = handed.values[group];
      weights[warp][group][laneIndex()] = {x[0], x[1], x[2], x[3]};
    }
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ Fragment<queries> takeWeights(uint32_t use,
                                                           int warp) {
    Fragment<queries> taken;
    weightRing.await(use);
#pragma unroll
    for (int group = 0; group < taken.groups; ++group) {
      float4 four = weights[warp - groupWarps][group][laneIndex()];
      float (&x)[4] = taken.values[group];
      x[0] = four.x;
      x[1] = four.y;
      x[2] = four.z;
      x[3] = four.w;
    }
    weightRing.release(use);
    return taken;
  }

  __device__ __forceinline__ void sumKeyGrads(const Arguments &a, int warp) {
    Fragment<Size> dk{};
    for (uint32_t use = 0;; ++use) {
      uint32_t stage = use % stages;
      queryRing.await(use);
      if (uniform(steps[stage].start) == noMoreSteps)
        break;
      Fragment<queries> grads;
      startDotProducts(grads, v, 0, dout[stage]);
      Fragment<queries> taken = takeWeights(use, warp);
      awaitGemms<0>(grads);
      differentiateColumns<Drops>(grads, taken, deltas[stage]);
      Operand<queries> scoreGrads = round(grads);
      startWeightedSums(dk, scoreGrads, q[stage]);
      awaitGemms<0>(dk);
      queryRing.release(use);
    }
    storeSums(a, dk, a.scale * a.dropout.gain, a.dk, own, v, warp);
  }

  Panels<keys, Size> k;
  Panels<keys, ValueSize> v;
  Panels<queries, Size> q[stages];
  Panels<queries, ValueSize> dout[stages];
  /// In the order of the registers.
  float4 weights[groupWarps][queries / 8][warpLanes];
  float shifts[stages][queries], deltas[stages][queries];
  uint32_t keyFactors[keys], queryFactors[stages][queries];
  OwnedTokens own;
  WalkStep steps[stages];
  Barrier keysLoaded;
  Ring<stages> queryRing;
  Ring<1> weightRing;
};

} // namespace sprun::cuda::wide

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_WIDEKEYGRAD_CUH
