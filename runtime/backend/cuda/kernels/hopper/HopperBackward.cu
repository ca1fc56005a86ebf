// FlashMask's backward pass on Hopper. A block takes a tile of keys from a
// queue, and sums its gradients in registers over the queries that see it.
//
// Each step also yields a term of the gradient of its queries, which is added
// in global memory. The tiles of keys take turns at that, from left to right,
// so that every run gives the same bits. They all start from the last queries,
// so under a causal mask each follows its neighbour and none waits for long.
// For other masks, mask_tiles may reverse both orders. The tile that has the
// last turn rounds the sum and stores it.

#include "backend/cuda/kernels/hopper/BackwardLoader.cuh"
#include "backend/cuda/kernels/hopper/BackwardPlanner.cuh"
#include "backend/cuda/kernels/hopper/BackwardWriter.cuh"

namespace sprun::cuda {
namespace {

using namespace backward;

/// Writes a warp's rows of `to`, which starts at row `top`.
template <int Columns>
__device__ __forceinline__ void storeOperand(Panels<maskTile, Columns> &to,
                                             int top,
                                             const Operand<Columns> &x) {
  uint32_t origin =
      sharedAddress(&to) + swizzle(top + laneIndex() % 16, laneIndex() / 16);
#pragma unroll
  for (int column = 0; column < Columns; column += 16)
    storeMatrices(to.across(origin, column), x.pairs[column / 16]);
}

template <int Size, bool Drops, bool Caps>
class Consumer {
public:
  __device__ Consumer(const Arguments &a, Shared<Size> &shared, int warp)
      : a(a), shared(shared), warp(warp), group(warp / groupWarps) {}

  __device__ __forceinline__ void run() {
    for (;; ++items) {
      shared.keyRing.await(items);
      int flags = uniform(shared.firstSteps[items % 2].flags);
      if (flags & IsEnd)
        return;
      Fragment<Size> dk{}, dv{};
      if (flags & IsEmpty) {
        shared.valuesEmptied.arriveAsWarp();
        shared.keyRing.release(items);
      } else {
        while (!(takeStep(dk, dv) & IsLast))
          ;
      }
      const Step &item = shared.firstSteps[items % 2];

      // Both groups are done with the buffer of the step before the last.
      std::byte *staging = shared.scoreGrads[steps % stages].bytes +
                           warp * fragmentRows * panelRowBytes;
      Corner corner{item.row, item.left + warp * fragmentRows, item.kvHead, 0};
      float gain = Drops ? a.dropout.gain : 1;
      dk.scaleRows({a.scale * gain, a.scale * gain});
      dv.scaleRows({gain, gain});
      storeFragment(dk, staging, a.dk, corner, a.length);
      storeFragment(dv, staging, a.dv, corner, a.length);
    }
  }

private:
  static constexpr int queries = Shared<Size>::queries;

  /// Returns the step's flags.
  __device__ __forceinline__ int takeStep(Fragment<Size> &dk,
                                          Fragment<Size> &dv) {
    uint32_t stage = steps % stages;
    Fragment<queries> scores, grads;
    shared.queryRing.await(steps);
    startDotProducts(scores, shared.k, group * groupRows, shared.q[stage]);
    startDotProducts(grads, shared.v, group * groupRows, shared.dout[stage]);
    int flags = uniform(shared.steps[stage].flags);

    awaitGemms<1>(scores);
    if constexpr (Caps)
      capScores(scores, a.tanhScale);
    if (flags & IsPartial)
      hideQueries(scores, [&](int half, int band) {
        return shared
            .hidden[stage][band][warp * fragmentRows + ownRow() + 8 * half];
      });
    if constexpr (!Caps)
      exponentiateColumns(scores, a.exponentScale, shared.shifts[stage]);
    if constexpr (Drops)
      KeptWeights(a.dropout, shared.keyFactors + warp * fragmentRows,
                  shared.queryFactors[stage])
          .negateOthers(scores);
    pin(scores);
    awaitGemms<0>(grads);
    if constexpr (Caps)
      differentiateCappedColumns(grads, scores, a.exponentScale,
                                 shared.shifts[stage], shared.deltas[stage]);
    else
      differentiateColumns<Drops>(grads, scores, shared.deltas[stage]);
    Operand<queries> weights = round(scores), scoreGrads = round(grads);
    startWeightedSums(dv, weights, shared.dout[stage]);
    storeOperand(shared.scoreGrads[stage], warp * fragmentRows, scoreGrads);
    publishSharedStores();
    meetAt(consumerBarrier, consumerThreads);

    Fragment<panelColumns> term;
    TermPart<Size> part(group);
    startOuterProducts(term, shared.scoreGrads[stage], part.queryPanel,
                       shared.k, part.columnPanel);
    startWeightedSums(dk, scoreGrads, shared.q[stage]);
    // The next V and K would otherwise queue behind the stores of dK and dV.
    if (flags & IsLast)
      shared.valuesEmptied.arriveAsWarp();
    shared.termEmptied.await(static_cast<int>(steps) - 1);
    awaitGemms<1>(term, dv);
    if (flags & IsLast)
      shared.keyRing.release(items);
    if (flags & FinishesQueries) {
      finishQueries(term, flags);
    } else {
#pragma unroll
      for (int index = 0; index < term.groups; ++index) {
        const float (&x)[4] = term.values[index];
        shared.term[warp][index][laneIndex()] = {x[0], x[1], x[2], x[3]};
      }
    }
    publishSharedStores();
    shared.termFilled[stage].arriveAsWarp();
    awaitGemms<0>(dk);
    shared.queryRing.release(steps++);
    return flags;
  }

