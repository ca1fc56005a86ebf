// FlashMask's forward pass on Hopper. A block stays on its multiprocessor and
// takes tiles of queries from a queue. Its producers walk the mask and load;
// its two groups of consumers know nothing of masks but a bit for each score.
//
// A group's softmax runs beside its own GEMM with V, and beside the other
// group's GEMMs: they take turns to start theirs.

#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda {
namespace {

constexpr int stages = 2;

struct Arguments : Attention {
  WorkOrder order;
  CUtensorMap qMap, kMap, vMap;
};

struct alignas(16) Item {
  int row, head, top;
  enum State { HasKeys, IsEmpty, IsEnd } state;
};

enum StepFlag { IsPartial = 1, IsLast = 2 };

template <int Size>
struct Shared {
  Panels<maskTile, Size> q[stages], k[stages], v[stages];
  std::byte staging[consumerWarps][fragmentRows * panelRowBytes];
  /// With a partial tile of K: `hiddenFrom` for each band of queries and key.
  uint32_t hidden[stages][maskTile / 32][maskTile];
  /// For dropout. They are read after their Q or K is released.
  uint32_t queryFactors[2 * stages][maskTile], keyFactors[2 * stages][maskTile];
  /// With each Q, and with each K.
  Item items[stages];
  int flags[stages];
  int mailbox[2];
  Ring<stages> qRing, kRing, vRing;
};

template <int Size, bool Drops>
class Producer {
public:
  __device__ Producer(const Arguments &a, Shared<Size> &shared)
      : a(a), shared(shared) {}

  __device__ __forceinline__ void run() {
    for (;; ++items) {
      int number = takeNumber<groupThreads>(a.spare, shared.mailbox, items);
      if (number >= a.order.count())
        break;
      sendTile(a.order[number]);
    }
    sendValues();
    sendQueries({0, 0, 0, Item::IsEnd});
  }

private:
  __device__ __forceinline__ void sendQueries(Item item) {
    Barrier &filled = shared.qRing.acquire(items);
    if (threadIdx.x == 0) {
      shared.items[items % stages] = item;
      if (item.state == Item::HasKeys)
        shared.q[items % stages].load(a.qMap, item.row, item.top, item.head,
                                      filled);
    }
    if (Drops && item.state == Item::HasKeys)
      shared.queryFactors[items % (2 * stages)][threadIdx.x] =
          a.queryFactor(item.row, item.head, item.top + threadIdx.x);
    filled.arriveAsWarp();
  }

  __device__ __forceinline__ void sendTile(WorkOrder::Item work) {
    int tile = a.maskOf(work.row).tiles[work.place].heavyQueries;
    int top = tile * maskTile, kvHead = a.kvHeadOf(work.head);
    Walk<maskTile> walk(a.maskOf(work.row).tiles[tile].keys);
    auto findNext = [&] {
      return walk.findNext([&](int left) {
        return a.maskOf(work.row).classify(top, maskTile, left, maskTile);
      });
    };
    bool hasNext = kvHead >= 0 && findNext();
    // Before a wait for a buffer of queries, which may need the last tile done.
    if (!hasNext)
      sendValues();
    sendQueries(
        {work.row, work.head, top, hasNext ? Item::HasKeys : Item::IsEmpty});
    while (hasNext) {
      WalkStep step = walk.take();
      hasNext = findNext();
      sendKeys(work.row, kvHead, top, step, !hasNext);
      sendValues();
      owed = {work.row, step.start, kvHead, 0};
      ++steps;
    }
  }

  /// V is used a step after K, and so is sent a step later. That leaves time to
  /// look up the next tile.
  __device__ __forceinline__ void sendValues() {
    if (owed.row < 0)
      return;
    Barrier &filled = shared.vRing.acquire(steps - 1);
    if (threadIdx.x == 0)
      shared.v[(steps - 1) % stages].load(a.vMap, owed.row, owed.token,
                                          owed.head, filled);
    filled.arriveAsWarp();
    owed.row = -1;
  }

  __device__ __forceinline__ void sendKeys(int row, int kvHead, int top,
                                           WalkStep step, bool isLast) {
    KeyBounds bounds{};
    if (step.isPartial)
      bounds = a.maskOf(row).boundsOf(step.start + threadIdx.x);
    uint32_t factor = Drops ? a.keyFactor(row, step.start + threadIdx.x) : 0;
    uint32_t stage = steps % stages;
    Barrier &filled = shared.kRing.acquire(steps);
    if (threadIdx.x == 0) {
      shared.k[stage].load(a.kMap, row, step.start, kvHead, filled);
      shared.flags[stage] = step.isPartial * IsPartial | isLast * IsLast;
    }
    if constexpr (Drops)
      shared.keyFactors[steps % (2 * stages)][threadIdx.x] = factor;
    if (step.isPartial)
#pragma unroll 1
      for (int band = 0; band < maskTile / 32; ++band)
        shared.hidden[stage][band][threadIdx.x] =
            bounds.hiddenFrom(top + 32 * band);
    filled.arriveAsWarp();
  }

  const Arguments &a;
  Shared<Size> &shared;
  uint32_t items = 0, steps = 0;
  Corner owed = {-1};
};

template <int Size, bool Drops>
class Consumer {
public:
  __device__ Consumer(const Arguments &a, Shared<Size> &shared, int warp)
      : a(a), shared(shared), warp(warp), group(warp / groupWarps) {}

