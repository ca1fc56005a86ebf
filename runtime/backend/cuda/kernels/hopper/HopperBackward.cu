// FlashMask's backward pass on Hopper. A block takes a tile of keys from a
// queue, and sums its gradients in registers over the queries that see it.
//
// Each step also yields a term of the gradient of its queries, which is added
// in global memory. The tiles of keys take turns at that, from left to right,
// so that every run gives the same bits. They all start from the last queries,
// so under a causal mask each follows its neighbour and none waits for long.
// For other masks, mask_tiles may reverse both orders.

#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda {
namespace {

/// Two warps load, and each of the other two writes the terms of one stage.
constexpr int stages = 2, loaderWarps = 2;
constexpr int loaderThreads = loaderWarps * warpLanes;
constexpr int consumerThreads = consumerWarps * warpLanes;

/// A term is a 64×64 fragment from each group, in the order of their registers.
constexpr int termFloats = 2 * groupRows * panelColumns;
using Term = float4[panelColumns / 8][consumerThreads];

struct Sums {
  /// For each block of queries: one more than the last tile of keys that has
  /// added its term, or 0.
  int32_t *turns;
  Term *terms;
};

struct Arguments : Attention {
  WorkOrder order;
  Sums sums;
  CUtensorMap qMap, doutMap, kMap, vMap;
};

struct alignas(16) Item {
  int row, head, left;
  enum State { HasQueries, IsEmpty, IsEnd } state;
};

enum StepFlag { IsPartial = 1, IsLast = 2, IsEnd = 4 };

struct alignas(16) Step {
  int flags;
  /// The block of queries in `Sums`, and its turn before and after this step.
  int block, awaitedTurn, ownTurn;
};

template <int Size>
struct Shared {
  static constexpr int queries = termFloats / Size;

  Panels<maskTile, Size> k, v;
  Panels<queries, Size> q[stages], dout[stages];
  /// Transposed, like the scores. With two, one barrier a step is enough.
  Panels<maskTile, queries> scoreGrads[stages];
  Term term;
  float shifts[stages][queries], deltas[stages][queries];
  uint32_t hidden[stages][queries / 32][maskTile];
  Item item;
  Step steps[stages];
  int mailbox[2];
  Ring<1> keyRing;
  Ring<stages> queryRing;
  Barrier termFilled[stages], termEmptied;
};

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

__device__ int loadTurn(const int32_t *turn) {
  int value;
  asm volatile("ld.acquire.gpu.global.b32 %0, [%1];"
               : "=r"(value)
               : "l"(turn)
               : "memory");
  return value;
}

__device__ void awaitTurn(const int32_t *turn, int awaited) {
  while (awaited != 0 && loadTurn(turn) != awaited)
    ;
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

/// The first term replaces the sum. Returns once `term` has been read.
__device__ void sendTerm(Term &sum, const Term &term, bool isFirst) {
  asm volatile(
      "{\n"
      ".reg .pred isFirst;\n"
      "setp.ne.b32 isFirst, %3, 0;\n"
      "@isFirst cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
      "@!isFirst cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 "
      "[%0], [%1], %2;\n"
      "cp.async.bulk.commit_group;\n"
      "cp.async.bulk.wait_group.read 0;\n"
      "}" ::"l"(sum),
      "r"(sharedAddress(term)), "n"(sizeof term), "r"(int{isFirst})
      : "memory");
}

__device__ void passTurn(int32_t *turn, int next) {
  asm volatile("cp.async.bulk.wait_group 0;\n"
               "fence.proxy.async.global;\n"
               "st.release.gpu.global.b32 [%0], %1;" ::"l"(turn),
               "r"(next)
               : "memory");
}

template <int Size>
__device__ __forceinline__ void writeTerms(Sums sums, Shared<Size> &shared,
                                           int stage) {
  for (uint32_t use = stage;; use += stages) {
    shared.queryRing.await(use);
    Step step = shared.steps[stage];
    if (step.flags & IsEnd)
      return;
    shared.queryRing.release(use);
    if (laneIndex() == 0) {
      awaitTurn(sums.turns + step.block, step.awaitedTurn);
      shared.termFilled[stage].await(static_cast<int>(use / stages));
      sendTerm(sums.terms[step.block], shared.term, step.awaitedTurn == 0);
      shared.termEmptied.arrive();
      passTurn(sums.turns + step.block, step.ownTurn);
    }
    __syncwarp();
  }
}

/// Writes a warp's rows of `to`, which starts at row `top`.
template <int Columns>
__device__ __forceinline__ void storeOperand(Panels<maskTile, Columns> &to,
                                             int top,
                                             const Operand<Columns> &x) {
  uint32_t origin =
      sharedAddress(&to) + swizzle(top + laneIndex() % 16, laneIndex() / 16);
#pragma unroll
  for (int column = 0; column < Columns; column += 16) {
    const uint32_t (&pairs)[4] = x.pairs[column / 16];
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(
            (origin ^ column % panelColumns * 2) +
            column / panelColumns * to.panelBytes),
        "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
        : "memory");
  }
}

/// The groups split a term by queries or by columns, whichever has two panels.
template <int Size>
struct TermPart {
  __device__ explicit TermPart(int group)
      : queryPanel(Size == panelColumns ? group : 0),
        columnPanel(group - queryPanel) {}

