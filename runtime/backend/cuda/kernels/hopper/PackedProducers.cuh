// The warps that plan the forward pass with packed heads, and load for it. A
// step's head and top are those of its first group.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PACKEDPRODUCERS_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PACKEDPRODUCERS_CUH

#include "backend/cuda/kernels/hopper/PackedShared.cuh"

namespace sprun::cuda::packed {

/// Calls `body(group, unit)`.
template <typename Body>
__device__ __forceinline__ void forEachUnit(const Arguments &a,
                                            const Step &step, Body body) {
  Unit unit{step.head, step.top};
#pragma unroll 1
  for (int group = 0; group < groups; ++group, unit = unit.next(a))
    body(group, unit);
}

/// It has at least the tiles of both.
__device__ inline TileSpan unite(const TileSpan &one, const TileSpan &other) {
  int gapFirst = max(one.gapFirst, other.gapFirst);
  return {min(one.first, other.first), gapFirst,
          max(gapFirst, min(one.gapEnd, other.gapEnd)),
          max(one.end, other.end)};
}

template <int Size>
class Planner {
public:
  __device__ Planner(const Arguments &a, Shared<Size> &shared)
      : a(a), shared(shared) {}

  __device__ __forceinline__ void run() {
    for (int number; (number = takeNumber(a.spare)) < a.order.count();)
      if (findItem(a.order[number]))
        planItem();
    shared.plan.write(plans, {IsFirst | IsEmpty | IsEnd});
  }

private:
  /// An item goes with the tile that it starts in, so that the heaviest come
  /// first. Returns false if the tile has no item at this place.
  __device__ __forceinline__ bool findItem(WorkOrder::Item work) {
    int perTile = countItemsPerTile(a.packedHeads);
    const MaskTile *tiles = a.maskOf(work.row).tiles;
    int tile = tiles[work.place / perTile].heavyQueries;
    int tileUnits = maskTile / groupRows * a.packedHeads;
    int leftOver = (a.tileCount - 1 - tile) * tileUnits % groups;
    int unit = (groups - leftOver) % groups + work.place % perTile * groups;
    if (unit >= tileUnits)
      return false;
    bool reachesAbove = unit + groups > tileUnits && tile > 0;
    __syncwarp();
    if (laneIndex() == 0) {
      shared.item = {
          0, work.row, work.head * a.packedHeads + unit % a.packedHeads,
          (tile + 1) * maskTile - (unit / a.packedHeads + 1) * groupRows};
      shared.span = unite(tiles[tile].keys, tiles[tile - reachesAbove].keys);
    }
    __syncwarp();
    return true;
  }

  /// Where padding or an uneven map gives the units different KV heads, each of
  /// those has a walk of its own.
  __device__ __forceinline__ void planItem() {
    for (int planned = 0;;) {
      int members = 0, kvHead = -1;
      forEachUnit(a, shared.item, [&](int group, Unit unit) {
        int flag = HasQueries << shiftOf(group);
        if (unit.top < 0 || unit.top >= a.length || planned & flag)
          return;
        if (members == 0)
          kvHead = a.kvHeadOf(unit.head);
        if (a.kvHeadOf(unit.head) == kvHead)
          members |= flag;
      });
      if (members == 0)
        return;
      planWalk(members, kvHead);
      planned |= members;
    }
  }

  /// Each group's flags at the tile of keys from `left` on.
  __device__ __forceinline__ int classify(int members, int left) const {
    int flags = 0;
    forEachUnit(a, shared.item, [&](int group, Unit unit) {
      if (!(members >> shiftOf(group) & HasQueries))
        return;
#pragma unroll 1
      for (int half = 0; half < 2; ++half) {
        Visibility seen = a.maskOf(shared.item.row)
                              .classify(unit.top, groupRows,
                                        left + half * halfKeys, halfKeys);
        if (seen != Visibility::None)
          flags |=
              (SeesLeftHalf << half | (seen == Visibility::Some) * NeedsMask)
              << shiftOf(group);
      }
    });
    return flags;
  }

