// FlashMask's forward pass on Hopper with three groups of consumers, each with
// 64 queries. Where query heads share a KV head, the groups take the same
// queries of different heads.
//
// Beside the kernel with two groups, each K and V that is loaded serves half as
// many queries again. A group has two others' GEMMs behind which to hide its
// softmax, its mask and its stores. And it skips each half of a tile of keys
// that its queries do not see, which halves the waste on a causal diagonal. The
// price is in registers: Q stays in shared memory, and a group's own GEMMs do
// not overlap its softmax.

#include "backend/cuda/kernels/hopper/PackedProducers.cuh"

namespace sprun::cuda {
namespace {

using namespace packed;

constexpr int packedThreads = (1 + groups) * groupThreads;

template <int Size>
class Consumer {
public:
  __device__ Consumer(const Arguments &a, Shared<Size> &shared, int warp)
      : a(a), shared(shared), warp(warp), group(warp / groupWarps),
        units(group) {}

  __device__ __forceinline__ void run() {
    for (;; units += groups) {
      // The slot's last use was another group's. A barrier tells only two
      // phases apart, so that use must be over before the wait for this one.
      shared.qRing.acquire(units);
      shared.qRing.await(units);
      const Step &item = shared.firstSteps[units % (2 * shared.querySlots)];
      int flags = uniform(item.flags);
      if (flags & IsEnd)
        return;
      Fragment<Size> sums{};
      OnlineSoftmax softmax;
      if (flags & IsEmpty) {
        shared.qRing.release(uniform(units));
      } else {
        do
          flags = takeStep(sums, softmax);
        while (!(flags & IsLast));
      }
      if (!(ownFlags(flags) & HasQueries))
        continue;
      int top = item.top + warp % groupWarps * fragmentRows;
      sums.scaleRows(softmax.finish(a, item.row, item.head, top));
      storeFragment(sums, shared.staging[warp], a.out,
                    {item.row, top, item.head, 0}, a.length);
    }
  }

private:
  __device__ int ownFlags(int flags) const { return flags >> shiftOf(group); }
  __device__ uint32_t stage() const { return steps % shared.stages; }

  /// Returns the step's flags.
  __device__ __forceinline__ int takeStep(Fragment<Size> &sums,
                                          OnlineSoftmax &softmax) {
    shared.kRing.await(steps);
    int flags = uniform(shared.flags[stage()]);
    int halves = ownFlags(flags) & SeesBothHalves;
    if (halves == SeesBothHalves) {
      attend<maskTile>(sums, softmax, flags, 0);
    } else if (halves != 0) {
      attend<halfKeys>(sums, softmax, flags,
                       halves == SeesLeftHalf ? 0 : halfKeys);
    } else {
      releaseKeys(flags);
      shared.vRing.await(steps);
    }
    shared.vRing.release(steps++);
    return flags;
  }

  __device__ __forceinline__ void releaseKeys(int flags) {
    shared.kRing.release(steps);
    if (flags & IsLast)
      shared.qRing.release(uniform(units));
  }

  /// For `Keys` of the tile's keys, from `left` on.
  template <int Keys>
  __device__ __forceinline__ void
  attend(Fragment<Size> &sums, OnlineSoftmax &softmax, int flags, int left) {
    Fragment<Keys> scores;
    startDotProducts(scores, shared.q[units % shared.querySlots], 0,
                     shared.k[stage()], left);
    awaitGemms<0>(scores);
    if (ownFlags(flags) & NeedsMask) {
      const uint32_t *hidden =
          shared.hidden[stage()][group][warp % groupWarps / 2] + left +
          ownColumn();
      hideKeys(scores, warp % 2 * fragmentRows, [&](int eight) {
        return *reinterpret_cast<const uint2 *>(hidden + 8 * eight);
      });
    }
    releaseKeys(flags);
    Floats<2> factors = softmax.update(scores, a.exponentScale);
    Operand<Keys> weights = round(scores);
    if (!(flags & IsFirst) &&
        __any_sync(allLanes, factors[0] != 1 || factors[1] != 1))
      sums.scaleRows(factors);
    shared.vRing.await(steps);
    startWeightedSums(sums, weights, shared.v[stage()], left);
    awaitGemms<0>(sums);
  }

  const Arguments &a;
  Shared<Size> &shared;
  int warp, group;
  uint32_t units, steps = 0;
};

template <int Size>
__global__ void __launch_bounds__(packedThreads, 1)
    hopperPackedKernel(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &shared = *reinterpret_cast<Shared<Size> *>(hopperMemory);
  if (threadIdx.x == 0) {
    shared.plan.initialise(KeyWarps + 1);
    shared.qRing.initialise(1, groupWarps);
    shared.kRing.initialise(KeyWarps, groups * groupWarps);
    shared.vRing.initialise(1, groups * groupWarps);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<32>();
    if (warp == PlannerWarp)
      Planner<Size>(a, shared).run();
    else if (warp == ValueWarp)
      loadQueriesAndValues(a, shared);
    else
      loadKeys(a, shared);
  } else {
    takeRegisters<160>();
    Consumer<Size>(a, shared, warp - groupWarps).run();
  }
}

} // namespace

void addPackedForward(const Attention &a, Launcher &launcher) {
  int packedHeads = a.q.count % a.k.count == 0 ? a.q.count / a.k.count : 1;
  WorkOrder order =
      orderQueries(a, countItemsPerTile(packedHeads), launcher, packedHeads);
  auto map = [&](const Heads &heads, int tokens) {
    return makeTensorMap(heads, a.rows, a.length, tokens);
  };
  launcher.addClear(a.spare, sizeof(int32_t));
  withPlainSize(a, [&](auto size) {
    launcher.add(hopperPackedKernel<size()>,
                 {std::min(order.count(), launcher.multiprocessors),
                  packedThreads, sizeof(Shared<size()>)},
                 {a, order, packedHeads, map(a.q, groupRows),
                  map(a.k, maskTile), map(a.v, maskTile)});
  });
}

} // namespace sprun::cuda
