// FlashMask's backward pass with mma.sync, in one kernel that computes no
// product twice. A block sums the gradients of a tile of keys in registers, and
// adds to those of the queries in its turn.
//
// Shared memory's bandwidth limits mma.sync, and a warp with 32 keys reads each
// query half as often as one with 16. It has registers for one gradient of that
// many. So four warps compute the weights and dV, and hand the weights to four
// that compute the scores' gradients and dK. All eight compute the term of dQ.

#include "backend/cuda/kernels/attention/FiveProductsLoader.cuh"

namespace sprun::cuda {
namespace {

using namespace five;

template <int Size>
class Warp {
public:
  __device__ Warp(const Arguments<Size> &a, Shared<Size> &shared)
      : a(a), shared(shared) {}

  __device__ __forceinline__ void run() {
    int left = shared.tile * maskTile;
    shared.k.template load<blockThreads>(a.k, shared.row, left, shared.kvHead,
                                         a.length);
    shared.v.template load<blockThreads>(a.v, shared.row, left, shared.kvHead,
                                         a.length);
    Loader<Size> loader(a, shared);
    if (sumsKeys())
      loader.load(0);
    Fragment<Size> sums[parts] = {};
    for (int step = 0;; ++step) {
      int stage = step % stages;
      commitCopies();
      awaitCopies<0>();
      // The barrier has put all the block's stores before this one.
      if (const auto &last = shared.steps[1 - stage];
          threadIdx.x == 0 && step > 0 && !last.turn.isLast)
        passTurn(a.sums.turns + last.block, shared.tile + 1);
      if (shared.steps[stage].head < 0)
        break;
      if (sumsKeys())
        loader.load(1 - stage);
      addToOwnSums(sums, stage);
      if (threadIdx.x == ampereThreads)
        awaitTurn(a.sums.turns + shared.steps[stage].block,
                  shared.steps[stage].turn.awaited);
      __syncthreads();
      addToQueries(stage);
    }
    store(sums);
  }

private:
  static constexpr int termColumns = Size / 4;

  static __device__ int warp() { return threadIdx.x / warpLanes; }
  static __device__ bool sumsKeys() { return threadIdx.x < ampereThreads; }
  static __device__ int firstKey() { return warp() % ampereWarps * warpKeys; }
  /// Each two warps with the same keys have one.
  static __device__ int pairBarrier() { return 1 + warp() % ampereWarps; }

  __device__ std::byte *exchangedRows(int part) const {
    return shared.exchanged.bytes +
           (firstKey() + part * fragmentRows) * panelRowBytes;
  }

  __device__ __forceinline__ void addToOwnSums(Fragment<Size> (&sums)[parts],
                                               int stage) {
    const auto &q = shared.q[stage], &dout = shared.dout[stage];
    Fragment<queries> products[parts] = {};
    addDotProducts(products, sumsKeys() ? shared.v : shared.k, firstKey(),
                   sumsKeys() ? dout : q);
    Operand<queries> factors[parts];
    if (sumsKeys()) {
      meetAt(pairBarrier(), 2 * warpLanes);
#pragma unroll
      for (int part = 0; part < parts; ++part)
        factors[part] = differentiate(products[part], part, stage);
    } else {
      if (shared.steps[stage].turn.isPartial)
        hide(products, stage);
#pragma unroll
      for (int part = 0; part < parts; ++part)
        factors[part] = weigh(products[part], part, stage);
      passBy(pairBarrier(), 2 * warpLanes);
    }
    addWeightedSums(sums, factors, sumsKeys() ? q : dout);
  }

  __device__ __forceinline__ void hide(Fragment<queries> (&scores)[parts],
                                       int stage) {
#pragma unroll
    for (int part = 0; part < parts; ++part)
      hideQueries(scores[part], [&](int half, int band) {
        int key = firstKey() + part * fragmentRows + ownRow() + 8 * half;
        return shared.hidden[stage][band][key];
      });
  }

  __device__ __forceinline__ Operand<queries> weigh(Fragment<queries> &scores,
                                                    int part, int stage) {
    exponentiateColumns(scores, a.exponentScale, shared.shifts[stage]);
    Operand<queries> weights = round(scores);
    stagePanel(weights, 0, exchangedRows(part));
    return weights;
  }

  __device__ __forceinline__ Operand<queries>
  differentiate(Fragment<queries> &grads, int part, int stage) {
    uint32_t origin = sharedAddress(exchangedRows(part)) +
                      swizzle(laneIndex() % 16, laneIndex() / 16);
    Operand<queries> rounded;
#pragma unroll
    for (int column = 0; column < queries; column += 16)
      loadMatrices(rounded.pairs[column / 16],
                   shared.exchanged.move(origin, 0, column));
    Fragment<queries> weights;
    weights.forEach([&](float &x, int group, int half, int i) {
      uint32_t pair = rounded.pairs[group / 2][group % 2 * 2 + half];
      x = i ? highBf16(pair) : lowBf16(pair);
    });
    differentiateColumns<false>(grads, weights, shared.deltas[stage]);
    Operand<queries> scoreGrads = round(grads);
    __syncwarp();
    stagePanel(scoreGrads, 0, exchangedRows(part));
    return scoreGrads;
  }

