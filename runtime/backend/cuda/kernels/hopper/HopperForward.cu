// FlashMask's forward pass on Hopper. A block stays on its multiprocessor and
// takes tiles of queries from a queue. Its producers walk the mask and load;
// its two groups of consumers know nothing of masks but a bit for each score.
//
// A group's softmax runs beside its own GEMM with V, and beside the other
// group's GEMMs: they take turns to start theirs. That goes on from one tile of
// queries to the next, whose first scores start before the last GEMM with V.

#include "backend/cuda/kernels/hopper/ForwardProducers.cuh"

namespace sprun::cuda {
namespace {

using namespace forward;

template <int Size, int ValueSize, bool Drops, bool Caps>
class Consumer {
  using Memory = Shared<Size, ValueSize>;
  static constexpr int keys = Memory::keys, queryStages = Memory::queryStages;

public:
  __device__ Consumer(const Arguments &a, Memory &shared, int warp)
      : a(a), shared(shared), warp(warp), group(warp / groupWarps) {}

  __device__ __forceinline__ void run() {
    if (group == 1)
      endTurn();
    for (int flags = awaitQueries(); !(flags & IsEnd);) {
      if (flags & IsEmpty) {
        Corner corner = ownCorner();
        shared.qRing.release(items++);
        Fragment<ValueSize> zeros{};
        store(zeros, finish(OnlineSoftmax(), corner), corner);
        flags = awaitQueries();
      } else {
        flags = attend();
      }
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

  /// Returns the flags of the tile's first step.
  __device__ int awaitQueries() {
    shared.qRing.await(items);
    return uniform(shared.firstSteps[items % queryStages].flags);
  }

  __device__ Corner ownCorner() const {
    const Step &step = shared.firstSteps[items % queryStages];
    return {step.row, step.top + warp * fragmentRows, step.head, 0};
  }

  /// In registers, Q takes none of shared memory's bandwidth from the GEMMs.
  __device__ __forceinline__ Corner takeQueries() {
    if constexpr (Memory::holdsQueries) {
      const auto &from = shared.q[items % queryStages];
      uint32_t origin =
          sharedAddress(&from) +
          swizzle(warp * fragmentRows + laneIndex() % 16, laneIndex() / 16);
#pragma unroll
      for (int column = 0; column < Size; column += 16)
        loadMatrices(q.pairs[column / 16], from.across(origin, column));
    }
    return ownCorner();
  }

  __device__ __forceinline__ Floats<2> finish(const OnlineSoftmax &softmax,
                                              Corner corner) const {
    return softmax.finish(a, corner.row, corner.head, corner.token);
  }

  __device__ __forceinline__ void store(Fragment<ValueSize> &sums,
                                        Floats<2> factors, Corner corner) {
    sums.scaleRows(factors);
    storeFragment(sums, shared.staging[warp], a.out, corner, a.length);
  }

  /// Returns the step's flags.
  __device__ __forceinline__ int startScores(Fragment<keys> &scores) {
    shared.kRing.await(steps);
    int flags = shared.flags[steps % stages];
    awaitTurn();
    if constexpr (Memory::holdsQueries)
      startDotProducts(scores, q, shared.k[steps % stages]);
    else
      startDotProducts(scores, shared.q[0], group * groupRows,
                       shared.k[steps % stages]);
    return flags;
  }

  /// Turns scores into weights, and returns the softmax's factors.
  __device__ __forceinline__ Floats<2> weigh(Fragment<keys> &scores, int flags,
                                             OnlineSoftmax &softmax) {
    if constexpr (Caps)
      capScores(scores, a.tanhScale);
    if (flags & IsPartial) {
      const uint32_t *hidden =
          shared.hidden[steps % stages][warp / 2] + ownColumn();
      hideKeys(scores, warp % 2 * fragmentRows, [&](int eight) {
        return *reinterpret_cast<const uint2 *>(hidden + 8 * eight);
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

  __device__ __forceinline__ void startValues(Fragment<ValueSize> &sums,
                                              Floats<2> factors,
                                              Operand<keys> &weights,
                                              uint32_t step) {
    if (__any_sync(allLanes, factors[0] != 1 || factors[1] != 1))
      sums.scaleRows(factors);
    shared.vRing.await(step);
    startWeightedSums(sums, weights, shared.v[step % stages]);
  }

  __device__ __forceinline__ void awaitValues(Fragment<ValueSize> &sums,
                                              uint32_t step) {
    // Long over, but its loop keeps ptxas from waiting before the softmax.
    shared.vRing.await(step);
    awaitGemms<0>(sums);
    shared.vRing.release(step);
  }

  /// Goes through tiles of queries until an empty one, and returns its flags.
  __device__ __forceinline__ int attend() {
    Corner corner = takeQueries();
    OnlineSoftmax softmax;
    Fragment<keys> scores;
    int flags = startScores(scores);
    endTurn();
    flags = uniform(flags);
    awaitGemms<0>(scores);
    Floats<2> factors = weigh(scores, flags, softmax);
    Operand<keys> weights = round(scores);

    for (;;) {
      Fragment<ValueSize> sums{};
      auto takeStep = [&](auto meanwhile) {
        uint32_t previous = steps++;
        int next = startScores(scores);
        startValues(sums, factors, weights, previous);
        endTurn();
        next = uniform(next);
        meanwhile();
        awaitGemms<1>(scores);
        factors = weigh(scores, next, softmax);
        pin(scores);
        awaitValues(sums, previous);
        weights = round(scores);
        return next;
      };
      while (!(flags & IsLast))
        flags = takeStep([] {});

      ++items;
      if (int next = awaitQueries(); next & IsEmpty) {
        startValues(sums, factors, weights, steps);
        awaitValues(sums, steps++);
        store(sums, finish(softmax, corner), corner);
        return next;
      }
      Corner finished = corner;
      corner = takeQueries();
      Floats<2> normalisers;
      flags = takeStep([&] {
        normalisers = finish(softmax, finished);
        softmax = {};
      });
      store(sums, normalisers, finished);
    }
  }

  const Arguments &a;
  Memory &shared;
  int warp, group;
  Operand<Size> q;
  uint32_t items = 0, steps = 0;
};

template <int Size, int ValueSize, bool Drops, bool Caps>
__global__ void __launch_bounds__(hopperThreads, 1)
    hopperForwardKernel(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &shared = *reinterpret_cast<Shared<Size, ValueSize> *>(hopperMemory);
  if (threadIdx.x == 0) {
    shared.plan.initialise(KeyWarps + 1);
    shared.qRing.initialise(KeyWarps, consumerWarps);
    shared.kRing.initialise(KeyWarps, consumerWarps);
    shared.vRing.initialise(1, consumerWarps);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<40>();
    if (warp == PlannerWarp)
      plan(a, shared);
    else if (warp == ValueWarp)
      loadValues(a, shared);
    else
      KeyLoader<Shared<Size, ValueSize>, Drops>(a, shared).run();
  } else {
    takeRegisters<232>();
    Consumer<Size, ValueSize, Drops, Caps>(a, shared, warp - groupWarps).run();
  }
}

template <int Size, int ValueSize, bool Drops, bool Caps>
void addKernel(const Attention &a, Launcher &launcher) {
  constexpr int keys = Shared<Size, ValueSize>::keys;
  auto map = [&](const Heads &heads, int tokens) {
    return makeTensorMap(heads, a.rows, a.length, tokens);
  };
  WorkOrder order = orderQueries(a, 1, launcher);
  launcher.addClear(a.spare, sizeof(int32_t));
  launcher.add(hopperForwardKernel<Size, ValueSize, Drops, Caps>,
               {std::min(order.count(), launcher.multiprocessors),
                hopperThreads, sizeof(Shared<Size, ValueSize>)},
               {a, order, map(a.q, maskTile), map(a.k, keys), map(a.v, keys)});
}

} // namespace

void addHopperForward(const Attention &a, Launcher &launcher) {
  withVariant<64, 256>(
      a, [&](auto size, auto valueSize, auto drops, auto caps) {
        addKernel<size(), valueSize(), drops(), caps()>(a, launcher);
      });
}

} // namespace sprun::cuda