  int queryPanel, columnPanel;
};

template <int Size>
class Consumer {
public:
  __device__ Consumer(const Arguments &a, Shared<Size> &shared, int warp)
      : a(a), shared(shared), warp(warp), group(warp / groupWarps) {}

  __device__ __forceinline__ void run() {
    for (uint32_t items = 0;; ++items) {
      shared.keyRing.await(items);
      int state = uniform(shared.item.state);
      if (state == Item::IsEnd)
        return;
      Fragment<Size> dk{}, dv{};
      if (state == Item::HasQueries)
        while (!(takeStep(dk, dv) & IsLast))
          ;
      Item item = shared.item;
      shared.keyRing.release(items);

      // Both groups are done with the buffer of the step before the last.
      std::byte *staging = shared.scoreGrads[steps % stages].bytes +
                           warp * fragmentRows * panelRowBytes;
      Corner corner{item.row, item.left + warp * fragmentRows, item.head, 0};
      dk.scaleRows({a.scale, a.scale});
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
    if (flags & IsPartial)
      hideQueries(scores, [&](int half, int band) {
        return shared
            .hidden[stage][band][warp * fragmentRows + ownRow() + 8 * half];
      });
    exponentiateColumns(scores, a.exponentScale, shared.shifts[stage]);
    pin(scores);
    awaitGemms<0>(grads);
    differentiateColumns(grads, scores, shared.deltas[stage]);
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
    shared.termEmptied.await(static_cast<int>(steps) - 1);
    awaitGemms<1>(term, dv);
#pragma unroll
    for (int index = 0; index < term.groups; ++index) {
      const float (&x)[4] = term.values[index];
      shared.term[index][threadIdx.x - groupThreads] = {x[0], x[1], x[2], x[3]};
    }
    publishSharedStores();
    shared.termFilled[stage].arriveAsWarp();
    awaitGemms<0>(dk);
    shared.queryRing.release(steps++);
    return flags;
  }

  const Arguments &a;
  Shared<Size> &shared;
  int warp, group;
  uint32_t steps = 0;
};

template <int Size>
__global__ void __launch_bounds__(hopperThreads, 1)
    hopperBackwardKernel(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &shared = *reinterpret_cast<Shared<Size> *>(hopperMemory);
  if (threadIdx.x == 0) {
    shared.keyRing.initialise(loaderWarps, consumerWarps);
    shared.queryRing.initialise(loaderWarps, consumerWarps + 1);
    for (Barrier &filled : shared.termFilled)
      filled.initialise(consumerWarps);
    shared.termEmptied.initialise(1);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<40>();
    if (warp < loaderWarps)
      Loader<Size>(a, shared).run();
    else
      writeTerms(a.sums, shared, warp - loaderWarps);
  } else {
    takeRegisters<232>();
    Consumer<Size>(a, shared, warp - groupWarps).run();
  }
}

struct FinishArguments : Attention {
  Sums sums;
};

/// Rounds the queries' sums, with each thread where it was in the consumers.
template <int Size>
__global__ void __launch_bounds__(consumerThreads)
    finishQueryGradKernel(const __grid_constant__ FinishArguments a) {
  __shared__ __align__(16)
      std::byte staging[consumerWarps][fragmentRows * panelRowBytes];
  constexpr int queries = Shared<Size>::queries;
  // Backwards, since the last heads may still be in the cache.
  int block = gridDim.x - 1 - blockIdx.x;
  Fragment<panelColumns> sum{};
  if (a.sums.turns[block] != 0)
#pragma unroll
    for (int index = 0; index < sum.groups; ++index)
      *reinterpret_cast<float4 *>(sum.values[index]) =
          a.sums.terms[block][index][threadIdx.x];
  sum.scaleRows({a.scale, a.scale});

  int blocksPerHead = a.tileCount * (maskTile / queries);
  int head = block / blocksPerHead, warp = threadIdx.x / warpLanes;
  TermPart<Size> part(warp / groupWarps);
  int top = block % blocksPerHead * queries + part.queryPanel * groupRows +
            warp % groupWarps * fragmentRows;
  storeFragment(sum, staging[warp], a.dq,
                {head / a.q.count, top, head % a.q.count,
                 part.columnPanel * panelColumns},
                a.length);
}

template <int Size>
void addKernels(const Attention &a, Launcher &launcher) {
  constexpr int queries = Shared<Size>::queries;
  auto map = [&](const Heads &heads, int tokens) {
    return makeTensorMap(heads, a.rows, a.length, tokens);
  };
  int64_t counters = AttentionWorkspace::queue + a.layout.turns();
  Sums sums{a.spare + AttentionWorkspace::queue,
            reinterpret_cast<Term *>(a.spare + counters)};
  WorkOrder order = orderKeys(a, 1, launcher);
  launcher.addClear(a.spare, counters * sizeof(int32_t));
  launcher.add(hopperBackwardKernel<Size>,
               {std::min(order.count(), launcher.multiprocessors),
                hopperThreads, sizeof(Shared<Size>)},
               {a, order, sums, map(a.q, queries), map(a.dout, queries),
                map(a.k, maskTile), map(a.v, maskTile)});
  launcher.add(finishQueryGradKernel<Size>,
               {a.layout.queries() / queries, consumerThreads}, {a, sums});
}

} // namespace

void addHopperBackward(const Attention &a, Launcher &launcher) {
  (a.layout.paddedHeadSize() == 64 ? addKernels<64>
                                   : addKernels<128>)(a, launcher);
}

} // namespace sprun::cuda