  __device__ __forceinline__ void run() {
    if (group == 1)
      endTurn();
    for (;; ++items) {
      shared.qRing.await(items);
      Item item = shared.items[items % stages];
      int state = uniform(item.state);
      if (state == Item::IsEnd)
        break;
      Fragment<Size> sums{};
      OnlineSoftmax softmax;
      if (state == Item::HasKeys)
        attend(sums, softmax);
      else
        shared.qRing.release(items);
      int top = item.top + warp * fragmentRows;
      sums.scaleRows(softmax.finish(a, item.row, item.head, top));
      storeFragment(sums, shared.staging[warp], a.out,
                    {item.row, top, item.head, 0}, a.length);
    }
    if (group == 0)
      awaitTurn();
  }

private:
  __device__ void awaitTurn() {
    meetAt(consumerBarrier + group, 2 * groupThreads);
  }
  __device__ void endTurn() {
    passBy(consumerBarrier + 1 - group, 2 * groupThreads);
  }

  /// Returns the step's flags.
  __device__ __forceinline__ int startScores(Fragment<maskTile> &scores) {
    shared.kRing.await(steps);
    int flags = shared.flags[steps % stages];
    awaitTurn();
    startDotProducts(scores, shared.q[items % stages], group * groupRows,
                     shared.k[steps % stages]);
    return flags;
  }

  /// Turns scores into weights, and returns the softmax's factors.
  __device__ __forceinline__ Floats<2>
  weigh(Fragment<maskTile> &scores, int flags, OnlineSoftmax &softmax) {
    if (flags & IsPartial) {
      const uint32_t *hidden =
          shared.hidden[steps % stages][warp / 2] + ownColumn();
      hideKeys(scores, warp % 2 * fragmentRows, [&](int keys) {
        return *reinterpret_cast<const uint2 *>(hidden + 8 * keys);
      });
    }
    shared.kRing.release(steps);
    if (flags & IsLast)
      shared.qRing.release(items);
    Floats<2> factors = softmax.update(scores, a.exponentScale);
    if constexpr (Drops)
      KeptWeights(a.dropout,
                  shared.queryFactors[items % (2 * stages)] +
                      warp * fragmentRows,
                  shared.keyFactors[steps % (2 * stages)])
          .dropOthers(scores);
    return factors;
  }

  __device__ __forceinline__ void attend(Fragment<Size> &sums,
                                         OnlineSoftmax &softmax) {
    Fragment<maskTile> scores;
    int flags = startScores(scores);
    endTurn();
    flags = uniform(flags);
    awaitGemms<0>(scores);
    Floats<2> factors = weigh(scores, flags, softmax);
    Operand<maskTile> weights = round(scores);

    while (!(flags & IsLast)) {
      uint32_t previous = steps++;
      flags = startScores(scores);
      sums.scaleRows(factors);
      shared.vRing.await(previous);
      startWeightedSums(sums, weights, shared.v[previous % stages]);
      endTurn();
      flags = uniform(flags);
      awaitGemms<1>(scores);
      factors = weigh(scores, flags, softmax);
      pin(scores);
      // Long over, but its loop keeps ptxas from waiting before the softmax.
      shared.vRing.await(previous);
      awaitGemms<0>(sums);
      shared.vRing.release(previous);
      weights = round(scores);
    }

    sums.scaleRows(factors);
    shared.vRing.await(steps);
    startWeightedSums(sums, weights, shared.v[steps % stages]);
    awaitGemms<0>(sums);
    shared.vRing.release(steps++);
  }

  const Arguments &a;
  Shared<Size> &shared;
  int warp, group;
  uint32_t items = 0, steps = 0;
};

template <int Size, bool Drops>
__global__ void __launch_bounds__(hopperThreads, 1)
    hopperForwardKernel(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &shared = *reinterpret_cast<Shared<Size> *>(hopperMemory);
  if (threadIdx.x == 0) {
    shared.qRing.initialise(groupWarps, consumerWarps);
    shared.kRing.initialise(groupWarps, consumerWarps);
    shared.vRing.initialise(groupWarps, consumerWarps);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<56>();
    Producer<Size, Drops>(a, shared).run();
  } else {
    takeRegisters<224>();
    Consumer<Size, Drops>(a, shared, warp - groupWarps).run();
  }
}

template <int Size, bool Drops>
void addKernel(const Attention &a, Launcher &launcher) {
  auto map = [&](const Heads &heads) {
    return makeTensorMap(heads, a.rows, a.length, maskTile);
  };
  WorkOrder order = orderQueries(a, 1, launcher);
  launcher.addClear(a.spare, sizeof(int32_t));
  launcher.add(hopperForwardKernel<Size, Drops>,
               {std::min(order.count(), launcher.multiprocessors),
                hopperThreads, sizeof(Shared<Size>)},
               {a, order, map(a.q), map(a.k), map(a.v)});
}

} // namespace

void addHopperForward(const Attention &a, Launcher &launcher) {
  withVariant<128>(a, [&](auto size, auto drops) {
    addKernel<size(), drops()>(a, launcher);
  });
}

} // namespace sprun::cuda
