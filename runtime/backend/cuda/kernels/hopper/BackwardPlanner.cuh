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

  /// A mirrored order would leave global keys, the longest work, to the very
  /// end. So the queue starts with those of the last heads.
  __device__ __forceinline__ void run() {
    const WorkOrder &order = a.order;
    int early = a.earlyHeads * mostGlobalTiles(a.tileCount);
    int firstEarlyHead = order.allHeads - a.earlyHeads;
    for (int number; (number = takeNumber(a.spare)) < early + order.count();) {
      auto [row, kvHead, place] =
          number < early ? order.at(firstEarlyHead + number % a.earlyHeads,
                                    number / a.earlyHeads)
                         : order[number - early];
      const MaskTile &summary = a.maskOf(row).tiles[0];
      TurnOrder turns{summary.isMirrored != 0, 0};
      if (turns.isMirrored && row * order.heads + kvHead >= firstEarlyHead)
        turns.earlyTiles = summary.globalTiles;
      if ((number < early) != (place < turns.earlyTiles))
        continue;
      if (laneIndex() == 0)
        shared.turns = turns;
      __syncwarp();
      planTile(row, kvHead, turns.tileAt(place, a.tileCount));
    }
    shared.plan.write(plans, {IsEnd});
  }

private:
  static constexpr int queries = Shared<Size>::queries;

  /// One more than the tile of keys that has the turn just before `tile`, or
  /// just after it, at the queries from `top` on; or 0.
  __device__ __forceinline__ int findNeighbour(int row, int top, int tile,
                                               bool isBefore) const {
    const TurnOrder &turns = shared.turns;
    RowMask mask = a.maskOf(row);
    const TileSpan &seen = mask.tiles[top / maskTile].keys;
    int way = isBefore == turns.isMirrored ? 1 : -1;
    // The early tiles count as if they came again after the last.
    int count = seen.count(), first = seen.countBelow(turns.earlyTiles);
    int own = seen.countBelow(tile) + (tile < turns.earlyTiles ? count : 0);
    for (int index = own + way; index >= first && index < first + count;
         index += way) {
      int other = seen[index < count ? index : index - count];
      if (mask.classify(top, queries, other * maskTile, maskTile) !=
          Visibility::None)
        return other + 1;
    }
    return 0;
  }

  __device__ __forceinline__ void planTile(int row, int kvHead, int tile) {
    int left = tile * maskTile, turnOfLane = 0;
    bool doesLaneFinish = false;
    HeadGroup group(a, kvHead);
    Walk<queries> walk(a.maskOf(row).tiles[tile].queries);
    auto findNext = [&] {
      return walk.findNext(
          [&](int top) {
            Visibility seen =
                a.maskOf(row).classify(top, queries, left, maskTile);
            if (seen != Visibility::None) {
              turnOfLane = findNeighbour(row, top, tile, true);
              doesLaneFinish = findNeighbour(row, top, tile, false) == 0;
            }
            return seen;
          },
          shared.turns.isMirrored);
    };
    bool hasNext = group.first >= 0 && findNext();
    if (!hasNext)
      shared.plan.write(plans++, {IsFirst | IsEmpty, row, 0, 0, kvHead, left});
    // Heads are the inner loop. Otherwise a tile with few queries would wait
    // for its neighbour to finish each head.
    for (bool isFirst = true; hasNext;) {
      WalkStep block = walk.take();
      int turn = __shfl_sync(allLanes, turnOfLane, block.lane);
      int flags =
          block.isPartial * IsPartial | (turn != 0) * FollowsOthers |
          __shfl_sync(allLanes, doesLaneFinish * FinishesQueries, block.lane);
      hasNext = findNext();
      for (int head = group.first;; head = group.after(a, head)) {
        bool isLast = !hasNext && head == group.last;
        shared.plan.write(plans++,
                          {flags | isFirst * IsFirst | isLast * IsLast, row,
                           head, block.start, kvHead, left, turn});
        isFirst = false;
        if (head == group.last)
          break;
      }
    }
  }

  const Arguments &a;
  Shared<Size> &shared;
  uint32_t plans = 0;
};

} // namespace sprun::cuda::backward

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDPLANNER_CUH
