// The warp that loads what each planned step needs.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDLOADER_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDLOADER_CUH

#include "backend/cuda/kernels/hopper/BackwardShared.cuh"

namespace sprun::cuda::backward {

template <int Size, bool Drops>
class Loader {
public:
  __device__ Loader(const Arguments &a, Shared<Size> &shared)
      : a(a), shared(shared) {}

  __device__ __forceinline__ void run() {
    for (uint32_t plans = 0;; ++plans) {
      Step step = shared.plan.read(plans);
      if (step.flags & IsEnd)
        break;
      if (!(step.flags & IsEmpty))
        sendQueries(step);
      shared.plan.release(plans);
      if (step.flags & IsFirst)
        sendKeys(step);
    }
    sendKeys({IsEnd | IsEmpty});
    for (int writer = 0; writer < stages; ++writer, ++steps) {
      Barrier &filled = shared.queryRing.acquire(steps);
      if (laneIndex() == 0)
        shared.steps[steps % stages].flags = IsEnd;
      filled.arriveAsWarp();
    }
  }

private:
  static constexpr int queries = Shared<Size>::queries;

  __device__ __forceinline__ void sendKeys(const Step &step) {
    bool loads = laneIndex() == 0 && !(step.flags & IsEmpty);
    Barrier &filled = shared.keyRing.fillerOf(items);
    shared.valuesEmptied.await(static_cast<int>(items) - 1);
    if (loads)
      shared.v.load(a.vMap, step.row, step.left, step.kvHead, filled);
    shared.keyRing.acquire(items);
    if (loads)
      shared.k.load(a.kMap, step.row, step.left, step.kvHead, filled);
    if (laneIndex() == 0)
      shared.firstSteps[items % 2] = step;
    ++items;
    if constexpr (Drops)
#pragma unroll
      for (int band = 0; band < maskTile / warpLanes; ++band) {
        int key = band * warpLanes + laneIndex();
        shared.keyFactors[key] = a.keyFactor(step.row, step.left + key);
      }
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ void sendQueries(const Step &step) {
    uint32_t stage = steps % stages;
    Barrier &filled = shared.queryRing.acquire(steps++);
    if (laneIndex() == 0) {
      shared.q[stage].load(a.qMap, step.row, step.top, step.head, filled);
      shared.dout[stage].load(a.doutMap, step.row, step.top, step.head, filled);
      int64_t first = a.paddedStart(step.row, step.head) + step.top;
      loadArray(shared.shifts[stage], a.shifts + first, filled);
      loadArray(shared.deltas[stage], a.deltas + first, filled);
      shared.steps[stage] = step;
    }
    if constexpr (Drops)
#pragma unroll
      for (int band = 0; band < queries / warpLanes; ++band) {
        int query = band * warpLanes + laneIndex();
        shared.queryFactors[stage][query] =
            a.queryFactor(step.row, step.head, step.top + query);
      }
    if (step.flags & IsPartial) {
#pragma unroll 2
      for (int first = 0; first < maskTile; first += warpLanes) {
        int key = first + laneIndex();
        KeyBounds bounds = a.maskOf(step.row).boundsOf(step.left + key);
#pragma unroll
        for (int band = 0; band < queries / 32; ++band)
          shared.hidden[stage][band][key] =
              bounds.hiddenFrom(step.top + 32 * band);
      }
    }
    filled.arriveAsWarp();
  }

  const Arguments &a;
  Shared<Size> &shared;
  uint32_t items = 0, steps = 0;
};

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDLOADER_CUH
