// The warps that take tiles of keys from the queue, walk the mask, and load.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDLOADER_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_BACKWARDLOADER_CUH

#include "backend/cuda/kernels/hopper/BackwardShared.cuh"

namespace sprun::cuda::backward {

template <int Size>
class Loader {
public:
  __device__ Loader(const Arguments &a, Shared<Size> &shared)
      : a(a), shared(shared) {}

  __device__ __forceinline__ void run() {
    for (;; ++items) {
      int number = takeNumber<loaderThreads>(a.spare, shared.mailbox, items);
      if (number >= a.order.count())
        break;
      WorkOrder::Item work = a.order[number];
      sendTile(work.row, work.head,
               isMirrored(work.row) ? a.tileCount - 1 - work.place
                                    : work.place);
    }
    sendKeys({0, 0, 0, Item::IsEnd});
    for (int writer = 0; writer < stages; ++writer, ++steps) {
      Barrier &filled = shared.queryRing.acquire(steps);
      if (threadIdx.x == 0)
        shared.steps[steps % stages].flags = IsEnd;
      filled.arriveAsWarp();
    }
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

  __device__ __forceinline__ void sendKeys(Item item) {
    Barrier &filled = shared.keyRing.acquire(items);
    if (threadIdx.x == 0) {
      shared.item = item;
      if (item.state == Item::HasQueries) {
        shared.k.load(a.kMap, item.row, item.left, item.head, filled);
        shared.v.load(a.vMap, item.row, item.left, item.head, filled);
      }
    }
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ void sendTile(int row, int kvHead, int tile) {
    int left = tile * maskTile, turnOfLane = 0;
    HeadGroup group(a, kvHead);
    Walk<queries> walk(a.maskOf(row).tiles[tile].queries);
    auto findNext = [&] {
      return walk.findNext(
          [&](int top) {
            Visibility seen =
                a.maskOf(row).classify(top, queries, left, maskTile);
            if (seen != Visibility::None)
              turnOfLane = findTurn(row, top, tile);
            return seen;
          },
          isMirrored(row));
    };
    bool hasNext = group.first >= 0 && findNext();
    if (!hasNext)
      sendKeys({row, kvHead, left, Item::IsEmpty});
    // Heads are the inner loop. Otherwise a tile with few queries would wait
    // for its neighbour to finish each head.
    for (bool isFirst = true; hasNext;) {
      auto block = walk.take();
      int turn = __shfl_sync(allLanes, turnOfLane, block.lane);
      hasNext = findNext();
      for (int head = group.first;; head = group.after(a, head)) {
        bool isLast = !hasNext && head == group.last;
        sendQueries(row, head, block.start,
                    {block.isPartial * IsPartial | isLast * IsLast,
                     static_cast<int>((a.paddedStart(row, head) + block.start) /
                                      queries),
                     turn, tile + 1});
        if (isFirst)
          sendKeys({row, kvHead, left, Item::HasQueries});
        isFirst = false;
        if (head == group.last)
          break;
      }
    }
  }

  __device__ __forceinline__ void sendQueries(int row, int head, int top,
                                              Step step) {
    uint32_t stage = steps % stages;
    Barrier &filled = shared.queryRing.acquire(steps++);
    if (threadIdx.x == 0) {
      shared.q[stage].load(a.qMap, row, top, head, filled);
      shared.dout[stage].load(a.doutMap, row, top, head, filled);
      int64_t first = int64_t{step.block} * queries;
      loadFloats(shared.shifts[stage], a.shifts + first, filled);
      loadFloats(shared.deltas[stage], a.deltas + first, filled);
      shared.steps[stage] = step;
    }
    if (step.flags & IsPartial) {
#pragma unroll 1
      for (int key = threadIdx.x; key < maskTile; key += loaderThreads) {
        KeyBounds bounds =
            a.maskOf(row).boundsOf((step.ownTurn - 1) * maskTile + key);
#pragma unroll
        for (int band = 0; band < queries / 32; ++band)
          shared.hidden[stage][band][key] = bounds.hiddenFrom(top + 32 * band);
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