  /// The last term does not go to the sum: the sum comes to it, to be rounded.
  __device__ __forceinline__ void addToQueries(int stage) {
    const auto &step = shared.steps[stage];
    auto &sum = a.sums.terms[step.block][warp()];
    Fragment<termColumns> earlier[parts] = {}, term[parts] = {};
    auto forEachGroup = [&](auto body) {
#pragma unroll
      for (int part = 0; part < parts; ++part)
#pragma unroll
        for (int group = 0; group < termColumns / 8; ++group)
          body(part, group, &sum[part][group][laneIndex()]);
    };
    // These loads have the whole product in which to arrive.
    if (step.turn.awaited != 0)
      forEachGroup([&](int part, int group, const float4 *from) {
        float (&x)[4] = earlier[part].values[group];
        asm volatile("ld.global.cg.v4.f32 {%0,%1,%2,%3}, [%4];"
                     : "=f"(x[0]), "=f"(x[1]), "=f"(x[2]), "=f"(x[3])
                     : "l"(from)
                     : "memory");
      });
    int top = warp() % 2 * parts * fragmentRows,
        left = warp() / 2 * termColumns;
    addOuterProducts(term, shared.exchanged, top, shared.k, left);
#pragma unroll
    for (int part = 0; part < parts; ++part)
      term[part].forEach([&](float &x, int group, int half, int i) {
        x += earlier[part].values[group][2 * half + i];
      });
    if (step.turn.isLast)
      return storeQueries(term,
                          {shared.row, step.turn.top + top, step.head, left});
    forEachGroup([&](int part, int group, float4 *to) {
      const float (&x)[4] = term[part].values[group];
      *to = {x[0], x[1], x[2], x[3]};
    });
  }

  __device__ __forceinline__ void
  storeQueries(const Fragment<termColumns> (&sums)[parts], Corner corner) {
#pragma unroll
    for (int index = 0; index < 2 * parts; ++index) {
      int query = corner.token + 8 * index + ownRow();
      Bf16 *to = a.dq.at(corner.row, query, corner.head) + corner.column;
#pragma unroll
      for (int column = 0; column < termColumns; column += 8) {
        const float *x = sums[index / 2].values[column / 8] + index % 2 * 2;
        if (query < a.length && corner.column + column < a.dq.size)
          *reinterpret_cast<uint32_t *>(to + column + ownColumn()) =
              packBf16(a.scale * x[0], a.scale * x[1]);
      }
    }
  }

  __device__ __forceinline__ void store(Fragment<Size> (&sums)[parts]) {
    float scale = sumsKeys() ? a.scale : 1;
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      int key = shared.tile * maskTile + firstKey() + part * fragmentRows;
      sums[part].scaleRows({scale, scale});
      storeFragment(sums[part],
                    shared.k.bytes + warp() * fragmentRows * panelRowBytes,
                    sumsKeys() ? a.dk : a.dv,
                    {shared.row, key, shared.kvHead, 0}, a.length);
    }
  }

  const Arguments<Size> &a;
  Shared<Size> &shared;
};

template <int Size>
__global__ void __launch_bounds__(blockThreads, 1)
    fiveProductsKernel(const __grid_constant__ Arguments<Size> a) {
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared = *reinterpret_cast<Shared<Size> *>(ampereMemory);
  if (threadIdx.x == 0) {
    shared.tile = -1;
    // Not the block's index, since blocks may start in any order.
    a.queue.visit(a, atomicAdd(a.spare, 1),
                  [&](int row, int kvHead, int tile, TurnOrder turns) {
                    shared.row = row;
                    shared.kvHead = kvHead;
                    shared.tile = tile;
                    shared.turns = turns;
                  });
  }
  __syncthreads();
  if (shared.tile >= 0)
    Warp<Size>(a, shared).run();
}

} // namespace

bool canUseFiveProducts(const Attention &a) {
  if (a.layout.target != Target::Sm80 || !a.isPlain())
    return false;
  size_t bytes = 0;
  withPlainSize(a, [&](auto size) { bytes = sizeof(Shared<size()>); });
  return bytes <= findSharedMemoryLimit();
}

void addFiveProducts(const Attention &a, Launcher &launcher) {
  withPlainSize(a, [&](auto size) {
    KeyQueue queue(a, launcher);
    auto sums = QuerySums<Term<size()>>::reserve(a, launcher);
    launcher.add(fiveProductsKernel<size()>,
                 {queue.countNumbers(), blockThreads, sizeof(Shared<size()>)},
                 {a, queue, sums});
  });
}

} // namespace sprun::cuda
