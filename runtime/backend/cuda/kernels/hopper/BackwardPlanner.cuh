// The warp that takes tiles of keys from the queue, and walks the mask.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDPLANNER_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDPLANNER_CUH

#include "backend/cuda/kernels/hopper/BackwardShared.cuh"

namespace sprun::cuda::backward {

template <int Size>
class Planner {
public:
  __device__ Planner(const Arguments &a, Shared<Size> &shared)
      : a(a), shared(shared) {}

  /// Every tile comes from the queue, so one that another waits for has always
  /// gone to a block that is running.
  __device__ __forceinline__ void run() {
    for (;;) {
      int number = uniform(laneIndex() == 0 ? atomicAdd(a.spare, 1) : 0);
      if (number >= a.order.count())
        break;
      WorkOrder::Item work = a.order[number];
      planTile(work.row, work.head,
               isMirrored(work.row) ? a.tileCount - 1 - work.place
                                    : work.place);
    }
    send({IsEnd});
  }

private:
  static constexpr int queries = Shared<Size>::queries;

  __device__ bool isMirrored(int row) const {
    return a.maskOf(row).tiles[0].isMirrored;
  }

  /// The turn that the queries from `top` on are at when `tile` comes to them.
  __device__ __forceinline__ int findTurn(int row, int top, int tile) const {
    RowMask mask = a.maskOf(row);
    const TileSpan &seen = mask.tiles[top / maskTile].keys;
    int back = isMirrored(row) ? 1 : -1;
    for (int index = seen.countBelow(tile) + back;
         index >= 0 && index < seen.count(); index += back)
      if (mask.classify(top, queries, seen[index] * maskTile, maskTile) !=
          Visibility::None)
        return seen[index] + 1;
    return 0;
  }

  __device__ __forceinline__ void planTile(int row, int kvHead, int tile) {
    int turnOfLane = 0;
    HeadGroup group(a, kvHead);
    Walk<queries> walk(a.maskOf(row).tiles[tile].queries);
    auto findNext = [&] {
      return walk.findNext(
          [&](int top) {
            Visibility seen =
                a.maskOf(row).classify(top, queries, tile * maskTile, maskTile);
            if (seen != Visibility::None)
              turnOfLane = findTurn(row, top, tile);
            return seen;
          },
          isMirrored(row));
    };
    bool hasNext = group.first >= 0 && findNext();
    if (!hasNext)
      send({IsFirst | IsEmpty, row, kvHead, tile});
    // Heads are the inner loop. Otherwise a tile with few queries would wait
    // for its neighbour to finish each head.
    for (int flags = IsFirst; hasNext;) {
      WalkStep block = walk.take();
      int turn = __shfl_sync(allLanes, turnOfLane, block.lane);
      hasNext = findNext();
      for (int head = group.first;; head = group.after(a, head)) {
        bool isLast = !hasNext && head == group.last;
        send({flags | block.isPartial * IsPartial | isLast * IsLast, row,
              kvHead, tile, head, block.start, turn});
        flags = 0;
        if (head == group.last)
          break;
      }
    }
  }

  __device__ __forceinline__ void send(Step step) {
    Barrier &filled = shared.planRing.acquire(plans++);
    if (laneIndex() == 0)
      shared.plan = step;
    filled.arriveAsWarp();
  }

  const Arguments &a;
  Shared<Size> &shared;
  uint32_t plans = 0;
};

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDPLANNER_CUH