  __device__ __forceinline__ void planWalk(int members, int kvHead) {
    Walk<maskTile> walk(shared.span);
    int flagsOfLane = 0;
    auto findNext = [&] {
      return walk.findNext([&](int left) {
        flagsOfLane = classify(members, left);
        return flagsOfLane ? Visibility::All : Visibility::None;
      });
    };
    auto write = [&](int flags, int left) {
      const Step &item = shared.item;
      shared.plan.write(plans++, {flags | members, item.row, item.head,
                                  item.top, kvHead, left});
    };
    bool hasNext = kvHead >= 0 && findNext();
    if (!hasNext)
      write(IsFirst | IsEmpty, 0);
    for (int flags = IsFirst; hasNext; flags = 0) {
      WalkStep keys = walk.take();
      flags |= __shfl_sync(allLanes, flagsOfLane, keys.lane);
      hasNext = findNext();
      write(flags | !hasNext * IsLast, keys.start);
    }
  }

  const Arguments &a;
  Shared<Size> &shared;
  uint32_t plans = 0;
};

/// Calls `body(step)` for each step that comes before the end, and for the end.
template <int Size, typename Body>
__device__ __forceinline__ void followPlan(Shared<Size> &shared, Body body) {
  for (uint32_t plans = 0;; ++plans) {
    Step step = shared.plan.read(plans);
    shared.plan.release(plans);
    body(step);
    if (step.flags & IsEnd)
      return;
  }
}

template <int Size>
__device__ __forceinline__ void loadKeys(const Arguments &a,
                                         Shared<Size> &shared) {
  constexpr int anyMask = NeedsMask << shiftOf(0) | NeedsMask << shiftOf(1) |
                          NeedsMask << shiftOf(2);
  uint32_t steps = 0;
  followPlan(shared, [&](const Step &step) {
    if (step.flags & IsEmpty)
      return;
    uint32_t stage = steps % shared.stages;
    Barrier &filled = shared.kRing.acquire(steps++);
    if (threadIdx.x == 0) {
      shared.k[stage].load(a.kMap, step.row, step.left, step.kvHead, filled);
      shared.flags[stage] = step.flags;
    }
    if (step.flags & anyMask) {
      RowMask mask = a.maskOf(step.row);
      KeyBounds bounds[2] = {mask.boundsOf(step.left + threadIdx.x),
                             mask.boundsOf(step.left + threadIdx.x + halfKeys)};
      forEachUnit(a, step, [&](int group, Unit unit) {
        if (step.flags >> shiftOf(group) & NeedsMask)
#pragma unroll 1
          for (int band = 0; band < groupRows / 32; ++band)
#pragma unroll
            for (int half = 0; half < 2; ++half)
              shared.hidden[stage][group][band][threadIdx.x + half * halfKeys] =
                  bounds[half].hiddenFrom(unit.top + 32 * band);
      });
    }
    filled.arriveAsWarp();
  });
}

template <int Size>
__device__ __forceinline__ void loadQueriesAndValues(const Arguments &a,
                                                     Shared<Size> &shared) {
  uint32_t units = 0, steps = 0;
  followPlan(shared, [&](const Step &step) {
    if (step.flags & IsFirst)
      forEachUnit(a, step, [&](int group, Unit unit) {
        Barrier &filled = shared.qRing.acquire(units);
        if (laneIndex() == 0) {
          shared.firstSteps[units % (2 * shared.querySlots)] = {
              step.flags, step.row, unit.head, unit.top};
          if (step.flags >> shiftOf(group) & HasQueries &&
              !(step.flags & IsEmpty))
            shared.q[units % shared.querySlots].load(a.qMap, step.row, unit.top,
                                                     unit.head, filled);
        }
        filled.arriveAsWarp();
        ++units;
      });
    if (step.flags & IsEmpty)
      return;
    Barrier &filled = shared.vRing.acquire(steps);
    if (laneIndex() == 0)
      shared.v[steps % shared.stages].load(a.vMap, step.row, step.left,
                                           step.kvHead, filled);
    filled.arriveAsWarp();
    ++steps;
  });
}

} // namespace sprun::cuda::packed

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PACKEDPRODUCERS_CUH
