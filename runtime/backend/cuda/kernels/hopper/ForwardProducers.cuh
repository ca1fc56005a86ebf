// The warps that plan the forward pass, and load for it.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDPRODUCERS_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDPRODUCERS_CUH

#include "backend/cuda/kernels/hopper/ForwardShared.cuh"

namespace sprun::cuda::forward {

template <typename Memory>
__device__ __forceinline__ void plan(const Arguments &a, Memory &shared) {
  uint32_t plans = 0;
  for (int number; (number = takeNumber(a.spare)) < a.order.count();) {
    WorkOrder::Item work = a.order[number];
    RowMask mask = a.maskOf(work.row);
    int tile = mask.tiles[work.place].heavyQueries;
    int top = tile * maskTile, kvHead = a.kvHeadOf(work.head);
    Walk<Memory::keys> walk(mask.tiles[tile].keys);
    auto findNext = [&] {
      return walk.findNext([&](int left) {
        return mask.classify(top, maskTile, left, Memory::keys);
      });
    };
    bool hasNext = kvHead >= 0 && findNext();
    if (!hasNext)
      shared.plan.write(plans++, {IsFirst | IsEmpty, work.row, work.head, top});
    for (int flags = IsFirst; hasNext; flags = 0) {
      WalkStep keys = walk.take();
      hasNext = findNext();
      flags |= keys.isPartial * IsPartial | !hasNext * IsLast;
      shared.plan.write(plans++,
                        {flags, work.row, work.head, top, kvHead, keys.start});
    }
  }
  shared.plan.write(plans, {IsFirst | IsEmpty | IsEnd});
}

template <typename Memory, bool Drops>
class KeyLoader {
public:
  __device__ KeyLoader(const Arguments &a, Memory &shared)
      : a(a), shared(shared) {}

  __device__ __forceinline__ void run() {
    for (uint32_t plans = 0;; ++plans) {
      Step step = shared.plan.read(plans);
      shared.plan.release(plans);
      if (step.flags & IsFirst)
        sendQueries(step);
      if (step.flags & IsEnd)
        return;
      if (!(step.flags & IsEmpty))
        sendKeys(step);
    }
  }

private:
  static constexpr int threads = KeyWarps * warpLanes;

  /// Calls `body(index, token)` for this thread's share of `Tokens`.
  template <int Tokens, typename Body>
  static __device__ __forceinline__ void forOwnTokens(Body body) {
#pragma unroll
    for (int index = 0; index < Tokens / threads; ++index)
      body(index, index * threads + static_cast<int>(threadIdx.x));
  }

  __device__ __forceinline__ void sendQueries(const Step &step) {
    uint32_t stage = items % Memory::queryStages;
    Barrier &filled = shared.qRing.acquire(items);
    if (threadIdx.x == 0) {
      shared.firstSteps[stage] = step;
      if (!(step.flags & IsEmpty))
        shared.q[stage].load(a.qMap, step.row, step.top, step.head, filled);
    }
    if constexpr (Drops)
      forOwnTokens<maskTile>([&](int, int query) {
        shared.queryFactors[items % (2 * stages)][query] =
            a.queryFactor(step.row, step.head, step.top + query);
      });
    filled.arriveAsWarp();
    ++items;
  }

  __device__ __forceinline__ void sendKeys(const Step &step) {
    KeyBounds bounds[Memory::keys / threads] = {};
    uint32_t factors[Memory::keys / threads] = {};
    forOwnTokens<Memory::keys>([&](int index, int key) {
      if (step.flags & IsPartial)
        bounds[index] = a.maskOf(step.row).boundsOf(step.left + key);
      if constexpr (Drops)
        factors[index] = a.keyFactor(step.row, step.left + key);
    });
    uint32_t stage = steps % stages;
    Barrier &filled = shared.kRing.acquire(steps);
    if (threadIdx.x == 0) {
      shared.k[stage].load(a.kMap, step.row, step.left, step.kvHead, filled);
      shared.flags[stage] = step.flags;
    }
    forOwnTokens<Memory::keys>([&](int index, int key) {
      if constexpr (Drops)
        shared.keyFactors[steps % (2 * stages)][key] = factors[index];
      if (step.flags & IsPartial)
#pragma unroll 1
        for (int band = 0; band < maskTile / 32; ++band)
          shared.hidden[stage][band][key] =
              bounds[index].hiddenFrom(step.top + 32 * band);
    });
    filled.arriveAsWarp();
    ++steps;
  }

  const Arguments &a;
  Memory &shared;
  uint32_t items = 0, steps = 0;
};

template <typename Memory>
__device__ __forceinline__ void loadValues(const Arguments &a, Memory &shared) {
  for (uint32_t plans = 0, steps = 0;; ++plans) {
    Step step = shared.plan.read(plans);
    shared.plan.release(plans);
    if (step.flags & IsEnd)
      return;
    if (step.flags & IsEmpty)
      continue;
    Barrier &filled = shared.vRing.acquire(steps);
    if (laneIndex() == 0)
      shared.v[steps % stages].load(a.vMap, step.row, step.left, step.kvHead,
                                    filled);
    filled.arriveAsWarp();
    ++steps;
  }
}

} // namespace sprun::cuda::forward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_FORWARDPRODUCERS_CUH