  /// The last term does not go to the sum: the sum comes to it, to be rounded.
  __device__ __forceinline__ void
  finishQueries(const Fragment<panelColumns> &term, int flags) {
    Fragment<panelColumns> sum = term;
    if (flags & FollowsOthers) {
      shared.sumLoaded.await(sumsLoaded++);
#pragma unroll
      for (int index = 0; index < sum.groups; ++index) {
        float4 earlier = shared.term[warp][index][laneIndex()];
        sum.values[index][0] += earlier.x;
        sum.values[index][1] += earlier.y;
        sum.values[index][2] += earlier.z;
        sum.values[index][3] += earlier.w;
      }
    }
    float scale = a.scale * a.dropout.gain;
    sum.scaleRows({scale, scale});
    __syncwarp();
    stagePanel(round(sum), 0, reinterpret_cast<std::byte *>(shared.term[warp]));
  }

  const Arguments &a;
  Shared<Size> &shared;
  int warp, group, sumsLoaded = 0;
  uint32_t items = 0, steps = 0;
};

template <int Size, bool Drops, bool Caps>
__global__ void __launch_bounds__(hopperThreads, 1)
    hopperBackwardKernel(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &shared = *reinterpret_cast<Shared<Size> *>(hopperMemory);
  if (threadIdx.x == 0) {
    shared.plan.initialise(1);
    shared.keyRing.initialise(1, consumerWarps);
    shared.queryRing.initialise(1, consumerWarps + 1);
    for (Barrier &filled : shared.termFilled)
      filled.initialise(consumerWarps);
    shared.termEmptied.initialise(1);
    shared.valuesEmptied.initialise(consumerWarps);
    shared.sumLoaded.initialise(1);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<40>();
    if (warp == PlannerWarp)
      Planner<Size>(a, shared).run();
    else if (warp == LoaderWarp)
      Loader<Size, Drops>(a, shared).run();
    else
      writeTerms(a, shared, warp - FirstWriterWarp);
  } else {
    takeRegisters<232>();
    Consumer<Size, Drops, Caps>(a, shared, warp - groupWarps).run();
  }
}

template <int Size, bool Drops, bool Caps>
void addKernels(const Attention &a, Launcher &launcher) {
  constexpr int queries = Shared<Size>::queries;
  auto map = [&](const Heads &heads, int tokens) {
    return makeTensorMap(heads, a.rows, a.length, tokens);
  };
  KeyQueue queue(a, launcher);
  auto sums = QuerySums<Term>::reserve(a, launcher);
  launcher.add(hopperBackwardKernel<Size, Drops, Caps>,
               {std::min(queue.order.count(), launcher.multiprocessors),
                hopperThreads, sizeof(Shared<Size>)},
               {a, queue, sums, map(a.q, queries), map(a.dout, queries),
                map(a.k, maskTile), map(a.v, maskTile),
                map(a.dq, fragmentRows)});
}

} // namespace

void addHopperBackward(const Attention &a, Launcher &launcher) {
  withVariant<64, 128>(a, [&](auto size, auto, auto drops, auto caps) {
    addKernels<size(), drops(), caps()>(a, launcher);
  });
}

} // namespace sprun::cuda
