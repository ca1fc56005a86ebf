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

  __device__ __forceinline__ void run() {
    for (int number; (number = takeNumber(a.spare)) < a.queue.countNumbers();)
      a.queue.visit(a, number,
                    [&](int row, int kvHead, int tile, TurnOrder turns) {
                      if (laneIndex() == 0)
                        shared.turns = turns;
                      __syncwarp();
                      planTile(row, kvHead, tile);
                    });
    shared.plan.write(plans, {IsEnd});
  }

private:
  static constexpr int queries = Shared<Size>::queries;

  __device__ __forceinline__ void planTile(int row, int kvHead, int tile) {
    int left = tile * maskTile;
    HeadGroup group(a, kvHead);
    TurnWalk<queries> walk(a.maskOf(row), tile);
    auto findNext = [&] { return walk.findNext(a, row, tile, shared.turns); };
    bool hasNext = group.first >= 0 && findNext();
    if (!hasNext)
      shared.plan.write(plans++, {IsFirst | IsEmpty, row, 0, 0, kvHead, left});
    // Heads are the inner loop. Otherwise a tile with few queries would wait
    // for its neighbour to finish each head.
    for (bool isFirst = true; hasNext;) {
      Turn turn = walk.take();
      int flags = turn.isPartial * IsPartial |
                  (turn.awaited != 0) * FollowsOthers |
                  turn.isLast * FinishesQueries;
      hasNext = findNext();
      for (int head = group.first;; head = group.after(a, head)) {
        bool isLast = !hasNext && head == group.last;
        shared.plan.write(plans++,
                          {flags | isFirst * IsFirst | isLast * IsLast, row,
                           head, turn.top, kvHead, left, turn.awaited});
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
